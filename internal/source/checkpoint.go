package source

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/failure"
)

// Checkpoint is Hudi Streamer's place in one topic. It is written as topic,0:120,1:98 for Kafka,
// and as stream,shardId-000000000000:SEQUENCE[@ARRIVAL][|END],... for Kinesis.
type Checkpoint struct {
	Topic string
	// Offsets has the next offset to read, by partition. It is empty for Kinesis.
	Offsets map[int]int64
	// Shards is by shard id. It is empty for Kafka.
	Shards map[string]ShardCheckpoint
}

// ShardCheckpoint is how far a Kinesis shard was read.
type ShardCheckpoint struct {
	// Last is the sequence number of the last record read, if there was one, and End is that of a closed shard.
	Last, End string
}

var (
	checkpointTopic  = regexp.MustCompile(`^[\w.-]+$`)
	checkpointOffset = regexp.MustCompile(`^(\d{1,9}):(\d{1,18})$`)
	checkpointShard  = regexp.MustCompile(`^(shardId-[\w-]+):(\d*)(?:@\d+)?(?:\|(\d*))?$`)
)

func parseCheckpoint(text string) (Checkpoint, error) {
	parts := strings.Split(text, ",")
	c := Checkpoint{Topic: strings.TrimSpace(parts[0]), Offsets: map[int]int64{}, Shards: map[string]ShardCheckpoint{}}
	if !checkpointTopic.MatchString(c.Topic) {
		return c, fmt.Errorf("it begins with %q, and not with a topic's name", c.Topic)
	}
	for _, part := range parts[1:] {
		part = strings.TrimSpace(part)
		if found := checkpointOffset.FindStringSubmatch(part); found != nil && len(c.Shards) == 0 {
			partition, _ := strconv.Atoi(found[1])
			if _, twice := c.Offsets[partition]; twice {
				return c, fmt.Errorf("it names partition %d twice", partition)
			}
			c.Offsets[partition], _ = strconv.ParseInt(found[2], 10, 64)
		} else if found := checkpointShard.FindStringSubmatch(part); found != nil && len(c.Offsets) == 0 {
			if _, twice := c.Shards[found[1]]; twice {
				return c, fmt.Errorf("it names %s twice", found[1])
			}
			c.Shards[found[1]] = ShardCheckpoint{Last: found[2], End: found[3]}
		} else {
			return c, fmt.Errorf("%q is not PARTITION:OFFSET", part)
		}
	}
	return c, nil
}

// Fits says why the checkpoint cannot be a place in a Kafka topic, if it cannot.
func (c Checkpoint) Fits(topic string) error {
	switch {
	case len(c.Shards) > 0:
		return failure.Fatalf("start is a checkpoint of the Kinesis stream %s, and only a kinesis source takes one", c.Topic)
	case c.Topic != topic:
		return failure.Fatalf("start is a checkpoint of topic %s, not of %s; give each topic a pipeline with its own checkpoint", c.Topic, topic)
	}
	return nil
}

// resolve refuses where Hudi Streamer guesses, since a guess skips or repeats records.
func (c Checkpoint) resolve(topic string, ranges []Range) ([]int64, error) {
	if err := c.Fits(topic); err != nil {
		return nil, err
	}
	for partition := range c.Offsets {
		if partition >= len(ranges) {
			return nil, failure.Fatalf("the checkpoint in start names partition %d, but topic %s has only 0 to %d; check that it is from this cluster", partition, topic, len(ranges)-1)
		}
	}
	offsets := make([]int64, len(ranges))
	for i, r := range ranges {
		offset, named := c.Offsets[i]
		switch offsets[i] = offset; {
		case !named:
			return nil, failure.Fatalf("the checkpoint in start lacks partition %d of topic %s; to read all of that partition, add ,%d:%d", i, topic, i, r.Start)
		case offset < r.Start:
			return nil, failure.Fatalf("the checkpoint in start has expired: topic %s partition %d no longer holds offsets %d-%d; to go on without them, write %d:%d in it",
				topic, i, offset, r.Start-1, i, r.Start)
		case offset > r.End:
			return nil, failure.Fatalf("the checkpoint in start has offset %d for partition %d, but topic %s ends there at %d; check that it is from this cluster, and that the topic was not recreated",
				offset, i, topic, r.End)
		}
	}
	return offsets, nil
}
