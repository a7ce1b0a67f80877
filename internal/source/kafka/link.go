package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/failure"
)

// Link is a set of connections to a cluster, for reading or for writing.
type Link struct {
	kgo       *kgo.Client
	connector *connector
	seeds     string
}

// NewLink returns a link that connects when first used.
func NewLink(settings Settings, log *slog.Logger) (*Link, error) {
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
	return &Link{kgo: inner, connector: connector, seeds: strings.Join(settings.Brokers, ", ")}, nil
}

// Close disconnects.
func (l *Link) Close() {
	l.kgo.Close()
	l.connector.close()
}

// Request sends a request to whichever broker it is for. Its error is not classified.
func (l *Link) Request(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	return l.kgo.Request(ctx, req)
}

// Broker returns a broker that metadata has named.
func (l *Link) Broker(id int32) *kgo.Broker { return l.kgo.Broker(int(id)) }

// Classify says what can be done about the failure of an action.
func (l *Link) Classify(action string, err error) error {
	cause := l.connector.refusal(err)
	if known, ok := errors.AsType[explained](err); ok {
		cause = known.error
	}
	if cause != nil {
		return fmt.Errorf("%s: connect to Kafka at %s: %w", action, l.seeds, cause)
	}
	code, fromBroker := errors.AsType[*kerr.Error](err)
	switch {
	case !fromBroker:
		return failure.Retriablef("%s: no answer from Kafka at %s: %w%s", action, l.seeds, err, l.connector.hint(err))
	case code.Retriable, code == kerr.BrokerNotAvailable, code == kerr.UnknownServerError, code == kerr.FencedLeaderEpoch:
		return failure.Retriablef("%s: Kafka at %s answered %w", action, l.seeds, err)
	case code == kerr.TopicAuthorizationFailed:
		return failure.Fatalf("%s: Kafka at %s denied access (%w); grant Describe and Read on the topic", action, l.seeds, err)
	default:
		return failure.Fatalf("%s: Kafka at %s refused: %w", action, l.seeds, err)
	}
}
