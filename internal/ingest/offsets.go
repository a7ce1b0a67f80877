package ingest

import (
	"cmp"
	"context"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/lake"
)

// TableOffsets is a table's place in its topic.
type TableOffsets struct {
	Table    string `json:"table"`
	Pipeline string `json:"pipeline"`
	Topic    string `json:"topic"`
	TopicID  string `json:"topic_id"`
	// Source is the kind of a source with cursors, which has no group and no range.
	Source string `json:"source,omitempty"`
	// Group is the consumer group to which the committed offsets are mirrored.
	Group      string             `json:"group"`
	Partitions []PartitionOffsets `json:"partitions"`
	Resets     []commit.Reset     `json:"resets"`
	// Error says why the log's range is unknown.
	Error string `json:"error,omitempty"`
}

// PartitionOffsets is a table's place in a partition, and the range that the log holds. What is unknown is -1.
type PartitionOffsets struct {
	Partition       int32 `json:"partition"`
	CommittedOffset int64 `json:"committed_offset"`
	NextOffset      int64 `json:"next_offset"`
	StartOffset     int64 `json:"start_offset"`
	EndOffset       int64 `json:"end_offset"`
	Lag             int64 `json:"lag"`
	// Cursor is the committed one in brief, if the source has cursors.
	Cursor string `json:"cursor,omitempty"`
}

// Offsets describes the named tables or pipelines, or all. It needs no running node, and answers without the source if that is down.
func (in *Ingester) Offsets(ctx context.Context, names []string) ([]TableOffsets, error) {
	tables, err := in.ledgers(ctx, names)
	if err != nil {
		return nil, err
	}
	source, dialErr := in.Dial()
	if dialErr == nil {
		defer source.Close()
	}
	const patience = 10 * time.Second
	askCtx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	all := []TableOffsets{}
	for _, t := range tables {
		offsets := in.offsetsOf(t)
		if t.ledger.Source != "" {
			offsets.Source, offsets.Group = t.ledger.Source, ""
			for i, p := range t.ledger.Partitions {
				offsets.Partitions[i].Cursor = briefCursor(p.Cursor)
			}
		} else if err := cmp.Or(t.err, dialErr); err != nil {
			offsets.Error = err.Error()
		} else if ranges, err := source.Ranges(askCtx, t.ledger.Topic); err != nil {
			offsets.Error = err.Error()
		} else {
			for i := range min(len(ranges), len(offsets.Partitions)) {
				p := &offsets.Partitions[i]
				p.StartOffset, p.EndOffset, p.Lag = ranges[i].Start, ranges[i].End, max(ranges[i].End-p.NextOffset, 0)
			}
		}
		all = append(all, offsets)
	}
	return all, nil
}

func (in *Ingester) offsetsOf(t ledgered) TableOffsets {
	offsets := TableOffsets{
		Table: t.name, Pipeline: t.ledger.Pipeline, Topic: t.ledger.Topic, TopicID: t.ledger.TopicID, Group: groupOf(t.ledger.Pipeline),
		Partitions: []PartitionOffsets{}, Resets: append([]commit.Reset{}, t.ledger.Resets...),
	}
	places := describe(t.name, Offline, new(lake.State), &t.ledger).Partitions
	for _, run := range in.shardsOf(t.name) {
		if run.writer.Load() == nil {
			continue
		}
		for _, p := range run.status().Partitions {
			for len(places) <= int(p.Partition) {
				places = append(places, newPartitionStatus(len(places), 0))
			}
			places[p.Partition] = p
		}
	}
	for _, p := range places {
		offsets.Partitions = append(offsets.Partitions, PartitionOffsets{
			Partition: p.Partition, CommittedOffset: p.CommittedOffset, NextOffset: p.NextOffset, StartOffset: -1, EndOffset: -1, Lag: -1,
		})
	}
	return offsets
}
