package fanout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
)

// A command waits this long for a hand-over to end, and asks this often.
const (
	settleTime  = 3 * time.Second
	settleEvery = 100 * time.Millisecond
)

// scope is what a command is about.
type scope struct {
	// Names holds tables and pipelines. None means all.
	Names []string `json:"names"`
	// Forwards is true if the command acts on forwarding too.
	Forwards bool `json:"forwards"`
}

func (s scope) has(table, pipeline string) bool {
	return len(s.Names) == 0 || slices.ContainsFunc(s.Names, func(name string) bool {
		return name == pipeline || strings.EqualFold(name, table) || strings.EqualFold(name, ingest.OnlyTable(table))
	})
}

// part is a shard or a forwarding, as one member sees it.
type part struct {
	Title string    `json:"title"`
	Held  bool      `json:"held"`
	Since time.Time `json:"since,omitzero"`
}

func (s scope) partsIn(status ingest.Status) (parts []part) {
	for _, t := range status.Tables {
		if t.State == ingest.Ignored || strings.HasSuffix(t.Table, ingest.ReingestSuffix) || !s.has(t.Table, t.Pipeline) {
			continue
		}
		for _, shard := range t.Shards {
			parts = append(parts, part{fmt.Sprintf("shard %d of table %s", shard.Shard, t.Table), shard.State != ingest.Unheld, shard.Since})
		}
	}
	for _, f := range status.Forwards {
		if name := f.Pipeline + ingest.ForwardSuffix; s.Forwards && s.has(name, f.Pipeline) {
			parts = append(parts, part{Title: name, Held: f.State != ingest.ForwardOffline})
		}
	}
	return parts
}

// unheld names the parts that no member holds.
func unheld(parts []part) (titles []string) {
	settled := map[string]bool{}
	for _, p := range parts {
		settled[p.Title] = settled[p.Title] || p.Held
	}
	for _, p := range parts {
		if !settled[p.Title] {
			settled[p.Title], titles = true, append(titles, p.Title)
		}
	}
	return titles
}

// settle waits a little for every member to answer and every part to be held. It returns the statuses that it last got.
func (c *Cluster) settle(ctx context.Context, s scope) []answer[memberStatus] {
	for deadline := time.Now().Add(settleTime); ; {
		answers := statusOp.onAll(ctx, c, struct{}{})
		if s.missed(answers) == nil && !slices.ContainsFunc(answers, isStarting) || time.Now().After(deadline) {
			return answers
		}
		select {
		case <-ctx.Done():
			return answers
		case <-time.After(settleEvery):
		}
	}
}

// isStarting reports whether a member has yet to learn its tables' names.
func isStarting(a answer[memberStatus]) bool {
	return slices.ContainsFunc(a.result.Pipelines, func(p ingest.PipelineStatus) bool { return !p.Ready && p.Error == "" })
}

// missed says what a command would not reach.
func (s scope) missed(answers []answer[memberStatus]) error {
	statuses, err := gather(answers)
	var parts []part
	for _, status := range statuses {
		parts = append(parts, s.partsIn(status.Status)...)
	}
	return errors.Join(err, errUnreached(parts))
}

func errUnreached(parts []part) error {
	titles := unheld(parts)
	if len(titles) == 0 {
		return nil
	}
	return kindedErrorf(ingest.ErrNotRunning, "the command did not reach %s, which no answering node held throughout; see tarn status, and run it again", strings.Join(titles, ", "))
}

// scoped is a command's request, and reached is one member's result with the parts that it is for.
type (
	scoped[Args any] struct {
		scope
		Args Args `json:"args"`
	}
	reached[Result any] struct {
		Result Result `json:"result"`
		Parts  []part `json:"parts"`
	}
)

// command is an operation that each member does to the parts that it holds.
type command[Args, Result any] struct {
	peerOp[scoped[Args], reached[Result]]
}

func newCommand[Args, Result any](name string, run func(*ingest.Ingester, context.Context, Args) (Result, error)) command[Args, Result] {
	onMember := func(ctx context.Context, c *Cluster, request scoped[Args]) (r reached[Result], _ error) {
		before, err := c.localStatus(ctx)
		if err != nil {
			return r, err
		}
		r.Result, err = run(c.local, ctx, request.Args)
		after, statusErr := c.localStatus(context.WithoutCancel(ctx))
		kept := request.partsIn(after)
		r.Parts = request.partsIn(before)
		for i, p := range r.Parts {
			r.Parts[i].Held = p.Held && !errors.Is(err, ingest.ErrUnknown) && slices.Contains(kept, p)
		}
		return r, errors.Join(err, statusErr)
	}
	return command[Args, Result]{peerOp[scoped[Args], reached[Result]]{name, commandPatience, onMember}}
}

// everywhere does what it can, and fails unless that is all.
func (cmd command[Args, Result]) everywhere(ctx context.Context, c *Cluster, s scope, args Args) (results []Result, _ error) {
	c.settle(ctx, s)
	answers := cmd.onAll(ctx, c, scoped[Args]{s, args})
	all, err := gather(answers)
	for _, r := range all {
		results = append(results, r.Result)
	}
	if errors.Is(err, ingest.ErrUnknown) || ctx.Err() != nil && err != nil {
		return results, err
	}
	var parts []part
	for _, a := range answers {
		parts = append(parts, a.result.Parts...)
	}
	return results, errors.Join(err, errUnreached(parts))
}
