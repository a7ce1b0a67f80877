// Package kafka reads committed records from Kafka at exact offsets.
//
// A reader's position only ever moves over what the log itself accounts for:
// records, markers, aborted runs and compacted gaps. If the log no longer
// continues there, the partition stops with source.ErrGone; nothing resets it.
//
// franz-go supplies connections, versions and the wire format, but its consumer
// is not used. That consumer does not report progress over batches without
// records, moves its own offset after a truncation, and decompresses whole
// responses ahead of the reader. Here batches wait as the broker sent them,
// within one budget, and Take unpacks a chunk's worth into reused memory.
package kafka

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/source"
)

const (
	callTimeout    = 10 * time.Second
	minBufferBytes = 256 << 10
)

// Client reads any number of topics over one set of connections.
type Client struct {
	*Link
	log         *slog.Logger
	bufferBytes int
	// goneAfter is how long metadata must disown a topic before that is
	// believed: a broker that has just started may not know every topic yet.
	goneAfter time.Duration
	// idleAfter is how long a partition may go untaken and keep its read-ahead when memory is short.
	idleAfter time.Duration

	ctx     context.Context // Ends with Close.
	cancel  context.CancelFunc
	workers sync.WaitGroup
	reroute source.Signal

	// mu guards what follows, and the state of every feed and partition.
	mu         sync.Mutex
	partitions map[*partition]struct{}
	fetchers   map[int32]*fetcher // By broker id.
	heldBytes  int
	turns      turns
}

// Dial returns a client that reads about bufferBytes ahead over all its feeds.
// It connects when first used.
func Dial(settings Settings, bufferBytes int64, log *slog.Logger) (*Client, error) {
	link, err := NewLink(settings, log)
	if err != nil {
		return nil, err
	}
	c := &Client{
		Link:        link,
		log:         log,
		bufferBytes: int(min(max(bufferBytes, minBufferBytes), 1<<30)),
		goneAfter:   5 * time.Second,
		idleAfter:   time.Second,
		reroute:     source.NewSignal(),
		partitions:  map[*partition]struct{}{},
		fetchers:    map[int32]*fetcher{},
	}
	c.turns = turns{limitBytes: c.bufferBytes / 2, stuckAfter: 2 * time.Second, loans: map[*loan]struct{}{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.workers.Go(c.route)
	return c, nil
}

// Close stops every feed and disconnects.
func (c *Client) Close() {
	c.cancel()
	c.Link.Close()
	c.workers.Wait()
}

// after returns the end of a wait, or for a wait of zero the time that never comes.
func after(wait time.Duration) time.Time {
	if wait <= 0 {
		return time.Time{}
	}
	return time.Now().Add(wait)
}
