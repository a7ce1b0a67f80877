package cluster

import (
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var changed = map[string]Entry{"kept": {Value: "2", State: Set}, "empty": {State: Set}, "cleared": {State: Cleared}}

// change holds both kinds of store to one contract, and leaves them with changed.
func change(t *testing.T, live *Live) {
	var seen atomic.Value
	live.Watch(func() { value, _ := live.Get("kept"); seen.Store(value) })
	if value, state := live.Get("kept"); value != "" || state != Absent {
		t.Fatalf("at first it is %q, %d", value, state)
	}
	for _, want := range []string{"1", "2"} {
		must(t, live.Set(t.Context(), "kept", want))
		if value, state := live.Get("kept"); value != want || state != Set || seen.Load() != want {
			t.Fatalf("after Set to %s it is %q, %d, and the watcher saw %v", want, value, state, seen.Load())
		}
	}
	must(t, live.Set(t.Context(), "empty", ""))
	must(t, live.Set(t.Context(), "cleared", "x"))
	must(t, live.Clear(t.Context(), "cleared"))
	wantError(t, live.Set(t.Context(), "kept", "\xff"), "UTF-8")
	wantEntries(t, live, changed)
}

func wantEntries(t *testing.T, live *Live, want map[string]Entry) {
	t.Helper()
	if got := live.All(); !maps.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestSettingsInAFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "settings.json")
	live, err := OpenLive(dir)
	must(t, err)
	change(t, live)
	text, err := os.ReadFile(path)
	must(t, err)
	if want := `{"version":1,"settings":{"cleared":{"cleared":true},"empty":{},"kept":{"value":"2"}}}` + "\n"; string(text) != want {
		t.Errorf("the file holds %s", text)
	}

	must(t, os.Mkdir(path+".tmp", 0o700))
	wantError(t, live.Set(t.Context(), "kept", "3"), "store setting kept")
	wantEntries(t, live, changed)
	live, err = OpenLive(dir)
	must(t, err)
	wantEntries(t, live, changed)

	for text, want := range map[string]string{`{"version":2,"settings":[]}`: "upgrade tarn", `{}`: "no version", `{"version":1,`: "remove the file"} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err = OpenLive(dir)
		wantError(t, err, path, want)
	}
}

func TestSettingsInTheTopic(t *testing.T) {
	s := newSite(t)
	a, b := s.start("a"), s.start("b")
	change(t, a.Live())
	eventually(t, "b has them", func() bool { return maps.Equal(b.Live().All(), changed) })
	if policy := s.kafka.TopicInfo(testTopic).Configs["cleanup.policy"]; *policy != "compact" || a.logged("cleanup.policy") {
		t.Errorf("the topic's policy is %s", *policy)
	}
	s.kafka.Compact()
	wantEntries(t, s.start("c").Live(), changed)

	s.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotLeaderForPartition, Count: 1})
	must(t, b.Live().Set(t.Context(), "kept", "2"))
	s.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: 1})
	wantError(t, b.Live().Set(t.Context(), "kept", "3"), "write to topic "+testTopic, "Write on that topic")
	s.cutOff("*")
	wantError(t, b.Live().Set(t.Context(), "kept", "3"), "may not be stored", "no answer from Kafka")
	wantEntries(t, b.Live(), changed)
	s.cutOff()

	must(t, s.kafka.DeleteTopic(testTopic))
	must(t, a.Live().Set(t.Context(), "anew", "1"))
	eventually(t, "b follows the new topic", func() bool { return maps.Equal(b.Live().All(), map[string]Entry{"anew": {Value: "1", State: Set}}) })
}

func TestATopicThatOthersMadeAndWroteTo(t *testing.T) {
	s := newSite(t)
	must(t, s.kafka.CreateTopic(testTopic, 1, nil))
	producer, err := kgo.NewClient(kgo.SeedBrokers(s.kafka.ListenAddrs()...), kgo.DefaultProduceTopic(testTopic),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(t, err)
	defer producer.Close()
	var records []*kgo.Record
	for i := range 3 { // More than one fetch returns.
		padding := make([]byte, fetchBytes/2)
		records = append(records, kgo.KeyStringRecord("k", `{"version":1,"added":true,"value":"`+strconv.Itoa(i)+`"}`), kgo.KeySliceRecord([]byte("junk"), padding))
	}
	must(t, producer.ProduceSync(t.Context(), append(records,
		kgo.KeyStringRecord("k", `{"version":2,"value":["newer"]}`),
		kgo.KeyStringRecord("gone", `{"version":1,"value":"x"}`),
		&kgo.Record{Key: []byte("gone")},
	)...).FirstErr())

	a := s.prepare("a")
	var changes atomic.Int32
	a.Live().Watch(func() { changes.Add(1) })
	must(t, a.Start(t.Context()))
	wantEntries(t, a.Live(), map[string]Entry{"k": {Value: "2", State: Set}})
	if changes.Load() != 1 || !a.logged("it has version 2") || !a.logged("set the topic's cleanup.policy to compact") {
		t.Errorf("the watcher saw %d changes, or a warning is missing", changes.Load())
	}
}
