//go:build e2e

package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"

	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pull/pulltest"
	pulsarsource "github.com/tarnstream/tarn/internal/source/pulsar"
)

func TestPulsar(t *testing.T) {
	t.Parallel()
	p := startPulsar(t)
	t.Run("Contract", p.testContract)
	t.Run("Pipeline", p.testPipeline)
}

func (p *pulsarServer) testContract(t *testing.T) {
	topics := 0
	pulltest.Run(t, func(t *testing.T) pulltest.Harness {
		topics++
		settings := pulsarsource.Settings{URL: p.url, Topic: fmt.Sprint("contract", topics)}
		// One subscription keeps all, as a retention policy would.
		for _, step := range [][2]string{{"/partitions", "2"}, {"/subscription/keep", ""}} {
			_, err := p.admin(t.Context(), http.MethodPut, settings.Topic+step[0], step[1])
			must(t, err)
		}
		return pulltest.Harness{
			Open: func() pull.Stream {
				stream, err := pulsarsource.Open(settings, pull.Role{Pipeline: "main", Job: pull.Table})
				must(t, err)
				return stream
			},
			// A lone message is in chunks, and several are in batches.
			Add: func(words []string) {
				lone := len(words) == 1
				var messages []*pulsar.ProducerMessage
				for _, word := range words {
					if lone {
						word += strings.Repeat(" ", 2500)
					}
					messages = append(messages, &pulsar.ProducerMessage{Key: word[:13], Payload: []byte(word)})
				}
				p.produce(t, pulsar.ProducerOptions{Topic: settings.Topic, DisableBatching: lone, EnableChunking: lone, ChunkMaxMessageSize: 1000}, messages...)
			},
			Break: func() { p.wire.setCut(true) }, Mend: func() { p.wire.setCut(false) },
			Newer:  func(cursor string) string { return strings.Replace(cursor, `"v":1`, `"v":2`, 1) },
			Shared: true,
		}
	})
}

// orders is a topic of three partitions, whose messages are numbered.
type orders struct {
	*pulsarServer
	t    *testing.T
	sent int
}

// sendRound sends a hundred.
func (o *orders) sendRound() {
	var messages []*pulsar.ProducerMessage
	for range 100 {
		o.sent++
		messages = append(messages, &pulsar.ProducerMessage{
			Key: fmt.Sprint("user-", o.sent%10), Payload: fmt.Appendf(nil, `{"n": %d}`, o.sent), Properties: map[string]string{"from": "shop"},
		})
	}
	o.produce(o.t, pulsar.ProducerOptions{Topic: "orders", BatchingMaxMessages: 5, CompressionType: pulsar.ZSTD}, messages...)
}

// compare requires a table to have each message after the first skipped, once.
func (o *orders) compare(s *site, table string, skipped int) error {
	rows, err := s.sql("SELECT count(*) AS a, count(DISTINCT n) AS b, min(n) AS c, max(n) AS d FROM " + table)
	if want := fmt.Sprintf("[map[a:%d b:%[1]d c:%d d:%d]]", o.sent-skipped, skipped+1, o.sent); err == nil && fmt.Sprint(rows) != want {
		return fmt.Errorf("%s has %v, want %s", table, rows, want)
	}
	return err
}

// compareForwarded requires each message to have come, always under one id.
func (o *orders) compareForwarded(sink *receiver) error {
	got, _ := sink.received()
	ids := map[string]string{}
	for _, d := range got {
		if id, again := ids[d.Value]; again && id != d.ID || !strings.HasPrefix(d.Key, "user-") || fmt.Sprint(d.Headers) != "[{from shop}]" {
			return fmt.Errorf("got %+v, whose id was %q", d, id)
		}
		ids[d.Value] = d.ID
	}
	if len(ids) != o.sent {
		return fmt.Errorf("%d messages were forwarded, want %d", len(ids), o.sent)
	}
	return nil
}

// backlog returns the entries that a subscription holds back.
func (o *orders) backlog(subscription string) int {
	body, err := o.admin(o.t.Context(), http.MethodGet, "orders/partitioned-stats?getPreciseBacklog=true", "")
	must(o.t, err)
	var stats struct {
		Subscriptions map[string]struct{ MsgBacklog int }
	}
	must(o.t, json.Unmarshal(body, &stats))
	return stats.Subscriptions[subscription].MsgBacklog
}

func (p *pulsarServer) testPipeline(t *testing.T) {
	o, sink, dir := &orders{pulsarServer: p, t: t}, newReceiver(t), t.TempDir()
	sink.start(math.MaxInt)
	_, err := p.admin(t.Context(), http.MethodPut, "orders/partitions", "3")
	must(t, err)
	// This broker keeps nothing that no subscription needs.
	for _, subscription := range []string{"tarn-whole-table", "tarn-whole-forward", "tarn-timed-table"} {
		_, err := p.admin(t.Context(), http.MethodPut, "orders/subscription/"+subscription, "")
		must(t, err)
	}
	o.sendRound()
	between := time.Now().Add(2 * time.Millisecond)
	time.Sleep(time.Until(between))

	s := &site{t: t, dir: dir, dataDir: filepath.Join(dir, "data"), configPath: filepath.Join(dir, "tarn.yaml")}
	must(t, os.WriteFile(s.configPath, fmt.Appendf(nil, `
data_dir: %q
http: {listen: "127.0.0.1:0"}
pipelines:
  - name: whole
    source: {pulsar: &topic {url: %q, topic: public/default/orders}}
    table: {commit: {rows: 37}}
    forward: {sinks: [{http: {url: "http://%s"}}]}
  - {name: timed, source: {pulsar: {<<: *topic, start: %q}}, table: {name: timed}}
`, s.dataDir, p.url, sink.addr, between.UTC().Format(time.RFC3339Nano)), 0o600))
	compare := func() error {
		return errors.Join(o.compare(s, "orders", 0), o.compare(s, "timed", 100), o.compareForwarded(sink))
	}

	node := s.launch()
	s.awaitServing(node)
	o.sendRound()
	must(t, node.await(compare))
	p.wire.setCut(true)
	p.wire.setCut(false)
	o.sendRound()
	must(t, node.await(compare))
	o.sendRound()
	node.kill()
	o.sendRound()
	must(t, s.launch("--once").wait())
	must(t, compare())
	if held := o.backlog("tarn-whole-table"); held < 1 || held > 3*5 {
		t.Errorf("the subscription holds %d entries, want no more than each partition's last ledger", held)
	}

	// The library would pass over this message, and deliver the next.
	o.produce(t, pulsar.ProducerOptions{Topic: "orders-partition-0", Encryption: newEncryption(t)}, &pulsar.ProducerMessage{Payload: []byte("{}")})
	o.sendRound()
	if err := s.launch("--once").wait(); err == nil || !strings.Contains(err.Error(), "encrypted") {
		t.Errorf("with an encrypted message: %v", err)
	}

	for _, step := range [][3]string{{http.MethodDelete, "?force=true", ""}, {http.MethodPut, "", "3"}} {
		_, err := p.admin(t.Context(), step[0], "orders/partitions"+step[1], step[2])
		must(t, err)
	}
	if err := s.launch("--once").wait(); err == nil || !strings.Contains(err.Error(), "was read last and is gone") {
		t.Errorf("with a recreated topic: %v", err)
	}
	_, err = output(tarnPath, "offsets", "reset", "orders", "--to", "earliest", "-c", s.configPath)
	must(t, err)
}

func newEncryption(t *testing.T) *pulsar.ProducerEncryptionInfo {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	must(t, err)
	path := filepath.Join(t.TempDir(), "public.pem")
	must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), 0o600))
	return &pulsar.ProducerEncryptionInfo{KeyReader: crypto.NewFileKeyReader(path, ""), Keys: []string{"key"}}
}
