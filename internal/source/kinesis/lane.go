package kinesis

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/tarnstream/tarn/internal/record"
)

const (
	// pageBytes is what a read aims at, which is what a shard gives in a second. Kinesis limits a read only by its count.
	pageBytes            = 2 << 20
	firstLimit, maxLimit = 500, 10_000
	// arrivalSlackMs is far more than the times of a shard's records are out of order.
	arrivalSlackMs = 10 * 60_000
	// clockSlackMs is more than client.nowMs is off. Kinesis refuses to seek to a time in its future.
	clockSlackMs = 2000
)

// lane is a shard that is being read.
type lane struct {
	shard
	iterator *string
	limit    int32
	readAt   time.Time
	caughtUp bool
	// refusedSince is the first of a run of throttled reads.
	refusedSince time.Time
}

// page is the answer to one read.
type page struct {
	records []types.Record
	// answered is false if the read has to be made again.
	answered bool
	// reachedMs is how far an empty page has come, and atTip says that nothing is beyond it.
	reachedMs int64
	atTip     bool
	last      bool
}

// dueAt is when the shard may be read again. If hurried, the poll interval does not count.
func (l *lane) dueAt(p pace, hurried bool) time.Time {
	switch {
	case !l.refusedSince.IsZero():
		return l.readAt.Add(p.throttled)
	case l.caughtUp && !hurried:
		return l.readAt.Add(p.caughtUp)
	}
	return l.readAt.Add(p.behind)
}

// where returns a place to seek that is not after p. It goes by time if the shard was long quiet,
// since Kinesis takes many reads to cross an empty stretch, and may not leave a record that has expired.
func where(id string, p place, fromMs int64) sdk.GetShardIteratorInput {
	in := sdk.GetShardIteratorInput{ShardId: &id, ShardIteratorType: types.ShardIteratorTypeTrimHorizon}
	switch atMs := max(p.QuietMs-arrivalSlackMs, fromMs-clockSlackMs); {
	case p.Taken > 0:
		in.ShardIteratorType, in.StartingSequenceNumber = types.ShardIteratorTypeAtSequenceNumber, new(string(p.Last))
	case atMs > p.ArrivalMs:
		in.ShardIteratorType, in.Timestamp = types.ShardIteratorTypeAtTimestamp, new(time.UnixMilli(atMs))
	case p.Last != "":
		in.ShardIteratorType, in.StartingSequenceNumber = types.ShardIteratorTypeAfterSequenceNumber, new(string(p.Last))
	}
	return in
}

// read asks once for the records after a place. Throttling and an expired iterator are no errors, since they concern one shard alone.
func (l *lane) read(ctx context.Context, c *client, pace pace, at place, fromMs int64) (_ page, err error) {
	if l.iterator == nil {
		l.iterator, err = c.seek(ctx, where(l.id, at, fromMs))
	}
	l.readAt = time.Now()
	var out *sdk.GetRecordsOutput
	if err == nil && l.iterator == nil {
		return page{answered: true, last: true}, nil
	} else if err == nil {
		out, err = c.read(ctx, l.iterator, l.limit)
	}
	switch l.caughtUp = false; {
	case errors.Is(err, errExpired):
		l.iterator = nil
		return page{}, nil
	case errors.Is(err, errThrottled):
		if l.refusedSince = cmp.Or(l.refusedSince, l.readAt); time.Since(l.refusedSince) < pace.patience {
			return page{}, nil
		}
		return page{}, err
	case err != nil:
		return page{}, err
	}
	p := page{records: out.Records, answered: true, last: out.NextShardIterator == nil}
	behindMs := aws.ToInt64(out.MillisBehindLatest)
	l.iterator, l.refusedSince, l.caughtUp = out.NextShardIterator, time.Time{}, behindMs == 0 && len(out.Records) < int(l.limit)
	if len(p.records) > 0 {
		l.limit = int32(min(max(pageBytes/(p.sizeBytes()/len(p.records)+1), 1), maxLimit))
	} else if !p.last {
		p.reachedMs, p.atTip = c.nowMs()-time.Since(l.readAt).Milliseconds()-behindMs, behindMs == 0
	}
	return p, nil
}

func (p page) sizeBytes() (size int) {
	for i := range p.records {
		size += len(p.records[i].Data)
	}
	return size
}

// harvest collects a batch.
type harvest struct {
	messages []record.Message
	steps    []step
}

// take adds the records that are after a place, and returns the place after them.
func (h *harvest) take(id string, at place, fromMs int64, records []types.Record) place {
	for i := range records {
		r := &records[i]
		number, arrivalMs, skip := sequence(aws.ToString(r.SequenceNumber)), aws.ToTime(r.ApproximateArrivalTimestamp).UnixMilli(), 0
		switch order := number.compare(at.Last); {
		case order < 0, order == 0 && at.Taken == 0, at.Last == "" && arrivalMs < fromMs:
			continue
		case order == 0:
			skip = at.Taken
		}
		parts := unpack(r.Data)
		if parts == nil {
			parts = []part{{[]byte(aws.ToString(r.PartitionKey)), r.Data}}
		}
		for n := skip; n < len(parts); n++ {
			m := record.Message{TimestampMs: arrivalMs, Key: parts[n].key, Value: parts[n].data}
			if m.Value == nil { // Kinesis has no tombstones.
				m.Value = []byte{}
			}
			at = place{Last: number, ArrivalMs: arrivalMs, Taken: (n + 1) % len(parts)}
			h.messages, h.steps = append(h.messages, m), append(h.steps, step{id, at})
		}
	}
	return at
}
