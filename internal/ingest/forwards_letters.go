package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/record"
)

// Put implements forward.Letters.
func (f *forwardRun) Put(ctx context.Context, refused []forward.Letter) error {
	letters := make([]deadletter.Letter, len(refused))
	for i := range refused {
		l, stage := &refused[i], deadletter.StageDecode
		if l.Sink != "" {
			stage = deadletter.StageSink
		} else if errors.Is(l.Cause, errTransform) {
			stage = deadletter.StageTransform
		}
		letters[i] = deadletter.OfEvent(f.name(), &l.Event, stage, l.Cause)
	}
	return f.keep(ctx, letters)
}

func (f *forwardRun) keep(ctx context.Context, letters []deadletter.Letter) error {
	defer f.in.stored.forget()
	return f.in.office(f.errorsTable(), f.Table.Upkeep).Put(ctx, f.name(), letters)
}

// mailbox is where one group's letters are.
type mailbox struct{ name, table string }

// mailboxes returns the groups that have ever had a letter, even if they are no longer configured.
func (in *Ingester) mailboxes(ctx context.Context) (all []mailbox, _ error) {
	tables, err := in.Lake.Names(ctx)
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		if !strings.HasSuffix(table, errorsSuffix) {
			continue
		}
		var ledger commit.Ledger
		stored, err := in.Lake.Load(ctx, table)
		if err == nil {
			ledger, err = commit.ReadLedger(stored.State())
		}
		if err != nil && failure.ClassOf(err) == failure.Retriable {
			return nil, err
		} else if err != nil {
			in.Log.Warn("cannot list the dead letters of forwarding", "table", table, "error", err)
		}
		for _, name := range slices.Sorted(maps.Keys(ledger.Delivered)) {
			if strings.HasSuffix(name, ForwardSuffix) {
				all = append(all, mailbox{name, table})
			}
		}
	}
	return all, nil
}

// forwardLetters visits the letters of groups, and reports whether the filter picks any group.
func (in *Ingester) forwardLetters(ctx context.Context, filter LetterFilter, visit func(*deadletter.Letter) error) (found bool, _ error) {
	boxes, err := in.mailboxes(ctx)
	for _, box := range boxes {
		if err == nil && (filter.Table == "" || strings.EqualFold(filter.Table, box.name) || filter.Table+ForwardSuffix == box.name) {
			found, err = true, filter.each(ctx, in.Lake, box.name, commit.Letters{Table: box.table}, visit)
		}
	}
	return found, err
}

// resending is one replay of a group's letters.
type resending struct {
	*forwardRun
	ReplayRequest
	ReplayResult
	renderers map[record.Origin]forward.Renderer
}

// replay sends the open letters again, each partition's in their order, and resolves those that a sink takes.
func (f *forwardRun) replay(ctx context.Context, request ReplayRequest) (ReplayResult, error) {
	r := &resending{forwardRun: f, ReplayRequest: request, ReplayResult: ReplayResult{Table: f.name()}, renderers: map[record.Origin]forward.Renderer{}}
	if !f.held() {
		return r.ReplayResult, nil
	}
	select {
	case f.replaying <- struct{}{}:
		defer func() { <-f.replaying }()
	case <-ctx.Done():
		return r.ReplayResult, context.Cause(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !f.closed {
		defer context.AfterFunc(f.ending, cancel)()
	}
	err := r.resend(ctx)
	// A group that stopped for a run of failures goes on once they are cured, as a table does.
	if forwarder, _ := f.running(); err == nil && forwarder != nil && !r.DryRun && r.Matched > 0 && r.Failing == 0 {
		forwarder.Retry()
	}
	return r.ReplayResult, err
}

func (r *resending) visit(ctx context.Context, visit func(*deadletter.Letter)) error {
	return r.each(ctx, r.in.Lake, r.name(), commit.Letters{Table: r.errorsTable()}, func(l *deadletter.Letter) error {
		visit(l)
		return nil
	})
}

func (r *resending) resend(ctx context.Context) (err error) {
	var places []place
	err = r.visit(ctx, func(l *deadletter.Letter) {
		places = append(places, place{l.ID, l.Partition, l.Offset, l.TimestampMs, l.SizeBytes()})
	})
	if r.Matched = int64(len(places)); err != nil || len(places) == 0 {
		return err
	}
	slices.SortFunc(places, func(a, b place) int {
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.offset, b.offset))
	})
	forwarder, _ := r.running()
	if (forwarder == nil || r.closed) && !r.DryRun {
		var closePlan func() error
		if forwarder, closePlan, err = r.open(false); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, closePlan()) }()
	}
	for err == nil && len(places) > 0 {
		page := nextPage(places)
		places, err = places[len(page):], r.resendPage(ctx, forwarder, page)
	}
	return err
}

func (r *resending) resendPage(ctx context.Context, forwarder *forward.Forwarder, page map[string]int) error {
	letters := make([]deadletter.Letter, len(page))
	err := r.visit(ctx, func(l *deadletter.Letter) {
		if at, ok := page[l.ID]; ok {
			letters[at] = *l
		}
	})
	if err != nil {
		return err
	}
	var events []record.Event
	var sending, resolved []deadletter.Letter
	for _, l := range letters {
		switch event, send, err := r.eventOf(ctx, &l); {
		case err != nil && (ctx.Err() != nil || failure.ClassOf(err) == failure.Retriable):
			return err
		case err != nil:
			r.fails(&l, err)
		case r.DryRun:
			r.Decodes++
		case send:
			events, sending = append(events, event), append(sending, l)
		default:
			l.Resolve("filtered")
			resolved = append(resolved, l)
		}
	}
	filtered := len(resolved)
	if len(events) > 0 {
		causes, err := forwarder.Resend(ctx, events)
		if err != nil {
			return err
		}
		for i, l := range sending {
			if causes[i] != nil {
				r.fails(&l, causes[i])
				continue
			}
			l.Resolve("sent")
			resolved = append(resolved, l)
		}
	}
	if len(resolved) == 0 {
		return nil
	}
	if err := r.keep(ctx, resolved); err != nil {
		return fmt.Errorf("letters were sent but are still open, so another replay will send them again: %w", err)
	}
	r.Filtered, r.Applied = r.Filtered+int64(filtered), r.Applied+int64(len(resolved)-filtered)
	return nil
}

// eventOf renders a letter that never was. One that a sink refused holds its body already.
func (r *resending) eventOf(ctx context.Context, l *deadletter.Letter) (_ record.Event, send bool, _ error) {
	event := record.Event{Message: l.Message, Origin: record.Origin{Topic: l.Topic, TopicID: l.TopicID, Partition: l.Partition}, From: l.Offset}
	if err := typed.Refusal(&l.Message); err != nil {
		return event, false, err
	}
	if l.Stage == deadletter.StageSink || !r.JSON {
		return event, true, nil
	}
	if r.renderers[event.Origin] == nil {
		r.renderers[event.Origin] = r.topic(l.Topic).NewRenderer(l.Partition)
	}
	bodies, err := r.renderers[event.Origin](ctx, []record.Message{l.Message})
	if err != nil {
		return event, false, err
	}
	event.Headers = typed.DropHeaders(slices.Clone(event.Headers))
	if event.Value = bodies[0]; event.Value == nil && l.Value == nil {
		return event, false, errors.New("it is a delete whose key still cannot be read")
	}
	return event, event.Value != nil, nil
}
