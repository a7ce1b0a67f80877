package commit

import (
	"context"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// ReadLedger returns a table's ledger, or its copy if history no longer holds
// one. CommitID is empty if tarn has never committed to the table. The ledgers of several shards are merged.
func ReadLedger(state *lake.State) (Ledger, error) {
	switch {
	case state.Ledger != "":
		return parseLedger(state.Ledger)
	case state.LedgerCopy != "":
		return parseLedger(state.LedgerCopy)
	}
	return Ledger{}, nil
}

// ErrNotOurs refuses a table that has rows and no ledger.
var ErrNotOurs = failure.Fatalf("the table exists, with rows that tarn did not write; choose another table.name")

// Recover rebuilds a shard and its ledger from a table alone.
func Recover(ctx context.Context, t lake.Table, settings table.Settings) (*table.Shard, Ledger, error) {
	state := t.State()
	ledger, err := ReadLedger(state)
	if err != nil {
		return nil, ledger, err
	}
	if ledger.CommitID == "" && len(state.Data) > 0 {
		return nil, ledger, ErrNotOurs
	}
	if s, ok := t.(*shardTable); ok {
		ledger.Shard, ledger.Letters.Shard, settings.Shard = s.of, s.of, s.of
		if ledger.Kind == cdc.Unknown && s.stream.Kind != cdc.Unknown { // The table's first row decides for all its shards.
			ledger.Kind, ledger.Key, ledger.KeyForm, ledger.History = s.stream.Kind, s.stream.Key, s.stream.KeyForm, s.stream.History
		}
	}
	shard, err := table.Load(ctx, t, ledger.Memo, settings)
	if err != nil {
		return nil, ledger, err
	}
	// The copy does not roll back with the table, so it counts only if the rows agree with it.
	if found := shard.Memo(); state.Ledger == "" && (found.LiveRows != ledger.LiveRows || found.OffsetSum != ledger.OffsetSum) {
		shard.Close()
		return nil, ledger, failure.Fatalf("all of tarn's snapshots have been expired, and the table's %d rows are not the %d of its last commit, so its offsets are unknown; run tarn reingest",
			found.LiveRows, ledger.LiveRows)
	}
	return shard, ledger, nil
}
