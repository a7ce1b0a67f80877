//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/forward"
)

const auditPartitions = 3

// An audit is a site whose topic audit is forwarded.
type audit struct {
	*site
	admin    *kadm.Client
	topicID  string // As the first delivery gives it.
	produced int
}

func newAudit(t *testing.T) *audit {
	a := &audit{site: newSite(t, anyTopic)}
	must(t, a.producer.CreateTopic(t.Context(), "audit", auditPartitions, nil))
	var err error
	a.admin, err = kadm.NewOptClient(kgo.SeedBrokers(a.producer.Addr()), kgo.MetadataMinAge(10*time.Millisecond))
	must(t, err)
	t.Cleanup(a.admin.Close)
	return a
}

// auditEvent is what the source holds at an offset.
func auditEvent(partition int32, offset int64) delivery {
	n := offset*auditPartitions + int64(partition)
	return delivery{
		Topic: "audit", Partition: partition, Offset: offset, Timestamp: 1_700_000_000_000 + 7*n, Key: fmt.Sprint("user-", n%30),
		Headers: []header{{"trace", fmt.Sprint("t-", n)}, {"trace", "again"}}, Value: fmt.Sprintf(`{"n": %d, "note": "é"}`, n),
	}
}

func (a *audit) produce(count int) error {
	var records []*kgo.Record
	for ; count > 0; count, a.produced = count-1, a.produced+1 {
		e := auditEvent(int32(a.produced%auditPartitions), int64(a.produced/auditPartitions))
		r := &kgo.Record{Topic: e.Topic, Partition: e.Partition, Key: []byte(e.Key), Value: []byte(e.Value), Timestamp: time.UnixMilli(e.Timestamp)}
		for _, h := range e.Headers {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Key, Value: []byte(h.Value)})
		}
		records = append(records, r)
	}
	return a.producer.Produce(a.t.Context(), records...)
}

// check requires deliveries to be what was produced, all of it, and first delivered in order. It counts the duplicates.
func (a *audit) check(deliveries []delivery) (duplicates int, _ error) {
	var next [auditPartitions]int64
	for _, got := range deliveries {
		if a.topicID == "" {
			a.topicID, _, _ = strings.Cut(got.ID, "/")
		}
		want := auditEvent(got.Partition, got.Offset)
		want.ID = fmt.Sprintf("%s/%d/%d", a.topicID, got.Partition, got.Offset)
		switch due := next[got.Partition]; {
		case !reflect.DeepEqual(got, want):
			return 0, fmt.Errorf("got %+v, want %+v", got, want)
		case got.Offset > due:
			return 0, fmt.Errorf("partition %d: offset %d came before %d", got.Partition, got.Offset, due)
		case got.Offset < due:
			duplicates++
		default:
			next[got.Partition]++
		}
	}
	if arrived := len(deliveries) - duplicates; arrived != a.produced {
		return 0, fmt.Errorf("%d events of %d have arrived", arrived, a.produced)
	}
	return duplicates, nil
}

// awaitStatus waits until the node's group is as wanted.
func (a *audit) awaitStatus(node *process, wanted func(forward.Status) bool) {
	a.t.Helper()
	a.awaitServing(node)
	var announced struct{ URL string }
	data, err := os.ReadFile(filepath.Join(a.dataDir, "node.json"))
	must(a.t, errors.Join(err, json.Unmarshal(data, &announced)))
	request, err := http.NewRequestWithContext(a.t.Context(), http.MethodGet, announced.URL+"/status", nil)
	must(a.t, err)
	must(a.t, node.await(func() error {
		var status struct{ Forwards []forward.Status }
		answer, err := send(request)
		if err = errors.Join(err, json.Unmarshal(answer.body, &status)); err == nil && (len(status.Forwards) != 1 || !wanted(status.Forwards[0])) {
			return fmt.Errorf("the status is %s", answer.body)
		}
		return err
	}))
}

// awaitStored waits until the consumer group knows that so many events were sent, and so many sent or spooled.
func (a *audit) awaitStored(node *process, sent, taken int) {
	a.t.Helper()
	must(a.t, node.await(func() error {
		offsets, err := a.admin.FetchOffsets(a.t.Context(), "tarn-main.forward")
		var gotSent, gotTaken int
		for _, offset := range offsets["audit"] {
			var note struct{ Sent, Taken int }
			err = errors.Join(err, json.Unmarshal([]byte(offset.Metadata), &note))
			gotSent, gotTaken = gotSent+note.Sent, gotTaken+note.Taken
		}
		if err == nil && (gotSent != sent || gotTaken != taken) {
			return fmt.Errorf("the offsets say %d sent and %d taken, want %d and %d", gotSent, gotTaken, sent, taken)
		}
		return err
	}))
}

// readSpool returns what fastavro finds in the files.
func (a *audit) readSpool(dir string) (found []delivery) {
	a.t.Helper()
	var events []struct {
		delivery
		Body   string
		Origin struct {
			delivery
			TopicID string `json:"topic_id"`
		}
	}
	out, err := output(pythonPath, "read_spool.py", dir)
	must(a.t, errors.Join(err, json.Unmarshal(out, &events)))
	for _, e := range events {
		d := e.Origin.delivery
		d.ID = fmt.Sprintf("%s/%d/%d", e.Origin.TopicID, d.Partition, d.Offset)
		d.Key, d.Value, d.Headers, d.Timestamp = e.Key, e.Body, e.Headers, e.Timestamp
		found = append(found, d)
	}
	return found
}

// readCopies returns the records of a topic with one partition.
func (a *audit) readCopies(topic string) (copies []delivery) {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), patience)
	defer cancel()
	ends, err := a.admin.ListEndOffsets(ctx, topic)
	must(a.t, errors.Join(err, ends.Error()))
	client, err := kgo.NewClient(kgo.SeedBrokers(a.producer.Addr()), kgo.ConsumeTopics(topic))
	must(a.t, err)
	defer client.Close()
	for int64(len(copies)) < ends[topic][0].Offset {
		fetches := client.PollFetches(ctx)
		must(a.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			d := delivery{Topic: "audit", Timestamp: r.Timestamp.UnixMilli(), Key: string(r.Key), Value: string(r.Value)}
			for _, h := range r.Headers {
				if h.Key == "tarn-event-id" {
					d.ID = string(h.Value)
				} else {
					d.Headers = append(d.Headers, header{h.Key, string(h.Value)})
				}
			}
			_, err := fmt.Sscanf(strings.TrimPrefix(d.ID, a.topicID), "/%d/%d", &d.Partition, &d.Offset)
			must(a.t, err)
			copies = append(copies, d)
		}
	}
	return copies
}

func TestForwardingOutlastsAnOutageAndKills(t *testing.T) {
	const batchEvents = 100
	a, web := newAudit(t), newReceiver(t)
	spoolDir := filepath.Join(a.dir, "spool")
	a.configure("", fmt.Sprintf(`source: {kafka: {topics: [audit]}}, forward: {penalty: {first: 100ms, max: 400ms},
  sinks: [{name: web, priority: 10, timeout: 5m, http: {url: "http://%s/events", batch: {events: %d}}}, {name: copy, priority: 5, kafka: {topic: audit-copy}}],
  spool: {dir: %q, batch_size: %[2]d, file_size: 16KiB}}`, web.addr, batchEvents, spoolDir))

	t.Log("the best sink is up")
	web.start(math.MaxInt)
	must(t, a.produce(300))
	node := a.launch()
	a.awaitStored(node, 300, 300)
	a.awaitStatus(node, func(s forward.Status) bool { return s.Active == "web" && s.Spooled == 0 && s.Spool.Files == 0 })

	t.Log("both sinks are down, and tarn is killed as it spools")
	web.stop()
	stopLoad := steadily(t, func() error { return a.produce(60) })
	for range 2 {
		a.awaitStatus(node, func(s forward.Status) bool { return s.State == forward.Spooling && s.Spooled >= 2000 })
		node.kill()
		node = a.launch()
	}
	must(t, errors.Join(stopLoad(), a.produce(3000)))
	a.awaitStored(node, 300, a.produced)
	a.awaitStatus(node, func(s forward.Status) bool {
		return s.Active == "" && s.Spool.Files > 2 && s.Sinks[0].Error != "" && strings.Contains(s.Sinks[1].Error, "audit-copy")
	})
	early, _ := web.received()
	_, err := a.check(append(early, a.readSpool(spoolDir)...))
	must(t, err)

	t.Log("the best sink is back, and tarn is killed as it drains, with a batch unanswered")
	web.start(a.produced / 3)
	var answered int
	must(t, node.await(func() error {
		if early, answered = web.received(); len(early) == answered {
			return errors.New("no batch is waiting for its answer")
		}
		return nil
	}))
	a.awaitStored(node, answered, a.produced)
	node.kill()
	web.stop()

	t.Log("the other sink takes the rest")
	must(t, errors.Join(a.produce(300), a.producer.CreateTopic(t.Context(), "audit-copy", 1, nil)))
	node = a.launch()
	a.awaitStored(node, a.produced, a.produced)
	a.awaitStatus(node, func(s forward.Status) bool {
		return s.Active == "copy" && s.Spool.Files == 0 && s.Refetched+s.Lost+s.DeadLettered == 0 && time.Now().After(s.Sinks[0].BenchedUntil)
	})

	t.Log("the group returns to the best sink")
	web.start(math.MaxInt)
	must(t, a.produce(300))
	a.awaitStored(node, a.produced, a.produced)
	a.terminate(node)

	all, _ := web.received()
	late, copies := all[len(early):], a.readCopies("audit-copy")
	duplicates, err := a.check(slices.Concat(early, copies, late))
	must(t, err)
	if unanswered := len(early) - answered; duplicates != unanswered || unanswered > batchEvents || len(late) != 300 {
		t.Errorf("%d duplicates for a batch of %d without an answer; the best sink got %d of the last 300", duplicates, unanswered, len(late))
	}
	if left := a.readSpool(spoolDir); len(left) > 0 {
		t.Errorf("the spool still has %d events", len(left))
	}
}

func TestForwardingToFilesOnS3(t *testing.T) {
	a, store := newAudit(t), startMinio(t)
	a.configure(fmt.Sprintf(`catalog: {s3: {endpoint: "http://%s", region: %s, path_style: true, access_key_id: %s, secret_access_key: %s}}`,
		store.addr, s3Region, s3Key, s3Secret),
		`source: {kafka: {topics: [audit]}}, forward: {sinks: [{name: archive, file: {dir: "s3://lake/archive", roll: {size: 64KiB}}}]}`)
	for range 2 {
		must(t, a.produce(600))
		must(t, a.launch("--once").wait())
	}
	var lines bytes.Buffer
	keys := store.list("archive/")
	for _, key := range keys {
		answer, err := store.call(http.MethodGet, "lake/"+key)
		must(t, err)
		lines.Write(answer.body)
	}
	got, err := parseLines(&lines)
	must(t, err)
	if duplicates, err := a.check(got); err != nil || duplicates > 0 || len(keys) <= 2 {
		t.Errorf("%d duplicates in the files %v, which should have rolled: %v", duplicates, keys, err)
	}
}
