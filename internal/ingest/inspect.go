package ingest

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/transform"
)

// ledgered is a table in the catalog that a topic has fed.
type ledgered struct {
	name   string
	table  lake.Table
	ledger commit.Ledger
	err    error // Why it cannot be read, which must not hide the other tables.
}

// ledgers loads the tables of the given names or pipelines, or all. It needs no running node.
func (in *Ingester) ledgers(ctx context.Context, names []string) ([]ledgered, error) {
	stored, err := in.Lake.Names(ctx)
	if err != nil {
		return nil, err
	}
	only := len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(stored, name) })
	var all []ledgered
	for _, name := range stored {
		if only && !slices.Contains(names, name) || strings.HasSuffix(name, ReingestSuffix) {
			continue
		}
		t := ledgered{name: name}
		if t.table, t.err = in.Lake.Load(ctx, name); t.err == nil {
			t.ledger, t.err = commit.ReadLedger(t.table.State())
		}
		if t.err != nil && (only || failure.ClassOf(t.err) == failure.Retriable) {
			return nil, t.err
		}
		if t.ledger.Topic != "" || t.err != nil {
			all = append(all, t)
		}
	}
	// A table that has yet to commit is known all the same.
	for _, t := range in.runs() {
		if t.replaces == nil && t.state() != Ignored && !slices.Contains(stored, t.name) {
			all = append(all, ledgered{name: t.name, ledger: commit.Ledger{Pipeline: t.pipeline.Name, Topic: t.topic}})
		}
	}
	slices.SortFunc(all, func(a, b ledgered) int { return strings.Compare(a.name, b.name) })
	return pick(in, all, names, func(t ledgered) (string, string) { return t.name, t.ledger.Pipeline })
}

// pipelineOf returns the pipeline that feeds a table, or nil.
func (in *Ingester) pipelineOf(t ledgered) *pipelineRun {
	for _, p := range in.pipelines {
		if matched, _ := p.Source.Kafka.Match(t.ledger.Topic); matched && p.For(t.ledger.Topic).Table.TableName(t.ledger.Topic) == t.name {
			return p
		}
	}
	return nil
}

// Inspection is one committed version of a table, and what it takes to read its source again.
type Inspection struct {
	Table      lake.Table
	Ledger     commit.Ledger
	Settings   TopicSettings
	Source     Source
	Registry   decode.Registry
	Transforms *transform.Engine

	name    string
	lake    lake.Catalog
	release func()
}

// Inspect opens a table's last commit. It needs no running node.
func (in *Ingester) Inspect(ctx context.Context, table string) (*Inspection, error) {
	found, err := in.ledgers(ctx, []string{table})
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(found, func(t ledgered) bool { return strings.EqualFold(t.name, table) })
	if at < 0 {
		return nil, requestErrorf(ErrUnknown, "%q is a pipeline; name one of its tables", table)
	}
	t, p := found[at], in.pipelineOf(found[at])
	switch {
	case t.err != nil:
		return nil, t.err
	case t.table == nil:
		return nil, requestErrorf(ErrRefused, "table %s has not committed anything yet; run tarn commit first", t.name)
	case p == nil:
		return nil, requestErrorf(ErrUnknown, "no pipeline feeds table %s from topic %s; give the configuration that does with -c", t.name, t.ledger.Topic)
	}
	source, err := in.Dial()
	if err != nil {
		return nil, err
	}
	release := func() {}
	if live, err := in.fedTable(t.name); err == nil {
		release = live.keeper.Spare()
	}
	return &Inspection{
		Table: t.table, Ledger: t.ledger, Settings: p.For(t.ledger.Topic), Source: source, Registry: in.Registry, Transforms: in.Transforms,
		name: t.name, lake: in.Lake, release: release,
	}, nil
}

// Close disconnects from the source, and lets the version's files be deleted.
func (i *Inspection) Close() {
	i.Source.Close()
	i.release()
}

// OpenLetters visits the dead letters that were open at this version.
func (i *Inspection) OpenLetters(ctx context.Context, visit func(*deadletter.Letter) error) error {
	return LetterFilter{}.each(ctx, i.lake, i.name, i.Ledger.Letters, visit)
}

// TableOffsets is a table's place in its topic.
type TableOffsets struct {
	Table    string `json:"table"`
	Pipeline string `json:"pipeline"`
	Topic    string `json:"topic"`
	TopicID  string `json:"topic_id"`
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
		if err := cmp.Or(t.err, dialErr); err != nil {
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
	if run, err := in.fedTable(t.name); err == nil && run.writer.Load() != nil {
		places = run.status().Partitions
	}
	for _, p := range places {
		offsets.Partitions = append(offsets.Partitions, PartitionOffsets{
			Partition: p.Partition, CommittedOffset: p.CommittedOffset, NextOffset: p.NextOffset, StartOffset: -1, EndOffset: -1, Lag: -1,
		})
	}
	return offsets
}
