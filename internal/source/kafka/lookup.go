package kafka

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/source"
)

const readCommitted = 1

// ListOffsets takes these in place of a timestamp.
const (
	latestOffset        = -1
	earliestOffset      = -2
	earliestLocalOffset = -4
)

// Topics lists, by name, the topics that the client may describe.
func (c *Client) Topics(ctx context.Context) ([]source.Topic, error) {
	described, err := c.metadata(ctx, nil)
	if err != nil {
		return nil, c.Classify("list topics", err)
	}
	topics := make([]source.Topic, 0, len(described))
	for name, t := range described {
		// A topic that is still being created has no partitions yet.
		if len(t.Partitions) > 0 {
			topics = append(topics, source.Topic{Name: name, ID: formatID(t.TopicID), Partitions: int32(len(t.Partitions))})
		}
	}
	slices.SortFunc(topics, func(a, b source.Topic) int { return strings.Compare(a.Name, b.Name) })
	return topics, nil
}

// Ranges returns the offsets that each partition holds. End is the last stable offset.
func (c *Client) Ranges(ctx context.Context, topic string) ([]source.Range, error) {
	offsets, err := c.offsets(ctx, topic, earliestOffset, latestOffset)
	if err != nil {
		return nil, err
	}
	ranges := make([]source.Range, len(offsets[0]))
	for i := range ranges {
		ranges[i] = source.Range{Start: offsets[0][i], End: max(offsets[0][i], offsets[1][i])}
	}
	return ranges, nil
}

// OffsetsAt returns each partition's first offset stamped t or later, or its end if there is none.
func (c *Client) OffsetsAt(ctx context.Context, topic string, t time.Time) ([]int64, error) {
	// The ends come first, so that a record that arrives between the two calls is not passed over.
	offsets, err := c.offsets(ctx, topic, latestOffset, max(t.UnixMilli(), 0))
	if err != nil {
		return nil, err
	}
	ends, found := offsets[0], offsets[1]
	for i := range found {
		if found[i] < 0 {
			found[i] = ends[i]
		}
	}
	return found, nil
}

// metadata describes the named topics, or all if names is nil. It uses no cache and creates nothing.
func (c *Client) metadata(ctx context.Context, names []string) (map[string]*kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, c.kgo)
	if err != nil {
		return nil, err
	}
	topics := make(map[string]*kmsg.MetadataResponseTopic, len(resp.Topics))
	for i, t := range resp.Topics {
		if t.Topic != nil {
			topics[*t.Topic] = &resp.Topics[i]
		}
	}
	return topics, nil
}

// topicError returns why metadata does not describe a topic.
func topicError(t *kmsg.MetadataResponseTopic) error {
	if t == nil {
		return kerr.UnknownTopicOrPartition
	}
	return kerr.ErrorForCode(t.ErrorCode)
}

// offsets looks the timestamps up in turn, and answers for each by partition.
func (c *Client) offsets(ctx context.Context, topic string, timestamps ...int64) ([][]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	action := fmt.Sprintf("list the offsets of topic %q", topic)
	described, err := c.metadata(ctx, []string{topic})
	if err == nil {
		err = topicError(described[topic])
	}
	if err != nil {
		return nil, c.Classify(action, err)
	}
	led := map[int32][]int32{}
	for _, p := range described[topic].Partitions {
		if p.Leader < 0 || p.Partition < 0 || int(p.Partition) >= len(described[topic].Partitions) {
			return nil, c.Classify(action, kerr.LeaderNotAvailable)
		}
		led[p.Leader] = append(led[p.Leader], p.Partition)
	}
	offsets := make([][]int64, len(timestamps))
	for i, timestamp := range timestamps {
		offsets[i] = make([]int64, len(described[topic].Partitions))
		for leader, partitions := range led {
			found, _, err := c.listOffsets(ctx, leader, topic, partitions, timestamp)
			if err != nil {
				return nil, c.Classify(action, err)
			}
			for _, p := range partitions {
				offsets[i][p] = found[p]
			}
		}
	}
	return offsets, nil
}

// listOffsets asks one broker, and returns an offset for every partition or an error.
func (c *Client) listOffsets(ctx context.Context, broker int32, topic string, partitions []int32, timestamp int64) (offsets map[int32]int64, version int16, err error) {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = readCommitted
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for _, p := range partitions {
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p, timestamp
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, asked)
	}
	resp, err := c.kgo.Broker(int(broker)).RetriableRequest(ctx, req)
	if err != nil {
		return nil, 0, err
	}
	offsets = map[int32]int64{}
	for _, t := range resp.(*kmsg.ListOffsetsResponse).Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, resp.GetVersion(), err
			}
			offsets[p.Partition] = p.Offset
		}
	}
	if len(offsets) != len(partitions) {
		return nil, resp.GetVersion(), kerr.UnknownTopicOrPartition
	}
	return offsets, resp.GetVersion(), nil
}

// formatID spells a topic id as Kafka's own tools do.
func formatID(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}
