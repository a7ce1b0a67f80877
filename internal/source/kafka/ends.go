package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnstream/tarn/internal/source"
)

const readUncommitted = 0

// Ends returns the high watermarks and last stable offsets of each topic in turn. However many they are, it asks each leader twice, and all at once.
func (c *Client) Ends(ctx context.Context, topics []string) []source.Ends {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	all, byName := make([]source.Ends, len(topics)), make(map[string]*source.Ends, len(topics))
	requests := map[int32]*kmsg.ListOffsetsRequest{}
	described, err := c.metadata(ctx, topics)
	for i, name := range topics {
		ends, topic := &all[i], described[name]
		if ends.Err = err; err == nil {
			ends.Err = topicError(topic)
		}
		if byName[name] = ends; ends.Err == nil {
			ends.Topic = source.Topic{Name: name, ID: formatID(topic.TopicID), Partitions: int32(len(topic.Partitions))}
			ends.Offsets, ends.Err = askEnds(requests, name, topic.Partitions)
			ends.Stable = slices.Clone(ends.Offsets)
		}
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for leader, request := range requests {
		asking.Go(func() {
			for _, level := range []int8{readUncommitted, readCommitted} {
				asked := *request
				asked.IsolationLevel = level
				response, err := c.kgo.Broker(int(leader)).RetriableRequest(ctx, &asked)
				mu.Lock()
				if err == nil {
					takeEnds(byName, response.(*kmsg.ListOffsetsResponse), level)
				} else {
					for _, t := range request.Topics {
						byName[t.Topic].Err = err
					}
				}
				if mu.Unlock(); err != nil {
					return
				}
			}
		})
	}
	asking.Wait()
	for i := range all {
		for _, offset := range slices.Concat(all[i].Offsets, all[i].Stable) {
			if offset < 0 && all[i].Err == nil {
				all[i].Err = kerr.OffsetNotAvailable
			}
		}
		if all[i].Err != nil {
			all[i] = source.Ends{Err: c.Classify(fmt.Sprintf("ask where topic %q ends", topics[i]), all[i].Err)}
		}
	}
	return all
}

// askEnds adds a topic's partitions to their leaders' requests, and returns a -1 for each.
func askEnds(requests map[int32]*kmsg.ListOffsetsRequest, topic string, partitions []kmsg.MetadataResponseTopicPartition) ([]int64, error) {
	if len(partitions) == 0 { // It is still being created.
		return nil, kerr.LeaderNotAvailable
	}
	offsets := make([]int64, len(partitions))
	for i, p := range partitions {
		if offsets[i] = -1; p.Leader < 0 {
			return nil, kerr.LeaderNotAvailable
		}
		request := requests[p.Leader]
		if request == nil {
			request = kmsg.NewPtrListOffsetsRequest()
			requests[p.Leader] = request
		}
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic})
		}
		asked, of := kmsg.NewListOffsetsRequestTopicPartition(), &request.Topics[len(request.Topics)-1]
		// The epoch keeps a deposed leader from answering with an old end.
		asked.Partition, asked.Timestamp, asked.CurrentLeaderEpoch = p.Partition, latestOffset, p.LeaderEpoch
		of.Partitions = append(of.Partitions, asked)
	}
	return offsets, nil
}

func takeEnds(byName map[string]*source.Ends, response *kmsg.ListOffsetsResponse, level int8) {
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			switch ends, err := byName[t.Topic], kerr.ErrorForCode(p.ErrorCode); {
			case ends == nil || p.Partition < 0 || int(p.Partition) >= len(ends.Offsets):
			case err != nil:
				ends.Err = err
			case level == readCommitted:
				ends.Stable[p.Partition] = p.Offset
			default:
				ends.Offsets[p.Partition] = p.Offset
			}
		}
	}
}
