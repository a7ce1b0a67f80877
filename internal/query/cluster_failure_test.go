package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query/plan"
	"github.com/tarnstream/tarn/internal/query/wire"
	"github.com/tarnstream/tarn/internal/table"
)

const countBoth = "SELECT count(id), count(id) FILTER (id >= 5000) FROM t"

func TestAStageThatCannotScanItsListFails(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 2, Options{})
	c.putNumbered()
	c.put("secret", &table.View{Schema: numbers}, &table.View{Schema: numbers, Files: []table.FileView{c.seal("secret", numbered(numbers, 0, 1))}})
	a, b := c.nodes[0], c.nodes[1]
	a.answer("FROM secret")
	list := func(names ...string) func(*wire.StageRequest) {
		return func(r *wire.StageRequest) {
			r.Worker = wire.Encode(plan.Worker{TableSegments: map[string][]string{"t": names}}, true)
		}
	}
	for _, fault := range []struct {
		change  func(*wire.StageRequest)
		reason  Reason
		message string
	}{
		{func(r *wire.StageRequest) { b.engine.leases.release(r.GetLease()) }, Execution, "node b has lost the query's lease"},
		{func(r *wire.StageRequest) { r.Worker = nil }, Execution, "no segment list"},
		{list(), Execution, "was sent no list"},
		{list("memory-1-0", "memory-1-1"), Execution, `knows no segment "memory-1-1"`},
		{list("memory-1-0", "memory-1-0"), Execution, "listed twice"},
		{list(segmentName(1, c.tables["secret"][1].Files[0].Location)), Execution, "knows no segment"},
		{func(r *wire.StageRequest) { r.Sql = "FROM secret" }, NotAllowed, "given no segments"},
		{func(r *wire.StageRequest) { r.Sql = "FROM read_text('secret')" }, NotAllowed, "read_text is not allowed"},
		{func(r *wire.StageRequest) { r.Version++ }, Execution, "upgrade it"},
	} {
		b.onMessage(func(_ context.Context, message any) error {
			if r, ok := message.(*wire.StageRequest); ok {
				fault.change(r)
			}
			return nil
		})
		a.refuse(countBoth, fault.reason, fault.message)
	}
	b.onMessage(nil)
	a.refuse("SELECT sum(if(id = 5060, s, '1')::INT) FROM t", Execution, "Could not convert string 's-5060'")

	// An older version reads only JSON, and says so.
	c.settles()
	b.engine.server.decode, c.jsonOnly = wire.DecodeJSONOnly, true
	a.refuse("SET protoSegmentList = true; "+countBoth, Execution, "node b: the request holds no segment list")
	if got := a.agrees(countBoth); got.Lists != JSONLists {
		t.Errorf("auto sent %q", got.Lists)
	}
	c.settles()
}

// fromSnapshot checks the answer of node a, of two, for which b's shard is as committed.
func (c *cluster) fromSnapshot(got *Result) {
	c.Helper()
	if fmt.Sprint(got.Rows, got.Committed, got.CommittedShards, got.Servers) != "[[845 49]] [t] [t/1] 1" || !got.FreshAsOf.Equal(committedAt) {
		c.Errorf("got %v, %+v", got.Rows, got.Stats)
	}
}

func TestAQueryDoesWithoutAWorkerThatDies(t *testing.T) {
	c := newCluster(t, 2, Options{})
	c.putNumbered()
	a, b := c.nodes[0], c.nodes[1]
	for _, ending := range []error{errors.New("the connection broke"), errSwallow} {
		b.onMessage(func(_ context.Context, message any) error {
			if piece, ok := message.(*wire.Piece); ok && piece.GetEnd() != nil {
				return ending
			}
			return nil
		})
		got := a.answer(countBoth)
		if c.fromSnapshot(got); !got.Restarted {
			t.Errorf("%v: the query did not start over", ending)
		}
	}
	a.refuse("SET requireFresh = true; "+countBoth, Execution, "is feeding shard t/1")
	b.onMessage(nil)
	a.agrees("SET requireFresh = true; " + countBoth)

	b.stop()
	got := a.answer(countBoth)
	if c.fromSnapshot(got); got.Restarted {
		t.Error("a node that was down at the pin was given work")
	}
	a.refuse("SET requireFresh = true; SELECT count(*) FROM t", Execution, "is feeding shard t/1")
	a.refuse("SET requireFresch = true; FROM t", Invalid, "did you mean requireFresh")
	c.settles()
}

func TestAQueryDoesWithoutAFrozenNode(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 2, Options{Patience: 100 * time.Millisecond})
	c.putNumbered()
	for _, atPin := range []bool{false, true} {
		c.nodes[1].onMessage(func(ctx context.Context, message any) error {
			if _, stage := message.(*wire.StageRequest); stage || atPin {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		c.fromSnapshot(c.nodes[0].answer(countBoth))
	}
}

// putMany gives the second of two nodes more rows than the buffers between them hold.
func (c *cluster) putMany() {
	rows := numbered(numbers, 0, 4096)
	c.put("t", &table.View{Schema: numbers}, &table.View{Schema: numbers, Hot: hot(rowSet(), slices.Repeat([]arrow.RecordBatch{rows}, 5000)...)})
}

func TestAStageEndsWithItsQuery(t *testing.T) {
	c := newCluster(t, 2, Options{})
	c.putMany()
	a, b := c.nodes[0], c.nodes[1]
	start := func(sql string) *Cursor {
		cursor, err := a.engine.Start(c.Context(), Request{SQL: sql, User: access.Anyone()})
		c.must(err)
		t.Cleanup(cursor.Close)
		return cursor
	}
	// One that is not read waits, until it is canceled.
	cursor := start("FROM t")
	if load := b.engine.Load(); load.Stages != 1 || load.Leases != 1 {
		t.Errorf("the worker's load is %+v", load)
	}
	a.engine.Cancel(access.Anyone(), cursor.Stats().ID)
	c.settles()

	// One that computes is interrupted.
	const endless = "SELECT max(levenshtein(repeat(s, 20), repeat(s, 21))) FROM t"
	ctx, cancel := context.WithCancel(c.Context())
	var asking sync.WaitGroup
	asking.Go(func() {
		_, err := a.engine.Query(ctx, endless)
		c.failed(endless, err, Canceled, "canceled")
	})
	c.until("the stage runs", func() bool { return b.engine.Load().Stages == 1 })
	cancel()
	asking.Wait()
	c.settles()

	// After the first rows, the loss of a worker is an error, unless the caller has kept them to itself.
	cursor = start("FROM t")
	b.engine.Close() // It does not wait for the broker to read.
	var err error
	for chunk := new(duck.Chunk); chunk != nil; {
		chunk, err = cursor.Next()
	}
	c.failed("FROM t", err, Execution, "shutting down")
	cursor, err = cursor.StartOver(err)
	c.must(err)
	defer cursor.Close()
	if stats := cursor.Stats(); !stats.Restarted || !slices.Equal(stats.CommittedShards, []string{"t/1"}) {
		t.Errorf("after starting over: %+v", stats)
	}
}

func TestLeasesAndStagesAreBounded(t *testing.T) {
	skipIfShort(t)
	c := newCluster(t, 2, Options{Settings: Settings{MaxConcurrent: 1}})
	c.putNumbered()
	a, b := c.nodes[0], c.nodes[1]
	pin := func(lease string, lasts time.Duration) *wire.Failure {
		reply, err := wire.NewServerClient(b.conn).Pin(c.Context(), &wire.PinRequest{Lease: lease, TimeoutMs: lasts.Milliseconds()})
		c.must(err)
		return reply.GetFailure()
	}
	if failure := pin("forgotten", time.Millisecond); failure != nil {
		t.Fatal(failure)
	}
	c.settles()
	for i := range 2 * leasesPerSlot {
		if failure := pin(fmt.Sprint(i), time.Hour); failure != nil {
			t.Fatal(failure)
		}
	}
	a.refuse(countBoth, Busy, "node b holds shards for 32 queries")
	b.engine.leases.releaseAll()
	for range 2 * stagesPerSlot {
		c.must(b.engine.admitStage(&ticket{cancel: func(error) {}}))
	}
	a.refuse(countBoth, Busy, "node b is running 8 stages")
}
