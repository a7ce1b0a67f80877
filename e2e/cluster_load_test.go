//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/sandbox"
)

const loadPartitions = 6

// A digest stands for the rows of one partition. Each version of a row has a random stamp,
// so a row that is missing, out of date or there twice changes the sum.
type digest struct{ rows, sum int64 }

// A prefix counts, for each partition, the changes that an answer shows.
type prefix [loadPartitions]int

func (p prefix) covers(other prefix) bool { return p.max(other) == p }

func (p prefix) max(other prefix) prefix {
	for i := range p {
		p[i] = max(p[i], other[i])
	}
	return p
}

// A history knows every state that a table's partitions have been in. No other is a right answer.
type history struct {
	table string

	mu      sync.Mutex
	now     [loadPartitions]digest
	written prefix
	states  [loadPartitions]map[digest]int // The changes that led to each.
	acks    []ack
}

// An ack says that Kafka held a prefix by some time.
type ack struct {
	at   time.Time
	held prefix
}

// note records a change, before it is sent.
func (h *history) note(partition int32, rows, sum int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.states[partition] == nil {
		h.states[partition] = map[digest]int{}
	}
	h.now[partition].rows += rows
	h.now[partition].sum += sum
	h.written[partition]++
	h.states[partition][h.now[partition]] = h.written[partition]
}

// acknowledge records that Kafka has all the changes.
func (h *history) acknowledge() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.acks = append(h.acks, ack{time.Now(), h.written})
}

// heldAt returns changes that Kafka is known to have had at a time.
func (h *history) heldAt(t time.Time) prefix {
	h.mu.Lock()
	defer h.mu.Unlock()
	n, _ := slices.BinarySearchFunc(h.acks, t, func(a ack, t time.Time) int { return a.at.Compare(t) })
	if n == 0 {
		return prefix{}
	}
	return h.acks[n-1].held
}

// next returns a prefix that goes beyond all that has been written, in every partition.
func (h *history) next() prefix {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := h.written
	for i := range next {
		next[i]++
	}
	return next
}

// locate finds the prefix that gives an answer, whose rows are a partition and a part of its digest.
// An empty partition is wrong too: each has committed rows before the first query.
func (h *history) locate(rows [][]any) (found prefix, err error) {
	var got [loadPartitions]digest
	for _, row := range rows {
		var partition int
		var part digest
		if _, err := fmt.Sscan(fmt.Sprintln(row...), &partition, &part.rows, &part.sum); err != nil || partition >= loadPartitions {
			return found, fmt.Errorf("%s has the row %v", h.table, row)
		}
		got[partition].rows += part.rows
		got[partition].sum += part.sum
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for p, d := range got {
		var known bool
		if found[p], known = h.states[p][d]; !known {
			err = errors.Join(err, fmt.Errorf("partition %d of %s was never %+v; it is now %+v", p, h.table, d, h.now[p]))
		}
	}
	return found, err
}

// A load changes two tables. Accounts are upserted from Debezium's Avro, among which are some records that
// do not decode. Visits are appended, and so show a record that was applied twice, which an upsert would hide.
type load struct {
	accounts, visits history

	// The rest belongs to whoever calls step.
	producer      *sandbox.Producer
	feed          *sandbox.Feed
	random        *rand.Rand
	live, visited []stamped
	lastID        int64
	steps, poison int
}

type stamped struct{ id, stamp int64 }

const accountsTopic, visitsTopic = "shop.public.accounts", "shop.public.visits"

// newLoad makes the topics, and gives every partition some rows.
func newLoad(t *testing.T, s *site) *load {
	feed, err := s.producer.NewFeed(t.Context(), s.registry, "accounts", []sandbox.Field{{Name: "id", Type: "BIGINT"}, {Name: "stamp", Type: "BIGINT"}}, 1)
	must(t, err)
	must(t, s.producer.GrowTopic(t.Context(), accountsTopic, loadPartitions))
	must(t, s.producer.CreateTopic(t.Context(), visitsTopic, loadPartitions, nil))
	l := &load{
		accounts: history{table: "accounts"}, visits: history{table: "visits"},
		producer: s.producer, feed: feed, random: rand.New(rand.NewPCG(*seed, 3)),
	}
	records := l.visit()
	for range 300 {
		records = append(records, l.insert()...)
	}
	must(t, l.send(t.Context(), records))
	return l
}

func (l *load) histories() []*history { return []*history{&l.accounts, &l.visits} }

// step waits for as long as Kafka is down.
func (l *load) step(ctx context.Context) error {
	time.Sleep(100 * time.Millisecond) // Requests cost the cores more than records do.
	records := l.visit()
	for range 4 {
		records = slices.Concat(records, l.insert(), l.update(), l.update(), l.update(), l.remove())
	}
	if l.steps++; l.steps%80 == 1 {
		records = append(records, &kgo.Record{Topic: accountsTopic, Partition: int32(l.poison % loadPartitions), Value: []byte("\x00poison")})
		l.poison++
	}
	return l.send(ctx, records)
}

func (l *load) send(ctx context.Context, records []*kgo.Record) error {
	if err := l.producer.Produce(ctx, records...); err != nil {
		return err
	}
	l.accounts.acknowledge()
	l.visits.acknowledge()
	return nil
}

func (l *load) newRow() stamped {
	l.lastID++
	return stamped{l.lastID, l.random.Int64N(1 << 40)}
}

func (l *load) insert() []*kgo.Record {
	row := l.newRow()
	l.live = append(l.live, row)
	return l.change('c', row, 1, row.id+row.stamp)
}

func (l *load) update() []*kgo.Record {
	row := &l.live[l.random.IntN(len(l.live))]
	was := row.stamp
	row.stamp = l.random.Int64N(1 << 40)
	return l.change('u', *row, 0, row.stamp-was)
}

// remove takes the oldest row, so that no partition returns to an earlier state.
func (l *load) remove() []*kgo.Record {
	row := l.live[0]
	l.live = l.live[1:]
	return l.change('d', row, -1, -row.id-row.stamp)
}

func (l *load) change(op byte, row stamped, rows, sum int64) []*kgo.Record {
	l.feed.SetNumber(0, row.id)
	l.feed.SetNumber(1, row.stamp)
	l.feed.Write(op)
	records := l.feed.Take()
	for _, record := range records {
		record.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic(accountsTopic).Partition(record, loadPartitions))
	}
	l.accounts.note(records[0].Partition, rows, sum)
	return records
}

func (l *load) visit() (records []*kgo.Record) {
	for partition := range int32(loadPartitions) {
		row := l.newRow()
		l.visited = append(l.visited, row)
		l.visits.note(partition, 1, row.id+row.stamp)
		records = append(records, &kgo.Record{Topic: visitsTopic, Partition: partition, Value: fmt.Appendf(nil, `{"id":%d,"stamp":%d}`, row.id, row.stamp)})
	}
	return records
}

// tables returns what the sources hold, under the tables' names.
func (l *load) tables() []sandbox.Table {
	table := func(name string, rows []stamped) sandbox.Table {
		t := sandbox.Table{Topic: name, Key: []string{"id"}, Columns: map[string]sandbox.Kind{"id": sandbox.Int, "stamp": sandbox.Int}}
		for _, row := range rows {
			t.Rows = append(t.Rows, sandbox.Row{"id": json.Number(strconv.FormatInt(row.id, 10)), "stamp": json.Number(strconv.FormatInt(row.stamp, 10))})
		}
		return t
	}
	return []sandbox.Table{table(l.accounts.table, l.live), table(l.visits.table, l.visited)}
}
