package probe

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
)

// Bounds on a topic's sample.
const (
	sampleRecords    = 200
	sampleBytes      = 1 << 20
	samplePartitions = 4
)

// readTail returns some of a topic's latest records, which have its present schema and are the cheapest for a broker to serve.
func (p *Prober) readTail(ctx context.Context, topic source.Topic) (sample []record.Message, _ error) {
	ranges, err := p.kafka.Ranges(ctx, topic.Name)
	if err != nil {
		return nil, err
	}
	feed := p.kafka.Open(topic)
	defer feed.Close()
	var reading []int32
	for i, r := range ranges {
		if r.End > r.Start && len(reading) < samplePartitions {
			reading = append(reading, int32(i))
		}
	}
	for _, i := range reading {
		feed.Start(i, source.Position{Offset: max(ranges[i].Start, ranges[i].End-int64(sampleRecords/len(reading)))})
	}
	var trouble error
	for sizeBytes := 0; len(reading) > 0 && sizeBytes < sampleBytes; {
		// In order, so that the same records give the same columns.
		partition := reading[0]
		chunk, ok, err := feed.Take(partition)
		if err != nil && failure.ClassOf(err) != failure.Retriable {
			return nil, err
		}
		if trouble = cmp.Or(err, trouble); !ok {
			select {
			case <-feed.Ready():
				continue
			case <-ctx.Done():
				return nil, cmp.Or(trouble, failure.Retriablef("read topic %q: %w", topic.Name, ctx.Err()))
			}
		}
		for _, m := range chunk.Messages {
			if m.Offset < ranges[partition].End && sizeBytes < sampleBytes {
				sample, sizeBytes = append(sample, kept(m)), sizeBytes+len(m.Key)+len(m.Value)
			}
		}
		if chunk.Release != nil {
			chunk.Release()
		}
		if chunk.NextOffset >= ranges[partition].End {
			reading = reading[1:]
		}
	}
	return sample, nil
}

// kept copies a message out of the source's memory.
func kept(m record.Message) record.Message {
	m.Key, m.Value, m.Headers = bytes.Clone(m.Key), bytes.Clone(m.Value), slices.Clone(m.Headers)
	for i, h := range m.Headers {
		m.Headers[i] = record.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	return m
}
