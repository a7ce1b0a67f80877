package kafka

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

const (
	noLeader   = -1
	maxBackoff = 2 * time.Second
	// messageBytes is about what a message takes besides its key and value.
	messageBytes = 96
)

type feed struct {
	client     *Client
	topic      source.Topic
	ready      source.Signal
	partitions map[int32]*partition
	turn       turn
}

// partition is the state of one Start. Reopening a topic makes new ones, so a
// response that was asked for earlier has nowhere to land.
type partition struct {
	feed   *feed
	index  int32
	closed bool

	// Where it is read from.
	topicID      [16]byte
	leader       int32
	leaderEpoch  int32
	unchecked    bool // The leader changed, and may lack what was read from the last.
	missingSince time.Time
	failing      failure.Streak
	fatal        error

	// What has been fetched.
	fetchOffset  int64
	fetchedEpoch int32 // Leader epoch of the batch before fetchOffset, or -1.
	end          int64
	batchBytes   int // Size of the last batch that a response cut short.
	emptyFetches int // In a row, while short of the end.
	fetchedAt    time.Time
	servedAt     time.Time // When it last got records, or had none to get.
	queue        []*segment
	heldBytes    int

	// What has been taken.
	takenAt time.Time
	taking  bool // Take is using reader and a segment without the lock.
	parked  bool // Its read-ahead was dropped; it is fetched again after the next Take.
	reader  reader
}

// Open returns a feed of the topic, with no partition started.
func (c *Client) Open(topic source.Topic) source.Feed {
	return &feed{client: c, topic: topic, ready: source.NewSignal(), partitions: map[int32]*partition{}}
}

func (f *feed) Start(index int32, at source.Position) {
	c := f.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.partitions[index] != nil {
		panic("kafka: partition started twice")
	}
	p := &partition{
		feed: f, index: index, leader: noLeader, leaderEpoch: -1,
		fetchOffset: at.Offset, fetchedEpoch: at.Epoch - 1, end: -1,
		takenAt: time.Now(), reader: reader{nextOffset: at.Offset, epoch: at.Epoch - 1},
	}
	f.partitions[index], c.partitions[p] = p, struct{}{}
	c.reroute.Raise()
}

func (f *feed) Ready() <-chan struct{} { return f.ready }

func (f *feed) End(index int32) int64 {
	f.client.mu.Lock()
	defer f.client.mu.Unlock()
	if p := f.partitions[index]; p != nil {
		return p.end
	}
	return -1
}

func (f *feed) Take(index int32) (source.Chunk, bool, error) {
	c := f.client
	c.mu.Lock()
	defer c.mu.Unlock()
	p := f.partitions[index]
	if p == nil {
		return source.Chunk{}, false, nil
	}
	p.takenAt = time.Now()
	if p.parked {
		p.parked = false
		c.wakeFetchers()
	}
	if len(p.queue) > 0 {
		if !c.turns.admit(f, p.takenAt) {
			return source.Chunk{}, false, nil
		}
		if chunk, ok := p.unpack(); ok {
			// More may wait behind this chunk: another, or an error.
			if len(p.queue) > 0 || p.err() != nil {
				f.ready.Raise()
			}
			return chunk, true, nil
		}
	}
	return source.Chunk{}, false, p.err()
}

func (f *feed) Close() {
	c := f.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range f.partitions {
		p.closed = true
		p.drop(len(p.queue))
		delete(c.partitions, p)
	}
	clear(f.partitions)
	c.turns.leave(f)
}

// unpack turns the head of the queue into a chunk. It releases the lock meanwhile.
func (p *partition) unpack() (source.Chunk, bool) {
	c := p.feed.client
	queue, from := p.queue, p.reader.nextOffset
	maxBytes := min(c.bufferBytes/8, maxChunkBytes)
	p.taking = true
	lent := &loan{feed: p.feed, since: p.takenAt}
	c.turns.resize(lent, maxBytes)
	c.mu.Unlock()
	chunk, finished, err := p.reader.read(queue, maxBytes)
	sizeBytes := 0
	for i := range chunk.Messages {
		sizeBytes += messageBytes + len(chunk.Messages[i].Key) + len(chunk.Messages[i].Value)
	}
	c.mu.Lock()
	p.taking = false
	c.turns.resize(lent, sizeBytes)
	if err != nil {
		advice := "check the broker's log for damage"
		if errors.Is(err, errTooLarge) {
			advice = "have the producer send smaller batches, and pass this one with `tarn offsets reset`"
		}
		// This precedes whatever stopped the fetching, so it takes its place.
		p.fatal = failure.Fatalf("read %s at offset %d: %w; %s", p, chunk.NextOffset, err, advice)
		finished = len(p.queue)
	}
	p.drop(finished)
	if chunk.NextOffset == from {
		chunk.Release()
		return source.Chunk{}, false
	}
	release := chunk.Release
	chunk.Release = sync.OnceFunc(func() {
		release()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.turns.resize(lent, 0)
	})
	return chunk, true
}

// push queues what was fetched.
func (p *partition) push(s *segment) {
	p.queue = append(p.queue, s)
	p.heldBytes += s.sizeBytes()
	p.feed.client.heldBytes += s.sizeBytes()
	p.fetchOffset, p.fetchedAt, p.emptyFetches = s.nextOffset, time.Now(), 0
	p.servedAt = p.fetchedAt
	p.feed.ready.Raise()
}

// drop frees the first n segments.
func (p *partition) drop(n int) {
	if n == 0 {
		return
	}
	c := p.feed.client
	for _, s := range p.queue[:n] {
		p.heldBytes -= s.sizeBytes()
		c.heldBytes -= s.sizeBytes()
		s.block.release()
	}
	p.queue = slices.Delete(p.queue, 0, n)
	c.wakeFetchers()
}

// park gives up the read-ahead, to fetch it again when it is wanted.
func (p *partition) park() {
	p.drop(len(p.queue))
	p.parked, p.fetchOffset, p.fetchedEpoch = true, p.reader.nextOffset, p.reader.epoch
}

// idle reports whether the partition's reader has had time to take from it, and has not.
func (p *partition) idle(now time.Time) bool {
	return min(now.Sub(p.takenAt), now.Sub(p.fetchedAt)) > p.feed.client.idleAfter
}

func (p *partition) live() bool { return !p.closed && p.fatal == nil }

func (p *partition) err() error {
	if p.fatal != nil {
		return p.fatal
	}
	return p.failing.Err
}

// fail stops the partition for good or, if err is retriable, until its leader is looked up again.
func (p *partition) fail(err error) {
	if !p.live() {
		return
	}
	p.leader = noLeader
	if failure.ClassOf(err) == failure.Retriable {
		p.failing.Fail(err, time.Now(), maxBackoff)
		p.feed.client.reroute.Raise()
	} else {
		p.fatal = err
	}
	p.feed.ready.Raise()
}

func (p *partition) failCall(err error) {
	p.fail(p.feed.client.Classify("read "+p.String(), err))
}

func (p *partition) failGone(format string, args ...any) {
	p.fail(failure.Fatalf("%s, offset %d: %w: %s", p, p.fetchOffset, source.ErrGone, fmt.Sprintf(format, args...)))
}

func (p *partition) clearFailure() {
	if p.failing.Err != nil {
		p.failing = failure.Streak{}
		p.feed.ready.Raise()
	}
}

func (p *partition) String() string {
	return fmt.Sprintf("topic %q partition %d", p.feed.topic.Name, p.index)
}
