package cli_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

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
	s.awaitAnswer("SELECT sum(last + 1) AS records FROM (SELECT max(_source_offset) AS last FROM accounts GROUP BY _source_partition)",
		fmt.Sprintf(`[{"records": %d}]`, keys+clients*rounds*51))
}
