package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/query/plan"
	"github.com/tarnstream/tarn/internal/query/wire"
	"github.com/tarnstream/tarn/internal/record"
)

// The encodings of a segment list.
const (
	ProtoLists = "proto"
	JSONLists  = "json"
)

// The ways to run a query over several members: as leaf and final stages, or whole, over the rows that they send.
const (
	Staged   = "staged"
	Fallback = "fallback"
)

// dispatch is how a query is spread over the members.
type dispatch struct {
	engine    *Engine
	lease     string
	proto     bool
	relations []*relation
	sources   []*source
	keys      map[*shard][]arrow.Array // Of the shards whose key index is to answer.
	workers   []*worker
	pruned    int // Segments.

	mu    sync.Mutex
	found tally // By the other members' key indexes.
}

// worker is one member's part of a query.
type worker struct {
	plan.Worker
	shares map[*source]*share
}

// share is what one member scans of one source.
type share struct {
	names  []string
	shards []*shard
	rows   int64
	told   sync.Once // What the key index found, which each scan says again.
}

// spread plans a query, and returns for each source this node's segments and streams of the others'.
func (p *pinned) spread(ctx context.Context, s *statement, r Request, relations []*relation, sources []*source) (map[*source][]duck.Table, error) {
	e := p.engine
	if err := p.leaseHere(ctx, sources); err != nil {
		return nil, err
	}
	d := &dispatch{
		engine: e, lease: p.lease, relations: relations, sources: sources, keys: map[*shard][]arrow.Array{},
		proto: e.options.Live.Proto(r.Variables.ProtoSegmentList, e.peers.AllRead(wire.ReadsProto)),
	}
	for _, source := range sources {
		var files lake.Files
		asked := false
		for _, sh := range source.shards {
			if sh.remote == nil || sh.fileCount() == 0 || alwaysMet(source.condition) {
				continue
			}
			if !asked {
				files, _ = e.lakeOf(ctx, shardKey{source.name, sh.index}) // Without it, no file is skipped.
			}
			sh.view.Lake, asked = files, true
		}
	}
	var members []string
	if !p.again { // Or each file stays with its owner, so that the least can go wrong.
		members = e.peers.trusted()
	}
	if err := e.options.Live.Pool().Do(ctx, func() error { p.read.add(d.assign(members)); return nil }); err != nil {
		return nil, err
	}
	p.dispatch, p.stats.SegmentsPruned = d, d.pruned
	tables := map[*source][]duck.Table{}
	for _, w := range d.workers {
		for source, share := range w.shares {
			if w.Member != e.peers.Self() {
				tables[source] = append(tables[source], duck.Table{Schema: source.schema, Streams: []duck.Stream{d.scan(w, source)}})
				continue
			}
			own, err := p.take(ctx, s, source, share.names, d.keys)
			if err != nil {
				return nil, fmt.Errorf("table %q: %w", source.shown, err)
			}
			tables[source] = append(tables[source], own...)
		}
	}
	return tables, nil
}

func alwaysMet(c lake.Condition) bool {
	return c.Test == lake.All && len(c.Of) == 0 || c.Test == lake.Any && slices.ContainsFunc(c.Of, alwaysMet)
}

// assign prunes the segments and gives each to one worker. It returns what the other members will read, their key indexes aside.
func (d *dispatch) assign(members []string) (elsewhere tally) {
	var segments []plan.Segment
	for _, source := range d.sources {
		segments = d.appendSegments(segments, source)
	}
	for _, assigned := range plan.Assign(segments, members) {
		w, remote := &worker{assigned, map[*source]*share{}}, assigned.Member != d.engine.peers.Self()
		for _, source := range d.sources {
			its := &share{names: w.TableSegments[source.name]}
			if its.names == nil {
				its.names = w.LogicalTableSegments[source.name]
			}
			for _, name := range its.names {
				g, _ := source.segment(name)
				if w.shares[source] = its; !slices.Contains(its.shards, g.shard) {
					its.shards = append(its.shards, g.shard)
				}
				if d.keys[g.shard] != nil {
					continue
				}
				read := g.tally()
				if its.rows += read.rows; remote {
					elsewhere.add(read)
				}
			}
		}
		d.workers = append(d.workers, w)
	}
	return elsewhere
}

func (g segment) tally() tally {
	if g.hot {
		return tally{segments: 1, rows: g.shard.hotRows(g.index)}
	}
	return tally{segments: 1, files: 1, rows: g.shard.fileRows(g.index)}
}

// appendSegments adds those that may hold a row that meets the source's condition.
func (d *dispatch) appendSegments(segments []plan.Segment, source *source) []plan.Segment {
	g := plan.Segment{Table: source.name}
	if through := d.relations[slices.IndexFunc(d.relations, func(r *relation) bool { return slices.Contains(r.parts, source) })]; through.logical {
		g.Logical = through.name
	}
	for _, sh := range source.shards {
		condition := source.conditionIn(sh)
		keys, matches := sh.keys(condition), sh.matcher(condition)
		if g.Owner = sh.owner; keys != nil {
			d.keys[sh] = keys
		}
		for i := range sh.listing.files {
			if f, live := &sh.listing.files[i], sh.fileRows(i); live > 0 && matches(f) {
				g.Name, g.Movable = f.name, f.committed && live == int64(f.Rows) && keys == nil
				segments = append(segments, g)
			} else {
				d.pruned++
			}
		}
		for i := range sh.hotCount() {
			g.Name, g.Movable = hotName(sh.index, i), false
			segments = append(segments, g)
		}
	}
	return segments
}

func (s *shard) matcher(c lake.Condition) func(*listedFile) bool {
	switch {
	case s.view.Lake == nil:
		return func(*listedFile) bool { return true }
	case s.remote != nil:
		matches := s.view.Lake.StatisticsMatcher([]lake.Condition{c})
		return func(f *listedFile) bool { return matches(f.statistics) }
	}
	matches := s.view.Lake.Matcher([]lake.Condition{c})
	return func(f *listedFile) bool { return matches(f.File) }
}

// remote reports whether another member has a part in the query.
func (d *dispatch) remote() bool {
	return d != nil && slices.ContainsFunc(d.workers, func(w *worker) bool { return w.Member != d.engine.peers.Self() })
}

func (d *dispatch) encoding() string {
	if d.proto {
		return ProtoLists
	}
	return JSONLists
}

// order is a stage for one member, but for its statement. Its list is encoded once, however often it is sent.
type order struct {
	member string
	shares []*share
	// request returns what all its sendings share.
	request func() (*wire.StageRequest, error)
}

func (d *dispatch) order(w *worker, logical string, sources ...*source) *order {
	o := &order{member: w.Member}
	list := plan.Worker{Member: w.Member}
	for _, source := range sources {
		if share := w.shares[source]; share != nil {
			lists := &list.TableSegments
			if w.TableSegments[source.name] == nil {
				lists = &list.LogicalTableSegments
			}
			if *lists == nil {
				*lists = map[string][]string{}
			}
			(*lists)[source.name], o.shares = share.names, append(o.shares, share)
		}
	}
	o.request = sync.OnceValues(func() (*wire.StageRequest, error) {
		r := &wire.StageRequest{Worker: wire.Encode(list, d.proto), LogicalTable: logical}
		if w.Member != d.engine.peers.Self() {
			d.engine.countList(d.encoding())
		}
		for _, source := range sources {
			t, err := d.describe(source, w.shares[source])
			if err != nil {
				return nil, err
			}
			r.Tables = append(r.Tables, t)
		}
		return r, nil
	})
	return o
}

func (d *dispatch) describe(source *source, its *share) (*wire.StageTable, error) {
	t := &wire.StageTable{Name: source.name, Shown: source.shown, Columns: wire.EncodeFields(source.schema.Fields())}
	if its == nil {
		return t, nil
	}
	for _, sh := range its.shards {
		described := &wire.StageShard{Shard: int32(sh.index), Owner: sh.owner, Listing: sh.listing.id.encode()}
		if keys := d.keys[sh]; keys != nil {
			var err error
			if described.Keys, err = encodeKeys(keys); err != nil {
				return nil, err
			}
		}
		t.Shards = append(t.Shards, described)
	}
	return t, nil
}

func encodeKeys(keys []arrow.Array) ([]byte, error) {
	fields := make([]arrow.Field, len(keys))
	for i, column := range keys {
		fields[i] = record.Field("key", column.DataType())
	}
	var encoded bytes.Buffer
	schema := arrow.NewSchema(fields, nil)
	w := ipc.NewWriter(&encoded, ipc.WithSchema(schema))
	err := errors.Join(w.Write(array.NewRecordBatch(schema, keys, int64(keys[0].Len()))), w.Close())
	return encoded.Bytes(), err
}

// scan is the fallback: a member's share of a source, as the columns and rows that the statement needs.
func (d *dispatch) scan(w *worker, source *source) duck.Stream {
	o := d.order(w, "", source)
	return duck.Stream{Rows: int(max(w.shares[source].rows, 1)), Read: func(ctx context.Context, columns []int, emit func(arrow.RecordBatch) error) error {
		return d.rows(ctx, o, source.scanSQL(columns), nil, emit)
	}}
}

func (d *dispatch) request(o *order, sql string, arguments []duck.Argument) (*wire.StageRequest, error) {
	shared, err := o.request()
	if err != nil {
		return nil, err
	}
	r := &wire.StageRequest{Version: wire.Version, Lease: d.lease, Worker: shared.Worker, Tables: shared.Tables, LogicalTable: shared.LogicalTable, Sql: sql}
	for _, a := range arguments {
		r.Arguments = append(r.Arguments, &wire.Argument{Text: []byte(a.Text), Null: a.Null, Blob: a.Blob})
	}
	return r, nil
}

// rows has a member run a statement, and gives emit the result.
func (d *dispatch) rows(ctx context.Context, o *order, sql string, arguments []duck.Argument, emit func(arrow.RecordBatch) error) error {
	r, err := d.request(o, sql, arguments)
	if err != nil {
		return err
	}
	if o.member == d.engine.peers.Self() {
		return d.engine.server.work(ctx, r, func(j *job) error { return j.run(nil, emit) })
	}
	_, err = d.send(ctx, o, r, func(pieces *pieceReader) error { return readBatches(pieces, emit) })
	return err
}

func (d *dispatch) send(ctx context.Context, o *order, r *wire.StageRequest, read func(*pieceReader) error) (*pieceReader, error) {
	call := func(ctx context.Context, c wire.ServerClient) (pieceStream, error) { return c.Stage(ctx, r, anySize) }
	return d.engine.peers.follow(ctx, o.member, call, func(pieces *pieceReader) error {
		pieces.onFound = func(found *wire.Found) {
			o.shares[0].told.Do(func() {
				d.mu.Lock()
				defer d.mu.Unlock()
				d.found.add(tally{int(found.GetSegments()), int(found.GetFiles()), found.GetRows()})
			})
		}
		return read(pieces)
	})
}

// foundElsewhere returns what the other members' key indexes have found so far.
func (d *dispatch) foundElsewhere() tally {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.found
}
