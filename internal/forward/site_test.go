package forward_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/spool"
	"github.com/tarnstream/tarn/internal/spool/spooltest"
)

const topic = "t"

// A site is a topic, its consumer groups, some sinks and a disk, in memory and on synctest's clock.
// The real protocols are tested in sink, source/kafka, cli and e2e.
type site struct {
	t        *testing.T
	settings forward.Settings
	spool    *spool.Settings
	start    source.Start
	render   forward.Renderer
	disk     *spooltest.Disk
	sinks    []*testSink

	mu        sync.Mutex
	topicID   string
	log       [][]record.Message // By partition. Offsets that are missing hold no record.
	ranges    []source.Range
	feeds     []*feed
	groups    map[string]map[int32]source.Mark
	memory    []byte
	delivered []delivery
	letters   map[place]forward.Letter
	text      strings.Builder

	brokersDown, catalogDown atomic.Bool
	torn                     atomic.Bool // Some write to the spool was not synced, or not taken back.
}

type place struct {
	partition int32
	offset    int64
}

type delivery struct {
	place
	sink, value string
}

func atSite(t *testing.T, partitions int, test func(s *site)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &site{
			t: t, settings: forward.DefaultSettings(), disk: spooltest.NewDisk(), topicID: "first",
			spool: &spool.Settings{Dir: "/spool", BatchSize: 4, FileSize: 1500, MaxSize: 1 << 20},
			log:   make([][]record.Message, partitions), ranges: make([]source.Range, partitions),
			groups: map[string]map[int32]source.Mark{}, letters: map[place]forward.Letter{},
		}
		s.sinks = []*testSink{{site: s, name: "best", priority: 10}, {site: s, name: "standby", priority: 5}}
		test(s)
	})
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Write takes the log.
func (s *site) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

// produce appends values. An empty one is an offset without a record.
func (s *site) produce(partition int, values ...string) {
	s.locked(func() {
		for _, value := range values {
			if offset := s.ranges[partition].End; value != "" {
				s.log[partition] = append(s.log[partition], record.Message{Offset: offset, Key: []byte(value[:1]), Value: []byte(value)})
			}
			s.ranges[partition].End++
		}
	})
	s.wake()
}

func (s *site) wake() {
	s.locked(func() {
		for _, f := range s.feeds {
			f.wake()
		}
	})
	synctest.Wait()
}

func numbered(from, to int) (values []string) {
	for n := from; n < to; n++ {
		values = append(values, fmt.Sprint(n))
	}
	return values
}

func (s *site) pass(d time.Duration) {
	s.locked(func() {}) // So that what the test has read so far comes before what the forwarder writes next.
	time.Sleep(d)
	synctest.Wait()
}

// expect compares all that the sinks have got, in order.
func (s *site) expect(want ...string) {
	s.t.Helper()
	var got []string
	s.locked(func() {
		for _, d := range s.delivered {
			got = append(got, d.value)
		}
	})
	if !slices.Equal(got, want) {
		s.t.Fatalf("delivered:\n got %q\nwant %q\n%s", got, want, s.text.String())
	}
}

func (s *site) mentions(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Fatalf("%q is missing from: %s", part, text)
		}
	}
}

// A process reaches the site until it is killed.
type process struct {
	*forward.Forwarder
	site      *site
	dead      atomic.Bool
	stepsLeft atomic.Int64 // Until it dies, if positive.
	failAt    atomic.Int64 // Disk steps until one fails, if positive.
	cancel    context.CancelFunc
	done      chan struct{}
	spool     *spool.Spool
}

var errKilled = failure.Retriablef("the process was killed")

// step comes before each thing that the process does to the world.
func (p *process) step() error {
	if p.stepsLeft.Add(-1) == 0 {
		p.dead.Store(true)
	}
	if p.dead.Load() {
		return errKilled
	}
	return nil
}

func (s *site) prepare() *process {
	s.t.Helper()
	p := &process{site: s, done: make(chan struct{})}
	plan := forward.Plan{
		Settings: s.settings, Name: "audit", Subscription: source.Subscription{Topics: []string{topic}, Start: s.start},
		Dial:    func() (forward.Source, error) { return brokers{p}, nil },
		Letters: p, Memory: p, Mirror: "tarn-audit", QueueBytes: 4000, Log: slog.New(slog.NewTextHandler(s, nil)),
		Topic: func(string) forward.Topic {
			t := forward.Topic{Policy: pipeline.DefaultPolicy()}
			if s.render != nil {
				t.NewRenderer = func(int32) forward.Renderer { return s.render }
			}
			return t
		},
	}
	for _, k := range slices.Backward(s.sinks) {
		plan.Sinks = append(plan.Sinks, forward.Member{Name: k.name, Priority: k.priority, Timeout: 5 * time.Second, Sink: connection{k, p}})
	}
	if s.spool != nil {
		var err error
		p.spool, err = spool.Open(s.disk.Mount(func(step, _ string) error {
			err := p.step()
			if p.failAt.Add(-1) == 0 {
				err = syscall.EIO
			}
			if err != nil && (step == "write" || step == "sync" || step == "remove") {
				s.torn.Store(true)
			}
			return err
		}), *s.spool)
		s.must(err)
		plan.Spool = p.spool
	}
	p.Forwarder = forward.New(plan)
	return p
}

func (s *site) run() *process {
	p := s.prepare()
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(s.t.Context())
	go func() {
		defer close(p.done)
		defer p.close()
		_ = p.Run(ctx)
	}()
	s.t.Cleanup(p.stop)
	synctest.Wait()
	return p
}

func (s *site) once() error {
	p := s.prepare()
	defer p.close()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	return p.Once(ctx)
}

func (p *process) close() {
	if p.spool != nil {
		_ = p.spool.Close()
	}
}

func (p *process) stop() {
	p.cancel()
	<-p.done
}

func (p *process) Put(_ context.Context, letters []forward.Letter) error {
	if err := p.step(); err != nil {
		return err
	} else if p.site.catalogDown.Load() {
		return failure.Retriablef("the catalog is down")
	}
	p.site.locked(func() {
		for _, l := range letters {
			l.Value = slices.Clone(l.Value)
			p.site.letters[place{l.Partition, l.Offset}] = l
		}
	})
	return nil
}

func (p *process) Load() (content []byte, _ error) {
	p.site.locked(func() { content = p.site.memory })
	return content, nil
}

func (p *process) Store(content []byte) error {
	err := p.step()
	if err == nil {
		p.site.locked(func() { p.site.memory = content })
	}
	return err
}

// A mood is how a sink behaves.
type mood int32

const (
	up mood = iota
	down
	hanging
	deaf    // It takes a batch, and its answer is lost.
	choking // It takes the events of one partition, says so, and fails.
)

type testSink struct {
	site            *site
	name            string
	priority        int
	linger, latency time.Duration
	mood            atomic.Int32
	refusal         atomic.Pointer[error]
	calls           []time.Time
	// doubtful counts the events that it took without saying so.
	doubtful int
}

func (k *testSink) be(m mood) { k.mood.Store(int32(m)) }

func (s *site) allSinks(m mood) {
	for _, k := range s.sinks {
		k.be(m)
	}
}

type connection struct {
	*testSink
	process *process
}

const sinkBatch = 5

func (c connection) Appetite() sink.Appetite {
	return sink.Appetite{Events: sinkBatch, SizeBytes: 1 << 20, Linger: c.linger}
}

func (connection) Close() error { return nil }

func (c connection) Send(ctx context.Context, events []record.Event, done []bool) error {
	if err := c.process.step(); err != nil {
		return err
	}
	c.site.locked(func() { c.calls = append(c.calls, time.Now()) })
	m := mood(c.mood.Load())
	switch refusal := c.refusal.Load(); {
	case refusal != nil:
		return *refusal
	case m == hanging:
		<-ctx.Done()
		return ctx.Err()
	case m == down:
		return failure.Retriablef("connection refused")
	case slices.ContainsFunc(events, func(e record.Event) bool { return strings.HasPrefix(string(e.Value), "huge") }):
		return &sink.Error{Name: sink.TooLarge, Err: failure.Poisonf("too large")}
	}
	time.Sleep(c.latency)
	c.site.locked(func() {
		for i, e := range events {
			// The first event's partition goes through, as a broker's answer for each would have it.
			if done[i] = m == choking && e.Partition == events[0].Partition; m != choking || done[i] {
				c.site.delivered = append(c.site.delivered, delivery{place{e.Partition, e.Offset}, c.name, string(e.Value)})
			}
		}
		if m == deaf {
			c.doubtful += len(events)
		}
	})
	if m != up {
		return failure.Retriablef("connection reset")
	}
	return nil
}

// brokers implements forward.Source.
type brokers struct{ *process }

var errBrokers = failure.Retriablef("the brokers are down")

func (b brokers) ask(f func()) error {
	if b.dead.Load() || b.site.brokersDown.Load() {
		return errBrokers
	}
	b.site.locked(f)
	return nil
}

func (b brokers) Topics(context.Context) (topics []source.Topic, _ error) {
	err := b.ask(func() {
		topics = []source.Topic{{Name: topic, ID: b.site.topicID, Partitions: int32(len(b.site.ranges))}}
	})
	return topics, err
}

func (b brokers) Ranges(context.Context, string) (ranges []source.Range, _ error) {
	err := b.ask(func() { ranges = slices.Clone(b.site.ranges) })
	return ranges, err
}

func (brokers) OffsetsAt(context.Context, string, time.Time) ([]int64, error) { return nil, nil }

func (b brokers) Marks(_ context.Context, group string) (marks []source.Mark, _ error) {
	err := b.ask(func() { marks = slices.Collect(maps.Values(b.site.groups[group])) })
	return marks, err
}

func (b brokers) StoreMarks(_ context.Context, group string, marks []source.Mark) error {
	_ = b.step()
	return b.ask(func() {
		if b.site.groups[group] == nil {
			b.site.groups[group] = map[int32]source.Mark{}
		}
		for _, m := range marks {
			b.site.groups[group][m.Partition] = m
		}
	})
}

func (b brokers) Open(source.Topic) source.Feed {
	f := &feed{brokers: b, ready: make(chan struct{}, 1), next: map[int32]int64{}}
	b.site.locked(func() { b.site.feeds = append(b.site.feeds, f) })
	return f
}

func (brokers) Close() {}

type feed struct {
	brokers
	ready chan struct{}
	next  map[int32]int64
}

func (f *feed) wake() {
	select {
	case f.ready <- struct{}{}:
	default:
	}
}

func (f *feed) Start(partition int32, at source.Position) { f.next[partition] = at.Offset }

func (f *feed) Ready() <-chan struct{} { return f.ready }

func (*feed) End(int32) int64 { return -1 }

func (f *feed) Take(partition int32) (chunk source.Chunk, ok bool, err error) {
	from := f.next[partition]
	if downErr := f.ask(func() {
		r := f.site.ranges[partition]
		if from < r.Start {
			err = failure.Fatalf("offset %d: %w", from, source.ErrGone)
		}
		chunk.NextOffset = min(from+3, r.End)
		for _, m := range f.site.log[partition] {
			if from <= m.Offset && m.Offset < chunk.NextOffset {
				m.Value = slices.Clone(m.Value)
				chunk.Messages = append(chunk.Messages, m)
			}
		}
	}); downErr != nil {
		return chunk, false, downErr
	}
	if err != nil || chunk.NextOffset <= from {
		return source.Chunk{}, false, err
	}
	messages := chunk.Messages
	chunk.Release = func() { // As a real source reuses its bytes.
		for _, m := range messages {
			clear(m.Value)
		}
	}
	f.next[partition] = chunk.NextOffset
	f.wake()
	return chunk, true, nil
}
