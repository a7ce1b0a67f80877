package format

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

const (
	parquetMagic = "PAR1"
	// parquetBytes is about how much all columns together read ahead, and how much a batch holds.
	parquetBytes = 8 << 20
)

// parquetReader reads one row group at a time, and of each column one page.
type parquetReader struct {
	file   *pqarrow.FileReader
	meta   *metadata.FileMetaData
	group  int // The next.
	reader pqarrow.RecordReader
	left   int64 // Rows of the group that reader has not given.
	batch  batch
}

// recovered turns a panic of the library, which trusts a file's lengths and indexes, into an error.
func recovered(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("its Parquet is damaged: %v", cause)
	}
}

// openParquet steps over whole row groups, and returns how many rows are still to skip.
func openParquet(in *input, skip int64) (_ records, _ int64, err error) {
	defer recovered(&err)
	data, err := parquetData(in)
	if err != nil {
		return nil, 0, err
	}
	props := parquet.NewReaderProperties(memory.DefaultAllocator)
	f, err := file.NewParquetReader(data, file.WithReadProps(props))
	if err != nil {
		return nil, 0, errors.New(err.Error()) // Its io.EOF is not the end of the records.
	}
	r := &parquetReader{}
	if r.meta, r.batch.int96, err = retype(f.MetaData()); err != nil {
		return nil, 0, err
	}
	r.meta.SetSourceFileSize(data.Size())
	props.BufferedStreamEnabled, props.BufferSize = true, min(bufferBytes, max(4096, parquetBytes/int64(max(r.meta.Schema.NumColumns(), 1))))
	if f, err = file.NewParquetReader(data, file.WithReadProps(props), file.WithMetadata(r.meta)); err != nil {
		return nil, 0, err
	}
	if r.file, err = pqarrow.NewFileReader(f, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator); err != nil {
		return nil, 0, errors.New(err.Error())
	}
	for ; r.group < len(r.meta.RowGroups) && skip > 0 && skip >= r.meta.RowGroups[r.group].NumRows; r.group++ {
		skip -= r.meta.RowGroups[r.group].NumRows
	}
	return r, skip, r.findColumns()
}

func parquetData(in *input) (*io.SectionReader, error) {
	data := io.NewSectionReader(in, 0, in.SizeBytes)
	if in.compression != uncompressed {
		var whole bytes.Buffer
		stream, err := in.stream()
		if err == nil {
			err = readWhole(&whole, stream)
		}
		if err != nil {
			return nil, err
		}
		data = io.NewSectionReader(bytes.NewReader(whole.Bytes()), 0, int64(whole.Len()))
	}
	var head, tail [len(parquetMagic)]byte
	n, _ := data.ReadAt(head[:], 0) // The input remembers a failure.
	_, _ = data.ReadAt(tail[:], data.Size()-int64(len(tail)))
	switch {
	case string(head[:]) == "PARE":
		return nil, errors.New("it is encrypted")
	case string(head[:n]) != parquetMagic[:n]:
		return nil, errors.New("it does not start as Parquet does")
	case string(tail[:]) != parquetMagic || data.Size() < 12:
		return nil, unfinished("it has no Parquet footer")
	}
	return data, nil
}

// retype changes what the library would read badly. It takes JSON and enums for binary, and an INT96 for
// nanoseconds, which end in 2262, though Spark's tables are full of 9999-12-31. It returns the top-level INT96 columns.
func retype(meta *metadata.FileMetaData) (_ *metadata.FileMetaData, int96 map[int]bool, _ error) {
	const utf8, enum, json, fixed = 0, 4, 19, 7 // The names of these are internal to the library.
	int96, leaf := map[int]bool{}, 0
	for _, element := range meta.FileMetaData.Schema[1:] {
		if element.Type == nil || element.GetNumChildren() > 0 {
			continue
		}
		if converted := element.ConvertedType; converted != nil && (*converted == enum || *converted == json) {
			*converted, element.LogicalType = utf8, nil
		}
		if column := meta.Schema.Column(leaf); column.PhysicalType() == parquet.Types.Int96 && len(column.ColumnPath()) == 1 && column.MaxRepetitionLevel() == 0 {
			*element.Type, element.TypeLength = fixed, new(int32(parquet.Int96SizeBytes))
			for _, group := range meta.RowGroups {
				group.Columns[leaf].MetaData.Type = fixed
			}
			int96[meta.Schema.Root().FieldIndexByField(meta.Schema.ColumnRoot(leaf))] = true
		}
		leaf++
	}
	meta.FileMetaData.KeyValueMetadata = nil // Arrow's own schema may be there, with types that the library cannot read.
	encoded, err := meta.Serialize(context.Background())
	if err != nil {
		return nil, nil, err
	}
	meta, err = metadata.NewFileMetaData(encoded, nil)
	return meta, int96, err
}

func (r *parquetReader) findColumns() error {
	s, err := r.file.Schema()
	if err != nil {
		return errors.New(err.Error())
	}
	names, fields := make([]string, s.NumFields()), make([]arrow.Field, s.NumFields())
	for i := range names {
		names[i] = s.Field(i).Name
	}
	for i, name := range rows.Names(names) {
		t, err := rows.TypeFor(s.Field(i).Type)
		if err != nil {
			return fmt.Errorf("column %q: %w", name, err)
		}
		if r.batch.int96[i] {
			t = record.TimestampTZ
		}
		fields[i] = record.Field(name, t)
	}
	r.batch.builder, err = rows.NewBuilder(fields)
	return err
}

func (r *parquetReader) next() (_ record.Message, err error) {
	defer recovered(&err)
	for r.batch.isEmpty() {
		if r.left == 0 && r.group == len(r.meta.RowGroups) {
			return record.Message{}, io.EOF
		}
		if err := r.read(); err != nil {
			return record.Message{}, fmt.Errorf("row group %d: %s", r.group, err.Error())
		}
	}
	return r.batch.next(), nil
}

// read starts a row group, or reads a batch of it.
func (r *parquetReader) read() (err error) {
	if r.left == 0 {
		group := r.meta.RowGroups[r.group]
		if r.left, r.group = group.NumRows, r.group+1; r.left == 0 {
			return nil
		}
		r.file.Props.BatchSize = min(batchRows, max(1, parquetBytes/max(1, group.TotalByteSize/group.NumRows)))
		r.reader, err = r.file.GetRecordReader(context.Background(), nil, []int{r.group - 1})
		return err
	}
	read, err := r.reader.Read()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if read == nil || read.NumRows() > r.left {
		return errors.New("its columns do not have as many rows as its footer says")
	}
	r.left -= read.NumRows()
	r.batch.start(read.Columns(), int(read.NumRows()))
	return nil
}
