package iceberg

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/puffin"
	"github.com/apache/iceberg-go/table/dv"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
)

// The ids that Iceberg reserves for the columns of a position delete file, and for a row's position.
const (
	deletePathID  = 2147483546
	deletePosID   = 2147483545
	rowPositionID = 2147483645
)

// deletesSuffix marks a delete file that holds all the deletes of its data file, as other engines' need not.
const deletesSuffix = "-all-deletes.parquet"

var deleteSchema = arrow.NewSchema([]arrow.Field{
	record.WithFieldID(arrow.Field{Name: "file_path", Type: record.String}, deletePathID),
	record.WithFieldID(arrow.Field{Name: "pos", Type: record.Long}, deletePosID),
}, nil)

// ReadDeletes implements lake.Table.
func (t *table) ReadDeletes(ctx context.Context) (map[string]record.RowSet, error) {
	type target struct {
		rows    int64
		vector  *dataFile // It overrules position delete files.
		deleted record.RowSetBuilder
	}
	targets := make(map[string]*target, len(t.state.Data))
	for _, f := range t.state.Data {
		targets[f.Location] = &target{rows: int64(f.Rows)}
	}
	for e := range t.entries {
		if of := targets[e.target]; of != nil && e.vector != nil {
			of.vector = e.dataFile
		}
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for _, f := range t.state.Deletes {
		e := f.Entry.(*dataFile)
		if e.target != "" && targets[e.target] == nil {
			continue
		}
		group.Go(func() error {
			return t.readPositions(ctx, e, func(location string, positions []int64) {
				of := targets[location]
				if of == nil || of.vector != nil && e.vector == nil {
					return
				}
				mu.Lock()
				defer mu.Unlock()
				for _, position := range positions {
					if 0 <= position && position < of.rows {
						of.deleted.Add(int(position))
					}
				}
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	sets := make(map[string]record.RowSet, len(targets))
	for location, of := range targets {
		sets[location] = of.deleted.Snapshot()
	}
	return sets, nil
}

// readPositions calls visit with runs of a delete file's rows, which are valid during the call only.
func (t *table) readPositions(ctx context.Context, f *dataFile, visit func(location string, positions []int64)) error {
	if f.vector != nil {
		bitmap, err := t.readVector(ctx, f)
		if err != nil {
			return store.ReadError(f.location, err)
		}
		positions := make([]int64, 0, min(bitmap.Cardinality(), 8192))
		for position := range bitmap.Positions() {
			if positions = append(positions, int64(position)); len(positions) == cap(positions) {
				visit(f.target, positions)
				positions = positions[:0]
			}
		}
		visit(f.target, positions)
		return nil
	}
	return t.Read(ctx, f.describe(), deleteSchema.Fields(), func(columns []arrow.Array) error {
		locations, positions, first := columns[0].(*array.String), columns[1].(*array.Int64).Int64Values(), 0
		for i := range positions {
			if i+1 == len(positions) || locations.Value(i+1) != locations.Value(first) {
				visit(locations.Value(first), positions[first:i+1])
				first = i + 1
			}
		}
		return nil
	})
}

// readVector skips the footer, which lists every vector that another engine put in the same file.
func (t *table) readVector(ctx context.Context, f *dataFile) (*dv.RoaringPositionBitmap, error) {
	if v := f.vector; v.offset < 0 || v.sizeBytes < 0 || v.sizeBytes > f.sizeBytes-v.offset {
		return nil, errors.New("a deletion vector lies outside it")
	}
	in, err := t.files.Open(ctx, f.location)
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }()
	blob := make([]byte, f.vector.sizeBytes)
	if _, err := io.ReadFull(io.NewSectionReader(in, f.vector.offset, f.vector.sizeBytes), blob); err != nil {
		return nil, err
	}
	return dv.DeserializeDV(blob, f.rows)
}

// WriteDeletes implements lake.Table.
func (t *table) WriteDeletes(ctx context.Context, of lake.File, rows record.RowSet) (_ lake.File, err error) {
	f := dataFile{partition: of.Partition, rows: int64(rows.Len()), deletes: true, target: of.Location}
	if t.formatVersion() >= 3 {
		err = t.writeVector(ctx, &f, rows)
	} else {
		err = t.writePositions(ctx, &f, rows)
	}
	return f.describe(), err
}

func (t *table) writePositions(ctx context.Context, f *dataFile, rows record.RowSet) error {
	locations := record.NewColumn(record.String)
	for range min(rows.Len(), 1024) {
		locations.AppendString(f.target)
	}
	var err error
	if f.location, err = t.newLocation(ctx, deletesSuffix); err != nil {
		return err
	}
	written, err := parquet.WriteFile(ctx, t.files, f.location, deleteSchema, func(add func([]arrow.Array) error) error {
		positions, left := record.NewColumn(record.Long), rows.Len()
		for row := range rows.All() {
			positions.AppendInt64(int64(row))
			if left--; left > 0 && positions.Len() < locations.Len() {
				continue
			}
			locations.Truncate(positions.Len())
			if err := add([]arrow.Array{locations.Borrow(), positions.Borrow()}); err != nil {
				return err
			}
			positions.Truncate(0)
		}
		return nil
	})
	// Readers that predate referenced_data_file pair the files by these bounds.
	bounds := map[int][]byte{deletePathID: []byte(f.target)}
	f.sizeBytes, f.metrics = written.SizeBytes, (&metrics{lower: bounds, upper: bounds}).pack()
	return err
}

func (t *table) writeVector(ctx context.Context, f *dataFile, rows record.RowSet) error {
	bitmap := dv.NewRoaringPositionBitmap()
	for row := range rows.All() {
		bitmap.Set(uint64(row))
	}
	content, at, err := encodeVector(f.target, bitmap)
	if err != nil {
		return failure.Fatalf("encode a deletion vector: %w", err)
	}
	if f.location, err = t.newLocation(ctx, "-deletes.puffin"); err != nil {
		return err
	}
	f.sizeBytes, f.vector, f.metrics = int64(len(content)), at, new(metrics).pack()
	if err := store.WriteFile(ctx, t.files, f.location, content); err != nil {
		return store.WriteError(f.location, err)
	}
	return nil
}

func encodeVector(target string, bitmap *dv.RoaringPositionBitmap) ([]byte, *byteRange, error) {
	blob, err := dv.SerializeDV(bitmap)
	if err != nil {
		return nil, nil, err
	}
	var out bytes.Buffer
	w, err := puffin.NewWriter(&out)
	if err != nil {
		return nil, nil, err
	}
	at, err := w.AddBlob(puffin.BlobMetadataInput{
		Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{rowPositionID},
		Properties: map[string]string{"referenced-data-file": target, "cardinality": strconv.FormatInt(bitmap.Cardinality(), 10)},
	}, blob)
	if err == nil {
		err = w.Finish()
	}
	return out.Bytes(), &byteRange{at.Offset, at.Length}, err
}

// asVector rewrites a delete file of ours that an upgrade has overtaken, since version 3 takes no new ones.
func (t *table) asVector(ctx context.Context, f *dataFile) (dataFile, error) {
	var rows record.RowSetBuilder
	err := t.readPositions(ctx, f, func(_ string, positions []int64) {
		for _, position := range positions {
			rows.Add(int(position))
		}
	})
	vector := *f
	if err == nil {
		err = t.writeVector(ctx, &vector, rows.Snapshot())
	}
	return vector, err
}

// leaving returns a test for the files that a change takes out: those
// that it names, and the delete files that no data file needs after it.
func (t *table) leaving(ctx context.Context, change lake.Change) (func(entry) bool, error) {
	removed, replaced := map[string]bool{}, map[string]bool{}
	for _, f := range change.Remove {
		removed[f.Location], replaced[f.Location] = true, true
	}
	present := 0
	for e := range t.entries {
		if !e.deletes && removed[e.location] {
			present++
		}
	}
	if present < len(removed) {
		return nil, failure.Fatalf("a commit would replace files that are not in table %s, so nothing was committed; this is a fault in tarn, please report it", t.name)
	}
	for _, f := range change.Deletes {
		replaced[f.Entry.(*dataFile).target] = true
	}
	idle, err := t.idleDeletes(ctx, replaced)
	return func(e entry) bool {
		if e.deletes {
			return replaced[e.target] || idle[e.dataFile]
		}
		return removed[e.location]
	}, err
}

// idleDeletes finds the delete files whose data files are all gone, replaced, or have their deletes in a later file.
func (t *table) idleDeletes(ctx context.Context, replaced map[string]bool) (map[*dataFile]bool, error) {
	idle := map[*dataFile]bool{}
	if t.swept {
		return idle, nil
	}
	live, complete := map[string]bool{}, map[string]entry{}
	for e := range t.entries {
		if !e.deletes {
			live[e.location] = !replaced[e.location]
		} else if e.vector != nil || strings.HasSuffix(e.location, deletesSuffix) {
			complete[e.target] = e
		}
	}
	for e := range t.entries {
		if !e.deletes {
			continue
		}
		targets, err := t.targetsOf(ctx, e.dataFile)
		if err != nil {
			return nil, err
		}
		idle[e.dataFile] = !slices.ContainsFunc(targets, func(location string) bool {
			later, ok := complete[location]
			return live[location] && (!ok || later.sequence <= e.sequence)
		})
	}
	return idle, nil
}

func (t *table) targetsOf(ctx context.Context, f *dataFile) ([]string, error) {
	if f.target != "" {
		return []string{f.target}, nil
	}
	if known := f.spans.Load(); known != nil {
		return *known, nil
	}
	var targets []string
	err := t.readPositions(ctx, f, func(location string, _ []int64) {
		if len(targets) == 0 || targets[len(targets)-1] != location {
			targets = append(targets, strings.Clone(location))
		}
	})
	if err == nil {
		f.spans.Store(&targets)
	}
	return targets, err
}

func (t *table) hasSpanningDeletes() bool {
	for e := range t.entries {
		if e.deletes && e.target == "" {
			return true
		}
	}
	return false
}
