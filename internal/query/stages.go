package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query/stage"
	"github.com/tarnstream/tarn/internal/query/wire"
	"github.com/tarnstream/tarn/internal/record"
)

// split binds the leaves of a statement that can run as stages, and returns those. Otherwise it returns nil.
// A lookup by key is not split: it reads too few rows to gain by it.
func (d *dispatch) split(session *duck.Session, s *statement, whole stage.Statement) (*stage.Stages, error) {
	if !d.remote() || len(d.relations) != 1 || len(d.keys) > 0 || len(s.system) > 0 || whole.Columns == nil {
		return nil, nil
	}
	var err error
	if whole.SQL, err = withFixedClock(session, whole.SQL, d.relations[0]); err != nil {
		return nil, err
	}
	stages, ok := stage.Split(session, whole)
	if !ok {
		return nil, nil
	}
	streams := make([]duck.Stream, len(d.workers))
	for i, w := range d.workers {
		o := d.leaf(w)
		streams[i] = duck.Stream{Rows: 1, Read: func(ctx context.Context, _ []int, emit func(arrow.RecordBatch) error) error {
			return d.rows(ctx, o, stages.Leaf.SQL, stages.Leaf.Arguments, emit)
		}}
	}
	return &stages, session.BindResult(stage.Leaves, stages.Leaf.Columns, streams)
}

func (d *dispatch) leaf(w *worker) *order {
	if r := d.relations[0]; r.logical {
		return d.order(w, r.name, r.parts...)
	}
	return d.order(w, "", d.sources...)
}

// explain returns the plan of the statement that runs here, and each member's account of its part.
func (d *dispatch) explain(ctx context.Context, s *statement, stages *stage.Stages, here []string, analyze bool) ([]string, error) {
	type part struct {
		order     *order
		statement stage.Statement
		lines     []string
	}
	var parts []*part
	heading := "Final stage on node %s, over a leaf stage on each server:"
	if stages == nil {
		heading = "Whole query on node %s, over the rows that the other servers send:"
	}
	for _, w := range d.workers {
		if stages != nil {
			parts = append(parts, &part{order: d.leaf(w), statement: stages.Leaf})
			continue
		}
		for _, source := range d.sources {
			if w.shares[source] != nil && w.Member != d.engine.peers.Self() {
				parts = append(parts, &part{order: d.order(w, "", source), statement: stage.Statement{SQL: source.scanSQL(s.likelyColumns(source.schema))}})
			}
		}
	}
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(len(d.workers))
	for _, p := range parts {
		all.Go(func() (err error) {
			p.lines, err = d.explainPart(ctx, p.order, p.statement, analyze)
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	lines := slices.Concat([]string{"Segment lists: " + d.encoding(), fmt.Sprintf(heading, d.engine.peers.Self())}, indented(here))
	for _, p := range parts {
		lines = append(lines, p.lines...)
	}
	return lines, nil
}

// likelyColumns returns the places of those that a scan may ask for, and at least one.
func (s *statement) likelyColumns(schema *arrow.Schema) (columns []int) {
	for _, f := range s.wanted(schema) {
		columns = append(columns, record.ByID(schema.Fields(), f))
	}
	if columns == nil {
		return []int{0}
	}
	return columns
}

func (d *dispatch) explainPart(ctx context.Context, o *order, statement stage.Statement, analyze bool) ([]string, error) {
	r, err := d.request(o, statement.SQL, statement.Arguments)
	if err != nil {
		return nil, err
	}
	r.Explain, r.Analyze = true, analyze
	var plan *wire.Plan
	if o.member == d.engine.peers.Self() {
		err = d.engine.server.work(ctx, r, func(j *job) (err error) {
			plan, err = j.plan()
			return err
		})
	} else {
		var pieces *pieceReader
		if pieces, err = d.send(ctx, o, r, func(*pieceReader) error { return nil }); err == nil {
			plan = pieces.plan
		}
	}
	if err != nil {
		return nil, err
	}
	list, err := wire.Decode(plan.GetWorker())
	if err != nil {
		return nil, fmt.Errorf("the plan of node %s: %w", o.member, err)
	}
	segments := map[string]int{}
	for _, t := range r.GetTables() {
		if n := len(list.TableSegments[t.GetName()]) + len(list.LogicalTableSegments[t.GetName()]); n > 0 {
			segments[t.GetShown()] += n
		}
	}
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(segments)) {
		counts = append(counts, fmt.Sprintf("%d of %s", segments[name], name))
	}
	return append([]string{fmt.Sprintf("Server %s, segments: %s", o.member, strings.Join(counts, ", "))}, indented(plan.GetLines())...), nil
}

func indented(lines []string) []string {
	for i := range lines {
		lines[i] = "  " + lines[i]
	}
	return lines
}
