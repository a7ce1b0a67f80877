package query

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/query/plan"
)

const (
	threadsKey   = "query.compile_threads"
	protoAlias   = "pinot.broker.mse.proto.segment.list"
	threadsAlias = "pinot.broker.mse.query.compile.executor.threads"
)

// memoryStore is one store that several Lives may follow.
type memoryStore struct {
	values   map[string]*string
	watchers []func()
	err      error
}

func newMemoryStore() *memoryStore { return &memoryStore{values: map[string]*string{}} }

func (s *memoryStore) Stored(key string) (*string, bool) {
	value, ok := s.values[key]
	return value, ok
}

func (s *memoryStore) Set(_ context.Context, key, value string) error { return s.put(key, &value) }
func (s *memoryStore) Clear(_ context.Context, key string) error      { return s.put(key, nil) }
func (s *memoryStore) Watch(changed func())                           { s.watchers = append(s.watchers, changed) }

func (s *memoryStore) put(key string, value *string) error {
	if s.err == nil {
		s.values[key] = value
		for _, changed := range s.watchers {
			changed()
		}
	}
	return s.err
}

type loggedLive struct {
	*Live
	t      *testing.T
	logged strings.Builder
}

func followStore(t *testing.T, file Settings, store LiveStore) *loggedLive {
	l := &loggedLive{t: t}
	l.Live = NewLive(file, store, slog.New(slog.NewTextHandler(&l.logged, &slog.HandlerOptions{Level: slog.LevelWarn})))
	return l
}

func (l *loggedLive) change(key string, value *string) {
	l.t.Helper()
	if err := l.Change(l.t.Context(), LiveChange{key, value}); err != nil {
		l.t.Fatal(err)
	}
}

func (l *loggedLive) want(key, value string, source LiveSource) LiveSetting {
	l.t.Helper()
	got, err := l.Settings(key)
	if err != nil || got[0].Value != value || got[0].Source != source {
		l.t.Fatalf("got %+v, %v; want %s from %s", got, err, value, source)
	}
	return got[0]
}

func (l *loggedLive) wantWarnings(count int, of string) {
	l.t.Helper()
	if got := strings.Count(l.logged.String(), of); got != count {
		l.t.Fatalf("%d warnings of %q, want %d:\n%s", got, of, count, &l.logged)
	}
}

func TestSetBeatsTheClusterWhichBeatsTheFile(t *testing.T) {
	for _, c := range []struct {
		file, stored, set string
		want              ProtoMode
	}{
		{"", "", "", ProtoAuto},
		{"true", "", "", ProtoOn},
		{"false", "", "", ProtoOff},
		{"false", "true", "", ProtoOn},
		{"true", "false", "", ProtoOff},
		{"false", "auto", "", ProtoAuto},
		{"false", "cleared", "", ProtoAuto},
		{"true", "cleared", "", ProtoAuto},
		{"false", "false", "TRUE", ProtoOn},
		{"true", "true", "false", ProtoOff},
		{"true", "false", "'auto'", ProtoAuto},
		{"true", "false", "DEFAULT", ProtoOff},
	} {
		store := newMemoryStore()
		if c.stored == "cleared" {
			store.values[protoKey] = nil
		} else if c.stored != "" {
			store.values[protoKey] = &c.stored
		}
		var v Variables
		if c.set != "" {
			if _, _, err := v.takeFrom("SET protoSegmentList = " + c.set + "; SELECT 1"); err != nil {
				t.Fatal(err)
			}
		}
		l := followStore(t, Settings{ProtoSegmentList: ProtoMode(c.file)}, store)
		got := [2]bool{l.Proto(v.ProtoSegmentList, false), l.Proto(v.ProtoSegmentList, true)}
		if want := map[ProtoMode][2]bool{ProtoOn: {true, true}, ProtoAuto: {false, true}}[c.want]; got != want {
			t.Errorf("%+v: with an old member and without, got %v", c, got)
		}
	}
}

func TestAChangeReachesEveryFollower(t *testing.T) {
	store := newMemoryStore()
	a, b := followStore(t, Settings{}, store), followStore(t, Settings{CompileThreads: 777}, store)
	wantThreads := func(want int) {
		t.Helper()
		if got := b.Pool().Load().Threads; got != want {
			t.Fatalf("the pool has %d threads, want %d", got, want)
		}
	}
	a.want(threadsKey, "0", FromDefault)
	b.want(threadsKey, "777", FromFile)
	wantThreads(777)
	a.change(threadsAlias, new(" 555 "))
	b.want(threadsAlias, "555", FromLive)
	wantThreads(555)
	a.change(threadsKey, nil)
	b.want(threadsKey, "0", FromCleared)
	wantThreads(plan.Threads(0))
	a.change(threadsKey, new("-1"))
	wantThreads(plan.Threads(0))
}

func TestEachChangeToTrueWarns(t *testing.T) {
	const precondition = "every member must run a version that reads protobuf"
	store := newMemoryStore()
	a, b := followStore(t, Settings{}, store), followStore(t, Settings{}, store)
	for _, step := range []struct {
		key, value string
		warnings   int
	}{{protoKey, "false", 0}, {protoAlias, "True", 1}, {protoKey, "true", 1}, {threadsKey, "1", 1}, {protoKey, "auto", 1}, {protoKey, "true", 2}} {
		a.change(step.key, &step.value)
		a.wantWarnings(step.warnings, precondition)
		b.wantWarnings(step.warnings, precondition)
	}
	followStore(t, Settings{}, store).wantWarnings(1, precondition)
	followStore(t, Settings{ProtoSegmentList: ProtoOn}, store).wantWarnings(1, precondition)
	followStore(t, Settings{ProtoSegmentList: ProtoOn}, nil).wantWarnings(1, precondition)
	a.change(protoKey, nil)
	followStore(t, Settings{ProtoSegmentList: ProtoOn}, store).wantWarnings(0, precondition)
}

func TestARefusedChangeStoresNothing(t *testing.T) {
	store := newMemoryStore()
	l := followStore(t, Settings{}, store)
	for _, c := range []struct {
		key, value string
		kind       error
		want       string
	}{
		{protoKey, "maybe", ErrLiveValue, `"maybe" is refused; it takes true, false or auto`},
		{protoAlias, "", ErrLiveValue, "true, false or auto"},
		{threadsKey, "1.5", ErrLiveValue, "a whole number"},
		{threadsKey, "99999999999999999999", ErrLiveValue, "a whole number"},
		{threadsAlias, "3", ErrLiveValue, "are one setting"},
		{"query.proto_segment_lists", "true", ErrLiveKey, "did you mean " + protoKey},
		{"compile_threads", "1", ErrLiveKey, "did you mean " + threadsKey},
		{"pinot.broker.proto.segment.list", "true", ErrLiveKey, "did you mean " + protoAlias},
		{"query.timeout", "1m", ErrLiveKey, "the configuration file"},
	} {
		err := l.Change(t.Context(), LiveChange{threadsKey, new("2")}, LiveChange{c.key, &c.value})
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.want) || len(store.values) > 0 {
			t.Errorf("%+v: got %v, and %d are stored", c, err, len(store.values))
		}
	}
	store.err = errors.New("no Kafka")
	if err := l.Change(t.Context(), LiveChange{threadsKey, new("2")}); !errors.Is(err, store.err) {
		t.Errorf("got %v", err)
	}
	l.want(threadsKey, "0", FromDefault)
	if err := followStore(t, Settings{}, nil).Change(t.Context(), LiveChange{Key: threadsKey}); err == nil {
		t.Error("a change without a store was taken")
	}
	if err := new(Variables).SetAll("protoSegmentList=maybe"); err == nil || !strings.Contains(err.Error(), "true, false or auto") {
		t.Errorf("as a query's option, got %v", err)
	}
}

func TestAnUnreadableStoredValueIsIgnored(t *testing.T) {
	store := newMemoryStore()
	l := followStore(t, Settings{}, store)
	l.change(protoKey, new("false"))
	if err := store.Set(t.Context(), protoKey, "zstd"); err != nil {
		t.Fatal(err)
	}
	l.change(threadsKey, new("2"))
	l.want(threadsKey, "2", FromLive)
	if got := l.want(protoKey, "false", FromLive); !sameText(got.Ignored, new("zstd")) || l.Proto("", true) {
		t.Errorf("got %+v", got)
	}
	l.wantWarnings(1, "zstd")
	followStore(t, Settings{ProtoSegmentList: ProtoOff}, store).want(protoKey, "false", FromFile)
	l.change(protoKey, new("auto"))
	if got := l.want(protoKey, "auto", FromLive); got.Ignored != nil {
		t.Errorf("got %+v", got)
	}
}
