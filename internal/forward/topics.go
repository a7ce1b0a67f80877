package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// discoveryInterval is how often a group looks for new topics and partitions, and at their ends.
const discoveryInterval = 2 * time.Second

// follower finds a pipeline's topics, and runs an intake for each.
type follower struct {
	*Forwarder
	source  Source
	queue   *queue
	cursors *cursors
	marker  *marker
	bounded bool // It reads to the ends as of the start.
	// earlier is what the last run read. A topic of those that has no offsets was made since.
	earlier source.Subscription

	intakes map[string]*followed
	running sync.WaitGroup
	fail    context.CancelCauseFunc
}

type followed struct {
	*intake
	partitions int
}

// run returns once no intake runs: at their ends, at the first one's failure, or when ctx ends.
func (f *follower) run(outer context.Context, topics []source.Topic) error {
	ctx, fail := context.WithCancelCause(outer)
	defer fail(nil)
	f.intakes, f.fail = map[string]*followed{}, fail
	// All of a topic that appears later is later than the start.
	for start := f.Subscription.Start; ; start = (source.Start{}) {
		err := f.waits.Retry(ctx, "topics", func() (err error) {
			if topics == nil {
				topics, err = f.source.Topics(ctx)
			}
			if err == nil {
				err = f.follow(ctx, topics, start)
			}
			topics = nil
			return err
		})
		if err != nil {
			fail(err)
		}
		if f.bounded || !sleep(ctx, discoveryInterval) {
			break
		}
	}
	if f.running.Wait(); outer.Err() != nil {
		return outer.Err()
	}
	return context.Cause(ctx)
}

func (f *follower) follow(ctx context.Context, topics []source.Topic, start source.Start) error {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t source.Topic) bool { matched, _ := f.Subscription.Match(t.Name); return !matched })
	if err := f.noteMissing(topics); err != nil && f.bounded {
		return err
	}
	ends := map[record.Origin]int64{}
	for _, topic := range topics {
		ranges, err := f.source.Ranges(ctx, topic.Name)
		if err != nil {
			return err
		}
		if in := f.intakes[topic.Name]; in == nil || in.partitions < len(ranges) && in.topic.ID == topic.ID {
			if err := f.attach(ctx, topic, ranges, start); err != nil {
				return err
			}
		}
		for i, r := range ranges {
			ends[originOf(topic, i)] = r.End
		}
	}
	f.noteEnds(f.cursors, ends)
	return nil
}

func originOf(topic source.Topic, partition int) record.Origin {
	return record.Origin{Topic: topic.Name, TopicID: topic.ID, Partition: int32(partition)}
}

// noteMissing keeps a wait for each name or glob that no topic matches. The error is for a run with an end.
func (f *follower) noteMissing(topics []source.Topic) (err error) {
	var missing []pipeline.Wait
	for _, pattern := range f.Subscription.Topics {
		one := source.Subscription{Topics: []string{pattern}}
		if slices.ContainsFunc(topics, func(t source.Topic) bool { matched, _ := one.Match(t.Name); return matched }) {
			continue
		}
		cause := fmt.Sprintf("no topic matches %q; check the name, or create the topic", pattern)
		missing = append(missing, pipeline.Wait{For: "topic " + pattern, Cause: cause, Since: time.Now()})
		if _, byName := one.Match(pattern); byName || len(topics) == 0 {
			err = failure.Fatalf("%s", cause)
		}
	}
	f.setMissing(missing)
	return err
}

// attach starts the partitions of a topic that are not being read.
func (f *follower) attach(ctx context.Context, topic source.Topic, ranges []source.Range, start source.Start) error {
	if err := f.place(ctx, topic, ranges, start); err != nil {
		return err
	}
	in, running := f.intakes[topic.Name]
	if !running {
		in = &followed{intake: newIntake(f.open(topic), topic, f.Topic(topic.Name), f.queue, f.waitsOf(topic.Name))}
	}
	add := func() {
		for ; in.partitions < len(ranges); in.partitions++ {
			end := pipeline.NoEnd
			if _, cursored := f.source.(Cursored); f.bounded && cursored {
				end = pipeline.FeedsEnd
			} else if f.bounded {
				end = ranges[in.partitions].End
			}
			in.loop.Add(f.cursors.get(originOf(topic, in.partitions)).next, end)
		}
	}
	if running {
		in.loop.Do(ctx, add)
		return nil
	}
	add()
	f.intakes[topic.Name] = in
	f.Log.Info("forwarding", "topic", topic.Name, "partitions", len(ranges))
	f.running.Go(func() {
		if err := in.run(ctx); errors.Is(err, source.ErrGone) {
			f.fail(fmt.Errorf("%w. %s", err, f.howToReset(topic.Name)))
		} else if err != nil {
			f.fail(err)
		}
	})
	return nil
}

func (f *follower) open(topic source.Topic) source.Feed {
	if c, ok := f.source.(Cursored); ok && f.bounded {
		return c.OpenUntil(topic, time.Now())
	}
	return f.source.Open(topic)
}

// place gives each partition a cursor that the log continues.
func (f *follower) place(ctx context.Context, topic source.Topic, ranges []source.Range, start source.Start) error {
	for _, origin := range f.cursors.origins() {
		switch at := f.cursors.get(origin); {
		case origin.Topic != topic.Name || !at.placed:
		case origin.TopicID != topic.ID || int(origin.Partition) >= len(ranges):
			if _, cursored := f.source.(Cursored); cursored {
				return failure.Fatalf("the source of %s is not the one that was forwarded: it was replaced, or its settings name another. %s", topic.Name, f.howToReset(topic.Name))
			}
			return failure.Fatalf("topic %s was deleted and created again, so whatever the old one held from offset %d of partition %d on is lost. %s",
				topic.Name, at.next.Offset, origin.Partition, f.howToReset(topic.Name))
		case at.next.Offset < ranges[origin.Partition].Start && f.intakes[topic.Name] == nil:
			return failure.Fatalf("topic %s partition %d: offsets %d-%d were removed from the log before they were read. %s",
				topic.Name, origin.Partition, at.next.Offset, ranges[origin.Partition].Start-1, f.howToReset(topic.Name))
		default:
			start = source.Start{} // Its other partitions are new.
		}
	}
	if wasRead, _ := f.earlier.Match(topic.Name); wasRead {
		start = source.Start{}
	}
	if err := f.begin(ctx, topic, ranges, start); err != nil {
		return err
	}
	// Where it starts must be stored at once, or a restart would work it out again and skip what came between.
	return f.marker.store(ctx, true)
}

// begin places the partitions that have no mark at a start.
func (f *follower) begin(ctx context.Context, topic source.Topic, ranges []source.Range, start source.Start) error {
	c, cursored := f.source.(Cursored)
	if !cursored {
		offsets, err := start.Resolve(topic.Name, ranges, func(t time.Time) ([]int64, error) { return f.source.OffsetsAt(ctx, topic.Name, t) })
		for i, offset := range offsets {
			f.cursors.place(originOf(topic, i), source.Position{Offset: offset})
		}
		return err
	}
	// None is placed until all can be, since those that are left over count as new.
	positions := map[record.Origin]source.Position{}
	for i := range ranges {
		if origin := originOf(topic, i); !f.cursors.get(origin).placed {
			at, err := c.Begin(ctx, topic, origin.Partition, start)
			if err != nil {
				return err
			}
			positions[origin] = at
		}
	}
	for origin, at := range positions {
		f.cursors.place(origin, at)
	}
	return nil
}

func (f *follower) howToReset(topic string) string {
	if c, ok := f.source.(Cursored); ok {
		return fmt.Sprintf("%s, and run: tarn resume %s", c.HowToReset(), f.Name)
	}
	return fmt.Sprintf("To accept that and go on, run: kafka-consumer-groups.sh --bootstrap-server BROKER --group %s --topic %s --reset-offsets --to-earliest --execute; and then: tarn resume %s",
		f.consumerGroup(), topic, f.Name)
}
