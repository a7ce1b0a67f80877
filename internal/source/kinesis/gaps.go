package kinesis

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/tarnstream/tarn/internal/unit"
)

// owedSinceMs is the time after which a shard's records are still to be read.
func (r *reader) owedSinceMs(s shard) int64 {
	if ms := r.at.Shards[s.id].throughMs(); ms > 0 {
		return ms
	}
	var ms int64
	for _, id := range s.parents {
		ms = max(ms, r.at.Shards[id].throughMs())
	}
	if ms > 0 {
		return ms
	}
	return r.at.BeganMs
}

// owedMs is the earliest such time of any shard that is being read.
func (r *reader) owedMs() int64 {
	ms := r.client.nowMs()
	for _, l := range r.lanes {
		ms = min(ms, r.owedSinceMs(l.shard))
	}
	return ms
}

// oldestMs is like owedMs, but goes by the cursor alone.
func (r *reader) oldestMs() int64 {
	ms := int64(math.MaxInt64)
	for _, at := range r.at.Shards {
		if !at.Ended {
			ms = min(ms, at.throughMs())
		}
	}
	if ms == math.MaxInt64 {
		return r.at.BeganMs
	}
	return ms
}

// checkGaps fails if a shard's unread records may have expired.
func (r *reader) checkGaps(ctx context.Context, retentionMs int64) error {
	keptSinceMs := r.client.nowMs() - retentionMs
	owedMs := r.owedMs()
	// The stream may hold more than that promises: it trims late, or its retention was raised in time. A record that is still there shows it.
	for _, s := range r.shards {
		at := r.at.Shards[s.id]
		if owedMs >= keptSinceMs {
			break
		} else if at.Last == "" || at.ArrivalMs >= keptSinceMs {
			continue
		}
		arrivalMs, held, err := r.client.find(ctx, s.id, at.Last)
		if err != nil {
			return err
		} else if held {
			keptSinceMs = arrivalMs
		}
	}
	for _, s := range r.shards {
		if sinceMs := r.owedSinceMs(s); r.lanes[s.id] != nil && sinceMs < keptSinceMs {
			at := r.at.Shards[s.id]
			at.QuietMs = sinceMs
			return r.client.gonef("%s was read up to %s, and keeps records for %s, so whatever arrived from then until %s has expired unread",
				s.id, at.describe(), unit.Duration(time.Duration(retentionMs)*time.Millisecond), timeText(keptSinceMs))
		}
	}
	return nil
}

// find reports whether a shard still holds a record, and when that arrived.
func (c *client) find(ctx context.Context, id string, number sequence) (arrivalMs int64, held bool, _ error) {
	iterator, err := c.seek(ctx, sdk.GetShardIteratorInput{ShardId: &id, ShardIteratorType: types.ShardIteratorTypeAtSequenceNumber, StartingSequenceNumber: new(string(number))})
	if err != nil || iterator == nil {
		return 0, false, err
	}
	out, err := c.read(ctx, iterator, 1)
	if err != nil || len(out.Records) == 0 || aws.ToString(out.Records[0].SequenceNumber) != string(number) {
		return 0, false, err
	}
	return aws.ToTime(out.Records[0].ApproximateArrivalTimestamp).UnixMilli(), true, nil
}

func (p place) describe() string {
	if p.Last == "" {
		return timeText(p.throughMs())
	}
	return fmt.Sprintf("%s (sequence number %s)", timeText(p.throughMs()), p.Last)
}

func timeText(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) }
