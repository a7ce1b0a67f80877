package pulsar

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	client "github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

const (
	maxBatch      = 4096
	maxBatchBytes = 1 << 20
	// The library counts what it reads ahead in messages, which may have 5 MiB each.
	readAhead = 200
	// A message comes at once. pollInterval is how often an idle partition is asked for its end.
	pollInterval = time.Second
)

type reader struct {
	link     *link
	name     string
	log      client.Reader
	hold     client.Consumer // Nil for a reader that only looks.
	messages chan client.Message
	woken    chan struct{}

	at cursor
	// unproven says that the message at the cursor has yet to be seen again.
	unproven bool
	// end was the last entry at endTime.
	end     entry
	endTime time.Time
	idle    bool
}

// Open implements pull.Stream.
func (s *Stream) Open(ctx context.Context, _ source.Topic, partition int32, place string, start source.Start) (_ pull.Reader, err error) {
	r := &reader{at: cursor{Version: cursorVersion, entry: beginning}, end: beginning, messages: make(chan client.Message), woken: make(chan struct{}, 1)}
	switch {
	case place != "":
		if r.at, err = parseCursor(place); err != nil {
			return nil, err
		}
	case !start.Earliest() && !start.Latest():
		r.at.SinceMs = start.Time(time.Now()).UnixMilli()
	}
	names, err := s.partitions(ctx)
	if err != nil {
		return nil, err
	} else if int(partition) >= len(names) {
		return nil, failure.Fatalf("%w: topic %s has only %d partitions now", source.ErrGone, s.settings.FullName(), len(names))
	}
	if r.link, err = s.connect(); err != nil {
		return nil, err
	}
	r.name, r.unproven = names[partition], r.at.Read > 0
	if err := r.subscribe(ctx, s.subscription, place == "" && start.Latest()); err != nil {
		r.Close()
		return nil, err
	}
	s.calls.Go(r.receive)
	return r, nil
}

func (r *reader) subscribe(ctx context.Context, subscription string, atLatest bool) (err error) {
	if subscription != "" {
		// Failover, so that the connection of a process that has died keeps nobody out.
		r.hold, err = ask(ctx, r.link, func() (client.Consumer, error) {
			return r.link.Subscribe(client.ConsumerOptions{
				Topic: r.name, SubscriptionName: subscription, Type: client.Failover,
				SubscriptionInitialPosition: client.SubscriptionPositionEarliest, ReceiverQueueSize: 1, AckWithResponse: true, Decryption: undecrypted(),
			})
		})
	}
	if err == nil && atLatest {
		if err = r.openLog(ctx, client.ReaderOptions{StartMessageID: client.LatestMessageID()}); err == nil {
			err = r.findEnd(ctx)
			r.at.entry = r.end
			r.link.calls.Go(r.log.Close)
		}
	}
	if err != nil {
		return err
	}
	return r.openLog(ctx, client.ReaderOptions{
		StartMessageID: r.at.from().id(), StartMessageIDInclusive: true, ReceiverQueueSize: readAhead,
		// At either limit the library would drop a message.
		MaxPendingChunkedMessage: 1 << 20, ExpireTimeOfIncompleteChunk: 365 * 24 * time.Hour,
	})
}

func (r *reader) openLog(ctx context.Context, options client.ReaderOptions) (err error) {
	options.Topic, options.Decryption = r.name, undecrypted()
	r.log, err = ask(ctx, r.link, func() (client.Reader, error) { return r.link.CreateReader(options) })
	return err
}

// undecrypted has an encrypted message delivered as it is. By default the library asks for it again, and in a reader that panics.
func undecrypted() *client.MessageDecryptionInfo {
	return &client.MessageDecryptionInfo{ConsumerCryptoFailureAction: crypto.ConsumerCryptoFailureActionConsume}
}

func (r *reader) findEnd(ctx context.Context) error {
	asked := time.Now()
	last, err := ask(ctx, r.link, r.log.GetLastMessageID)
	if err == nil {
		r.end, r.endTime = entryOf(last), asked
	}
	return err
}

// receive lets Next wait for a message and for other things at once.
func (r *reader) receive() {
	for {
		m, err := r.log.Next(r.link.troubled)
		if err != nil {
			r.link.trouble(classify(err.Error()))
			return
		}
		select {
		case r.messages <- m:
		case <-r.link.troubled.Done():
			return
		}
	}
}

// await returns nil if no message comes in time.
func (r *reader) await(ctx context.Context, timeout <-chan time.Time, woken <-chan struct{}) (m client.Message, _ error) {
	select {
	case m = <-r.messages:
	case <-timeout:
	case <-woken:
	case <-r.link.troubled.Done():
	case <-ctx.Done():
	}
	// Trouble comes before the message that follows one which the library has passed over.
	return m, cmp.Or(context.Cause(ctx), context.Cause(r.link.troubled))
}

// Wake implements pull.Waker.
func (r *reader) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// batch is the messages of one Next, and the place before each.
type batch struct {
	messages  []record.Message
	places    []cursor
	seen      int
	sizeBytes int
}

func (r *reader) caughtUp() bool { return !r.unproven && r.at.covers(r.end) }

// Next implements pull.Reader.
func (r *reader) Next(ctx context.Context) (pull.Batch, error) {
	var b batch
	if r.idle {
		m, err := r.await(ctx, time.After(pollInterval), r.woken)
		if err == nil && m != nil {
			err = r.take(&b, m)
		}
		if err != nil {
			return pull.Batch{}, err
		}
	}
	asks := r.at.covers(r.end) || r.endTime.IsZero()
	if asks {
		if err := r.findEnd(ctx); err != nil {
			return pull.Batch{}, err
		} else if r.unproven && r.end.compare(r.at.entry) < 0 {
			return pull.Batch{}, r.gone()
		}
	}
	for timeout := time.After(requestTimeout); !r.caughtUp() && b.seen < maxBatch && b.sizeBytes < maxBatchBytes; {
		m, err := r.await(ctx, timeout, nil)
		switch {
		case err != nil && b.seen > 0 && ctx.Err() == nil, m == nil && b.seen > 0:
			return r.finish(b, false), nil // What came before trouble still counts, and the next call reports it.
		case err == nil && m == nil:
			err = failure.Retriablef("%s ends at message %s, but has sent none after %s for %s", r.name, r.end, r.at.entry, requestTimeout)
		case err == nil:
			err = r.take(&b, m)
		}
		if err != nil {
			return pull.Batch{}, err
		}
	}
	return r.finish(b, asks), nil
}

func (r *reader) finish(b batch, endIsNew bool) pull.Batch {
	places := append(b.places, r.at)
	out := pull.Batch{Messages: b.messages, Cursor: func(n int) string { return places[n].text() }, AtEnd: endIsNew && r.caughtUp()}
	if r.idle = out.AtEnd; r.caughtUp() {
		out.Through = r.endTime
	}
	return out
}

func (r *reader) gone() error {
	return failure.Fatalf("%w: message %s of %s was read last and is gone, so later ones may be too; if the topic's TTL or an operator removed it, go on with tarn offsets reset --to earliest",
		source.ErrGone, r.at.entry, r.name)
}

// take adds a message to a batch, unless it has been read before or is older than the start.
func (r *reader) take(b *batch, m client.Message) error {
	next := after(m.ID())
	if order := next.compare(r.at.entry); r.unproven && order > 0 {
		return r.gone()
	} else if order == 0 {
		r.unproven = false
	}
	if b.seen++; !r.at.precedes(next) {
		return nil
	}
	switch {
	case m.PublishTime().UnixMilli() < r.at.SinceMs:
		next.SinceMs = r.at.SinceMs
	case m.GetEncryptionContext() != nil:
		r.link.trouble(failure.Fatalf("message %s of %s is encrypted, and tarn has no key; pass over it with tarn offsets reset", next.entry, r.name))
		return nil
	default:
		b.messages, b.places = append(b.messages, convert(m)), append(b.places, r.at)
		b.sizeBytes += len(m.Payload())
	}
	r.at = next
	return nil
}

func convert(m client.Message) record.Message {
	out := record.Message{TimestampMs: m.PublishTime().UnixMilli()}
	if !m.IsNullValue() {
		out.Value = append([]byte{}, m.Payload()...)
	}
	if m.Key() != "" {
		out.Key = []byte(m.Key())
	}
	if properties := m.Properties(); len(properties) > 0 {
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			out.Headers = append(out.Headers, record.Header{Key: name, Value: []byte(properties[name])})
		}
	}
	return out
}

// Done implements pull.Reader.
func (r *reader) Done(ctx context.Context, place string) error {
	c, err := parseCursor(place)
	before := c.from()
	if before.Entry--; err != nil || r.hold == nil || before.Entry < 0 {
		return err
	}
	if cause := context.Cause(r.link.troubled); cause != nil && failure.ClassOf(cause) != failure.Retriable {
		return nil // Next reports it, after the messages before it.
	}
	_, err = ask(ctx, r.link, func() (struct{}, error) { return struct{}{}, r.hold.AckIDCumulative(before.id()) })
	return err
}

// Close implements pull.Reader.
func (r *reader) Close() { r.link.close() }
