package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/sandbox"
)

const (
	topic      = "accounts"
	partitions = 4
	// fleetingEvery says which accounts get deleted. They have no amount, and no other's amount ever changes.
	fleetingEvery = 50
)

// accounts is the workload: rows with random keys, each of which follows from its number and its version.
type accounts struct {
	client   *kgo.Client
	sent     *kgo.FirstErrPromise
	random   *rand.Rand
	versions []int32 // Zero while deleted.
	// lasting counts those that are not fleeting, and total sums their amounts.
	lasting, total int
}

func newAccounts(ctx context.Context, broker *sandbox.Broker, rows int) (*accounts, error) {
	if err := broker.CreateTopic(ctx, topic, partitions, nil); err != nil {
		return nil, err
	}
	a := &accounts{random: rand.New(rand.NewPCG(1, 0)), lasting: rows}
	for n := 0; rows > 0; n++ {
		if a.versions = append(a.versions, 0); !fleeting(n) {
			rows, a.total = rows-1, a.total+amount(n)
		}
	}
	var err error
	a.client, err = kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.DefaultProduceTopic(topic))
	a.sent = kgo.AbortingFirstErrPromise(a.client)
	return a, err
}

func fleeting(n int) bool { return n%fleetingEvery == 0 }

func amount(n int) int { return 1 + n%1000 }

func keyOf(n int) string {
	var id uuid.UUID
	bits := rand.NewPCG(uint64(n), 1)
	binary.BigEndian.PutUint64(id[:], bits.Uint64())
	binary.BigEndian.PutUint64(id[8:], bits.Uint64())
	return id.String()
}

// stamp is what tells a row whose columns come from two versions.
func stamp(n, version int) uint64 { return rand.NewPCG(uint64(n), uint64(1+version)).Uint64() >> 12 }

var statuses = []string{"new", "active", "overdue", "frozen", "closed"}

func (a *accounts) write(ctx context.Context, n int) {
	a.versions[n]++
	key, version, held := keyOf(n), int(a.versions[n]), "null"
	if !fleeting(n) {
		held = strconv.Itoa(amount(n))
	}
	s := stamp(n, version)
	value := fmt.Appendf(make([]byte, 0, 256), `{"id":"%s","number":%d,"version":%d,"amount":%s,"stamp":%d,"status":"%s","city":"city %d","email":"%x@example.com","active":%t}`,
		key, n, version, held, s, statuses[s%5], s%1009, s>>12, s%2 == 0)
	a.client.Produce(ctx, &kgo.Record{Key: []byte(`{"id":"` + key + `"}`), Value: value}, a.sent.Promise())
}

func (a *accounts) delete(ctx context.Context, n int) {
	a.versions[n] = 0
	a.client.Produce(ctx, &kgo.Record{Key: []byte(`{"id":"` + keyOf(n) + `"}`)}, a.sent.Promise())
}

// load inserts every account, and then updates one in twenty at random and deletes the fleeting, so that each file has deleted rows.
func (a *accounts) load(ctx context.Context) error {
	for n := 0; n < len(a.versions) && ctx.Err() == nil; n++ {
		a.write(ctx, n)
	}
	for range len(a.versions) / 20 {
		a.write(ctx, a.random.IntN(len(a.versions)))
	}
	for n := 0; n < len(a.versions); n += fleetingEvery {
		a.delete(ctx, n)
	}
	return a.sent.Err()
}

// await returns once the table has all that was sent.
func (a *accounts) await(ctx context.Context, n *node) error {
	var rows, versions int
	for _, v := range a.versions {
		rows, versions = rows+min(int(v), 1), versions+int(v)
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for tick := time.Tick(250 * time.Millisecond); ; <-tick {
		err := n.expect(ctx, "SELECT count(*) AS a FROM accounts", rows)
		if err == nil {
			err = n.expect(ctx, "SELECT count(*) AS a, sum(version) AS b FROM accounts", rows, versions)
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}

var errTorn = errors.New("wrong answer")

// expect takes a query of one row, whose columns are a, b and so on.
func (n *node) expect(ctx context.Context, sql string, want ...int) error {
	rows, err := n.query(ctx, sql)
	for i := 0; i < len(want) && err == nil; i++ {
		if len(rows) != 1 || rows[0][string(rune('a'+i))] != strconv.Itoa(want[i]) {
			err = fmt.Errorf("%s: %w: got %v, want %v", sql, errTorn, rows, want)
		}
	}
	return err
}

// lookUp returns the version of an account, or zero if it has no row.
func (n *node) lookUp(ctx context.Context, number int) (version int, _ error) {
	sql := "SELECT * FROM accounts WHERE id = '" + keyOf(number) + "'"
	rows, err := n.query(ctx, sql)
	if err != nil || len(rows) == 0 && fleeting(number) {
		return 0, err
	}
	if len(rows) == 1 {
		version, err = strconv.Atoi(rows[0]["version"])
		if err == nil && rows[0]["number"] == strconv.Itoa(number) && rows[0]["stamp"] == fmt.Sprint(stamp(number, version)) {
			return version, nil
		}
	}
	return 0, fmt.Errorf("%s: %w: got %v", sql, errTorn, rows)
}
