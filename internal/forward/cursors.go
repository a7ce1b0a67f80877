package forward

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// cursor is how far a partition has come. The spool should hold the events from sent up to taken.
type cursor struct {
	// next is where to fetch. Each offset before it is sent, spooled or dead-lettered, or has no event.
	next source.Position
	// The events before sent have been sent or dead-lettered, and those before taken that or spooled.
	sent, taken int64
	// placed is false for a partition that only the spool knows of, which has no mark.
	placed bool
	dirty  bool
}

// link returns the From of the next event to be spooled. If all before it have been sent, which
// the stored offsets may not know yet, it follows on from anything.
func (c cursor) link() int64 {
	if c.sent == c.taken {
		return unknown
	}
	return c.taken
}

// unknown is sent for a cursor that anything in the spool may continue.
const unknown = -1

// noteVersion is the newest format of a mark's note that this build reads, and the one that it writes.
const noteVersion = 1

// note is the text of a mark.
type note struct {
	Version int    `json:"tarn"`
	TopicID string `json:"topic_id,omitempty"`
	Sent    int64  `json:"sent"`
	Taken   int64  `json:"taken"`
}

// cursors is safe for concurrent use.
type cursors struct {
	mu  sync.Mutex
	all map[record.Origin]*cursor
	// inherited is true while the spool may hold events from before these cursors were placed.
	inherited bool
}

// place starts a partition at a position, unless it has been.
func (c *cursors) place(origin record.Origin, start source.Position) {
	c.change(origin, func(at *cursor) {
		if !at.placed {
			at.next, at.placed = start, true
			c.anchor(at)
		}
	})
}

// disinherit is for when the spool is empty.
func (c *cursors) disinherit() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inherited = false
	for _, at := range c.all {
		c.anchor(at)
	}
}

func (c *cursors) anchor(at *cursor) {
	if at.placed && at.sent == unknown && !c.inherited {
		at.sent, at.taken, at.dirty = at.next.Offset, max(at.taken, at.next.Offset), true
	}
}

// loadCursors takes a later mark of a partition over an earlier one.
func loadCursors(marks []source.Mark, topics []source.Topic) (*cursors, error) {
	latest := map[record.Origin]source.Mark{}
	for _, m := range marks {
		latest[record.Origin{Topic: m.Topic, Partition: m.Partition}] = m
	}
	c := &cursors{all: map[record.Origin]*cursor{}, inherited: true}
	for origin, m := range latest {
		var n note
		if err := json.Unmarshal([]byte(m.Note), &n); n.Version > noteVersion {
			return nil, failure.Fatalf("the offsets of topic %s (version %d) were stored by a newer tarn; upgrade this one", m.Topic, n.Version)
		} else if err != nil || n.Version < 1 {
			// An operator has set it, and means the topic that has the name now.
			n = note{Sent: unknown, Taken: unknown}
			if at := slices.IndexFunc(topics, func(t source.Topic) bool { return t.Name == m.Topic }); at >= 0 {
				n.TopicID = topics[at].ID
			}
		}
		origin.TopicID = n.TopicID
		c.all[origin] = &cursor{next: m.Position, sent: n.Sent, taken: n.Taken, placed: true}
	}
	return c, nil
}

func (c *cursors) get(origin record.Origin) cursor {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := c.all[origin]; at != nil {
		return *at
	}
	return cursor{sent: unknown, taken: unknown}
}

func (c *cursors) change(origin record.Origin, f func(*cursor)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.all[origin] == nil {
		c.all[origin] = &cursor{sent: unknown, taken: unknown}
	}
	f(c.all[origin])
	c.all[origin].dirty = true
}

// noteSent takes the end of what has been sent of each partition.
func (c *cursors) noteSent(ends map[record.Origin]int64) {
	for origin, end := range ends {
		c.change(origin, func(at *cursor) { at.sent, at.taken = max(at.sent, end), max(at.taken, end) })
	}
}

func (c *cursors) origins() []record.Origin {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Keys(c.all), func(a, b record.Origin) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.TopicID, b.TopicID))
	})
}

// marks returns the marks of the topics that are read, and any other that has changed since the last call, and whether any has.
func (c *cursors) marks(read source.Subscription) (marks []source.Mark, changed bool) {
	origins := c.origins()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, origin := range origins {
		matched, _ := read.Match(origin.Topic)
		if at := c.all[origin]; at.placed && (matched || at.dirty) {
			text, _ := json.Marshal(note{noteVersion, origin.TopicID, at.sent, at.taken}) // Plain values.
			marks = append(marks, source.Mark{Topic: origin.Topic, Partition: origin.Partition, Position: at.next, Note: string(text)})
			changed, at.dirty = changed || at.dirty, false
		}
	}
	return marks, changed
}

// endsOf returns the end of each partition's last event.
func endsOf(events []record.Event) map[record.Origin]int64 {
	ends := map[record.Origin]int64{}
	for i := range events {
		if e := &events[i]; i+1 == len(events) || events[i+1].Origin != e.Origin {
			ends[e.Origin] = e.Offset + 1
		}
	}
	return ends
}

// startsOf returns the offset of each partition's first event.
func startsOf(events []record.Event) map[record.Origin]int64 {
	starts := map[record.Origin]int64{}
	for i := len(events) - 1; i >= 0; i-- {
		if e := &events[i]; i == 0 || events[i-1].Origin != e.Origin {
			starts[e.Origin] = e.Offset
		}
	}
	return starts
}
