package source

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/unit"
)

// Subscription says which topics to read, and where a new table starts.
type Subscription struct {
	// Topics holds names and globs, in which * is any run of characters and ? is one.
	Topics []string `yaml:"topics"`
	Start  Start    `yaml:"start"`
	// All stands for every topic, of a source whose own settings name them.
	All bool
}

// Match reports whether the topic is subscribed to, and whether that is by its
// exact name. A glob never matches the broker's or the registry's own topics.
func (s Subscription) Match(topic string) (matched, byName bool) {
	if s.All {
		return true, true
	}
	internal := strings.HasPrefix(topic, "__") || strings.HasPrefix(topic, "_confluent") || strings.HasPrefix(topic, "_tarn-") || topic == "_schemas"
	for _, pattern := range s.Topics {
		if pattern == topic {
			return true, true
		}
		if ok, _ := path.Match(pattern, topic); ok && !internal {
			matched = true
		}
	}
	return matched, false
}

// Validate refuses patterns that no topic could match.
func (s Subscription) Validate() error {
	if len(s.Topics) == 0 && !s.All {
		return errors.New(`topics is empty; list topic names or globs, such as ["shop.public.*"]`)
	}
	for _, pattern := range s.Topics {
		if pattern == "" {
			return errors.New("topics holds an empty name; remove it")
		}
		for _, r := range pattern {
			if !isPatternRune(r) {
				return fmt.Errorf("topic %q holds %q; a topic's name has only a-z, A-Z, 0-9, '.', '_' and '-', and a glob (not a regular expression) adds * and ?", pattern, r)
			}
		}
		if c, ok := s.Start.Checkpoint(); ok {
			if err := c.Fits(pattern); err != nil {
				return err
			}
		}
	}
	return nil
}

func isPatternRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("._-*?", r)
}

// Start is where a table with no committed offsets begins. The zero value is the earliest offset.
type Start struct {
	kind startKind
	at   time.Time
	ago  unit.Duration
	text string // Of a checkpoint.
}

type startKind uint8

const (
	startEarliest startKind = iota
	startLatest
	startAt
	startAgo
	startCheckpoint
)

// UnmarshalText reads earliest, latest, an RFC 3339 time, a date (midnight UTC),
// a duration, which means that long ago, or a Checkpoint.
func (s *Start) UnmarshalText(text []byte) error {
	word := strings.TrimSpace(string(text))
	switch strings.ToLower(word) {
	case "earliest":
		*s = Start{}
		return nil
	case "latest":
		*s = Start{kind: startLatest}
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, word); err == nil {
			*s = Start{kind: startAt, at: at}
			return nil
		}
	}
	if strings.Contains(word, ",") {
		if _, err := parseCheckpoint(word); err != nil {
			return fmt.Errorf("%q is not a Hudi checkpoint: %w; write one as topic,0:120,1:98", text, err)
		}
		*s = Start{kind: startCheckpoint, text: word}
		return nil
	}
	// A bare 0 reads as a duration, but whoever writes it means an offset.
	var ago unit.Duration
	if word == "0" || ago.UnmarshalText(text) != nil {
		return fmt.Errorf("%q is not a place to start; write earliest, latest, a time with its zone (2026-01-31T09:00:00Z), a date (2026-01-31), how long ago (36h, 7d) or a Hudi checkpoint (topic,0:120,1:98)", text)
	}
	*s = Start{kind: startAgo, ago: ago}
	return nil
}

// Earliest reports whether to begin at the oldest record kept.
func (s Start) Earliest() bool { return s.kind == startEarliest }

// Latest reports whether to begin at the end of the log.
func (s Start) Latest() bool { return s.kind == startLatest }

// Timed reports whether to begin at a time.
func (s Start) Timed() bool { return s.kind == startAt || s.kind == startAgo }

// Checkpoint returns the checkpoint to begin at, if the start is one.
func (s Start) Checkpoint() (c Checkpoint, ok bool) {
	if ok = s.kind == startCheckpoint; ok {
		c, _ = parseCheckpoint(s.text) // UnmarshalText has checked it.
	}
	return c, ok
}

// Time returns the time to begin at. It is meaningful if Timed holds.
func (s Start) Time(now time.Time) time.Time {
	if s.kind == startAgo {
		return now.Add(-time.Duration(s.ago))
	}
	return s.at
}

func (s Start) String() string {
	return [...]string{
		startEarliest:   "earliest",
		startLatest:     "latest",
		startAt:         s.at.Format(time.RFC3339Nano),
		startAgo:        s.ago.String(),
		startCheckpoint: s.text,
	}[s.kind]
}

// Resolve returns each partition's offset at the start. offsetsAt finds those at a time.
func (s Start) Resolve(topic string, ranges []Range, offsetsAt func(time.Time) ([]int64, error)) (offsets []int64, err error) {
	if c, ok := s.Checkpoint(); ok {
		return c.resolve(topic, ranges)
	}
	var found []int64
	if s.Timed() {
		if found, err = offsetsAt(s.Time(time.Now())); err != nil {
			return nil, err
		}
	}
	for i, r := range ranges {
		switch {
		case s.Latest():
			offsets = append(offsets, r.End)
		case i < len(found):
			offsets = append(offsets, min(max(found[i], r.Start), r.End))
		default:
			offsets = append(offsets, r.Start)
		}
	}
	return offsets, nil
}
