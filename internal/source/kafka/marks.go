package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

// Marks returns all that a consumer group has stored, by topic and partition.
func (c *Client) Marks(ctx context.Context, group string) ([]source.Mark, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	action := fmt.Sprintf("read the offsets of consumer group %q", group)
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = group
	resp, err := req.RequestWith(ctx, c.kgo)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, c.groupError(action, err)
	}
	var marks []source.Mark
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			switch err := kerr.ErrorForCode(p.ErrorCode); {
			case t.Topic == "": // A broker leaves out deleted topics, so franz-go has failed to look up a name.
				return nil, c.groupError(action, kerr.UnknownTopicID)
			case err != nil && !IsUnknownTopic(err):
				return nil, c.groupError(action, err)
			case err != nil, p.Offset < 0:
				continue
			}
			mark := source.Mark{Topic: t.Topic, Partition: p.Partition, Position: source.Position{Offset: p.Offset, Epoch: max(p.LeaderEpoch+1, 0)}}
			if p.Metadata != nil {
				mark.Note = *p.Metadata
			}
			marks = append(marks, mark)
		}
	}
	slices.SortFunc(marks, func(a, b source.Mark) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return marks, nil
}

// StoreMarks stores marks in a consumer group that has no members. Those of a topic that is gone are passed over.
func (c *Client) StoreMarks(ctx context.Context, group string, marks []source.Mark) error {
	if len(marks) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	action := fmt.Sprintf("store offsets in consumer group %q", group)
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = group
	places := map[string]int{}
	for _, mark := range marks {
		place, ok := places[mark.Topic]
		if !ok {
			place, places[mark.Topic] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: mark.Topic})
		}
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = mark.Partition, mark.Offset, mark.Epoch-1, &mark.Note
		req.Topics[place].Partitions = append(req.Topics[place].Partitions, p)
	}
	resp, err := req.RequestWith(ctx, c.kgo)
	if err != nil {
		return c.groupError(action, err)
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil && !IsUnknownTopic(err) {
				return c.groupError(action, err)
			}
		}
	}
	return nil
}

// Mirror stores each partition's next offset in a consumer group that has no members, and leaves those that are negative.
func (c *Client) Mirror(ctx context.Context, group, topic string, offsets []int64) error {
	var marks []source.Mark
	for i, offset := range offsets {
		if offset >= 0 {
			marks = append(marks, source.Mark{Topic: topic, Partition: int32(i), Position: source.Position{Offset: offset}})
		}
	}
	return c.StoreMarks(ctx, group, marks)
}

// IsUnknownTopic reports whether a broker has said that it knows no such topic.
func IsUnknownTopic(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID)
}

func (c *Client) groupError(action string, err error) error {
	switch {
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return failure.Fatalf("%s: Kafka at %s denied access (%w); grant Read on the group", action, c.seeds, err)
	case errors.Is(err, kerr.UnknownMemberID):
		return failure.Fatalf("%s: other consumers have joined it (%w); stop them, or give them another group", action, err)
	}
	return c.Classify(action, err)
}
