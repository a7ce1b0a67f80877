// Package kinesis reads an Amazon Kinesis data stream as one partition.
//
// The cursor holds a place in each shard. A shard is read only after its parents have ended, so
// the records of a key keep their order across splits and merges. Kinesis does not say when it has
// dropped records unread, so each place has a time, and one that is older than the retention is fatal.
package kinesis

import (
	"context"
	"strconv"
	"time"

	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

// Stream is a pull.Stream.
type Stream struct {
	client *client
	pace   pace
}

// pace holds the times between calls.
type pace struct {
	// behind is between reads of a shard that has more, caughtUp of one that has not, and throttled after a refusal.
	behind, caughtUp, throttled time.Duration
	// patience is how long refusals count as a matter of pace, and not as an outage.
	patience time.Duration
}

// Open makes no request. The settings must be valid.
func Open(settings Settings) *Stream {
	return &Stream{
		client: &client{settings: settings, name: settings.Topic()},
		pace:   pace{behind: readSpacing, caughtUp: time.Duration(settings.PollInterval), throttled: time.Second, patience: 30 * time.Second},
	}
}

// Topics returns the stream, whose id is the time it was created.
func (s *Stream) Topics(ctx context.Context) ([]source.Topic, error) {
	about, err := s.client.describe(ctx)
	if err != nil {
		return nil, err
	}
	return []source.Topic{{Name: s.client.name, ID: strconv.FormatInt(about.createdMs, 10), Partitions: 1}}, nil
}

// Open reads the stream after a cursor, or from start.
func (s *Stream) Open(ctx context.Context, _ source.Topic, _ int32, text string, start source.Start) (pull.Reader, error) {
	r := &reader{client: s.client, pace: s.pace, lanes: map[string]*lane{}, woken: make(chan struct{}, 1)}
	var err error
	if text == "" {
		err = r.begin(ctx, start)
	} else {
		err = r.resume(ctx, text)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// StartsAtCheckpoints tells package pull that Open takes a Hudi checkpoint.
func (*Stream) StartsAtCheckpoints() {}

// Close has nothing to end: idle connections close by themselves.
func (*Stream) Close() {}
