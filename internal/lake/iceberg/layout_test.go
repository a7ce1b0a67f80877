package iceberg_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/record"
)

// shop is a table of ids, each with the region id mod 3, and a list of those that should be in it.
type shop struct {
	testing.TB
	catalog *laketest.Catalog
	name    string
	table   lake.Table
	schema  *arrow.Schema
	want    []int64
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func numbered(first int, fields ...arrow.Field) *arrow.Schema {
	for i := range fields {
		fields[i] = record.WithFieldID(fields[i], first+i)
	}
	return arrow.NewSchema(fields, nil)
}

func shopSchema(first int) *arrow.Schema {
	return numbered(first, record.Field("id", record.Long), record.WithSourceName(record.Field("region", record.Long), "Region"))
}

func newShop(t testing.TB, hook laketest.Hook, layout string) *shop {
	s := &shop{TB: t, catalog: laketest.NewWorld().Catalog(hook), name: "t", schema: shopSchema(1)}
	s.table = s.load()
	return s.with(layout)
}

func (s *shop) load() lake.Table { return sure(s.catalog.Lake().Load(s.Context(), s.name)) }

func (s *shop) with(text string) *shop {
	var layout lake.Layout
	sure(0, json.Unmarshal([]byte(text), &layout))
	s.table = s.table.With(layout)
	return s
}

func batch(columns ...arrow.Array) lake.Fill {
	return func(add func([]arrow.Array) error) error { return add(columns) }
}

// split writes a file for each partition.
func (s *shop) split(columns ...arrow.Array) (files []lake.File) {
	p := sure(s.table.Arrange(s.schema)).Partitioner
	if p == nil {
		return []lake.File{sure(s.table.WriteData(s.Context(), s.schema, lake.Partition{}, batch(columns...)))}
	}
	rows := map[uint32][]int32{}
	for row, number := range sure(p.Assign(columns, nil)) {
		rows[number] = append(rows[number], int32(row))
	}
	for _, number := range slices.Sorted(maps.Keys(rows)) {
		var part []arrow.Array
		for _, c := range columns {
			part = append(part, record.Take(c, rows[number]))
		}
		files = append(files, sure(s.table.WriteData(s.Context(), s.schema, p.Partition(number), batch(part...))))
	}
	return files
}

func (s *shop) insert(ids ...int64) []lake.File {
	var regions []int64
	for _, id := range ids {
		regions = append(regions, id%3)
	}
	s.want = append(s.want, ids...)
	return s.split(record.FromValues(record.Long, ids), record.FromValues(record.Long, regions))
}

func (s *shop) idsIn(f lake.File) (ids []int64) {
	sure(0, s.table.Read(s.Context(), f, s.schema.Fields()[:1], func(columns []arrow.Array) error {
		ids = append(ids, columns[0].(*array.Int64).Int64Values()...)
		return nil
	}))
	return ids
}

func (s *shop) fileOf(id int64) lake.File {
	data := s.table.State().Data
	return data[slices.IndexFunc(data, func(f lake.File) bool { return slices.Contains(s.idsIn(f), id) })]
}

func (s *shop) forget(ids ...int64) {
	s.want = slices.DeleteFunc(s.want, func(id int64) bool { return slices.Contains(ids, id) })
}

func (s *shop) delete(id int64) []lake.File {
	f := s.fileOf(id)
	rows := sure(s.table.ReadDeletes(s.Context()))[f.Location].Extend()
	rows.Add(slices.Index(s.idsIn(f), id))
	s.forget(id)
	return []lake.File{sure(s.table.WriteDeletes(s.Context(), f, rows.Snapshot()))}
}

func (s *shop) commit(change lake.Change) {
	change.Schema, change.Ledger = s.schema, "ledger"
	s.table = sure(s.table.Commit(s.Context(), change))
}

func (s *shop) theirs() *icetable.Table {
	return sure(s.catalog.LoadTable(s.Context(), icetable.Identifier{"tarn", s.name}))
}

func (s *shop) scan(column string, options ...icetable.ScanOption) (values []int64) {
	rows := sure(s.theirs().Scan(options...).ToArrowTable(s.Context()))
	for _, chunk := range rows.Column(rows.Schema().FieldIndices(column)[0]).Data().Chunks() {
		values = append(values, chunk.(*array.Int64).Int64Values()...)
	}
	slices.Sort(values)
	return values
}

func (s *shop) equal(what string, got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// check holds iceberg-go's scanner, and a fresh load, against what the writer believes.
func (s *shop) check(operation icetable.Operation, deleteFiles int) {
	s.Helper()
	slices.Sort(s.want)
	s.equal("their ids", s.scan("id"), s.want)
	s.equal("their ids in region 1", fmt.Sprint(s.scan("id", icetable.WithRowFilter(ice.EqualTo(ice.Reference("region"), int64(1))))),
		fmt.Sprint(slices.DeleteFunc(slices.Clone(s.want), func(id int64) bool { return id%3 != 1 })))
	fresh := s.load()
	deleted, live := sure(fresh.ReadDeletes(s.Context())), 0
	for _, f := range fresh.State().Data {
		live += f.Rows - deleted[f.Location].Len()
	}
	s.equal("our rows", live, len(s.want))
	s.equal("files", described(fresh), described(s.table))
	s.equal("operation", s.theirs().CurrentSnapshot().Summary.Operation, operation)
	s.equal("delete files", len(fresh.State().Deletes), deleteFiles)
}

func described(t lake.Table) (out []string) {
	for _, f := range slices.Concat(t.State().Data, t.State().Deletes) {
		e := f.Entry.(ice.DataFile)
		out = append(out, fmt.Sprintln(f.Location, fmt.Sprintf("%q", f.Partition.Key), f.Rows, f.SizeBytes, e.SpecID(), e.Partition(), e.NullValueCounts(), e.UpperBoundValues(), e.SplitOffsets(), e.SortOrderID()))
	}
	return out
}

func TestTransformsAgreeWithIcebergGo(t *testing.T) {
	const lastMicro, firstMicro = 253402300799999999, -62135596800000000 // The infinities.
	decimals := []any{}
	for _, v := range []int64{0, 1420, -1, -129, 128, -1000} {
		decimals = append(decimals, ice.Decimal{Val: decimal128.FromI64(v), Scale: 2})
	}
	big := decimal128.New(12345, 678)
	timestamps := []any{ice.Timestamp(0), ice.Timestamp(-1), ice.Timestamp(1510871468000001), ice.Timestamp(lastMicro), ice.Timestamp(firstMicro)}
	for _, c := range []struct {
		dataType   arrow.DataType
		transforms string
		values     []any
	}{
		{record.Bool, "i", []any{true, false}},
		{record.Int, "ibt", []any{int32(34), int32(-1), int32(-3), int32(math.MaxInt32)}},
		{record.Long, "ibt", []any{int64(34), int64(-1), int64(math.MaxInt64)}},
		{record.Float, "i", []any{float32(1.5), float32(math.NaN()), float32(math.Inf(-1))}},
		{record.Double, "i", []any{0.0, math.Copysign(0, -1), math.NaN()}},
		{record.Date, "ibymd", []any{ice.Date(17486), ice.Date(-1), ice.Date(2932896), ice.Date(-719162)}},
		{record.Time, "ib", []any{ice.Time(0), ice.Time(81068000000)}},
		{record.Timestamp, "ibh", timestamps},
		{record.TimestampTZ, "iymd", timestamps},
		{record.String, "ibt", []any{"iceberg", "", "é😀ß/../x", "ab"}},
		{record.Binary, "ibt", []any{[]byte{0, 1, 2, 3}, []byte{}, []byte{0xff}}},
		{record.UUID, "ib", []any{uuid.MustParse("f79c3e09-677c-4bbd-a479-3f349cb785e7"), uuid.Nil}},
		{record.Decimal(9, 2), "ibt", decimals},
		{record.Decimal(38, 2), "ibt", []any{ice.Decimal{Val: big, Scale: 2}, ice.Decimal{Val: big.Negate(), Scale: 2}}},
	} {
		for _, letter := range c.transforms {
			field := map[rune]string{'i': "%s", 'b': "bucket(1000, %s)", 't': "truncate(3, %s)", 'y': "year(%s)", 'm': "month(%s)", 'd': "day(%s)", 'h': "hour(%s)"}[letter]
			t.Run(record.TypeName(c.dataType)+" "+string(letter), func(t *testing.T) {
				s := newShop(t, nil, `{"PartitionBy":["`+fmt.Sprintf(field, "in.é")+`"]}`)
				inner := record.WithFieldID(record.Field("é", c.dataType), 2)
				s.schema = numbered(1, record.Field("in", record.StructOf(inner)))
				column := record.NewColumn(s.schema.Field(0).Type)
				column.AppendNull()
				var literals []ice.Literal
				for _, v := range c.values {
					literals = append(literals, appendLiteral(column.Children[0], v))
					column.EndStruct()
				}
				s.commit(lake.Change{Add: s.split(column.Finish())})
				s.equal("files", described(s.load()), described(s.table))

				spec, want := s.theirs().Spec(), map[string]int64{"<nil>": 1}
				for _, l := range literals {
					v := spec.Field(0).Transform.Apply(ice.Optional[ice.Literal]{Val: l, Valid: true}).Val.Any()
					if d, ok := v.(ice.Decimal); ok {
						v = ice.DecimalLiteral(d)
					}
					want[fmt.Sprint(v)]++
				}
				got := map[string]int64{}
				for _, task := range sure(s.theirs().Scan().PlanFiles(t.Context())) {
					got[fmt.Sprint(task.File.Partition()[1000])] = task.File.Count()
				}
				s.equal("rows by partition", got, want)
				s.equal("partition 0", s.table.State().Data[0].Entry.(ice.DataFile).Partition(), map[int]any{1000: nil})
			})
		}
	}
}

func appendLiteral(c *record.Column, value any) ice.Literal {
	switch v := value.(type) {
	case bool:
		c.AppendBool(v)
		return ice.NewLiteral(v)
	case int32:
		c.AppendInt32(v)
		return ice.NewLiteral(v)
	case ice.Date:
		c.AppendInt32(int32(v))
		return ice.NewLiteral(v)
	case int64:
		c.AppendInt64(v)
		return ice.NewLiteral(v)
	case ice.Time:
		c.AppendInt64(int64(v))
		return ice.NewLiteral(v)
	case ice.Timestamp:
		c.AppendInt64(int64(v))
		return ice.NewLiteral(v)
	case float32:
		c.AppendFloat32(v)
		return ice.NewLiteral(v)
	case float64:
		c.AppendFloat64(v)
		return ice.NewLiteral(v)
	case string:
		c.AppendString(v)
		return ice.NewLiteral(v)
	case []byte:
		c.AppendBytes(v)
		return ice.NewLiteral(v)
	case uuid.UUID:
		c.AppendUUID(v)
		return ice.NewLiteral(v)
	}
	c.AppendDecimal(value.(ice.Decimal).Val)
	return ice.NewLiteral(value.(ice.Decimal))
}

func TestPartitionerDoesNotAllocateForRows(t *testing.T) {
	s := newShop(t, nil, `{"PartitionBy":["bucket(4, a)","month(b)","truncate(2, c)","bucket(2, d)","d"]}`)
	s.schema = numbered(1, record.Field("a", record.Long), record.Field("b", record.Timestamp), record.Field("c", record.String), record.Field("d", record.Decimal(9, 2)))
	numbers, texts, decimals := make([]int64, 2000), record.NewColumn(record.String), record.NewColumn(record.Decimal(9, 2))
	for i := range numbers {
		numbers[i] = []int64{math.MinInt64, 0, math.MaxInt64}[i%3]
		texts.AppendString(fmt.Sprint(i % 7))
		decimals.AppendDecimal(decimal128.FromI64(int64(i % 2)))
	}
	columns := []arrow.Array{record.FromValues(record.Long, numbers), record.FromValues(record.Timestamp, numbers), texts.Finish(), decimals.Finish()}
	p := sure(s.table.Arrange(s.schema)).Partitioner
	var out []uint32
	if n := testing.AllocsPerRun(2, func() { out = sure(p.Assign(columns, out[:0])) }); n > 50 {
		t.Errorf("%v allocations for %d rows", n, len(out))
	}
	s.equal("partitions", slices.Max(out), uint32(3*7*2))
}

func TestLayoutEvolves(t *testing.T) {
	s := newShop(t, nil, `{"PartitionBy":["Region"],"SortBy":["id desc"],"Properties":{"owner":"me"}}`)
	for _, s.schema = range []*arrow.Schema{numbered(1), numbered(3, record.Field("_source_offset", record.Long))} {
		s.commit(lake.Change{})
	}
	s.schema = shopSchema(4)
	s.commit(lake.Change{Add: s.insert(1, 2, 3, 4, 7, 10)})
	s.check(icetable.OpAppend, 0)
	s.equal("files", len(s.table.State().Data), 3)
	s.equal("owner", s.theirs().Properties()["owner"], "me")

	s.table = s.load()
	s.equal("the table's order", sure(s.table.Arrange(s.schema)).SortBy, []lake.SortColumn{{Column: 0, Descending: true}})
	s.commit(lake.Change{Add: s.insert(13), Deletes: s.delete(1)})
	s.check(icetable.OpOverwrite, 1)
	s.equal("one partition", s.fileOf(13).Partition.Key, s.fileOf(4).Partition.Key)

	s.with(`{"PartitionBy":["truncate(1, region)"],"SortBy":[]}`).commit(lake.Change{Add: s.insert(16, 19), Deletes: s.delete(4)})
	s.check(icetable.OpOverwrite, 1)
	s.equal("one partition in two specs", s.fileOf(16).Partition.Key == s.fileOf(13).Partition.Key, false)
	s.equal("order", s.theirs().SortOrder().IsUnsorted(), true)

	overtaken := s.delete(16)
	s.with(`{"PartitionBy":[],"FormatVersion":3}`).commit(lake.Change{Add: s.insert(20, 22), Deletes: overtaken})
	s.check(icetable.OpOverwrite, 2)
	s.equal("no partition", s.fileOf(20).Partition.Key, "")
	s.commit(lake.Change{Deletes: s.delete(7)})
	s.check(icetable.OpDelete, 2)
	for _, f := range s.table.State().Deletes {
		s.equal("format", f.Entry.(ice.DataFile).FileFormat(), ice.PuffinFile)
	}
	rowIDs := s.scan("_row_id", icetable.WithRowLineage())
	s.equal("distinct row ids", len(slices.Compact(slices.Clone(rowIDs))), len(s.want))
	s.with(`{"PartitionBy":["region"],"SortBy":["id desc"]}`).commit(lake.Change{Add: s.insert(25)})
	s.equal("order", s.theirs().SortOrder().OrderID(), 1)
	s.equal("specs", len(s.theirs().Metadata().PartitionSpecs()), 3)
	s.equal("row ids", s.scan("_row_id", icetable.WithRowLineage()), append(rowIDs, 11))

	old := s.fileOf(10)
	merged := sure(s.table.WriteData(t.Context(), s.schema, old.Partition, batch(record.FromValues(record.Long, []int64{10}), record.FromValues(record.Long, []int64{1}))))
	s.with(`{"PartitionBy":[]}`).commit(lake.Change{Add: []lake.File{merged}, Remove: []lake.File{old}, Rearranges: true})
	s.check(icetable.OpReplace, 1)
	s.equal("the merged file's partition", s.fileOf(10).Partition.Key, old.Partition.Key)
	s.forget(19)
	s.commit(lake.Change{Remove: []lake.File{s.fileOf(19)}})
	s.check(icetable.OpDelete, 0)
}

func TestWideningKeepsPartitions(t *testing.T) {
	s := newShop(t, nil, `{"PartitionBy":["region","bucket(7, region)"]}`)
	wide := s.schema
	s.schema, s.want = numbered(1, wide.Field(0), record.Field("region", record.Int)), []int64{1}
	s.commit(lake.Change{Add: s.split(record.FromValues(record.Long, s.want), record.FromValues(record.Int, []int32{1}))})
	s.schema, s.table = wide, s.load()
	s.commit(lake.Change{})
	manifests := sure(s.theirs().CurrentSnapshot().Manifests(sure(s.theirs().FS(t.Context()))))
	s.equal("lower bound", *manifests[0].Partitions()[0].LowerBound, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	s.commit(lake.Change{Add: s.insert(4)})
	s.equal("their ids", s.scan("id"), s.want)
	s.equal("partition", s.fileOf(4).Partition.Key, s.fileOf(1).Partition.Key)
}

func TestLayoutRefusals(t *testing.T) {
	s := newShop(t, nil, `{"FormatVersion":3,"PartitionBy":["region"]}`)
	s.commit(lake.Change{Add: s.insert(1)})
	refused := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	for layout, want := range map[string]string{
		`{"PartitionBy":["regoin"]}`:          `no column "regoin" (the nearest is "region")`,
		`{"SortBy":["ID"]}`:                   `the nearest is "id"`,
		`{"PartitionBy":["day(id)"]}`:         "column id has the type long",
		`{"PartitionBy":["region","Region"]}`: "twice",
		`{"FormatVersion":2}`:                 "no way back",
	} {
		_, err := s.with(layout).table.Arrange(s.schema)
		refused(err, want)
		_, err = s.table.Commit(t.Context(), lake.Change{Schema: s.schema})
		refused(err, want)
	}
	_, err := s.with(`{}`).table.WriteData(t.Context(), shopSchema(5), s.fileOf(1).Partition, nil)
	refused(err, "column region needs another type, but files are partitioned by it")
	_, err = s.table.Commit(t.Context(), lake.Change{Schema: numbered(1, append(s.schema.Fields(), record.Field("region_identity", record.Long))...)})
	refused(err, "has the name of a partition field")

	tx := s.theirs().NewTransaction()
	sure(0, tx.UpdateSchema(true, false).AddColumn([]string{"tier"}, ice.PrimitiveTypes.Int64, "", false, ice.NewLiteral(int64(5))).Commit())
	sure(tx.Commit(t.Context()))
	_, err = s.table.Reload(t.Context())
	refused(err, "column tier has a default")
}

func TestTakingOverFilesFromBeside(t *testing.T) {
	for _, byOthers := range []bool{false, true} {
		s := newShop(t, nil, `{"FormatVersion":3,"SortBy":["region"]}`)
		s.commit(lake.Change{Add: s.insert(1)})
		if byOthers {
			tx := s.theirs().NewTransaction()
			sure(0, tx.UpdateSpec(true).AddIdentity("region").Commit())
			sure(tx.Commit(t.Context()))
		} else {
			s.with(`{"PartitionBy":["region"]}`).commit(lake.Change{})
		}
		s.table = s.load()
		s.commit(lake.Change{Add: s.insert(2, 3), Deletes: s.delete(1)})

		beside := &shop{TB: t, catalog: s.catalog, name: "u", table: sure(s.table.Beside(t.Context(), "u")), schema: numbered(1)}
		beside.commit(lake.Change{})
		beside.schema = shopSchema(100)
		beside.commit(lake.Change{Add: beside.insert(4, 5, 7)})
		beside.commit(lake.Change{Deletes: beside.delete(4)})

		built, before := beside.table.State(), s.theirs().CurrentSnapshot().SnapshotID
		s.schema, s.want = beside.schema, beside.want
		s.commit(lake.Change{Add: built.Data, Deletes: built.Deletes, Remove: s.table.State().Data})
		s.check(icetable.OpOverwrite, 1)
		s.commit(lake.Change{Add: s.insert(10)})
		s.check(icetable.OpAppend, 1)
		s.equal("partition", s.fileOf(10).Partition.Key, s.fileOf(7).Partition.Key)
		s.equal("files", len(s.table.State().Data), 3)
		s.equal("order", sure(s.table.Arrange(s.schema)).SortBy, []lake.SortColumn{{Column: 1, NullsFirst: true}})
		s.equal("ids before the swap", s.scan("id", icetable.WithSnapshotID(before)), []int64{2, 3})
	}
}
