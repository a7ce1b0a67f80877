package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

// probeAfter is how many empty answers, short of the end, call for an explanation.
const probeAfter = 2

// checkEpochs asks a new leader whether its log holds all that was read from
// the old one. After an unclean election the same offsets may name other records.
func (f *fetcher) checkEpochs(asks []ask) {
	c := f.client
	asks = distinct(asks)
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	places := map[string]int{}
	for _, a := range asks {
		name := a.p.feed.topic.Name
		if _, ok := places[name]; !ok {
			places[name] = len(req.Topics)
			req.Topics = append(req.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: name})
		}
		topic := &req.Topics[places[name]]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
			Partition: a.p.index, CurrentLeaderEpoch: a.leaderEpoch, LeaderEpoch: a.fetchedEpoch,
		})
	}
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	resp, err := c.kgo.Broker(int(f.broker)).RetriableRequest(ctx, req)
	if err != nil {
		c.failAll(asks, err)
		return
	}
	answers := map[answerKey]kmsg.OffsetForLeaderEpochResponseTopicPartition{}
	for _, t := range resp.(*kmsg.OffsetForLeaderEpochResponse).Topics {
		for _, p := range t.Partitions {
			answers[answerKey{name: t.Topic, index: p.Partition}] = p
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range asks {
		switch answer, ok := answers[answerKey{name: a.p.feed.topic.Name, index: a.p.index}]; {
		case !a.current():
		case !ok:
			a.p.failCall(kerr.UnknownTopicOrPartition)
		case answer.ErrorCode != 0:
			a.p.failCall(kerr.ErrorForCode(answer.ErrorCode))
		case a.fetchedEpoch >= 0 && 0 <= answer.EndOffset && answer.EndOffset < a.offset:
			a.p.failGone("a new leader truncated the log to offset %d", answer.EndOffset)
		default:
			a.p.unchecked = false
		}
	}
}

// probe handles a partition that yields nothing although its end lies ahead.
// Compaction can remove every batch up to the end, and then the position must
// move there. But a slow read from tiered storage looks the same, and moving
// would lose records. So it moves only if the partition yields nothing when
// asked for alone, the topic is compacted, and the offset is on the broker's disk.
func (f *fetcher) probe(a ask) {
	c, p := f.client, a.p
	c.mu.Lock()
	before := p.emptyFetches
	c.mu.Unlock()
	f.fetch([]ask{a}, a.maxBytes, shortPoll)
	c.mu.Lock()
	empty, end := a.current() && p.emptyFetches > before, p.end
	p.emptyFetches = 0
	c.mu.Unlock()
	if !empty {
		return
	}
	err := f.explainGap(a)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !a.current():
	case err != nil:
		p.fail(failure.Retriablef("read %s: Kafka at %s returns nothing from offset %d, although the log ends at %d: %w", p, c.seeds, a.offset, end, err))
	default:
		p.push(newSegment(nil, end, nil))
		p.clearFailure()
	}
}

// explainGap returns nil if compaction accounts for an empty answer.
func (f *fetcher) explainGap(a ask) error {
	c, topic := f.client, a.p.feed.topic.Name
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	if retention, err := c.TombstoneRetention(ctx, topic); err != nil {
		return err
	} else if retention == 0 {
		return errors.New("the topic is not compacted, so the records should be there")
	}
	local, version, err := c.listOffsets(ctx, f.broker, topic, []int32{a.p.index}, earliestLocalOffset)
	const firstTieredVersion = 8
	if 0 < version && version < firstTieredVersion {
		return nil
	}
	if err == nil && local[a.p.index] > a.offset {
		return errors.New("the records are in tiered storage")
	}
	return err
}

// Agreed returns, for each partition's position, the offset up to which the log
// is still the one that was read. It is lower after a new leader truncated the log.
func (c *Client) Agreed(ctx context.Context, topic string, positions []source.Position) ([]int64, error) {
	agreed, asked := make([]int64, len(positions)), kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic}
	for i, at := range positions {
		if agreed[i] = at.Offset; at.Epoch > 0 {
			asked.Partitions = append(asked.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: int32(i), CurrentLeaderEpoch: -1, LeaderEpoch: at.Epoch - 1})
		}
	}
	if len(asked.Partitions) == 0 {
		return agreed, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID, req.Topics = -1, []kmsg.OffsetForLeaderEpochRequestTopic{asked}
	action := fmt.Sprintf("compare leader epochs of topic %q", topic)
	resp, err := req.RequestWith(ctx, c.kgo)
	if err != nil {
		return nil, c.Classify(action, err)
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, c.Classify(action, err)
			}
			if p.EndOffset >= 0 && 0 <= p.Partition && int(p.Partition) < len(agreed) {
				agreed[p.Partition] = min(agreed[p.Partition], p.EndOffset)
			}
		}
	}
	return agreed, nil
}
