package cluster

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"unicode/utf8"
)

const maxSettingBytes = 64 << 10

// State says what has been done to a live setting.
type State int

// The states.
const (
	// Absent is a setting that was never set or cleared.
	Absent State = iota
	// Set is one that has a value.
	Set
	// Cleared is one whose value was taken away, which is not the same as never having had one.
	Cleared
)

// Entry is a setting that is not Absent.
type Entry struct {
	Value string
	State State
}

// storedEntry is an Entry in the topic or the file.
type storedEntry struct {
	Value   string `json:"value,omitempty"`
	Cleared bool   `json:"cleared,omitempty"`
}

func (s storedEntry) entry() Entry {
	if s.Cleared {
		return Entry{State: Cleared}
	}
	return Entry{Value: s.Value, State: Set}
}

// Live holds the settings that change while nodes run, as strings whose meaning it does not know.
// It is safe for concurrent use.
type Live struct {
	// store returns once the entry is durable and has been through replace.
	store   func(ctx context.Context, key string, e storedEntry) error
	entries atomic.Pointer[map[string]storedEntry]

	mu       sync.Mutex
	watchers []func()
}

func newLive(store func(context.Context, string, storedEntry) error) *Live {
	l := &Live{store: store}
	l.entries.Store(&map[string]storedEntry{})
	return l
}

// Get returns a setting's value, which is empty unless its state is Set.
func (l *Live) Get(key string) (value string, state State) {
	stored, ok := (*l.entries.Load())[key]
	if !ok {
		return "", Absent
	}
	e := stored.entry()
	return e.Value, e.State
}

// All returns the settings that are set or cleared.
func (l *Live) All() map[string]Entry {
	all := map[string]Entry{}
	for key, stored := range *l.entries.Load() {
		all[key] = stored.entry()
	}
	return all
}

// Set stores a value, and returns once it is in effect on this node, and the watchers have returned.
func (l *Live) Set(ctx context.Context, key, value string) error {
	return l.put(ctx, key, storedEntry{Value: value})
}

// Clear is like Set, and makes the setting Cleared.
func (l *Live) Clear(ctx context.Context, key string) error {
	return l.put(ctx, key, storedEntry{Cleared: true})
}

func (l *Live) put(ctx context.Context, key string, e storedEntry) error {
	if key == "" || len(key)+len(e.Value) > maxSettingBytes || !utf8.ValidString(key) || !utf8.ValidString(e.Value) {
		return fmt.Errorf("setting %.80q cannot be stored; give it a name and a value in UTF-8, of at most %d bytes together", key, maxSettingBytes)
	}
	return l.store(ctx, key, e)
}

// Watch has changed called after each change from now on, one call at a time. It may call Get and All, and no other method.
func (l *Live) Watch(changed func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers = append(l.watchers, changed)
}

// replace puts a copy of entries into effect.
func (l *Live) replace(entries map[string]storedEntry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if maps.Equal(entries, *l.entries.Load()) {
		return
	}
	l.entries.Store(new(maps.Clone(entries)))
	for _, changed := range l.watchers {
		changed()
	}
}
