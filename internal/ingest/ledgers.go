package ingest

import (
	"context"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

// ledgered is a table in the catalog that a topic has fed.
type ledgered struct {
	name   string
	table  lake.Table
	ledger commit.Ledger
	err    error // Why it cannot be read, which must not hide the other tables.
}

// ledgers loads the tables of the given names or pipelines, or all. It needs no running node.
func (in *Ingester) ledgers(ctx context.Context, names []string) ([]ledgered, error) {
	stored, err := in.Lake.Names(ctx)
	if err != nil {
		return nil, err
	}
	only := len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(stored, name) })
	var all []ledgered
	for _, name := range stored {
		if only && !slices.Contains(names, name) || strings.HasSuffix(name, ReingestSuffix) {
			continue
		}
		t := ledgered{name: name}
		if t.table, t.err = in.Lake.Load(ctx, name); t.err == nil {
			t.ledger, t.err = commit.ReadLedger(t.table.State())
		}
		if t.err != nil && (only || failure.ClassOf(t.err) == failure.Retriable) {
			return nil, t.err
		}
		if t.ledger.Topic != "" || t.err != nil {
			all = append(all, t)
		}
	}
	// A table that has yet to commit is known all the same.
	for _, t := range in.runs() {
		if t.replaces == nil && t.state() != Ignored && !slices.Contains(stored, t.name) {
			all = append(all, ledgered{name: t.name, ledger: commit.Ledger{Pipeline: t.pipeline.Name, Source: t.pipeline.Source.kind(), Topic: t.topic}})
		}
	}
	slices.SortFunc(all, func(a, b ledgered) int { return strings.Compare(a.name, b.name) })
	return pick(all, names, in.hasGroup, func(t ledgered) (string, string) { return t.name, t.ledger.Pipeline })
}

// pipelineOf returns the pipeline that feeds a table, or nil.
func (in *Ingester) pipelineOf(t ledgered) *pipelineRun {
	for _, p := range in.pipelines() {
		if matched, _ := p.Source.Subscription().Match(t.ledger.Topic); matched && p.Source.kind() == t.ledger.Source && p.For(t.ledger.Topic).Table.TableName(t.ledger.Topic) == t.name {
			return p
		}
	}
	return nil
}
