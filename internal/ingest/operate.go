package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tarnstream/tarn/internal/commit"
)

// What is wrong with a request. Their text is left out of the errors that wrap them.
var (
	ErrUnknown    = errors.New("no such table or pipeline")
	ErrRefused    = errors.New("the request is invalid or unsafe")
	ErrNotRunning = errors.New("the table is not being ingested")
)

type requestError struct {
	kind error
	text string
}

func (e requestError) Error() string { return e.text }

func (e requestError) Unwrap() error { return e.kind }

func requestErrorf(kind error, format string, args ...any) error {
	return requestError{kind, fmt.Sprintf(format, args...)}
}

// operation is work for a table's supervisor, which stops the loop for it.
type operation struct {
	caller context.Context
	work   work
	result chan error
}

// work reports whether a failed table should try again, which counts only without an error.
type work func(context.Context) (restart bool, _ error)

// exclusively does work while nothing else touches the table's writer, and all before it is committed.
func (t *tableRun) exclusively(ctx context.Context, do work) error {
	op := &operation{caller: ctx, work: do, result: make(chan error, 1)}
	for {
		moved := t.moved.next()
		if !t.held() {
			return requestErrorf(ErrNotRunning, "%v; run the command again", errHandOver)
		}
		select {
		case t.operations <- op:
			return <-op.result
		case <-moved:
		case <-t.over:
			return requestErrorf(ErrNotRunning, "table %s is %s, and no longer takes requests", t.name, t.state())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (t *tableRun) perform(ctx context.Context, op *operation) (restart bool) {
	workCtx, cancel := context.WithCancel(op.caller)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	restart, err := op.work(workCtx)
	if err != nil && op.caller.Err() != nil {
		err = fmt.Errorf("%w: %w", context.Cause(op.caller), err)
	} else if err != nil && handedOver(ctx) {
		err = requestErrorf(ErrNotRunning, "%v, which cut the command short (%v); run it again", errHandOver, err)
	}
	if w := t.writer.Load(); w != nil && (!w.clean() || err != nil && !errors.Is(err, ErrRefused)) {
		t.retire()
	}
	if restart = restart && err == nil; restart && t.state() == Failed {
		t.setState(Loading, nil)
	}
	op.result <- err
	return restart
}

const tableOnly = "table:"

// OnlyTable returns a name that picks a table, and never a pipeline that is called the same.
func OnlyTable(name string) string { return tableOnly + name }

// pick returns the items whose table or pipeline is among names, or all if there are no names.
// A name that picks nothing is a mistake, unless exists says otherwise.
func pick[T any](all []T, names []string, exists func(name string) bool, named func(T) (table, pipeline string)) ([]T, error) {
	is := func(item T, name string) bool {
		table, pipeline := named(item)
		return strings.EqualFold(table, strings.TrimPrefix(name, tableOnly)) || pipeline == name
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(item T) bool { return is(item, name) }) && !exists(name) {
			return nil, requestErrorf(ErrUnknown, "no table or pipeline here is called %q; see tarn status", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool {
		return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return is(item, name) })
	}), nil
}

func (in *Ingester) hasGroup(name string) bool { return len(in.forwardsCalled([]string{name})) > 0 }

func (in *Ingester) hasJob(name string) bool {
	return in.hasGroup(name) || len(in.pipelinesCalled([]string{name})) > 0
}

// pipelinesCalled returns the pipelines among names, or all if there are no names.
func (in *Ingester) pipelinesCalled(names []string) []*pipelineRun {
	return slices.DeleteFunc(slices.Clone(in.pipelines()), func(p *pipelineRun) bool {
		return len(names) > 0 && !slices.Contains(names, p.Name)
	})
}

// fed returns the shards that are held here of the named tables. A name whose shards are all elsewhere is no mistake.
func (in *Ingester) fed(names []string) ([]*tableRun, error) {
	all, err := in.known(names, in.hasGroup)
	return slices.DeleteFunc(all, func(t *tableRun) bool { return !t.held() }), err
}

// known returns all shards of the named tables among those that the pipelines feed.
func (in *Ingester) known(names []string, exists func(name string) bool) ([]*tableRun, error) {
	if !in.started.Load() {
		return nil, requestErrorf(ErrNotRunning, "no node is running; start tarn run")
	}
	all := slices.DeleteFunc(in.runs(), func(t *tableRun) bool { return t.replaces != nil || t.state() == Ignored })
	return pick(all, names, exists, func(t *tableRun) (string, string) { return t.name, t.pipeline.Name })
}

// fedShards returns all the shards of one table that the pipelines feed, in their order, held here or not.
func (in *Ingester) fedShards(name string) ([]*tableRun, error) {
	all, err := in.known(nil, nil)
	all = slices.DeleteFunc(all, func(t *tableRun) bool { return !strings.EqualFold(t.name, name) })
	if len(all) > 0 {
		return slices.DeleteFunc(all, func(t *tableRun) bool { return !t.sameTable(all[0]) }), nil
	}
	if err == nil {
		err = requestErrorf(ErrUnknown, "no topic of any pipeline feeds a table called %q; see tarn status", name)
	}
	return nil, err
}

// flowing is known, for a process that ingests. A pipeline that has no tables yet is no mistake.
func (in *Ingester) flowing(names []string) ([]*tableRun, error) {
	if in.holding.Load() {
		return nil, requestErrorf(ErrNotRunning, "nothing is being ingested: another command is working on the tables")
	}
	return in.known(names, in.hasJob)
}

// together acts on shards at once, and returns the names of their tables.
func together(shards []*tableRun, act func(*tableRun) error) ([]string, error) {
	done, errs := make([]string, len(shards)), make([]error, len(shards))
	var acting sync.WaitGroup
	for i, t := range shards {
		acting.Go(func() {
			if done[i], errs[i] = t.name, act(t); errs[i] != nil {
				errs[i] = fmt.Errorf("%s: %w", t.title(), errs[i])
			}
		})
	}
	acting.Wait()
	return slices.Compact(done), errors.Join(errs...)
}

// Commit returns once what the named tables or pipelines have read here is committed. No names means all.
func (in *Ingester) Commit(ctx context.Context, names []string) ([]string, error) {
	tables, err := in.flowing(names)
	if err != nil {
		return nil, err
	}
	return together(tables, func(t *tableRun) error { return t.commit(ctx) })
}

func (t *tableRun) commit(ctx context.Context) error {
	if loop := t.loop.Load(); loop != nil {
		err := loop.Commit(ctx)
		if errors.Is(err, commit.ErrChanged) {
			return fmt.Errorf("%w, so what was not committed is being read again; run the command again once it has been", err)
		}
		return err
	}
	if t.unsaved.Load() {
		return requestErrorf(ErrNotRunning, "its last commit did not land, and it has yet to read those records again; see tarn status")
	}
	return nil
}

// Hold finds the pipelines' topics but ingests nothing, so that Reset, Replay
// and Reingest work without a running node. The caller must own the tables, as a node does.
func (in *Ingester) Hold(ctx context.Context) (release func() error, _ error) {
	holdCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	result := make(chan error, 1)
	in.holding.Store(true)
	in.started.Store(true)
	go func() { result <- in.run(holdCtx, modeHold) }()
	release = func() error {
		cancel()
		return <-result
	}
	for _, p := range in.pipelines() {
		select {
		case <-p.surveyed:
			if p.status().Error == "" {
				continue
			}
		case <-ctx.Done():
		}
		return nil, errors.Join(context.Cause(ctx), release())
	}
	return release, nil
}
