package forward

import (
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/source"
)

// parcel is a run of one partition's offsets, with a copy of their events.
type parcel struct {
	origin  record.Origin
	events  []record.Event
	letters []Letter
	next    source.Position

	sizeBytes int
	queuedAt  time.Time
	bytes     []byte // The events' own.
	headers   []record.Header
}

var parcels = sync.Pool{New: func() any { return new(parcel) }}

func newParcel(origin record.Origin) *parcel {
	p := parcels.Get().(*parcel)
	*p = parcel{origin: origin, events: p.events[:0], bytes: p.bytes[:0], headers: p.headers[:0], sizeBytes: 200}
	return p
}

// keep copies b, which stays nil if it is. Growth leaves earlier copies where they are.
func (p *parcel) keep(b []byte) []byte {
	if len(b) == 0 {
		return slices.Clone(b)
	}
	p.bytes = append(p.bytes, b...)
	return p.bytes[len(p.bytes)-len(b) : len(p.bytes) : len(p.bytes)]
}

// event returns a copy of a message, with a body that is the caller's to give.
func (p *parcel) event(msg *record.Message, body []byte) record.Event {
	e := record.Event{Origin: p.origin, Message: record.Message{Offset: msg.Offset, TimestampMs: msg.TimestampMs, Key: p.keep(msg.Key), Value: body}}
	if n := len(msg.Headers); n > 0 {
		for _, h := range msg.Headers {
			p.headers = append(p.headers, record.Header{Key: h.Key, Value: p.keep(h.Value)})
		}
		e.Headers = slices.Clip(p.headers[len(p.headers)-n:])
	}
	p.sizeBytes += e.SizeBytes()
	return e
}

// queue carries parcels from the topics' loops to one courier.
type queue struct {
	limitBytes int
	changed    source.Signal

	mu      sync.Mutex
	parcels []*parcel
	// heldBytes includes the parcels that have been taken, and not yet given back.
	heldBytes int
	closed    bool
	waiters   []source.Signal
}

func newQueue(limitBytes int) *queue {
	return &queue{limitBytes: limitBytes, changed: source.NewSignal()}
}

func (q *queue) put(p *parcel) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p.queuedAt = time.Now()
	q.parcels, q.heldBytes = append(q.parcels, p), q.heldBytes+p.sizeBytes
	q.changed.Raise()
}

// full raises room once there is some, if it reports true.
func (q *queue) full(room source.Signal) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	full := q.heldBytes >= q.limitBytes
	if full && !slices.Contains(q.waiters, room) {
		q.waiters = append(q.waiters, room)
	}
	return full
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Raise()
}

// over reports whether no parcel will ever come.
func (q *queue) over() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.closed && len(q.parcels) == 0
}

// take returns about one batch. If that should linger, it returns none, and until when.
func (q *queue) take(a sink.Appetite, now time.Time) (taken []*parcel, until time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	// Half is left for the loops to fill meanwhile.
	n, events, sizeBytes, enough := 0, 0, 0, false
	for ; n < len(q.parcels) && !enough; n++ {
		events, sizeBytes = events+len(q.parcels[n].events), sizeBytes+q.parcels[n].sizeBytes
		enough = events >= a.Events || sizeBytes >= min(a.SizeBytes, q.limitBytes/2)
	}
	if events > 0 && !enough && !q.closed && now.Sub(q.parcels[0].queuedAt) < a.Linger {
		return nil, q.parcels[0].queuedAt.Add(a.Linger)
	}
	taken = slices.Clone(q.parcels[:n])
	q.parcels = slices.Delete(q.parcels, 0, n)
	return taken, time.Time{}
}

func (q *queue) giveBack(taken []*parcel) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, p := range taken {
		q.heldBytes -= p.sizeBytes
		parcels.Put(p)
	}
	for _, room := range q.waiters {
		room.Raise()
	}
	q.waiters = q.waiters[:0]
}
