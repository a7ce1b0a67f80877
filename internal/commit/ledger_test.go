package commit

import (
	"strings"
	"testing"
)

// storedV1 must open in every later version.
const storedV1 = `{"version":1,"shards":[{"pipeline":"main","topic":"t","topic_id":"x","commit_id":"c","time":"2026-01-02T03:04:05Z",` +
	`"partitions":[{"start":2,"next":9,"applied":3,"stale":1,"filtered":0,"control":2,"dead_lettered":0,"absent":1,"skipped":0}],` +
	`"resets":[{"time":"2026-01-02T03:04:05Z","to":"0:2","moves":[{"partition":0,"from":9,"to":2}]}],` +
	`"letters":{"table":"main_errors","generation":"g","sequence":1,"outbox":["file:///o.parquet"]},` +
	`"kind":"changes","key":["id"],"live_rows":2,"offset_sum":"7",` +
	`"truncate":{"dialect":1,"major":30,"commit_ms":5,"offset":4,"timestamp_ms":6,"partition":0,"streamed":true},` +
	`"deleting":{"0":"00000000000000010000000000000002"}}]}`

func TestVersion1RoundTrips(t *testing.T) {
	ledger, err := parseLedger(storedV1)
	if err != nil {
		t.Fatal(err)
	}
	if text, err := encode(ledger); text != storedV1 {
		t.Errorf("got %s, %v", text, err)
	}
	ledger.Partitions[0].Next++
	if _, err := encode(ledger); err == nil {
		t.Error("an offset without an outcome was accepted")
	}
}

func TestOtherLedgersAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"version":3,"shards":"anything"}`:                                           "newer tarn",
		`{"version":1,"shards":[{},{}]}`:                                              "incomplete",
		`{"version":1,"shards":[{},{"commit_id":"c","shard":{"index":0,"count":2}}]}`: "damaged",
		storedV1[:50]: "damaged",
		`{}`:          "incomplete",
	} {
		if _, err := parseLedger(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzLedger(f *testing.F) {
	f.Add(storedV1)
	f.Fuzz(func(t *testing.T, text string) {
		ledger, err := parseLedger(text)
		if err != nil || ledger.Letters.Shards != nil { // A merged one is never stored.
			return
		}
		if text, err = encode(ledger); err != nil {
			return
		}
		if _, err := parseLedger(text); err != nil {
			t.Errorf("%s does not read back: %v", text, err)
		}
	})
}
