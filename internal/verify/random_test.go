package verify_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/lake"
)

var seeds = flag.Uint64("seeds", 2, "random histories to try for each table.order")

// history makes the changes of a database with an unruly connector: it repeats
// itself, takes snapshots, fails over, and moves keys between partitions.
type history struct {
	*rand.Rand
	plain, scattered bool
	lsn, commitMs    int
	truncates        int
	sent             []message
}

func (h *history) next() []message {
	h.lsn++
	id := h.IntN(150)
	change := func(op string) message {
		m := event(op, id, fmt.Sprint(h.Int()), h.lsn)
		if h.plain {
			m.value = fmt.Sprintf(`{"id":%d,"rank":%d}`, id, h.IntN(5))
		}
		m.value = strings.Replace(m.value, "5000", fmt.Sprint(h.commitMs), 1)
		return m
	}
	var made []message
	switch n := h.IntN(400); {
	case n < 40 && len(h.sent) > 0:
		from := h.IntN(len(h.sent))
		return h.sent[from:min(from+4, len(h.sent))]
	case n < 60 || n < 100 && h.plain:
		made = []message{tombstone(id)}
	case n < 100:
		made = []message{change("d"), tombstone(id)}
	case n < 160:
		made = []message{change("r")}
	case n == 160 && !h.plain:
		made = []message{change("t")}
		h.truncates++
	case n == 161:
		h.lsn, h.commitMs = h.lsn/2, h.commitMs+60_000
	case n < 200:
		made = []message{change("d"), tombstone(id)}
		h.lsn, h.commitMs = h.lsn-1, h.commitMs+h.IntN(2) // An insert that waited for the delete.
		made = append(made, change("c"))
		h.lsn++
	default:
		made = []message{change("u")}
	}
	partition := int32(id % 3)
	if h.scattered && h.IntN(4) == 0 {
		partition = h.Int32N(3)
	}
	for i := range made {
		made[i].partition = partition
	}
	h.sent = append(h.sent, made...)
	return made
}

func TestRandomHistories(t *testing.T) {
	for _, order := range []string{"source", "position", "log", "rank", "plain log", "plain rank"} {
		for seed := range *seeds {
			t.Run(fmt.Sprint(order, "/seed ", seed), func(t *testing.T) {
				s := newSite(t, 3, nil)
				h := &history{Rand: rand.New(rand.NewPCG(seed, 1)), scattered: seed%2 == 1, commitMs: 5000}
				if s.settings.Table.Order, h.plain = strings.CutPrefix(order, "plain "); h.plain {
					s.settings.Table.Key = []string{"id"}
				}
				s.ingest(h.first())
				for range 2 {
					var messages []message
					for range 300 {
						messages = append(messages, h.next()...)
					}
					s.ingest(messages...)
					s.now = s.now.Add(-time.Duration(h.IntN(200)) * time.Millisecond) // Clocks step back.
				}
				whole := s.verify()
				if !whole.OK || whole.Verified != whole.Rows {
					t.Fatalf("with the whole log: %q", summarize(whole))
				}
				for _, p := range whole.Partitions {
					s.ageOut(p.Partition, h.Int64N(p.NextOffset*3/4))
				}
				aged := s.verify()
				if !aged.OK || aged.Verified+aged.Unverifiable < aged.Rows {
					t.Fatalf("with part of the log: %q", summarize(aged))
				}
				s.commit(lake.Change{Remove: s.table().State().Data})
				// A late truncate leaves too few rows for their share to mean anything.
				telling := aged.Verified >= 30 && (order != "rank" || h.truncates == 0)
				if emptied := s.verify(); emptied.OK && aged.Rows > 0 || telling && emptied.Totals.Missing < aged.Verified/2 {
					t.Fatalf("%d rows are missing, of %d that could be verified", emptied.Totals.Missing, aged.Verified)
				}
			})
		}
	}
}

// first is a row, so that the table has its kind before any null value comes.
func (h *history) first() message {
	if h.plain {
		return message{value: `{"id":-1,"rank":0}`}
	}
	return event("c", -1, "first", 0)
}
