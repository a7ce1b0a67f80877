package query

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/query/wire"
	"github.com/tarnstream/tarn/internal/table"
)

// cluster is engines that call each other over loopback, and a fixture whose one engine has the same rows in one shard.
type cluster struct {
	*fixture
	nodes []*node

	mu sync.Mutex
	// tables has each shard as its owner sees it. Shard i is on node i.
	tables map[string][]*table.View
	// unlisted tables have no commit, so only their owners know them.
	unlisted map[string]bool
	// unowned tables are read where the query is, as dead letters are. It is set before any query.
	unowned  map[string]bool
	jsonOnly bool
}

// node is one engine's Tables and Members.
type node struct {
	c      *cluster
	index  int
	name   string
	engine *Engine
	server *grpc.Server
	conn   *grpc.ClientConn

	// These are under the cluster's mu.
	calls   map[string]int
	catchUp func(context.Context) error
	// stored may delay, refuse or change the view of a shard that the node does not own.
	stored func(context.Context, *table.View) error
	// meddle sees each message that the node receives or is about to send. Its error ends the call.
	meddle func(ctx context.Context, message any) error
}

func newCluster(t *testing.T, size int, o Options) *cluster {
	c := &cluster{fixture: newFixture(t, o.Settings), tables: map[string][]*table.View{}, unlisted: map[string]bool{}}
	o.MemoryBytes, o.ReadDirs, o.Patience = 256<<20, []string{c.dir}, positiveOr(o.Patience, time.Minute)
	for i := range size {
		n := &node{c: c, index: i, name: string(rune('a' + i)), calls: map[string]int{}}
		o.Members = members{n}
		n.engine = New(n, o)
		n.server = grpc.NewServer(grpc.WaitForHandlers(true), grpc.UnaryInterceptor(n.unary), grpc.StreamInterceptor(n.stream))
		n.engine.Serve(n.server)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		c.must(err)
		n.conn, err = grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		c.must(err)
		var serving sync.WaitGroup
		serving.Go(func() { _ = n.server.Serve(listener) })
		t.Cleanup(func() {
			n.server.Stop()
			serving.Wait()
			n.engine.Close()
			_ = n.conn.Close()
		})
		c.nodes = append(c.nodes, n)
	}
	return c
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("each node starts a DuckDB")
	}
}

func (c *cluster) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (n *node) see(ctx context.Context, message any) error {
	n.c.mu.Lock()
	meddle := n.meddle
	n.c.mu.Unlock()
	if meddle == nil {
		return nil
	}
	return meddle(ctx, message)
}

func (n *node) onMessage(meddle func(context.Context, any) error) {
	n.c.locked(func() { n.meddle = meddle })
}

func (n *node) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	n.c.locked(func() { n.calls[path.Base(info.FullMethod)]++ })
	if err := n.see(ctx, request); err != nil {
		return nil, err
	}
	reply, err := handler(ctx, request)
	if err != nil {
		return nil, err
	}
	return reply, n.see(ctx, reply)
}

func (n *node) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	n.c.locked(func() { n.calls[path.Base(info.FullMethod)]++ })
	return handler(server, meddled{stream, n})
}

type meddled struct {
	grpc.ServerStream
	n *node
}

// errSwallow has a message left unsent, as if all were well.
var errSwallow = errors.New("swallow the message")

func (m meddled) SendMsg(message any) error {
	if err := m.n.see(m.Context(), message); errors.Is(err, errSwallow) {
		return nil
	} else if err != nil {
		return err
	}
	return m.ServerStream.SendMsg(message)
}

func (m meddled) RecvMsg(message any) error {
	if err := m.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	return m.n.see(m.Context(), message)
}

func (n *node) called(method string) (count int) {
	n.c.locked(func() { count = n.calls[method] })
	return count
}

func (n *node) Names(context.Context) (names []string, _ error) {
	n.c.locked(func() {
		names = slices.DeleteFunc(slices.Collect(maps.Keys(n.c.tables)), func(name string) bool {
			shards := n.c.tables[name]
			return n.c.unlisted[name] && (n.index >= len(shards) || shards[n.index].Rows() == 0)
		})
	})
	return names, nil
}

func (n *node) Shards(_ context.Context, name string) (count int, _ error) {
	n.c.locked(func() { count = len(n.c.tables[name]) })
	return count, nil
}

func (n *node) View(ctx context.Context, name string, shard int) (*table.View, error) {
	n.c.mu.Lock()
	v, unlisted, stored := *n.c.tables[name][shard], n.c.unlisted[name], n.stored
	n.c.mu.Unlock()
	if shard%len(n.c.nodes) == n.index {
		return &v, nil
	} else if unlisted {
		return nil, errors.New("it is not in the catalog")
	}
	v.Hot, v.Index, v.Committed, v.FreshAsOf = nil, nil, true, committedAt
	if stored != nil {
		return &v, stored(ctx, &v)
	}
	return &v, nil
}

var committedAt = time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)

func (n *node) ViewAt(_ context.Context, name string, _ time.Time) (*table.View, error) {
	n.c.mu.Lock()
	defer n.c.mu.Unlock()
	v := joined(n.c.tables[name])
	v.Hot, v.Committed = nil, true
	return v, nil
}

func (n *node) CatchUp(ctx context.Context, _ []string) error {
	n.c.mu.Lock()
	catchUp := n.catchUp
	n.c.mu.Unlock()
	return catchUp(ctx)
}

type members struct{ *node }

func (m members) Self() string { return m.name }

func (m members) Names() (names []string) {
	for _, n := range m.c.nodes {
		names = append(names, n.name)
	}
	return names
}

func (m members) Owner(unit string) (string, bool) {
	return m.c.nodes[int(unit[len(unit)-1]-'0')%len(m.c.nodes)].name, !m.c.unowned[unit[:len(unit)-2]]
}

func (m members) AllRead(word string) (all bool) {
	m.c.locked(func() { all = word == wire.ReadsProto && !m.c.jsonOnly })
	return all
}

func (m members) Conn(member string) (grpc.ClientConnInterface, error) {
	return m.c.nodes[member[0]-'a'].conn, nil
}

func joined(shards []*table.View) *table.View {
	whole := &table.View{Schema: shards[0].Schema, Lake: shards[0].Lake}
	for _, v := range shards {
		whole.Files, whole.Hot = append(whole.Files, v.Files...), append(whole.Hot, v.Hot...)
	}
	return whole
}

// put makes a table of shards.
func (c *cluster) put(name string, shards ...*table.View) {
	for _, v := range shards {
		if v.Lake == nil {
			v.Lake = plainFiles{}
		}
	}
	c.locked(func() { c.tables[name] = shards })
	c.set(name, joined(shards))
}

// putNumbered makes table t of numbered rows. Each shard has 4 committed files of 100, the first of
// which lacks its rows 0 and 1, and 50 in memory less one. The files have the rows from 0 up, shard by shard.
func (c *cluster) putNumbered() {
	s, count := c.stored(), len(c.nodes)
	var batches []arrow.RecordBatch
	for i := range 4 * count {
		batches = append(batches, numbered(numbers, 100*i, 100*i+100))
	}
	s.add("", batches...)
	shards := make([]*table.View, count)
	for i := range shards {
		shards[i] = &table.View{Schema: s.State().Schema, Lake: s.Table, FreshAsOf: time.Now(), Hot: hot(rowSet(7), numbered(s.State().Schema, 5000+50*i, 5050+50*i))}
		for j := range 4 {
			matches := s.Matcher([]lake.Condition{{Test: lake.Equal, Field: s.State().Schema.Field(0), Value: int64(400*i + 100*j)}})
			shards[i].Files = append(shards[i].Files, table.FileView{File: s.State().Data[slices.IndexFunc(s.State().Data, matches)]})
		}
		shards[i].Files[0].Deleted = rowSet(0, 1)
	}
	c.put("t", shards...)
}

func (n *node) query(sql string, params ...Param) (*Result, error) {
	return n.engine.collect(n.c.Context(), Request{SQL: sql, Params: params, User: access.Anyone()})
}

func (n *node) answer(sql string) *Result {
	n.c.Helper()
	result, err := n.query(sql)
	if err != nil {
		n.c.Fatalf("%s: %v", sql, err)
	}
	return result
}

func (n *node) refuse(sql string, reason Reason, message string) {
	n.c.Helper()
	_, err := n.query(sql)
	n.c.failed(sql, err, reason, message)
}

func printed(r *Result) string {
	var text strings.Builder
	for _, c := range r.Columns {
		fmt.Fprint(&text, c.Name, " ", c.SQLType, ", ")
	}
	return text.String() + fmt.Sprint(r.Rows)
}

// agrees checks a node's answer against the single engine's, and returns it.
func (n *node) agrees(sql string, params ...Param) *Result {
	c := n.c
	c.Helper()
	want, err := c.engine.collect(c.Context(), Request{SQL: sql, Params: params, User: access.Anyone()})
	if err != nil {
		c.Fatalf("%s, on one node: %v", sql, err)
	}
	got, err := n.query(sql, params...)
	if err != nil {
		c.Fatalf("%s: %v", sql, err)
	}
	if printed(got) != printed(want) {
		c.Errorf("%s\n got %.1000s\nwant %.1000s", sql, printed(got), printed(want))
	}
	figures := func(r *Result) string {
		return fmt.Sprint(r.TableRows, r.Segments, r.HotSegments, r.SegmentsRead, r.FilesRead, r.RowsRead)
	}
	if figures(got) != figures(want) {
		c.Errorf("%s: the figures are %s, and on one node %s", sql, figures(got), figures(want))
	}
	return got
}

func (c *cluster) until(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("it is still not so that %s", what)
		}
	}
}

// stop first lets the releases of earlier queries arrive: no query waits for its own.
func (n *node) stop() {
	n.c.Helper()
	n.c.settles()
	n.server.Stop()
}

// settles waits for less than a lease lasts.
func (c *cluster) settles() {
	c.Helper()
	c.until("no node has a lease or a stage", func() bool {
		return !slices.ContainsFunc(c.nodes, func(n *node) bool { load := n.engine.Load(); return load.Leases+load.Stages > 0 })
	})
}
