package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/tarnstream/tarn/internal/query/plan"
)

// LiveStore keeps live settings for all members, as text that it does not judge.
type LiveStore interface {
	// Stored returns false for a key that was never set or cleared, and a nil value for one that was cleared.
	Stored(key string) (value *string, ok bool)
	// Set and Clear return nil once the change is durable.
	Set(ctx context.Context, key, value string) error
	Clear(ctx context.Context, key string) error
	// Watch has changed called after each change, whichever member made it.
	Watch(changed func())
}

// LiveSource is where a value in effect comes from.
type LiveSource string

// The sources. FromCleared is the default too, but one that hides the file's value.
const (
	FromDefault LiveSource = "default"
	FromFile    LiveSource = "file"
	FromLive    LiveSource = "live"
	FromCleared LiveSource = "unset"
)

// LiveSetting is a live setting on one node, at one instant.
type LiveSetting struct {
	Key string `json:"key"`
	// Alias is Pinot's name for it.
	Alias  string     `json:"alias"`
	Value  string     `json:"value"`
	Source LiveSource `json:"source"`
	// File is the value without the store, and Default the one that tarn ships with.
	File    string `json:"file"`
	Default string `json:"default"`
	// Ignored is a stored value that this node cannot read.
	Ignored *string `json:"ignored,omitempty"`
}

// LiveChange sets a key, or with a nil Value clears it.
type LiveChange struct {
	Key   string
	Value *string
}

// Live holds the settings that change while a node runs. A stored value beats the file's. It is safe for concurrent use.
//
// A cleared key has the shipped default, not the file's value: files may differ between
// members, and whoever clears a key is to know what all of them then do.
type Live struct {
	store LiveStore
	log   *slog.Logger
	pool  *plan.Pool

	mu       sync.Mutex
	values   Settings      // Only its live fields count.
	settings []LiveSetting // In the order of liveKeys.
}

// NewLive follows a store. With a nil one, the file's values last.
func NewLive(file Settings, store LiveStore, log *slog.Logger) *Live {
	shipped := DefaultSettings()
	file.ProtoSegmentList = cmp.Or(file.ProtoSegmentList, shipped.ProtoSegmentList)
	l := &Live{store: store, log: log, pool: plan.NewPool(file.CompileThreads), values: file}
	for _, key := range liveKeys {
		s := LiveSetting{Key: key.name, Alias: key.alias, Value: key.format(file), Source: FromFile, File: key.format(file), Default: key.format(shipped)}
		if s.File == s.Default {
			s.Source = FromDefault
		}
		l.settings = append(l.settings, s)
	}
	if store != nil {
		store.Watch(l.refresh)
		l.refresh()
	}
	// Only now is it known whether the file's value counts.
	if file.ProtoSegmentList == ProtoOn && l.Proto("", false) {
		l.warnOfProto()
	}
	return l
}

// Proto says whether a query's segment lists go as protobuf fields. set is the query's
// Variables.ProtoSegmentList, and allRead says that every member reads the fields.
func (l *Live) Proto(set ProtoMode, allRead bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	mode := cmp.Or(set, l.values.ProtoSegmentList)
	return mode == ProtoOn || mode == ProtoAuto && allRead
}

// Pool is where queries are planned. Its size follows query.compile_threads.
func (l *Live) Pool() *plan.Pool { return l.pool }

// Settings returns the settings of these names or aliases, or all for none.
func (l *Live) Settings(names ...string) ([]LiveSetting, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(names) == 0 {
		return slices.Clone(l.settings), nil
	}
	var found []LiveSetting
	for _, name := range names {
		key, err := findLiveKey(name)
		if err != nil {
			return nil, err
		}
		found = append(found, l.settings[slices.IndexFunc(l.settings, func(s LiveSetting) bool { return s.Key == key.name })])
	}
	return found, nil
}

// Change stores changes, one by one. If any is refused, it stores none.
func (l *Live) Change(ctx context.Context, changes ...LiveChange) error {
	checked, err := checkChanges(changes)
	if err != nil {
		return err
	}
	if l.store == nil {
		return errors.New("live settings cannot be changed here; send the change to a running node")
	}
	defer l.refresh()
	for _, c := range checked {
		if c.Value == nil {
			err = l.store.Clear(ctx, c.Key)
		} else {
			err = l.store.Set(ctx, c.Key, *c.Value)
		}
		if err != nil {
			return fmt.Errorf("change %s: %w", c.Key, err)
		}
	}
	return nil
}

// checkChanges returns each change once, as it is stored.
func checkChanges(changes []LiveChange) (checked []LiveChange, _ error) {
	for _, c := range changes {
		key, err := findLiveKey(c.Key)
		if err != nil {
			return nil, err
		}
		if c.Key = key.name; c.Value != nil {
			parsed, err := key.with(Settings{}, *c.Value)
			if err != nil {
				return nil, err
			}
			c.Value = new(key.format(parsed))
		}
		if i := slices.IndexFunc(checked, func(other LiveChange) bool { return other.Key == c.Key }); i < 0 {
			checked = append(checked, c)
		} else if !sameText(checked[i].Value, c.Value) {
			return nil, fmt.Errorf("the change %w: %s and %s are one setting, but are given different values; keep one", ErrLiveValue, key.name, key.alias)
		}
	}
	return checked, nil
}

func sameText(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

// refresh puts the store's values in effect. It reads them under the lock, so that an older reading cannot land last.
func (l *Live) refresh() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, key := range liveKeys {
		s := &l.settings[i]
		stored, ok := l.store.Stored(key.name)
		value, source := s.Default, FromCleared
		switch {
		case !ok && s.File == s.Default:
			source = FromDefault
		case !ok:
			value, source = s.File, FromFile
		case stored != nil:
			value, source = *stored, FromLive
		}
		values, err := key.with(l.values, value)
		if err != nil {
			if !sameText(s.Ignored, stored) {
				l.log.Warn("ignoring a stored setting that this node cannot read; set it again with tarn settings", "key", key.name, "keeping", s.Value, "error", err)
			}
			s.Ignored = stored
			continue
		}
		before := s.Value
		l.values, s.Value, s.Source, s.Ignored = values, key.format(values), source, nil
		switch {
		case s.Value == before:
		case key.name == protoKey && values.ProtoSegmentList == ProtoOn:
			l.warnOfProto()
		default:
			l.log.Info("a setting has changed", "key", key.name, "value", s.Value, "source", source)
		}
	}
	l.pool.Resize(l.values.CompileThreads)
}

func (l *Live) warnOfProto() {
	l.log.Warn(protoKey + " is now true: every member must run a version that reads protobuf segment lists, " +
		"or the queries that reach it fail; auto checks that by itself")
}
