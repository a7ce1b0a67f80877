// Package files reads the files that match some globs, on disk or in an object store, as one partition.
//
// The cursor names every file that was read, with a digest of its bytes and a count of its records, so no time
// decides what is new. A file that still begins with those bytes goes on after those records. Any other is a new file.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/unit"
)

// StoreTimeout is how long a silent object store is waited for.
const StoreTimeout = 30 * time.Second

// Stores says how to reach each kind of object store.
type Stores = cloud.Settings

// Settings say which files are read, and how.
type Settings struct {
	// Paths holds files, folders and globs.
	Paths []unit.Path `yaml:"paths"`
	// Topic defaults to what Name makes of the paths.
	Topic string        `yaml:"topic"`
	Start source.Start  `yaml:"start"`
	Poll  unit.Duration `yaml:"poll"`
	// Settle is how long a file on disk must be unchanged before it is read.
	Settle unit.Duration `yaml:"settle"`
	// Patience is how long a file on disk whose format shows it unfinished may be unchanged before it is a dead letter.
	Patience unit.Duration `yaml:"patience"`
	// Remember is how long a file that is gone stays in the cursor.
	Remember unit.Duration `yaml:"remember"`

	Reading `yaml:",inline"`
	Stores  `yaml:",inline"`
}

// DefaultSettings returns settings without paths.
func DefaultSettings() Settings {
	return Settings{
		Poll: unit.Duration(5 * time.Second), Settle: unit.Duration(5 * time.Second),
		Patience: unit.Duration(10 * time.Minute), Remember: unit.Duration(7 * 24 * time.Hour),
	}
}

// Validate refuses settings that could read nothing.
func (s Settings) Validate() error {
	switch {
	case len(s.Paths) == 0:
		return errors.New(`paths is empty; list files, folders or globs, such as ["incoming/*.csv"]`)
	case s.Poll < unit.Duration(time.Millisecond):
		return errors.New("poll must be at least 1ms")
	}
	for _, path := range s.paths() {
		if err := CheckPath(path); err != nil {
			return err
		}
	}
	return s.Settings.Validate()
}

// CheckPath refuses what is no file, folder or glob.
func CheckPath(path string) error {
	if path == "" {
		return errors.New("a path is empty; name a file, a folder or a glob")
	}
	if InStore(path) {
		if err := cloud.CheckLocation(path); err != nil {
			return err
		}
		if root, _ := splitRoot(path); hasMeta(root) {
			return fmt.Errorf("%s has a glob in the name of its bucket; list each bucket", path)
		}
	}
	for part := range strings.SplitSeq(path, "/") {
		if doublestar.ValidatePattern(part) {
			continue
		}
		if _, err := os.Lstat(onDisk(path)); err != nil {
			return fmt.Errorf(`%s is no glob: close each [ and { before the next /, or put \ before it`, path)
		}
	}
	return nil
}

func (s Settings) paths() (paths []string) {
	for _, path := range s.Paths {
		paths = append(paths, string(path))
	}
	return paths
}

// Summary names the paths.
func (s Settings) Summary() string { return strings.Join(s.paths(), ", ") }

// TopicName returns the name of the one topic.
func (s Settings) TopicName() string { return cmp.Or(s.Topic, Name(s.paths())) }

// Stream implements pull.Stream.
type Stream struct {
	settings Settings
	dataDir  string
	inbox    *cloud.Inbox
	log      *slog.Logger
	now      func() time.Time
}

// Open makes no request. Nothing in dataDir is ever read, and objects are copied there while they are.
func Open(settings Settings, dataDir string, log *slog.Logger) (*Stream, error) {
	inbox, err := cloud.NewInbox(settings.Stores, "source.files", StoreTimeout)
	if err != nil {
		return nil, failure.Fatalf("source.files: %w", err)
	}
	return &Stream{settings: settings, dataDir: dataDir, inbox: inbox, log: log, now: time.Now}, nil
}

// Topics implements pull.Stream.
func (s *Stream) Topics(context.Context) ([]source.Topic, error) {
	return []source.Topic{{Name: s.settings.TopicName(), Partitions: 1}}, nil
}

// Open implements pull.Stream.
func (s *Stream) Open(ctx context.Context, _ source.Topic, _ int32, cursor string, start source.Start) (pull.Reader, error) {
	known, err := parseCursor(cursor)
	if err != nil {
		return nil, err
	}
	if cursor == "" && !start.Earliest() {
		found, err := s.list(ctx)
		if err != nil {
			return nil, err
		}
		from := start.Time(s.now())
		for id, f := range found.files {
			if start.Latest() || f.modified.Before(from) {
				known[id] = entry{stamp: f.stamp}
			}
		}
	}
	return &reader{Stream: s, known: NewJournal(known), moved: true, woken: make(chan struct{}, 1)}, nil
}

// Close implements pull.Stream.
func (s *Stream) Close() { s.inbox.Close() }
