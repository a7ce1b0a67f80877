package forward

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// intake is a topic as a pipeline.Stage: it turns messages into parcels. It commits nothing, since offsets move only behind the courier.
type intake struct {
	Topic
	topic source.Topic
	queue *queue
	feed  source.Feed
	loop  *pipeline.Loop[*parcel]

	room      source.Signal
	renderers map[int32]Renderer
	open      *parcel // Waits for the Advance that follows each Apply and Reject.
}

func newIntake(feed source.Feed, topic source.Topic, t Topic, q *queue, waits *pipeline.Waits) *intake {
	in := &intake{Topic: t, topic: topic, queue: q, feed: feed, room: source.NewSignal(), renderers: map[int32]Renderer{}}
	settings := pipeline.Settings{Topic: topic.Name, CommitInterval: time.Hour, Policy: t.Policy, Paused: func() bool { return false }}
	in.loop = pipeline.New[*parcel](settings, in.feed, in, waits)
	return in
}

func (in *intake) run(ctx context.Context) error {
	defer in.feed.Close()
	var waking sync.WaitGroup
	defer waking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	waking.Go(func() {
		for {
			select {
			case <-in.room:
				in.loop.Do(ctx, func() {}) // It then asks again whether the queue is full.
			case <-ctx.Done():
				return
			}
		}
	})
	return in.loop.Run(ctx)
}

func (in *intake) origin(partition int32) record.Origin {
	return record.Origin{Topic: in.topic.Name, TopicID: in.topic.ID, Partition: partition}
}

func (in *intake) Decoder(partition int32) func(context.Context, []record.Message) (*parcel, int, error) {
	if in.NewRenderer != nil && in.renderers[partition] == nil {
		in.renderers[partition] = in.NewRenderer(partition)
	}
	render := in.renderers[partition]
	return func(ctx context.Context, msgs []record.Message) (*parcel, int, error) {
		p := newParcel(in.origin(partition))
		if render == nil {
			sizeBytes := 0
			for i := range msgs {
				if err := typed.Refusal(&msgs[i]); err != nil {
					if i == 0 {
						return p, 0, err
					}
					msgs = msgs[:i]
					break
				}
				sizeBytes += len(msgs[i].Key) + len(msgs[i].Value)
			}
			p.bytes, p.events = slices.Grow(p.bytes, sizeBytes), slices.Grow(p.events, len(msgs))
			for i := range msgs {
				p.events = append(p.events, p.event(&msgs[i], p.keep(msgs[i].Value)))
			}
			return p, len(msgs), nil
		}
		bodies, err := render(ctx, msgs)
		for i, body := range bodies {
			if body != nil {
				e := p.event(&msgs[i], body)
				e.Headers = typed.DropHeaders(e.Headers)
				p.events = append(p.events, e)
			}
		}
		return p, len(bodies), err
	}
}

func (in *intake) Apply(_ context.Context, _ int32, p *parcel, _ pipeline.Peers) error {
	in.open = p
	return nil
}

func (in *intake) Reject(partition int32, msg *record.Message, _ bool, cause error) {
	p := newParcel(in.origin(partition))
	p.letters, in.open = []Letter{{Event: p.event(msg, p.keep(msg.Value)), Cause: cause}}, p
}

func (in *intake) Advance(partition int32, to source.Position, _, _ int64) {
	p := in.open
	if in.open = nil; p == nil {
		p = newParcel(in.origin(partition))
	}
	p.next = to
	in.queue.put(p)
}

func (in *intake) Full() bool { return in.queue.full(in.room) }

func (*intake) Retrying() {}

func (*intake) Freeze(bool) pipeline.Commit { return nil }
