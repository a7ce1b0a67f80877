package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/kafka"
)

const readAheadBytes = 64 << 20

// A topic is one that gen has loaded: it starts at offset 0 and has no gaps.
type topic struct{ broker, registry, name string }

// fetchWithFranz reads with franz-go's default consumer, and counts the records that have a value.
func (t topic) fetchWithFranz(ctx context.Context) (values int, _ error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(t.broker), kgo.ConsumeTopics(t.name))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, t.name)
	if err := errors.Join(err, ends.Error()); err != nil {
		return 0, err
	}
	var left int64
	ends.Each(func(end kadm.ListedOffset) { left += end.Offset })
	for left > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return 0, err
		}
		for r := range fetches.RecordsAll() {
			if left--; r.Value != nil {
				values++
			}
		}
	}
	return values, nil
}

// fetch reads with tarn's fetcher. visit must not keep the messages.
func (t topic) fetch(ctx context.Context, visit func(partition int32, msgs []record.Message) error) error {
	client, err := kafka.Dial(kafka.Settings{Brokers: []string{t.broker}}, readAheadBytes, slog.Default())
	if err != nil {
		return err
	}
	defer client.Close()
	topics, err := client.Topics(ctx)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(topics, func(s source.Topic) bool { return s.Name == t.name })
	if at < 0 {
		return fmt.Errorf("there is no topic %q; load it first", t.name)
	}
	unread, err := client.Ranges(ctx, t.name)
	if err != nil {
		return err
	}
	feed := client.Open(topics[at])
	defer feed.Close()
	for p := range unread {
		feed.Start(int32(p), source.Position{})
	}
	for slices.ContainsFunc(unread, func(r source.Range) bool { return r.Start < r.End }) {
		<-feed.Ready()
		for p := range unread {
			chunk, ok, err := feed.Take(int32(p))
			if ok {
				err, unread[p].Start = visit(int32(p), chunk.Messages), chunk.NextOffset
				chunk.Release()
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
