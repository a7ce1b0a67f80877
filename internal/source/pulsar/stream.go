// Package pulsar reads a Pulsar topic, each of its partitions as one of tarn's.
//
// A reader resumes at a message id from the ledger, and never at a subscription's place. A durable subscription
// only keeps the broker from deleting what is not committed. It stays one entry behind, because ids have
// gaps: finding the last message read is the only proof that none after it is gone.
package pulsar

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync"

	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

const subscriptionPrefix = "tarn-"

// Stream is a topic.
type Stream struct {
	settings Settings
	tls      *tls.Config
	// subscription is empty for a reader that only looks.
	subscription string
	calls        sync.WaitGroup

	mu      sync.Mutex
	lookups *link
}

// Open makes no request.
func Open(settings Settings, role pull.Role) (_ *Stream, err error) {
	s := &Stream{settings: settings}
	if s.tls, err = settings.TLS.Config(); err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	if role.Job != pull.Look {
		s.subscription = subscriptionPrefix + role.Pipeline + "-" + role.Job
	}
	return s, nil
}

// Repeats implements pull.Repeater.
func (*Stream) Repeats() bool { return true }

// Topics implements pull.Stream.
func (s *Stream) Topics(ctx context.Context) ([]source.Topic, error) {
	partitions, err := s.partitions(ctx)
	if err != nil {
		return nil, err
	}
	return []source.Topic{{Name: s.settings.Name(), ID: s.settings.FullName(), Partitions: int32(len(partitions))}}, nil
}

// partitions returns the name of each, which is the topic's own if it has none.
func (s *Stream) partitions(ctx context.Context) ([]string, error) {
	l, err := s.lookupLink()
	if err != nil {
		return nil, err
	}
	return ask(ctx, l, func() ([]string, error) { return l.TopicPartitions(s.settings.FullName()) })
}

func (s *Stream) lookupLink() (_ *link, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lookups != nil {
		if s.lookups.troubled.Err() == nil {
			return s.lookups, nil
		}
		s.lookups.close()
	}
	s.lookups, err = s.connect()
	return s.lookups, err
}

// Close follows that of its readers.
func (s *Stream) Close() {
	if s.lookups != nil {
		s.lookups.close()
	}
	s.calls.Wait()
}
