// Package events lands the objects that S3's notifications announce in an SQS queue.
//
// A queue repeats and reorders, so the cursor remembers the objects of late, and the place in the one being read.
// A message is deleted only once a durable cursor has all of its objects.
package events

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/files"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	settingsKey = "source.storage_events"
	// maxVisibility is the most that SQS allows.
	maxVisibility = unit.Duration(12 * time.Hour)
)

// Settings say which queue is read, and which of its objects.
type Settings struct {
	// Queue is the queue's URL, whose host is the one asked.
	Queue cloud.Endpoint `yaml:"queue"`
	// Paths holds folders and globs in S3. If there are none, every object is taken.
	Paths []string `yaml:"paths"`
	// Topic defaults to the queue's name.
	Topic string `yaml:"topic"`
	// Visibility is how long a message that was received is hidden.
	Visibility unit.Duration `yaml:"visibility"`
	// Remember is how long after its last notification an object stays in the cursor.
	Remember unit.Duration `yaml:"remember"`
	// S3 reaches the objects. Its credentials and TLS settings serve for the queue too.
	S3 cloud.S3 `yaml:"s3"`

	files.Reading `yaml:",inline"`
}

// DefaultSettings returns settings without a queue.
func DefaultSettings() Settings {
	return Settings{Visibility: unit.Duration(5 * time.Minute), Remember: unit.Duration(6 * time.Hour)}
}

// Validate refuses settings under which an object could be missed, or land twice.
func (s Settings) Validate() error {
	switch u, err := url.Parse(string(s.Queue)); {
	case err != nil || s.Queue.Validate() != nil || strings.Trim(u.Path, "/") == "":
		return errors.New("queue is not a queue's URL; write one such as https://sqs.eu-west-1.amazonaws.com/123456789012/uploads")
	case s.Visibility < unit.Duration(time.Second) || s.Visibility > maxVisibility:
		return errors.New("visibility must be from 1s to 12h")
	case s.Remember < 2*s.Visibility:
		return errors.New("remember must be at least twice visibility, or a message could return after its object is forgotten; raise it")
	}
	for _, glob := range s.Paths {
		if !strings.HasPrefix(glob, "s3://") {
			return errors.New("paths are written s3://BUCKET/FOLDER or s3://BUCKET/GLOB")
		}
		if err := files.CheckPath(glob); err != nil {
			return err
		}
	}
	return s.Settings.Validate()
}

// TopicName returns the name of the one topic.
func (s Settings) TopicName() string { return cmp.Or(s.Topic, path.Base(string(s.Queue))) }

func (s Settings) wants(o object) bool {
	return slices.ContainsFunc(o.keys(), func(key string) bool {
		if strings.HasSuffix(key, "/") { // It stands for a folder.
			return false
		}
		return len(s.Paths) == 0 && files.MatchKey("**", key) || slices.ContainsFunc(s.Paths, func(glob string) bool { return files.Match(glob, o.Bucket, key) })
	})
}

// Stream implements pull.Stream and pull.Consumer.
type Stream struct {
	settings Settings
	dataDir  string
	queue    *queue
	inbox    *cloud.Inbox
	held     held
	log      *slog.Logger
	now      func() time.Time
}

// Open makes no request. Each object is copied into dataDir while it is read.
func Open(settings Settings, dataDir string, log *slog.Logger) (*Stream, error) {
	q, err := newQueue(settings)
	if err != nil {
		return nil, err
	}
	settings.S3.Region = cmp.Or(settings.S3.Region, q.aws.Region)
	inbox, err := cloud.NewInbox(cloud.Settings{S3: settings.S3}, settingsKey, files.StoreTimeout)
	if err != nil {
		return nil, failure.Fatalf("%s: %w", settingsKey, err)
	}
	return &Stream{settings: settings, dataDir: dataDir, queue: q, inbox: inbox, log: log, now: time.Now}, nil
}

// Consumes implements pull.Consumer.
func (*Stream) Consumes() bool { return true }

// Topics implements pull.Stream.
func (s *Stream) Topics(context.Context) ([]source.Topic, error) {
	return []source.Topic{{Name: s.settings.TopicName(), Partitions: 1}}, nil
}

// Open implements pull.Stream. A queue has one place to start at.
func (s *Stream) Open(_ context.Context, _ source.Topic, _ int32, cursor string, _ source.Start) (pull.Reader, error) {
	p, landed, err := parseCursor(cursor)
	if err != nil {
		return nil, err
	}
	r := &reader{Stream: s, landed: files.NewJournal(landed), place: p, moved: true, openedAt: s.now()}
	for _, at := range landed {
		r.lastMinute = max(r.lastMinute, at)
	}
	// The queue has shown older messages again, so another node may have landed their objects and forgotten them since.
	s.held.expire(r.openedAt.Add(-time.Duration(s.settings.Visibility)))
	if p.Object != nil {
		r.todo = []task{{id: p.ID, writeID: p.WriteID, object: *p.Object}}
	}
	// What an earlier reader received is hidden in the queue.
	for _, m := range s.held.all() {
		for _, t := range m.tasks {
			if _, done := t.doneAs(landed); !done {
				r.todo = append(r.todo, t)
			}
		}
	}
	return r, nil
}

// Close lets the queue show at once the messages that were not deleted. If that fails, it shows them later.
func (s *Stream) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	for some := range slices.Chunk(s.held.all(), batchMessages) {
		if s.queue.release(ctx, some) != nil {
			break
		}
	}
	s.queue.close()
	s.inbox.Close()
}
