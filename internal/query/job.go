package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query/plan"
	"github.com/tarnstream/tarn/internal/query/wire"
)

const (
	// stagesPerSlot is how many stages a node runs for each query that a member may run: one query may scan several tables at once.
	stagesPerSlot = 4
	// stageUser is the name of no user, so that a session keeps no view of a stage for one.
	stageUser = "\x00stage"
)

// job is one stage of a query on this node, with its tables bound.
type job struct {
	*pinned
	ctx     context.Context
	request *wire.StageRequest
	list    plan.Worker
	session *duck.Session
}

// admitStage never waits. A stage that waited for a slot could wait for a query that waits for it, here or by way of another node.
func (e *Engine) admitStage(t *ticket) error {
	limit := stagesPerSlot * e.options.MaxConcurrent * max(len(e.peers.Names()), 1)
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.stages) >= limit {
		return errorf(Busy, "node %s is running %d stages of queries; try again later, or raise query.max_concurrent there", e.peers.Self(), limit)
	}
	e.stages[t] = struct{}{}
	return nil
}

func (e *Engine) leaveStage(t *ticket) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.stages, t)
}

// work binds exactly the segments that a request lists, and hands them to use.
func (s *server) work(ctx context.Context, r *wire.StageRequest, use func(*job) error) (err error) {
	if err := s.accept(r.GetVersion()); err != nil {
		return err
	}
	db, err := s.open()
	if err != nil {
		return err
	}
	defer s.running.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.closing, func() { cancel(nil) })()
	timeout := time.Duration(s.options.Timeout)
	ctx, stopTimer := context.WithTimeoutCause(ctx, timeout, errorf(Timeout, "node %s did not finish its part in %v; narrow the query or raise query.timeout there", s.peers.Self(), timeout))
	defer stopTimer()
	t := &ticket{cancel: cancel}
	if err := s.admitStage(t); err != nil {
		return err
	}
	defer s.leaveStage(t)

	j := &job{pinned: &pinned{engine: s.Engine}, ctx: ctx, request: r}
	defer j.release()
	if j.list, err = s.decode(r.GetWorker()); err != nil {
		return errorf(Execution, "node %s: %v", s.peers.Self(), err)
	}
	if j.session, err = db.Session(ctx); err != nil {
		return err
	}
	defer j.session.Release()
	if err = j.bindTables(); err == nil {
		err = use(j)
	}
	if known, ok := errors.AsType[*Error](context.Cause(ctx)); ok && err != nil {
		return known
	}
	return err
}

func (j *job) bindTables() error {
	r := j.request
	known := func(name string) bool {
		return sameName(name)(r.GetLogicalTable()) || slices.ContainsFunc(r.GetTables(), func(t *wire.StageTable) bool { return sameName(name)(t.GetName()) })
	}
	if err := j.session.HandTo(stageUser, known); err != nil {
		return err
	}
	s, err := check(j.session, r.GetSql())
	if err != nil {
		return err
	}
	for i, name := range s.tables {
		if !known(name) || isSystemPath(duck.QualifiedName(s.references[i])) {
			return errorf(NotAllowed, "a stage reads table %q, of which it was given no segments", name)
		}
	}
	for _, lists := range []map[string][]string{j.list.TableSegments, j.list.LogicalTableSegments} {
		for name := range lists {
			if !slices.ContainsFunc(r.GetTables(), func(t *wire.StageTable) bool { return t.GetName() == name }) {
				return errorf(Execution, "a stage lists segments of table %q, which it does not describe", name)
			}
		}
	}
	union := &relation{name: r.GetLogicalTable(), logical: true}
	for _, t := range r.GetTables() {
		source, err := j.bindTable(s, t)
		if err != nil {
			return fmt.Errorf("table %q: %w", t.GetShown(), err)
		}
		union.parts = append(union.parts, source)
	}
	if union.name == "" {
		return nil
	}
	if err := union.unite(&directory{user: access.Anyone()}); err != nil {
		return err
	}
	return union.bindUnion(j.session)
}

func (j *job) bindTable(s *statement, t *wire.StageTable) (*source, error) {
	names := slices.Concat(j.list.TableSegments[t.GetName()], j.list.LogicalTableSegments[t.GetName()])
	// Only a part of a logical table may have no segments here, and then it has no shards here either.
	if len(names) == 0 && (len(t.GetShards()) > 0 || j.request.GetLogicalTable() == "") {
		return nil, fmt.Errorf("node %s was sent no list of its segments", j.engine.peers.Self())
	}
	fields, err := wire.DecodeFields(t.GetColumns())
	if err != nil {
		return nil, err
	}
	source, keys := &source{name: t.GetName(), shown: t.GetShown(), schema: arrow.NewSchema(fields, nil)}, map[*shard][]arrow.Array{}
	for _, described := range t.GetShards() {
		sh, err := j.shard(source.name, described)
		if err != nil {
			return nil, err
		}
		if source.shards = append(source.shards, sh); len(described.GetKeys()) == 0 {
			continue
		}
		err = readBatches(bytes.NewReader(described.GetKeys()), func(batch arrow.RecordBatch) error {
			if !slices.EqualFunc(batch.Schema().Fields(), sh.view.Key, func(a, b arrow.Field) bool { return arrow.TypeEqual(a.Type, b.Type) }) {
				return errors.New("the keys to look up are not of the table's key")
			}
			batch.Retain()
			keys[sh] = batch.Columns()
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	tables, err := j.take(j.ctx, s, source, names, keys)
	if err != nil {
		return nil, err
	}
	return source, source.bind(j.session, tables)
}

// shard returns one that was pinned here, or else what its owner says of it. So no request can name a file.
func (j *job) shard(table string, described *wire.StageShard) (*shard, error) {
	e, key, owner := j.engine, shardKey{table, int(described.GetShard())}, described.GetOwner()
	if owner == e.peers.Self() {
		return e.leased(j.request.GetLease(), key)
	}
	l := e.listings.get(listingKey{key, owner})
	if l == nil || l.id != listingIDOf(described.GetListing()) {
		reply, err := ask(j.ctx, e.peers, owner, func(ctx context.Context, c wire.ServerClient) (*wire.ListReply, error) {
			return c.List(ctx, &wire.ListRequest{Lease: j.request.GetLease(), Shard: wanted(key, l)}, anySize)
		})
		if err == nil {
			err = errorOf(reply.GetFailure())
		}
		if err != nil { // The broker may yet reach the owner, which then scans its files itself.
			return nil, &setback{cause: err}
		}
		if l, err = e.listings.receive(listingKey{key, owner}, l, reply.GetListing()); err != nil {
			return nil, err
		}
	}
	return remoteShard(key.index, owner, l), nil
}

func (j *job) arguments() []duck.Argument {
	arguments := make([]duck.Argument, len(j.request.GetArguments()))
	for i, a := range j.request.GetArguments() {
		arguments[i] = duck.Argument{Text: string(a.GetText()), Null: a.GetNull(), Blob: a.GetBlob()}
	}
	return arguments
}

// run gives emit each batch of the result, for the length of the call. begin, if set, gets their schema first.
func (j *job) run(begin func(*arrow.Schema), emit func(arrow.RecordBatch) error) error {
	rows, err := j.session.Query(j.request.GetSql(), j.arguments()...)
	if err != nil {
		return err
	}
	defer rows.Close()
	schema, err := rows.ArrowSchema()
	if err != nil {
		return err
	}
	if begin != nil {
		begin(schema)
	}
	for {
		batch, err := rows.NextArrow()
		if batch == nil {
			return errors.Join(err, j.ctx.Err()) // An interrupt may look like the end.
		}
		err = emit(batch)
		if batch.Release(); err != nil {
			return err
		}
	}
}

func (j *job) plan() (*wire.Plan, error) {
	lines, err := j.session.Explain(j.request.GetSql(), j.arguments(), j.request.GetAnalyze())
	return &wire.Plan{Worker: wire.Encode(j.list, false), Lines: lines}, err
}

// send answers another member.
func (j *job) send(w *pieceWriter) error {
	found := &wire.Found{Segments: int64(j.lookedUp.segments), Files: int64(j.lookedUp.files), Rows: j.lookedUp.rows}
	if err := w.send(&wire.Piece{Content: &wire.Piece_Found{Found: found}}); err != nil {
		return err
	}
	if j.request.GetExplain() {
		plan, err := j.plan()
		if err != nil {
			return err
		}
		return w.send(&wire.Piece{Content: &wire.Piece_Plan{Plan: plan}})
	}
	var batches *ipc.Writer
	err := j.run(func(schema *arrow.Schema) { batches = ipc.NewWriter(w, ipc.WithSchema(schema)) }, func(batch arrow.RecordBatch) error {
		if err := batches.Write(batch); err != nil {
			return err
		}
		return w.flush()
	})
	if err == nil {
		err = batches.Close()
	}
	if err != nil {
		return err
	}
	return w.flush()
}
