package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

// parallelPartitions bounds the chunks and batches that are in memory at once.
const parallelPartitions = 4

// partition is what reading one partition again has found.
type partition struct {
	commit.Partition
	id int32
	// next is the first offset that has been neither read nor put in a gap.
	next int64
	gaps []Gap
	// firstMs is the timestamp of the first record that was read.
	firstMs int64
	// holes spans the offsets that had neither a record nor a marker, and counts them.
	holes                               Gap
	records, markers, control, filtered int64
	// tombstones counts the null values that may or may not have had the outcome control.
	tombstones int64
	// unavailable is true if the database left a value out of a record.
	unavailable bool
}

// readSource sorts in the topic's changes, up to the ledger's offsets.
func (v *verifier) readSource(ctx context.Context) error {
	var total int64
	for i, p := range v.Ledger.Partitions {
		v.partitions = append(v.partitions, &partition{Partition: p, id: int32(i), next: p.Start, firstMs: math.MaxInt64})
		total += p.Next - p.Start
	}
	v.begin(ReadingSource, total)
	log, err := v.locateLog(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelPartitions)
	for _, p := range v.partitions {
		group.Go(func() error { return v.readPartition(ctx, p, log) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, p := range v.partitions {
		v.finishGaps(p)
		v.report.Gaps = append(v.report.Gaps, p.gaps...)
		v.report.Partitions[p.id].Reread = p.records
	}
	return cmp.Or(v.seen.err, v.lettered.err)
}

// heldLog is what the source still holds of the log that the table read.
type heldLog struct {
	topic  source.Topic
	ranges []source.Range // Indexed by partition. It is empty if the topic is gone.
}

func (l heldLog) of(p *partition) source.Range {
	if int(p.id) < len(l.ranges) {
		return l.ranges[p.id]
	}
	return source.Range{}
}

func (v *verifier) locateLog(ctx context.Context) (log heldLog, _ error) {
	if v.Source == nil {
		return log, nil
	}
	err := v.retry(ctx, func() error {
		log = heldLog{}
		topics, err := v.Source.Topics(ctx)
		at := slices.IndexFunc(topics, func(t source.Topic) bool {
			return t.Name == v.Ledger.Topic && (t.ID == v.Ledger.TopicID || t.ID == "" || v.Ledger.TopicID == "")
		})
		if err != nil || at < 0 {
			return err
		}
		log.topic = topics[at]
		if log.ranges, err = v.Source.Ranges(ctx, log.topic.Name); err != nil {
			return err
		}
		// A log that was truncated and written again holds other records at the table's offsets.
		var positions []source.Position
		for _, p := range v.partitions[:min(len(v.partitions), len(log.ranges))] {
			positions = append(positions, source.Position{Offset: p.Next, Epoch: p.Epoch})
		}
		agreed, err := v.Source.Agreed(ctx, log.topic.Name, positions)
		for i, end := range agreed {
			log.ranges[i].End = min(log.ranges[i].End, end)
		}
		return err
	})
	return log, err
}

// readPartition reads what the log holds of a partition's offsets, and records the rest as gaps.
func (v *verifier) readPartition(ctx context.Context, p *partition, log heldLog) error {
	decoder := v.newDecoder(p)
	for p.next < p.Next {
		held, skip := log.of(p), p.nextSkip()
		switch {
		case v.Source == nil:
			v.pass(p, p.Next, Unnumbered)
		case skip.Start <= p.next:
			v.pass(p, skip.End, Skipped)
		case p.next < held.Start:
			v.pass(p, min(held.Start, skip.Start), AgedOut)
		case p.next >= held.End:
			v.pass(p, skip.Start, Replaced)
		default:
			err := v.readRange(ctx, decoder, log.topic, min(held.End, skip.Start))
			if errors.Is(err, source.ErrGone) {
				// Retention has overtaken the reader, or the topic has gone.
				now, locateErr := v.locateLog(ctx)
				if held := now.of(p); locateErr != nil || p.next < held.Start || p.next >= held.End {
					log, err = now, locateErr
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// nextSkip returns the first skipped range that is not behind the reader, or an empty one at the end.
func (p *partition) nextSkip() source.Range {
	first := source.Range{Start: p.Next, End: p.Next}
	for _, skip := range p.Skips {
		if skip.End > p.next && skip.Start < first.Start {
			first = source.Range{Start: skip.Start, End: min(skip.End, p.Next)}
		}
	}
	return first
}

// pass moves over a gap.
func (v *verifier) pass(p *partition, to int64, why GapReason) {
	p.addGap(p.next, to, why)
	v.advance(to - p.next)
	p.next = to
}

func (p *partition) addGap(first, end int64, why GapReason) {
	if last := len(p.gaps) - 1; last >= 0 && p.gaps[last].Reason == why && p.gaps[last].LastOffset+1 == first {
		first, p.gaps = p.gaps[last].FirstOffset, p.gaps[:last]
	}
	p.gaps = append(p.gaps, Gap{Partition: p.id, FirstOffset: first, LastOffset: end - 1, Count: end - first, Reason: why})
}

func (v *verifier) readRange(ctx context.Context, d *decoder, topic source.Topic, end int64) error {
	p, feed := d.partition, v.Source.Open(topic)
	defer feed.Close()
	feed.Start(p.id, source.Position{Offset: p.next})
	for p.next < end {
		chunk, ok, err := feed.Take(p.id)
		switch {
		case ok:
			if err := v.readChunk(ctx, d, chunk, min(end, chunk.NextOffset)); err != nil {
				return err
			}
			continue
		case err != nil && failure.ClassOf(err) != failure.Retriable:
			return err
		case err != nil:
			v.waitFor(err)
		}
		select {
		case <-feed.Ready():
		case <-ctx.Done():
			return interrupted(ctx, err)
		}
	}
	return nil
}

func (v *verifier) readChunk(ctx context.Context, d *decoder, chunk source.Chunk, end int64) error {
	if chunk.Release != nil {
		defer chunk.Release()
	}
	p, msgs := d.partition, chunk.Messages
	for len(msgs) > 0 && msgs[len(msgs)-1].Offset >= end {
		msgs = msgs[:len(msgs)-1]
	}
	if err := d.read(ctx, msgs); err != nil {
		return fmt.Errorf("topic %s partition %d: %w", v.Ledger.Topic, p.id, err)
	}
	if p.records == 0 && len(msgs) > 0 {
		p.firstMs = msgs[0].TimestampMs
	}
	v.advance(end - p.next)
	markers, _ := slices.BinarySearch(chunk.Markers, end)
	p.records, p.markers = p.records+int64(len(msgs)), p.markers+int64(markers)
	for i, m := 0, 0; i < len(msgs) || m < markers; {
		if m == markers || i < len(msgs) && msgs[i].Offset < chunk.Markers[m] {
			p.reach(msgs[i].Offset)
			i++
		} else {
			p.reach(chunk.Markers[m])
			v.seen.add(Place{p.id, chunk.Markers[m]})
			m++
		}
		p.next++
	}
	p.reach(end)
	return nil
}

// reach moves up to an offset, over any holes.
func (p *partition) reach(offset int64) {
	if offset > p.next {
		if p.holes.Count == 0 {
			p.holes = Gap{Partition: p.id, FirstOffset: p.next, Reason: Compacted}
		}
		p.holes.LastOffset, p.holes.Count = offset-1, p.holes.Count+offset-p.next
	}
	p.next = offset
}
