package iceberg_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
)

// theyDelete has iceberg-go delete the first row of some data files, in one file.
func (s *shop) theyDelete(from ...lake.File) {
	theirs, location := s.theirs(), "file:///warehouse/theirs"
	vectors := dv.NewDVWriter(store.IO(s.Context(), s.catalog.Files), func(int32) *ice.PartitionSpec { return ice.UnpartitionedSpec })
	locations := record.NewColumn(record.String)
	for _, f := range from {
		s.forget(s.idsIn(f)[0])
		locations.AppendString(f.Location)
		if err := vectors.Add(f.Location, []int64{0}, 0, nil); err != nil {
			s.Fatal(err)
		}
	}
	files := sure(vectors.Flush(s.Context(), location))
	if theirs.Metadata().Version() == 2 {
		schema := arrow.NewSchema([]arrow.Field{
			record.WithFieldID(arrow.Field{Name: "file_path", Type: record.String}, 2147483546),
			record.WithFieldID(arrow.Field{Name: "pos", Type: record.Long}, 2147483545),
		}, nil)
		f := sure(s.table.WriteData(s.Context(), schema, lake.Partition{}, batch(locations.Finish(), record.FromValues(record.Long, make([]int64, len(from))))))
		files = []ice.DataFile{sure(ice.NewDataFileBuilder(*ice.UnpartitionedSpec, ice.EntryContentPosDeletes, f.Location, ice.ParquetFile, nil, nil, nil, int64(f.Rows), f.SizeBytes)).Build()}
	}
	tx := theirs.NewTransaction()
	sure(0, tx.NewRowDelta(nil).AddDeletes(files...).Commit(s.Context()))
	sure(tx.Commit(s.Context()))
	s.table = sure(s.table.Reload(s.Context()))
}

func TestDeletesOfOtherEnginesLeaveWhenIdle(t *testing.T) {
	for _, c := range []struct{ before, after, first int }{{2, 2, 1}, {2, 3, 1}, {3, 3, 2}} {
		s := newShop(t, nil, fmt.Sprintf(`{"FormatVersion":%d}`, c.before))
		s.commit(lake.Change{Add: append(s.insert(1, 2, 3), s.insert(4, 5)...)})
		s.theyDelete(s.table.State().Data...)
		s.check(icetable.OpDelete, c.first)
		s.equal("foreign, rewritten", []bool{s.table.State().Foreign, s.table.State().Rewritten}, []bool{true, false})

		s.with(fmt.Sprintf(`{"FormatVersion":%d}`, c.after)).commit(lake.Change{Deletes: s.delete(2)})
		s.check(icetable.OpDelete, 2)
		s.forget(5)
		s.commit(lake.Change{Remove: []lake.File{s.fileOf(5)}})
		s.check(icetable.OpDelete, 1)
	}
}

func TestDanglingDeletesLeave(t *testing.T) {
	s := newShop(t, nil, `{}`)
	s.commit(lake.Change{Add: append(s.insert(1, 2), s.insert(4)...)})
	s.commit(lake.Change{Deletes: s.delete(1)})
	tx := s.theirs().NewTransaction()
	sure(0, tx.Delete(t.Context(), ice.LessThan(ice.Reference("id"), int64(3)), nil))
	sure(tx.Commit(t.Context()))
	s.forget(2)
	s.table = sure(s.table.Reload(t.Context()))
	s.equal("rewritten, deletes", []any{s.table.State().Rewritten, len(s.table.State().Deletes)}, []any{true, 1})
	s.commit(lake.Change{})
	s.check(icetable.OpDelete, 0)
	s.equal("rewritten", s.table.State().Rewritten, false)
}

func TestManifestsStayFewAndCheap(t *testing.T) {
	var read, written atomic.Int64
	s := newShop(t, func(step, name string) error {
		switch {
		case !strings.HasSuffix(name, ".avro"):
		case step == "open":
			read.Add(1)
		case step == "create":
			written.Add(1)
		}
		return nil
	}, `{"PartitionBy":["id"]}`)
	ids := make([]int64, 600)
	for i := range ids {
		ids[i] = int64(i)
	}
	s.commit(lake.Change{Add: s.insert(ids...)})
	for i := range 30 {
		written.Store(0)
		s.commit(lake.Change{Add: s.insert(int64(1000 + i)), Remove: s.table.State().Data[17*i:][:1]})
		if state := s.table.State(); state.Manifests > 4 || written.Load() > 3 || state.Snapshots != i+2 {
			t.Fatalf("commit %d wrote %d files, and left %d manifests and %d snapshots", i, written.Load(), state.Manifests, state.Snapshots)
		}
	}
	s.equal("manifests read", read.Load(), int64(0))
	s.equal("files", described(s.load()), described(s.table))
	s.equal("files for one id", len(sure(s.theirs().Scan(icetable.WithRowFilter(ice.EqualTo(ice.Reference("id"), int64(599)))).PlanFiles(t.Context()))), 1)
}

func BenchmarkSmallFile(b *testing.B) {
	s := newShop(b, nil, `{}`)
	var fields []arrow.Field
	var columns []arrow.Array
	for i := range 15 {
		c := record.NewColumn([]arrow.DataType{record.Long, record.Timestamp, record.String}[i%3])
		for row := range 20 {
			if i%3 == 2 {
				c.AppendString(fmt.Sprint("text ", row%(2*i)))
			} else {
				c.AppendInt64(int64(row))
			}
		}
		fields, columns = append(fields, record.Field(fmt.Sprint("c", i), c.Type())), append(columns, c.Finish())
	}
	schema := numbered(1, fields...)
	b.ReportAllocs()
	for b.Loop() {
		sure(s.table.WriteData(b.Context(), schema, lake.Partition{}, batch(columns...)))
	}
}
