package cli_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Each change keeps its row's amount, so a query that saw both versions of a row, or neither, would get another sum.
func TestManyClientsSeeWholeRowsDuringIngest(t *testing.T) {
	const keys, clients, rounds = 400, 32, 3
	s := newSite(t, `source: {kafka: {topics: [accounts]}}, table: {key: [id], commit: {interval: 100ms}}`)
	settings, err := os.ReadFile(s.configPath)
	s.must(errors.Join(err, os.WriteFile(s.configPath, append(settings, `query: {logical_tables: {everything: ["*"]}}`...), 0o600)))
	s.createTopic("accounts", 2)
	version := func(n, v int) *kgo.Record {
		return &kgo.Record{Topic: "accounts", Partition: int32(n % 2), Value: fmt.Appendf(nil, `{"id":"k%d","amount":%d,"up":%d,"down":%d}`, n, n, v, -v)}
	}
	var all []*kgo.Record
	for n := range keys {
		all = append(all, version(n, 0))
	}
	s.produce(all...)
	s.start()
	scan, whole := "SELECT count(*) AS n, sum(amount + up + down) AS total FROM everything", fmt.Sprintf(`[{"n": %d, "total": %d}]`, keys, keys*(keys-1)/2)
	s.awaitAnswer(scan, whole)

	var asking sync.WaitGroup
	for client := range clients {
		asking.Go(func() {
			r := rand.New(rand.NewPCG(1, uint64(client)))
			for round := range rounds {
				n := r.IntN(keys)
				changes := []*kgo.Record{version(n, 1+round)}
				for range 50 {
					changes = append(changes, version(r.IntN(keys), 1+round))
				}
				lookup := fmt.Sprintf("SELECT amount + up + down AS amount FROM accounts WHERE id = 'k%d'", n)
				err := errors.Join(s.broker.Produce(t.Context(), changes...), s.answers(lookup, fmt.Sprintf(`[{"amount": %d}]`, n)), s.answers(scan, whole))
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	asking.Wait()
	s.produce(version(7, 99))
	const seventh = "SELECT up, _table FROM everything WHERE id = 'k7'"
	s.must(s.answers("SET waitForLatest=true; "+seventh, `[{"up": 99, "_table": "accounts"}]`))
	_, err = s.tarn("commit")
	s.must(err)
	then := time.Now().UTC().Format(time.RFC3339Nano)
	s.await(func() error {
		return s.answers("SELECT now() > '"+then+"'::TIMESTAMPTZ + INTERVAL 2 MILLISECONDS AS later", `[{"later": true}]`)
	})
	s.produce(version(7, 100))
	s.must(s.answers("SET waitForLatest=true; "+seventh, `[{"up": 100, "_table": "accounts"}]`))
	s.must(s.answers("SET asOf='"+then+"'; "+seventh, `[{"up": 99, "_table": "accounts"}]`))
}
