//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/sandbox"
)

func TestDebezium(t *testing.T) {
	const password, traders = "a-test-password", 4
	t.Parallel()
	_, broker := ownKafka(t)
	s := newSiteOn(t, broker, `source: {kafka: {topics: ["shop.public.*"]}}, table: {commit: {interval: 1s}}`)
	db := startPostgres(t)
	_, err := db.psql("-v", "password="+password, "-f", "connect/shop.sql")
	must(t, err)
	debezium, stream := newConnector(t, s.producer.Addr(), db, password), watch(t, s.producer.Addr())
	node := s.launch()
	s.awaitServing(node)
	var load errgroup.Group
	call := func(procedure string) {
		load.Go(func() error {
			_, err := db.psql("-c", "CALL "+procedure)
			return err
		})
	}
	open := func() {
		db.sql("DELETE FROM load.closed")
		for range traders {
			call("trade()")
		}
	}
	shut := func() {
		db.sql("INSERT INTO load.closed DEFAULT VALUES")
		must(t, load.Wait())
	}
	// catchUp waits until the connector has sent all that is committed.
	catchUp := func(connect *process) {
		t.Helper()
		must(t, connect.await(stream.has("mark "+db.sql("INSERT INTO marks DEFAULT VALUES RETURNING id"), 1)))
	}

	// The snapshot is taken under load. The stop stores the position that the last run goes back to.
	// It is at rest, because a key change's two events share a position, and Debezium may resume after both.
	open()
	connect := debezium.start(time.Second)
	must(t, connect.await(stream.has("r", 100)))
	must(t, connect.await(stream.has("u", 50)))
	shut()
	catchUp(connect)
	debezium.stop(connect)

	open()
	connect = debezium.start(time.Hour)
	catchUp(connect)
	must(t, connect.await(stream.has("u", stream.sent("u")+100)))
	db.sql("ALTER TABLE documents ADD note text, ALTER revision TYPE bigint")
	db.sql("UPDATE documents SET note = 'seen ' || id, revision = revision + 5e9 WHERE id IN (SELECT id FROM documents LIMIT 20 FOR UPDATE SKIP LOCKED)")
	db.sql("INSERT INTO carts VALUES (2000, 1, 1); TRUNCATE carts; INSERT INTO carts VALUES (2001, 1, 1)")
	catchUp(connect)
	// The mark has its own topic, so it can overtake the truncate, which must be sent now to be repeated.
	must(t, connect.await(stream.has("t", 1)))
	connect.kill()
	call("hold_and_delete(500)")
	call("insert_when_held(500)")

	connect = debezium.start(time.Second)
	catchUp(connect)
	for what, least := range map[string]int{"insert below its delete": 1, "repeat": 100, "t": 2, "d": 20, "unavailable": 50, "key change with unavailable": 10} {
		must(t, connect.await(stream.has(what, least)))
	}
	shut()
	catchUp(connect)
	debezium.stop(connect)

	tables := []sandbox.Table{
		db.table("documents", []string{"id"}, map[string]sandbox.Kind{
			"id": sandbox.Int, "revision": sandbox.Int, "status": sandbox.Text, "price": sandbox.Decimal,
			"changed_at": sandbox.Timestamptz, "body": sandbox.Text, "attachment": sandbox.Bytes, "note": sandbox.Text,
		}),
		db.table("carts", []string{"customer", "item"}, map[string]sandbox.Kind{"customer": sandbox.Int, "item": sandbox.Int, "quantity": sandbox.Int}),
		db.table("marks", []string{"id"}, map[string]sandbox.Kind{"id": sandbox.Int}),
	}
	must(t, node.await(func() error { return s.compareSQL(tables) }))
	s.terminate(node)
	must(t, s.launch("--once").wait())
	s.checkCommitted(tables)
	s.requireNoDeadLetters()
}

func (s *site) requireNoDeadLetters() {
	s.t.Helper()
	if listed := s.tarn("errors", "list", "--all"); !strings.Contains(listed, "No dead letters") {
		s.t.Errorf("there are dead letters: %s", listed)
	}
}

// A census counts what the connector sends, to pace the test and to prove that the hard cases arose.
type census struct {
	mu     sync.Mutex
	counts map[string]int
	seen   map[string]bool
	latest map[string]int64 // Each key's LSN.
	err    error
}

func watch(t *testing.T, broker string) *census {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeRegex(), kgo.ConsumeTopics(`^shop\.public\.`),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.MetadataMaxAge(500*time.Millisecond), kgo.FetchMaxWait(200*time.Millisecond))
	must(t, err)
	c := &census{counts: map[string]int{}, seen: map[string]bool{}, latest: map[string]int64{}}
	var reading sync.WaitGroup
	reading.Go(func() { c.read(t.Context(), client) })
	t.Cleanup(func() {
		reading.Wait()
		client.Close()
		t.Logf("the connector sent %v", c.counts)
	})
	return c
}

func (c *census) read(ctx context.Context, client *kgo.Client) {
	for ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(c.count)
	}
}

func (c *census) count(r *kgo.Record) {
	if r.Value == nil {
		return
	}
	var event struct {
		Payload struct {
			Op     string
			Source struct{ LSN int64 }
			After  struct {
				ID   int64
				Body string
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = errors.Join(c.err, json.Unmarshal(r.Value, &event))
	change := event.Payload
	c.counts[change.Op]++
	identity := fmt.Sprint(r.Topic, string(r.Key), change.Op, change.Source.LSN)
	if c.seen[identity] {
		c.counts["repeat"]++
	} else if change.Op == "c" && r.Topic == "shop.public.documents" && change.Source.LSN < c.latest[string(r.Key)] {
		c.counts["insert below its delete"]++
	}
	if c.seen[identity] = true; change.Op != "r" && r.Topic == "shop.public.documents" {
		c.latest[string(r.Key)] = change.Source.LSN
	}
	if r.Topic == "shop.public.marks" {
		c.counts[fmt.Sprint("mark ", change.After.ID)]++
	}
	if change.After.Body == "__debezium_unavailable_value" {
		c.counts["unavailable"]++
		if slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == "__debezium.oldkey" }) {
			c.counts["key change with unavailable"]++
		}
	}
}

func (c *census) sent(what string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[what]
}

// has returns a check that something was counted so many times.
func (c *census) has(what string, least int) func() error {
	return func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.err == nil && c.counts[what] < least {
			return fmt.Errorf("the connector sent %q %d times, want %d at least", what, c.counts[what], least)
		}
		return c.err
	}
}
