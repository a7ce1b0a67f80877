package ingest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
)

// owns reports whether a partition is the shard's. Its ledger has a place for the others too, which means nothing.
func (t *tableRun) owns(partition int) bool { return partition%t.shards == t.shard }

// sameTable goes by more than the name, which a topic that has failed for that may share.
func (t *tableRun) sameTable(other *tableRun) bool {
	return t.name == other.name && t.topic == other.topic && t.pipeline == other.pipeline
}

// title names the run in an error.
func (t *tableRun) title() string {
	if t.shards == 1 {
		return "table " + t.name
	}
	return fmt.Sprintf("shard %d of table %s", t.shard, t.name)
}

// byTable returns the runs of each table, by shard.
func (in *Ingester) byTable() (tables [][]*tableRun) {
	for _, t := range in.runs() {
		if last := len(tables) - 1; last >= 0 && t.shard > 0 && t.sameTable(tables[last][0]) {
			tables[last] = append(tables[last], t)
		} else {
			tables = append(tables, []*tableRun{t})
		}
	}
	return tables
}

// shardsOf returns a table's runs, or nil.
func (in *Ingester) shardsOf(name string) (shards []*tableRun) {
	for _, t := range in.runs() {
		if t.name == name && (shards == nil || t.shard > 0 && t.sameTable(shards[0])) {
			shards = append(shards, t)
		}
	}
	return shards
}

// Shards counts a table's shards. It says the same before the table's topic is found as after, since a query reads that many.
func (in *Ingester) Shards(ctx context.Context, name string) (int, error) {
	if shards := in.shardsOf(name); shards != nil {
		return len(shards), nil
	}
	if in.holdsLetters(name) || !in.clustered() && !slices.ContainsFunc(in.pipelines(), (*pipelineRun).hasShards) {
		return 1, nil
	}
	stored, err := in.stored.latest(ctx, name)
	if err != nil {
		return 0, err
	}
	if ledgers, err := commit.ReadLedgers(stored.State()); err == nil && len(ledgers) > 0 { // The rows can be read without them.
		whole := ledgered{name: name, ledger: commit.Merge(ledgers)}
		if p := in.pipelineOf(whole); p != nil {
			return p.For(whole.ledger.Topic).Table.shards(), nil
		} else if in.clustered() { // Other nodes may feed it.
			return len(ledgers), nil
		}
	}
	return 1, nil
}

func (p *pipelineRun) hasShards() bool {
	several := p.Table.shards() > 1
	for _, override := range p.Overrides {
		several = several || override.Table.shards() > 1
	}
	return several
}

// checkPartitions insists on what keeps a key in its shard: its hash modulo the partitions, modulo a divisor of theirs, is the same for every such count.
func (t *tableRun) checkPartitions(count int) error {
	if count%t.shards == 0 {
		return nil
	}
	common := t.shards
	for count%common != 0 || t.shards%common != 0 {
		common--
	}
	return failure.Fatalf("table.shards is %d, which does not divide the %d partitions of topic %s, so a key could be in two shards. "+
		"For a new table, choose a number that does. If the topic has grown, set table.shards to %d and run: tarn reingest %s", t.shards, count, t.topic, common, t.letterName())
}

// checkKey refuses a key that is not the message's. Its columns are not known before the first record.
func (t *tableRun) checkKey(batch *cdc.Batch) error {
	if t.shards == 1 {
		return nil
	}
	for column := range t.Transform.Columns {
		if slices.ContainsFunc(batch.Key, func(key string) bool { return strings.EqualFold(key, column) }) {
			return failure.Fatalf("transform.columns changes the key column %q, so rows of two shards could get one key; remove that column from it, or remove table.shards", column)
		}
	}
	return nil
}

// explainRekey adds to the error of a key change that the values which it lacks may be out of this shard's reach.
func (t *tableRun) explainRekey(batch *cdc.Batch, err error) error {
	if t.shards > 1 && len(batch.Ops) == 1 && batch.HasOldKey(0) && len(batch.Unavailable) > 0 && failure.ClassOf(err) == failure.Poison {
		return fmt.Errorf("%w (the row's key has changed, and its old key may be in another of the table's shards)", err)
	}
	return err
}
