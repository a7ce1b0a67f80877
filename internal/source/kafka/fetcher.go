package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

const (
	// A broker answers as soon as it has a record, so these waits only bound how
	// long a partition that is not in the request waits to join the next.
	longPoll  = 100 * time.Millisecond
	shortPoll = 10 * time.Millisecond

	fetchTimeout = 30 * time.Second

	minPartitionBytes = 16 << 10
	maxPartitionBytes = 2 << 20
)

// fetcher keeps one request in flight to one broker, for the partitions that it leads.
type fetcher struct {
	client *Client
	broker int32
	wake   source.Signal
}

// ask is a partition as it stood when a request was made, readable without the lock.
type ask struct {
	p            *partition
	topicID      [16]byte
	offset       int64
	leaderEpoch  int32
	fetchedEpoch int32
	maxBytes     int
}

func (p *partition) ask(shareBytes int) ask {
	return ask{p, p.topicID, p.fetchOffset, p.leaderEpoch, p.fetchedEpoch, max(shareBytes, p.batchBytes)}
}

// current reports whether the answer to a is still wanted.
func (a ask) current() bool { return a.p.live() && !a.p.parked && a.p.fetchOffset == a.offset }

// round is a fetcher's next work.
type round struct {
	unchecked []ask // To compare with a new leader's log.
	stalled   []ask // Short of their end, yet given nothing.
	fetch     []ask
	maxBytes  int
	wait      time.Duration
}

func (f *fetcher) run() {
	for c := f.client; c.ctx.Err() == nil; {
		r := f.plan()
		if len(r.unchecked) > 0 {
			f.checkEpochs(r.unchecked)
			continue
		}
		for _, a := range r.stalled {
			f.probe(a)
		}
		if len(r.fetch) > 0 {
			f.fetch(r.fetch, r.maxBytes, r.wait)
		} else {
			f.wake.Await(c.ctx, after(r.wait))
		}
	}
}

func (f *fetcher) plan() round {
	c := f.client
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if c.heldBytes > c.bufferBytes/2 {
		c.parkIdle(now)
	}
	// A partition is fetched while it holds less than three shares, so it holds about four at most.
	share := min(max(c.bufferBytes/(4*max(len(c.partitions), 1)), minPartitionBytes), maxPartitionBytes)
	r := round{maxBytes: min(c.bufferBytes-c.heldBytes, c.bufferBytes/(2*len(c.fetchers)), 4*maxPartitionBytes), wait: longPoll}
	for p := range c.partitions {
		switch {
		case p.leader != f.broker || !p.live() || p.parked:
		case p.unchecked:
			r.unchecked = append(r.unchecked, p.ask(share))
		case p.heldBytes >= 3*share || r.maxBytes <= 0:
			if !p.idle(now) {
				r.wait = shortPoll
			}
		case p.emptyFetches >= probeAfter:
			r.stalled = append(r.stalled, p.ask(share))
		default:
			r.fetch = append(r.fetch, p.ask(share))
		}
	}
	if len(r.fetch) == 0 && len(r.stalled) == 0 {
		// Taking a chunk wakes the fetcher. Only idle partitions, in the way, call for a timer.
		r.wait = 0
		if r.maxBytes <= 0 {
			r.wait = c.idleAfter / 4
		}
	}
	// The broker fills a response in order, so the longest unserved go first.
	slices.SortFunc(r.fetch, func(a, b ask) int { return a.p.servedAt.Compare(b.p.servedAt) })
	return r
}

// parkIdle frees the memory of partitions that nobody is taking from.
func (c *Client) parkIdle(now time.Time) {
	for p := range c.partitions {
		if p.heldBytes > 0 && p.live() && !p.taking && p.idle(now) {
			p.park()
		}
	}
}

// answerKey names a topic by id or, before Fetch version 13, by name.
type answerKey struct {
	name  string
	id    [16]byte
	index int32
}

// fetch makes one request, and queues what it brings.
func (f *fetcher) fetch(asks []ask, maxBytes int, wait time.Duration) {
	c := f.client
	asks = distinct(asks)
	ctx, cancel := context.WithTimeout(c.ctx, fetchTimeout)
	defer cancel()
	raw, err := c.kgo.Broker(int(f.broker)).RetriableRequest(ctx, fetchRequest(asks, maxBytes, wait))
	resp, _ := raw.(*kmsg.FetchResponse)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		c.failAll(asks, err)
		return
	}
	answers := make(map[answerKey]*kmsg.FetchResponseTopicPartition, len(asks))
	for _, t := range resp.Topics {
		for i := range t.Partitions {
			answers[answerKey{t.Topic, t.TopicID, t.Partitions[i].Partition}] = &t.Partitions[i]
		}
	}
	served := false
	for _, a := range asks {
		key := answerKey{id: a.topicID, index: a.p.index}
		if resp.Version < 13 {
			key = answerKey{name: a.p.feed.topic.Name, index: a.p.index}
		}
		// A throttled response leaves partitions out.
		if answer := answers[key]; answer != nil {
			c.accept(a, answer, served)
			served = served || len(answer.RecordBatches) > 0
		}
	}
}

// distinct keeps the first ask for each partition: two feeds may read one
// topic, but a request names a partition once. They take turns.
func distinct(asks []ask) []ask {
	seen := make(map[answerKey]bool, len(asks))
	return slices.DeleteFunc(asks, func(a ask) bool {
		key := answerKey{name: a.p.feed.topic.Name, index: a.p.index}
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}

func fetchRequest(asks []ask, maxBytes int, wait time.Duration) kmsg.Request {
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.SessionEpoch = readCommitted, -1
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, int32(maxBytes), int32(wait.Milliseconds())
	places := map[*feed]int{}
	for _, a := range asks {
		i, ok := places[a.p.feed]
		if !ok {
			i, places[a.p.feed] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: a.p.feed.topic.Name, TopicID: a.topicID})
		}
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset = a.p.index, a.offset
		asked.CurrentLeaderEpoch, asked.PartitionMaxBytes = a.leaderEpoch, int32(a.maxBytes)
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, asked)
	}
	if slices.ContainsFunc(asks, func(a ask) bool { return a.topicID == [16]byte{} }) {
		return fetchByName{req}
	}
	return req
}

// fetchByName is for a cluster that speaks the versions with topic ids, but has not assigned any.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return 12 }

// accept applies one partition's answer. crowded says that earlier partitions may have filled the response.
func (c *Client) accept(a ask, answer *kmsg.FetchResponseTopicPartition, crowded bool) {
	whole, damage := scanBatches(answer.RecordBatches)
	var s *segment
	if answer.ErrorCode == 0 && whole.nextOffset > a.offset {
		s = newSegment(answer.RecordBatches[:whole.sizeBytes], whole.nextOffset, answer.AbortedTransactions)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !a.current() {
		return
	}
	p := a.p
	if err := kerr.ErrorForCode(answer.ErrorCode); errors.Is(err, kerr.OffsetOutOfRange) {
		p.failGone("the broker has deleted it or lost it")
		return
	} else if err != nil {
		p.failCall(err)
		return
	}
	if p.end != answer.LastStableOffset {
		p.end = answer.LastStableOffset
		p.feed.ready.Raise()
	}
	if whole.cutBytes > 0 {
		p.batchBytes = min(whole.cutBytes, c.bufferBytes)
	}
	switch {
	case s != nil:
		p.push(s)
		p.fetchedEpoch = whole.epoch
	case damage != nil:
		p.fail(failure.Fatalf("read %s at offset %d: %w; check the broker's log for damage", p, a.offset, damage))
	case a.offset >= p.end:
		p.emptyFetches, p.servedAt = 0, time.Now()
	case !crowded:
		p.emptyFetches++
		return
	}
	p.clearFailure()
}

func (c *Client) failAll(asks []ask, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range asks {
		a.p.failCall(err)
	}
}
