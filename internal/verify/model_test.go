package verify_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
)

// database is a PostgreSQL table with a large column, and its connector. It knows nothing of tarn's rules.
type database struct {
	*rand.Rand
	large map[int]string
	lsn   int
	// log has what a restarted connector may send again.
	log []logged
	// changes has every change as "op id v".
	changes []string
	// partitions is how many the connector uses. If that will grow, no key is used twice.
	partitions int
	grows      bool
}

type logged struct {
	id int
	message
}

func (d *database) unusedID() int {
	for id := d.IntN(40); !d.grows; id++ {
		if _, used := d.large[id]; !used {
			return id
		}
	}
	return d.lsn
}

func (d *database) write(id int, m message) { d.log = append(d.log, logged{id, m}) }

func (d *database) put(op string, id int, v string, m message) {
	d.large[id], d.changes = v, append(d.changes, fmt.Sprint(op, " ", id, " ", v))
	d.write(id, m)
}

func (d *database) remove(id int, shown string, m message) {
	delete(d.large, id)
	d.changes = append(d.changes, fmt.Sprint("d ", id, " ", shown))
	d.write(id, m)
	d.write(id, tombstone(id))
}

// step makes a change or a snapshot read, and returns its messages.
func (d *database) step() []message {
	d.lsn++
	from, fresh, n := len(d.log), fmt.Sprint("large", d.lsn), d.IntN(100)
	if len(d.large) < 3 || n < 12 {
		id := d.unusedID()
		d.put("c", id, fresh, event("c", id, fresh, d.lsn))
		return d.since(from)
	}
	id := slices.Sorted(maps.Keys(d.large))[d.IntN(len(d.large))]
	switch old := d.large[id]; {
	case n < 20:
		d.remove(id, "(null)", event("d", id, "", d.lsn))
	case n < 35:
		d.put("u", id, fresh, event("u", id, fresh, d.lsn))
	case n < 60:
		to := d.unusedID()
		remove, _, create := rekey(id, to, d.lsn)
		d.remove(id, old, remove)
		d.put("c", to, old, create)
	case n < 65:
		d.changes = append(d.changes, fmt.Sprint("r ", id, " ", old))
		return []message{event("r", id, old, d.lsn).on(int32(id % d.partitions))}
	case n == 65:
		clear(d.large)
		d.changes = append(d.changes, "t (null) (null)")
		d.write(0, event("t", 0, "", d.lsn))
	default:
		d.put("u", id, old, event("u", id, toast, d.lsn))
	}
	return d.since(from)
}

func (d *database) since(from int) (messages []message) {
	for _, l := range d.log[from:] {
		messages = append(messages, l.on(int32(l.id%d.partitions)))
	}
	return messages
}

// feed sends some changes, with a restart of the connector among them.
func (d *database) feed(s *site) {
	for restarts := range 2 {
		var messages []message
		if restarts > 0 {
			s.now = s.now.Add(10 * time.Second)
			from := max(len(d.log)-d.IntN(40), 0)
			for from < len(d.log) && d.log[from].value == "" {
				from++ // A tombstone is sent with its delete.
			}
			messages = d.since(from)
		}
		for range 40 {
			messages = append(messages, d.step()...)
		}
		s.send(messages...)
	}
}

func TestRandomDatabases(t *testing.T) {
	for _, variant := range []string{"latest", "history", "growing", "latest filtered", "history filtered"} {
		for seed := range *seeds {
			t.Run(fmt.Sprint(variant, "/seed ", seed), func(t *testing.T) {
				s := newSite(t, 3, nil)
				d := &database{Rand: rand.New(rand.NewPCG(seed, 2)), large: map[int]string{}, partitions: 3, grows: variant == "growing"}
				history, filtered := variant == "history" || variant == "history filtered", variant == "latest filtered" || variant == "history filtered"
				if history {
					s.settings.Table.Mode = ingest.History
				}
				if filtered {
					s.settings.Transform.Where = "rank % 9 <> 0"
				}
				if s.settings.Table.Commit.Rows = 10 + d.IntN(200); d.grows {
					d.partitions = 2
				}
				for round := range 4 {
					d.feed(s)
					if d.partitions = 3; round > 0 {
						s.ingest()
					}
					if round > 0 && seed%2 == 1 {
						s.operate(func(in *ingest.Ingester) error {
							_, err := in.Compact(s.context(), nil)
							return err
						})
					}
				}
				d.check(s, history, filtered)

				whole := s.verify()
				if !whole.OK || whole.Verified+whole.Unverifiable != whole.Rows || whole.Unverifiable+whole.OpenLetters > 0 && !filtered {
					t.Fatalf("with the whole log and %d letters: %q", whole.OpenLetters, summarize(whole))
				}
				for _, p := range whole.Partitions {
					s.ageOut(p.Partition, d.Int64N(p.NextOffset))
				}
				if aged := s.verify(); !aged.OK || aged.Verified+aged.Unverifiable < aged.Rows {
					t.Fatalf("with part of the log: %q", summarize(aged))
				}
			})
		}
	}
}

// check compares the table with the database. A filter leaves out rows, and the old values of deletes, but must alter none.
func (d *database) check(s *site, history, filtered bool) {
	got, want := s.rows("_change_operation_type", "id", "v"), slices.Clone(d.changes)
	if !history {
		got, want = s.rows("id", "v"), nil
		for id, v := range d.large {
			want = append(want, fmt.Sprint(id, " ", v))
		}
	}
	var extra []string
	for _, row := range got {
		if at := slices.Index(want, row); at >= 0 {
			want = slices.Delete(want, at, at+1)
		} else if !filtered || history && (row[0] != 'd' || row[len(row)-1] != ')') {
			extra = append(extra, row)
		}
	}
	if len(extra) > 0 || len(want) > 0 && !filtered {
		s.t.Errorf("the table has %q, and lacks %q", extra, want)
	}
}
