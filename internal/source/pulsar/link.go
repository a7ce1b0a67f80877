package pulsar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"
	clientlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarnstream/tarn/internal/failure"
)

const requestTimeout = 15 * time.Second

// link is a client that is good until its first trouble.
//
// The library retries inside calls that take no context, and passes over a message that it cannot read.
// It tells of both only in its log, so a link listens to that and turns them into errors.
type link struct {
	client.Client
	// troubled ends with the cause.
	troubled context.Context
	trouble  context.CancelCauseFunc
	calls    *sync.WaitGroup
}

func (s *Stream) connect() (*link, error) {
	l := &link{calls: &s.calls}
	l.troubled, l.trouble = context.WithCancelCause(context.Background())
	options := client.ClientOptions{
		URL: s.settings.URL, TLSConfig: s.tls, TLSValidateHostname: true, TLSAllowInsecureConnection: s.settings.TLS.InsecureSkipVerify,
		ConnectionTimeout: requestTimeout, OperationTimeout: requestTimeout, ConnectionMaxIdleTime: -1,
		Logger: reconnects{clientlog.NewLoggerWithSlog(slog.New(listener{trouble: l.trouble})), l.trouble}, MetricsRegisterer: prometheus.NewRegistry(),
	}
	switch tls := s.settings.TLS; {
	case s.settings.Token != "":
		options.Authentication = client.NewAuthenticationToken(s.settings.Token)
	case tls.CertFile != "":
		options.Authentication = client.NewAuthenticationTLS(string(tls.CertFile), string(tls.KeyFile))
	}
	var err error
	if l.Client, err = client.NewClient(options); err != nil {
		return nil, failure.Fatalf("%w; check url and tls", err)
	}
	return l, nil
}

// close does not wait, since the library may until a request times out.
func (l *link) close() {
	l.trouble(failure.Retriablef("the connection to Pulsar was closed"))
	l.calls.Go(l.Close)
}

// ask makes a call of the library's, and gives up on it at the first trouble.
func ask[T any](ctx context.Context, l *link, call func() (T, error)) (result T, _ error) {
	type answer struct {
		result T
		err    error
	}
	answered := make(chan answer, 1)
	// Nothing waits for this: the library never answers a call that was still queued when its consumer closed.
	go func() {
		result, err := call()
		answered <- answer{result, err}
		if l.troubled.Err() != nil {
			closeLate(result, err)
		}
	}()
	select {
	case a := <-answered:
		if a.err == nil {
			return a.result, nil
		}
		l.trouble(classify(a.err.Error()))
	case <-l.troubled.Done():
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
	return result, context.Cause(l.troubled)
}

// closeLate closes a consumer that may have been made after its client was closed.
func closeLate[T any](result T, err error) {
	if c, ok := any(result).(interface{ Close() }); ok && err == nil {
		c.Close()
	}
}

func classify(cause string) error {
	has := func(words ...string) bool { return containsAny(strings.ToLower(cause), words...) }
	switch {
	case has("authentication", "authenticate", "authorization", "not authorized"):
		return failure.Fatalf("Pulsar refused: %s; check token, and that its role may consume the topic", cause)
	case has("x509:", "tls: bad certificate", "tls: certificate required", "tls: unknown certificate", "tls: first record"):
		return failure.Fatalf("no TLS connection to Pulsar: %s; check url and tls", cause)
	case has("invalidtopicname", "notallowederror"):
		return failure.Fatalf("Pulsar refused: %s; check topic, and its namespace's policies", cause)
	}
	return failure.Retriablef("ask Pulsar: %w", errors.New(cause))
}

func containsAny(text string, words ...string) bool {
	for _, word := range words {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}

// reconnects makes trouble before the library reconnects a consumer. The library drops the rest of the entry that it
// was handing out, and resumes at the next one in its queue, so only a new reader at the cursor loses nothing.
//
// The line is at the debug level, at which a listener would have the library format one for every entry.
type reconnects struct {
	clientlog.Logger
	trouble func(error)
}

func (r reconnects) SubLogger(fields clientlog.Fields) clientlog.Logger {
	return reconnects{r.Logger.SubLogger(fields), r.trouble}
}

func (r reconnects) Debug(args ...any) {
	if len(args) == 1 && args[0] == "runEventsLoop will reconnect" {
		r.trouble(failure.Retriablef("the connection to Pulsar was lost, or the topic has moved to another broker"))
	}
}

// listener is the library's log. The words that it knows are those of the version in go.mod.
type listener struct {
	trouble func(error)
	details string
	// holding says that the lines are of the subscription that only holds messages back, and reads none.
	holding bool
}

func (listener) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (l listener) WithGroup(string) slog.Handler { return l }

func (l listener) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		switch a.Key {
		case "error", "msgID":
			l.details += fmt.Sprintf(": %v", a.Value)
		case "subscription":
			l.holding = strings.HasPrefix(a.Value.String(), subscriptionPrefix)
		}
	}
	return l
}

func (l listener) Handle(_ context.Context, line slog.Record) error {
	text := strings.TrimSuffix(line.Message, ".") + l.details
	switch {
	case containsAny(text, "Failed to connect to broker", "Failed to establish connection", "Failed to perform initial handshake"):
		l.trouble(classify(text))
	case !l.holding && containsAny(text, "Discarding corrupted message", "Received unexpected chunk"):
		l.trouble(failure.Fatalf("a message is damaged or lacks a chunk (%s); pass over it with tarn offsets reset", text))
	}
	return nil
}
