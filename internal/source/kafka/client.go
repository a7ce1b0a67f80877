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
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/failure"
)

const (
	callTimeout    = 10 * time.Second
	minBufferBytes = 256 << 10
)

// Client reads any number of topics over one set of connections.
type Client struct {
	kgo         *kgo.Client
	connector   *connector
	seeds       string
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
	reroute signal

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
	if len(settings.Brokers) == 0 {
		return nil, errors.New("no Kafka brokers are set; set kafka.brokers or pass --brokers")
	}
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	connector, err := newConnector(settings)
	if err != nil {
		return nil, err
	}
	if connector.exposesSecret() {
		log.Warn("Kafka credentials cross the network unencrypted; set kafka.tls", "mechanism", settings.SASL.Mechanism)
	}
	inner, err := kgo.NewClient(append(connector.options(),
		kgo.SeedBrokers(settings.Brokers...),
		kgo.ClientID("tarn"),
		kgo.BrokerMaxReadBytes(maxBatchBytes+8*maxPartitionBytes),
		kgo.DisableClientMetrics(),
		// Enough to replace a dead connection or pass a dead seed. Longer waits belong to the caller, who can show them.
		kgo.RequestRetries(len(settings.Brokers)+1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
	)...)
	if err != nil {
		return nil, fmt.Errorf("kafka.brokers: %w", err)
	}
	c := &Client{
		kgo:         inner,
		connector:   connector,
		seeds:       strings.Join(settings.Brokers, ", "),
		log:         log,
		bufferBytes: int(min(max(bufferBytes, minBufferBytes), 1<<30)),
		goneAfter:   5 * time.Second,
		idleAfter:   time.Second,
		reroute:     newSignal(),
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
	c.kgo.Close()
	c.workers.Wait()
	c.connector.close()
}

// classify says what can be done about the failure of an action.
func (c *Client) classify(action string, err error) error {
	cause := c.connector.refusal(err)
	if known, ok := errors.AsType[explained](err); ok {
		cause = known.error
	}
	if cause != nil {
		return fmt.Errorf("%s: connect to Kafka at %s: %w", action, c.seeds, cause)
	}
	code, fromBroker := errors.AsType[*kerr.Error](err)
	switch {
	case !fromBroker:
		return failure.Retriablef("%s: no answer from Kafka at %s: %w%s", action, c.seeds, err, c.connector.hint(err))
	case code.Retriable, code == kerr.BrokerNotAvailable, code == kerr.UnknownServerError, code == kerr.FencedLeaderEpoch:
		return failure.Retriablef("%s: Kafka at %s answered %w", action, c.seeds, err)
	case code == kerr.TopicAuthorizationFailed:
		return failure.Fatalf("%s: Kafka at %s denied access (%w); grant Describe and Read on the topic", action, c.seeds, err)
	default:
		return failure.Fatalf("%s: Kafka at %s refused: %w", action, c.seeds, err)
	}
}

// signal wakes one goroutine, and remembers one wake-up that came early.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns when s is raised, ctx ends or, unless it is zero, the timeout passes.
func (s signal) wait(ctx context.Context, timeout time.Duration) {
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	select {
	case <-s:
	case <-expired:
	case <-ctx.Done():
	}
}
