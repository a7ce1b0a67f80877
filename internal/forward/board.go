package forward

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
)

const (
	maxGaps = 100
	// reminder is the least time between two log lines about something that may happen for every batch.
	reminder = time.Minute
)

// board is what a forwarder's goroutines post for its Status and its log.
type board struct {
	mu         sync.Mutex
	state      State
	err        error
	counters   Counters
	gaps       []Gap
	missing    []pipeline.Wait
	topicWaits map[string]*pipeline.Waits
	spoolWait  *pipeline.Wait
	stateSince time.Time
	lag        func() int64
	warnedAt   map[string]time.Time
}

// Status describes the group.
func (f *Forwarder) Status() Status {
	status := Status{Pipeline: f.Name, Waits: f.waits.List(), Lag: -1}
	f.group.mu.Lock()
	status.Active, status.Sinks = f.group.roster.status()
	f.group.mu.Unlock()
	if f.Spool != nil {
		status.Spool = new(SpoolStatus)
		status.Spool.Files, status.Spool.SizeBytes, status.Spool.Oldest = f.Spool.Size()
	}
	down := f.group.down()

	f.mu.Lock()
	defer f.mu.Unlock()
	status.State, status.Counters, status.Gaps = f.state, f.counters, append([]Gap{}, f.gaps...)
	for _, s := range status.Sinks {
		status.Sent += s.Sent
	}
	if f.lag != nil {
		status.Lag = f.lag()
	}
	status.Waits = append(status.Waits, f.missing...)
	for _, topic := range slices.Sorted(maps.Keys(f.topicWaits)) {
		for _, wait := range f.topicWaits[topic].List() {
			wait.For = "topic " + topic + " " + wait.For
			status.Waits = append(status.Waits, wait)
		}
	}
	if f.state == Waiting && down != nil {
		status.Waits = append(status.Waits, pipeline.Wait{For: "a sink", Cause: down.Error(), Since: f.stateSince})
	}
	if f.state == Waiting && f.spoolWait != nil {
		status.Waits = append(status.Waits, *f.spoolWait)
	}
	switch {
	case f.err != nil:
		status.State, status.Error = Failed, f.err.Error()
	case f.paused.Load() && f.state != Done:
		status.State = Paused
	case f.state == Running && len(status.Waits) > len(f.missing):
		status.State = Waiting
	}
	return status
}

func (f *Forwarder) setState(state State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case state == f.state:
		return
	case state == Spooling && (f.state == Running || f.state == Starting):
		f.Log.Warn("every sink is down, so events go to the spool")
	case state == Running && f.state == Draining:
		f.Log.Info("the spool is drained")
	}
	f.state, f.stateSince = state, time.Now()
}

// fail keeps the first error, until finish.
func (f *Forwarder) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err = err
		f.Log.Error("stopped", "error", err)
	}
}

func (f *Forwarder) finish(state State, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state, f.err = state, err
}

func (f *Forwarder) waitsOf(topic string) *pipeline.Waits {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.topicWaits[topic] = pipeline.NewWaits(f.Log.With("topic", topic))
	return f.topicWaits[topic]
}

func (f *Forwarder) setMissing(missing []pipeline.Wait) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, wait := range missing {
		if at := slices.IndexFunc(f.missing, func(known pipeline.Wait) bool { return known.For == wait.For }); at >= 0 {
			missing[i] = f.missing[at]
		} else {
			f.Log.Warn("waiting", "for", wait.For, "cause", wait.Cause)
		}
	}
	f.missing = missing
}

func (f *Forwarder) noteEnds(c *cursors, ends map[record.Origin]int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lag = func() (lag int64) {
		for origin, end := range ends {
			if end < 0 {
				return -1
			}
			lag += max(end-c.get(origin).next.Offset, 0)
		}
		return lag
	}
}

func (f *Forwarder) noteLetters(letters []Letter) {
	first := &letters[0]
	f.warnRarely("an event was dead-lettered; see tarn errors list", "topic", first.Topic, "partition", first.Partition, "offset", first.Offset, "cause", first.Cause)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counters.DeadLettered += int64(len(letters))
}

func (f *Forwarder) noteSpooled(events int, err error) {
	if err != nil {
		f.warnRarely("the spool takes no more, so events wait in the source", "cause", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err == nil:
		f.counters.Spooled, f.spoolWait = f.counters.Spooled+int64(events), nil
	case f.spoolWait == nil:
		f.spoolWait = &pipeline.Wait{For: "the spool", Cause: err.Error(), Since: time.Now()}
	}
}

func (f *Forwarder) noteGap(origin record.Origin, first, end int64, lost bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gaps = append(f.gaps, Gap{Topic: origin.Topic, Partition: origin.Partition, FirstOffset: first, LastOffset: end - 1, Time: time.Now().UTC(), Lost: lost})
	f.gaps = f.gaps[max(len(f.gaps)-maxGaps, 0):]
	where := []any{"topic", origin.Topic, "partition", origin.Partition, "first_offset", first, "last_offset", end - 1}
	if lost {
		f.counters.Lost += end - first
		f.Log.Error("events are lost: neither the spool nor the source has them any more", where...)
	} else {
		f.counters.Refetched += end - first
		f.Log.Warn("events that the spool had lost were fetched again", where...)
	}
}

func (f *Forwarder) recallGaps(gaps []Gap) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.gaps) == 0 {
		f.gaps = gaps
	}
}

func (f *Forwarder) warnRarely(message string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if at, warned := f.warnedAt[message]; !warned || time.Since(at) >= reminder {
		f.warnedAt[message] = time.Now()
		f.Log.Warn(message, args...)
	}
}
