package iceberg

import (
	"context"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/record"
)

// The ids that Iceberg reserves for the columns of a position delete file.
const (
	deletePathID = 2147483546
	deletePosID  = 2147483545
)

var deleteSchema = arrow.NewSchema([]arrow.Field{
	record.WithFieldID(arrow.Field{Name: "file_path", Type: record.String}, deletePathID),
	record.WithFieldID(arrow.Field{Name: "pos", Type: record.Long}, deletePosID),
}, nil)

// Read implements lake.Table.
func (t *table) Read(ctx context.Context, file lake.File, fields []arrow.Field, visit func([]arrow.Array) error) error {
	return readParquet(ctx, t.files, file.Location, fields, visit)
}

// Lookup implements lake.Table.
func (t *table) Lookup(ctx context.Context, file lake.File, field arrow.Field, rows []int) (arrow.Array, error) {
	f, err := t.files.Open(ctx, file.Location)
	if err != nil {
		return nil, readError(file.Location, err)
	}
	defer func() { _ = f.Close() }()
	values, err := parquet.Lookup(ctx, f, field, rows)
	if err != nil {
		return nil, readError(file.Location, err)
	}
	return values, nil
}

// ReadDeletes implements lake.Table.
func (t *table) ReadDeletes(ctx context.Context) (map[string]record.RowSet, error) {
	builders := make(map[string]*record.RowSetBuilder, len(t.state.Data))
	rows := make(map[string]int64, len(t.state.Data))
	for _, f := range t.state.Data {
		builders[f.Location], rows[f.Location] = new(record.RowSetBuilder), int64(f.Rows)
	}
	for _, f := range t.state.Deletes {
		var location string
		var set *record.RowSetBuilder // Nil for a data file that has left the table.
		var limit int64
		err := t.Read(ctx, f, deleteSchema.Fields(), func(columns []arrow.Array) error {
			locations := columns[0].(*array.String)
			for i, position := range columns[1].(*array.Int64).Int64Values() {
				if locations.Value(i) != location {
					location = strings.Clone(locations.Value(i))
					set, limit = builders[location], rows[location]
				}
				if 0 <= position && position < limit {
					set.Add(int(position))
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	sets := make(map[string]record.RowSet, len(builders))
	for location, b := range builders {
		sets[location] = b.Snapshot()
	}
	return sets, nil
}

// WriteData implements lake.Table.
func (t *table) WriteData(ctx context.Context, schema *arrow.Schema, _ lake.Partition, fill lake.Fill) (lake.File, error) {
	entry, written, err := t.write(ctx, ".parquet", ice.EntryContentData, schema, fill)
	if err != nil {
		return lake.File{}, err
	}
	s, err := statistics(schema, written.Footer)
	if err != nil {
		return lake.File{}, err
	}
	return describe(s.addTo(entry).Build()), nil
}

// WriteDeletes implements lake.Table.
func (t *table) WriteDeletes(ctx context.Context, of lake.File, rows record.RowSet) (lake.File, error) {
	// Given as a dictionary, the location is not hashed and compared for each row.
	const batchRows = 8192
	fields, location, zeros := deleteSchema.Fields(), record.NewColumn(record.String), make([]int32, batchRows)
	fields[0].Type = &arrow.DictionaryType{IndexType: record.Int, ValueType: record.String}
	location.AppendString(of.Location)
	entry, _, err := t.write(ctx, "-deletes.parquet", ice.EntryContentPosDeletes, arrow.NewSchema(fields, nil), func(add func([]arrow.Array) error) error {
		positions, left := record.NewColumn(record.Long), rows.Len()
		for row := range rows.All() {
			positions.AppendInt64(int64(row))
			if left--; left > 0 && positions.Len() < batchRows {
				continue
			}
			locations := array.NewDictionaryArray(fields[0].Type, record.FromValues(record.Int, zeros[:positions.Len()]), location.Borrow())
			if err := add([]arrow.Array{locations, positions.Borrow()}); err != nil {
				return err
			}
			positions.Truncate(0)
		}
		return nil
	})
	if err != nil {
		return lake.File{}, err
	}
	// Readers that predate referenced_data_file pair the files by these bounds.
	bounds := map[int][]byte{deletePathID: []byte(of.Location)}
	return describe(entry.ReferencedDataFile(of.Location).LowerBoundValues(bounds).UpperBoundValues(bounds).Build()), nil
}

func (t *table) write(ctx context.Context, suffix string, content ice.ManifestEntryContent, schema *arrow.Schema, fill lake.Fill) (*ice.DataFileBuilder, parquet.Written, error) {
	location := t.location() + "/data/" + uuid.NewString() + suffix
	written, err := writeParquet(ctx, t.files, location, schema, fill)
	if err != nil {
		return nil, written, err
	}
	entry, err := ice.NewDataFileBuilder(t.spec(), content, location, ice.ParquetFile, nil, nil, nil, written.Footer.NumRows, written.SizeBytes)
	return entry, written, err
}

func (t *table) spec() ice.PartitionSpec {
	if t.metadata != nil {
		return t.metadata.PartitionSpec()
	}
	return *ice.UnpartitionedSpec
}

// deletesFrom returns the one data file that a delete file applies to, or "" if it spans several.
func deletesFrom(f ice.DataFile) string {
	if location := f.ReferencedDataFile(); location != nil {
		return *location
	}
	if lower := string(f.LowerBoundValues()[deletePathID]); lower == string(f.UpperBoundValues()[deletePathID]) {
		return lower
	}
	return ""
}
