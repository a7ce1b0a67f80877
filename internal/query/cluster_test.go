package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/query/wire"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

var numbers = schemaOf(field(1, "id", record.Long), field(2, "s", record.String))

func TestThreeNodesAnswerAsOne(t *testing.T) {
	c := newCluster(t, 3, Options{Settings: Settings{LogicalTables: LogicalTables{"both": {"t", "u"}}}})
	c.putNumbered()
	wider := schemaOf(field(1, "n", record.Long), field(2, "id", record.Long))
	c.put("u", &table.View{Schema: wider, Hot: hot(rowSet(), numbered(wider, 0, 10))}, &table.View{Schema: wider, Hot: hot(rowSet(), numbered(wider, 495, 505))})
	for i, q := range []struct {
		sql, execution string
		params         []Param
	}{
		{"SELECT count(*) FROM t", "", nil},
		{"DESCRIBE t", "", nil},
		{"FROM t ORDER BY id", Fallback, nil},
		{"SELECT id % 7 k, count(*), sum(id), avg(id), min(s) FROM t GROUP BY k ORDER BY k", Staged, nil},
		{"SELECT s FROM t WHERE id BETWEEN 450 AND 850 ORDER BY id DESC LIMIT 3", Staged, nil},
		{"SELECT sum(id), count(*) FROM t WHERE id < 0", Staged, nil},
		{"SELECT max(s) FROM t WHERE id > $1 AND s <> $2", Staged, []Param{{Type: "BIGINT", Text: "700"}, {Text: "s-999"}}},
		{"SELECT sum(id) FROM t WHERE to_timestamp(id // 5000 * 1e10) > now() - INTERVAL 1 HOUR AND current_date > $1 OR id = 5", Staged, []Param{{Text: "2020-01-01"}}},
		{"SELECT median(id) FROM t WHERE s IN ($1, 's-5001', 'it''s')", Fallback, []Param{{Text: "s-805"}}},
		{"SELECT count(*), sum(b.id) FROM t a JOIN t b ON a.id = b.id + 400", Fallback, nil},
		{"SELECT t.s, n FROM t JOIN u USING (id) WHERE n > (SELECT min(id) FROM t) ORDER BY n", Fallback, nil},
		{`SELECT _table, count(n), max(id) FROM "both" GROUP BY 1 ORDER BY 1`, Staged, nil},
		{`SELECT count(*) FROM "both" b JOIN u ON b.id = u.n WHERE b.id < 500`, Fallback, nil},
	} {
		for j, mode := range []struct{ set, lists string }{{"true", ProtoLists}, {"false", JSONLists}} {
			if testing.Short() && (i/3+j)%2 > 0 {
				continue
			}
			n, sql := c.nodes[(i+j)%3], "SET protoSegmentList = "+mode.set+"; "+q.sql
			got := n.agrees(sql, q.params...)
			if q.execution == "" {
				mode.lists = ""
			}
			if got.Execution != q.execution || got.Lists != mode.lists || got.Servers != 3 || got.Restarted || got.Committed != nil {
				t.Errorf("%s: want %q with %q lists on 3 servers, got %+v", sql, q.execution, mode.lists, got.Stats)
			}
		}
	}
	if got := c.nodes[0].answer("SET asOf = '2024-01-01'; SELECT sum(id) FROM t"); fmt.Sprint(got.Rows) != "[[716997]]" || got.CommittedShards != nil {
		t.Errorf("the past is %v, %+v", got.Rows, got.Stats)
	}
	c.settles()
	if load := c.nodes[0].engine.Load(); load.Lists[ProtoLists] == 0 || load.Lists[JSONLists] == 0 || load.Spread[Staged] == 0 || load.Spread[Fallback] == 0 {
		t.Errorf("the counters are %+v", load)
	}

	t.Run("an owner is called once, and lists its files once", func(t *testing.T) {
		b, before := c.nodes[1], c.nodes[1].called("Pin")
		var listings, statistics atomic.Int64
		b.onMessage(func(_ context.Context, message any) error {
			if reply, ok := message.(*wire.PinReply); ok {
				for _, sh := range reply.GetShards() {
					listings.Add(int64(min(len(sh.GetListing().GetColumns()), 1)))
					for _, f := range sh.GetListing().GetFiles() {
						statistics.Add(int64(min(len(f.GetStatistics()), 1)))
					}
				}
			}
			return nil
		})
		defer b.onMessage(nil)
		const sql = "SELECT count(*) FROM t a, t b, u WHERE a.id = b.id AND b.id = u.id AND a.id < 510 AND b.id < 510"
		if c.nodes[0].agrees(sql); b.called("Pin") != before+1 || listings.Load() != 0 {
			t.Errorf("%d calls brought %d listings", b.called("Pin")-before, listings.Load())
		}
		shards := slices.Clone(c.tables["t"])
		shards[1] = new(*shards[1])
		shards[1].Files = shards[1].Files[1:]
		c.put("t", shards...)
		if c.nodes[0].agrees(sql); listings.Load() != 1 || statistics.Load() != 0 {
			t.Errorf("after a file left, %d listings came, with the statistics of %d files", listings.Load(), statistics.Load())
		}
	})

	t.Run("explain", func(t *testing.T) {
		var fields atomic.Bool
		c.nodes[1].onMessage(func(_ context.Context, message any) error {
			if piece, ok := message.(*wire.Piece); ok && piece.GetPlan().GetWorker().GetTableSegmentsMap() != nil {
				fields.Store(true)
			}
			return nil
		})
		for sql, want := range map[string][]string{
			"EXPLAIN SELECT s, count(*) FROM t GROUP BY s":          {"Segment lists: proto", "Final stage on node a", "Server a, segments: ", "Server b, ", "Server c, ", "GROUP_BY"},
			"EXPLAIN ANALYZE SELECT median(id) FROM t WHERE id > 5": {"Whole query on node a", "Server b, ", " of t", "SCAN memory", " rows, "},
		} {
			got := fmt.Sprint(c.nodes[0].answer(sql).Rows)
			for _, part := range want {
				if !strings.Contains(got, part) {
					t.Errorf("%s lacks %q: %s", sql, part, got)
				}
			}
		}
		if fields.Load() {
			t.Error("a server's plan had its list as protobuf fields")
		}
	})

	t.Run("a reader gets only their tables", func(*testing.T) {
		_, err := c.nodes[0].engine.collect(c.Context(), Request{SQL: "FROM t", User: &access.User{Name: "r", Tables: []string{"u"}}})
		c.failed("FROM t", err, UnknownTable, "does not exist")
	})
}

func TestEveryTypeCrossesNodes(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 2, Options{})
	fields, members := []arrow.Field{field(200, "nothing", record.Unknown), field(201, "ids", listOf(202, record.UUID))}, []string{`"ids": ["f0112233-4455-6677-8899-aabbccddeeff"]`}
	var equal, around []string
	for i, e := range everyType {
		fields, members = append(fields, field(i+1, fmt.Sprint("f", i), e.t)), append(members, fmt.Sprintf(`"f%d": %s`, i, e.json))
		if literal := "'" + e.want + "'"; !arrow.IsNested(e.t.ID()) {
			if e.t == record.Binary {
				literal = `'\x00\xFF'`
			}
			equal, around = append(equal, fmt.Sprintf("f%d = %s", i, literal)), append(around, fmt.Sprintf("(f%d < %s OR f%[1]d > %[2]s OR f%[1]d IS NULL)", i, literal))
		}
	}
	schema := schemaOf(fields...)
	rows := c.batch(schema, "[{"+strings.Join(members, ",")+"}, {}]")
	c.put("t", &table.View{Schema: schema}, &table.View{Schema: schema, Hot: hot(rowSet(), rows)})
	var sent atomic.Value
	c.nodes[1].onMessage(func(_ context.Context, message any) error {
		if r, ok := message.(*wire.StageRequest); ok {
			sent.Store(r.GetSql())
		}
		return nil
	})
	c.nodes[0].agrees("FROM t")
	c.nodes[0].agrees("FROM t ORDER BY f1 LIMIT 5")
	for _, conditions := range [][]string{equal, around} {
		if got := c.nodes[0].agrees("SELECT f1 FROM t WHERE " + strings.Join(conditions, " AND ")); len(got.Rows) != 1 {
			t.Errorf("%v: got %v", conditions, got.Rows)
		}
		if sql := sent.Load().(string); strings.Count(sql, " AND ") < len(conditions)-1 || strings.Contains(sql, "nothing") {
			t.Errorf("the server was not sent each condition, or was asked for more columns: %s", sql)
		}
	}

	// One batch is several times gRPC's largest message.
	long := record.NewColumn(record.String)
	for range 3 {
		long.AppendString(strings.Repeat("x", 3<<20))
	}
	texts := schemaOf(field(1, "s", record.String))
	c.put("long", &table.View{Schema: texts}, &table.View{Schema: texts, Hot: hot(rowSet(), array.NewRecordBatch(texts, []arrow.Array{long.Finish()}, 3))})
	c.nodes[0].agrees("SELECT length(s) FROM long")
}

func TestShardsMayDifferInTheirColumns(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 3, Options{})
	first := schemaOf(field(1, "id", record.Int), field(2, "a", record.String), field(3, "v", record.Long))
	second := schemaOf(field(1, "id", record.Long), field(2, "b", record.Bool), field(3, "v", record.String))
	c.put("t",
		&table.View{Schema: first, Files: []table.FileView{c.seal("1", c.batch(first, `[{"id": 1, "a": "x", "v": 7}]`))}},
		&table.View{Schema: second, Hot: hot(rowSet(), c.batch(second, `[{"id": 2, "b": true, "v": "w"}]`))},
		&table.View{Schema: schemaOf()})
	c.unlisted["t"] = true
	// One node may hold them all.
	alone := &cluster{fixture: c.fixture, tables: c.tables}
	alone.nodes = []*node{{c: alone}}
	alone.nodes[0].engine = New(alone.nodes[0], Options{ReadDirs: []string{c.dir}})
	defer alone.nodes[0].engine.Close()
	for _, n := range append(alone.nodes, c.nodes[0], c.nodes[2]) {
		for sql, want := range map[string]string{
			"FROM t ORDER BY id":                          "[[1 x 7 <nil>] [2 <nil> w true]]",
			"SELECT id FROM t WHERE a IS NULL AND b":      "[[2]]",
			"SELECT max(id), min(a) FROM t WHERE v = '7'": "[[1 x]]",
			"SELECT count(*) FROM t":                      "[[2]]",
			"SHOW TABLES":                                 "[[t]]",
		} {
			if got := fmt.Sprint(n.answer(sql).Rows); got != want {
				t.Errorf("%s on node %q: got %s, want %s", sql, n.name, got, want)
			}
		}
	}
}

// byID is the key index of a view whose rows in memory are numbered.
type byID struct {
	view  *table.View
	first int64
	asked atomic.Int64
}

func (x *byID) Find(_ context.Context, keys []arrow.Array) *table.Found {
	x.asked.Add(1)
	found := &table.Found{View: x.view, Hot: make([][]int, 1)}
	for _, id := range keys[0].(*array.Int64).Int64Values() {
		if row := id - x.first; 0 <= row && row < x.view.Rows() && !slices.Contains(found.Hot[0], int(row)) {
			found.Hot[0] = append(found.Hot[0], int(row))
		}
	}
	slices.Sort(found.Hot[0])
	return found
}

func TestAnOwnerLooksUpKeys(t *testing.T) {
	c := newCluster(t, 2, Options{})
	var shards []*table.View
	for i := range 2 {
		v := &table.View{Schema: numbers, Key: numbers.Fields()[:1], Hot: hot(rowSet(), numbered(numbers, 100*i, 100*i+100))}
		v.Index, shards = &byID{view: v, first: int64(100 * i)}, append(shards, v)
	}
	c.put("t", shards...)
	got := c.nodes[0].answer("SELECT a.s, b.s FROM t a, t b WHERE a.id IN (5, 105) AND b.id = 150 ORDER BY 1")
	if asked := shards[1].Index.(*byID).asked.Load(); fmt.Sprint(got.Rows) != "[[s-105 s-150] [s-5 s-150]]" || got.RowsRead != 3 || asked != 1 {
		t.Errorf("got %v, by reading %d rows and asking the other node's index %d times", got.Rows, got.RowsRead, asked)
	}
	if info, err := c.nodes[0].engine.Table(c.Context(), access.Anyone(), "t"); err != nil || !slices.Equal(info.Key, []string{"id"}) {
		t.Errorf("the table is %+v, %v", info, err)
	}
}

func TestWaitForLatestWaitsOnEveryOwner(t *testing.T) {
	c := newCluster(t, 2, Options{})
	c.put("t", &table.View{Schema: numbers}, &table.View{Schema: numbers})
	for i, n := range c.nodes {
		rounds := 0
		n.catchUp = func(context.Context) error {
			c.locked(func() {
				// The second node drops what it has read, once.
				if rounds++; rounds > i {
					c.tables["t"][i] = &table.View{Schema: numbers, Lake: plainFiles{}, FreshAsOf: time.Now(), Hot: hot(rowSet(), numbered(numbers, i+1, i+2))}
				}
			})
			return nil
		}
	}
	const sql = "SET waitForLatest = true; SELECT sum(id) FROM t"
	if got := c.nodes[0].answer(sql); fmt.Sprint(got.Rows) != "[[3]]" {
		t.Errorf("got %v", got.Rows)
	}
	c.locked(func() { c.nodes[1].catchUp = func(context.Context) error { return fmt.Errorf("table t is paused") } })
	c.nodes[0].refuse(sql, Execution, "waitForLatest: table t is paused")
	c.nodes[1].stop()
	c.nodes[0].refuse("SET timeoutMs = 300; "+sql, Timeout, "")
	c.settles()
}

func TestBrokersThatFillEveryNodeDoNotBlockStages(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 3, Options{Settings: Settings{MaxConcurrent: 1}})
	c.putNumbered()
	// No stage begins until each node's only slot is taken.
	full := make(chan struct{})
	var all sync.WaitGroup
	defer c.settles()
	defer all.Wait()
	defer close(full)
	for _, n := range c.nodes {
		n.onMessage(func(_ context.Context, message any) error {
			if _, ok := message.(*wire.StageRequest); ok {
				<-full
			}
			return nil
		})
	}
	for _, n := range c.nodes {
		all.Go(func() {
			if got, err := n.query("SELECT count(*) FROM t a JOIN t b USING (id)"); err != nil || fmt.Sprint(got.Rows) != "[[1341]]" {
				t.Errorf("node %s: %v, %v", n.name, got, err)
			}
		})
	}
	c.until("all slots are taken", func() bool {
		return !slices.ContainsFunc(c.nodes, func(n *node) bool { return n.engine.Load().Running == 0 })
	})
}

// Between a change of table.shards and its reingest, each shard is all the files, less the others' rows.
func TestShardsMayShareAFile(t *testing.T) {
	c := newCluster(t, 2, Options{})
	whole := c.seal("whole", numbered(numbers, 0, 4))
	part := func(deleted ...int) *table.View {
		f := whole
		f.Deleted = rowSet(deleted...)
		return &table.View{Schema: numbers, Committed: true, Files: []table.FileView{f}}
	}
	c.put("two", part(1, 3), part(0, 2))
	c.put("four", part(1, 2, 3), part(0, 2, 3), part(0, 1, 3), part(0, 1, 2))
	for i, sql := range []string{"SELECT count(id), sum(id) FROM two", "SELECT count(id), sum(id) FROM four", "SELECT count(*), sum(id) FROM (FROM four)"} {
		if got, err := c.nodes[i%2].query(sql); err != nil || fmt.Sprint(got.Rows) != "[[4 6]]" {
			t.Errorf("%s: got %v, %v", sql, got, err)
		}
	}
}
