package stage_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query/stage"
	"github.com/tarnstream/tarn/internal/sandbox/tpch"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cluster has each table whole in one session, dealt out to three workers, and as streams from them in a broker.
type cluster struct {
	t              *testing.T
	single, broker *duck.Session
	workers        [3]worker
	random         *rand.Rand
}

type worker struct {
	mu      sync.Mutex
	session *duck.Session
}

func newCluster(t *testing.T, seed uint64) *cluster {
	db := must(duck.Open(duck.Options{Namespace: "tarn"}))
	t.Cleanup(db.Close)
	open := func() *duck.Session {
		s := must(db.Session(t.Context()))
		t.Cleanup(s.Release)
		return s
	}
	c := &cluster{t: t, single: open(), broker: open(), random: rand.New(rand.NewPCG(seed, 0))}
	for i := range c.workers {
		c.workers[i].session = open()
	}
	return c
}

// load makes a table of a query's rows.
func (c *cluster) load(name, sql string) {
	var whole, remote duck.Table
	salt := c.random.Uint32()
	for i := range c.workers {
		rows := must(c.single.Query(fmt.Sprintf("FROM (%s) QUALIFY hash(row_number() OVER (), %d) %% 3 = %d", sql, salt, i)))
		var share duck.Segment
		for batch := must(rows.NextArrow()); batch != nil; batch = must(rows.NextArrow()) {
			share.Batches = append(share.Batches, batch)
		}
		whole.Schema, whole.Segments = must(rows.ArrowSchema()), append(whole.Segments, share)
		rows.Close()
		c.check(c.workers[i].session.Bind(name, duck.Table{Schema: whole.Schema, Segments: []duck.Segment{share}}))
		remote.Streams = append(remote.Streams, c.workers[i].stream(func(columns []int) stage.Statement {
			return stage.Statement{SQL: "SELECT #" + strings.Join(ordinals(columns), ", #") + " FROM " + name}
		}))
	}
	remote.Schema = whole.Schema
	c.check(c.single.Bind(name, whole))
	c.check(c.broker.Bind(name, remote))
}

func ordinals(columns []int) (texts []string) {
	for _, c := range columns {
		texts = append(texts, fmt.Sprint(c+1))
	}
	return texts
}

func (c *cluster) check(err error) {
	if c.t.Helper(); err != nil {
		c.t.Fatal(err)
	}
}

func (w *worker) stream(statement func(columns []int) stage.Statement) duck.Stream {
	return duck.Stream{Rows: 1000, Read: func(_ context.Context, columns []int, emit func(arrow.RecordBatch) error) error {
		batches, err := w.run(statement(columns))
		for _, batch := range batches {
			if err == nil {
				err = emit(batch)
			}
			batch.Release()
		}
		return err
	}}
}

func (w *worker) run(s stage.Statement) (batches []arrow.RecordBatch, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	rows, err := w.session.Query(s.SQL, s.Arguments...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for {
		batch, err := rows.NextArrow()
		if batch == nil {
			return batches, err
		}
		batches = append(batches, batch)
	}
}

type answer struct {
	columns []duck.Column
	rows    [][]any
}

func (c *cluster) run(session *duck.Session, s stage.Statement) answer {
	rows, err := session.Query(s.SQL, s.Arguments...)
	if err != nil {
		c.t.Errorf("%s: %v", s.SQL, err)
		return answer{}
	}
	defer rows.Close()
	all, err := rows.All()
	if err != nil {
		c.t.Errorf("%s: %v", s.SQL, err)
	}
	return answer{rows.Columns, all}
}

func (a answer) heading() (names []string) {
	for _, c := range a.columns {
		names = append(names, c.Name+" "+c.SQLType)
	}
	return names
}

// compare checks the broker's answer, in stages if it can be split and else from streams, against that of the single session.
func (c *cluster) compare(sql string, arguments ...duck.Argument) (want answer, _ stage.Stages, split bool) {
	c.t.Helper()
	runs := stage.Statement{SQL: sql, Arguments: arguments}
	want = c.run(c.single, runs)
	runs.Columns = want.columns
	stages, split := stage.Split(c.broker, runs)
	if split {
		var streams []duck.Stream
		for i := range c.workers {
			streams = append(streams, c.workers[i].stream(func([]int) stage.Statement { return stages.Leaf }))
		}
		c.check(c.broker.BindResult(stage.Leaves, stages.Leaf.Columns, streams))
		runs = stages.Final
	}
	c.same(sql, stages, c.run(c.broker, runs), want)
	return want, stages, split
}

func (c *cluster) same(sql string, stages stage.Stages, got, want answer) {
	c.t.Helper()
	err := tpch.SameRows(got.rows, want.rows)
	if got, want := fmt.Sprintf("%q", got.heading()), fmt.Sprintf("%q", want.heading()); got != want {
		err = fmt.Errorf("the columns are %s, and should be %s", got, want)
	}
	if err != nil {
		c.t.Errorf("%s\n leaf: %s\nfinal: %s\n%v", sql, stages.Leaf.SQL, stages.Final.SQL, err)
	}
}
