package ingest_test

import (
	"fmt"
	"testing/synctest"

	icetable "github.com/apache/iceberg-go/table"
)

// The steps of the simulation that another engine takes.

func hasLedger(snapshot *icetable.Snapshot) bool {
	return snapshot.Summary.Properties["tarn.ledger"] != ""
}

// rollBackAtRandom takes the table back to one of tarn's snapshots.
func (s *simulation) rollBackAtRandom() error {
	generations := 1 + s.random.IntN(4)
	if len(s.world.Versions(topic)) == 0 {
		return nil
	}
	metadata := s.metadata()
	to := metadata.CurrentSnapshot()
	for at := to; generations > 0 && at.ParentSnapshotID != nil; generations-- {
		if at = metadata.SnapshotByID(*at.ParentSnapshotID); at == nil {
			break
		} else if hasLedger(at) {
			to = at
		}
	}
	s.rollBack(to.SnapshotID)
	s.rolledBack = true
	_, err := s.checkCommitted()
	return err
}

// foreignCompaction drops the tombstones, so it waits for a time when no stale change is yet to come.
func (s *simulation) foreignCompaction() error {
	s.db.work()
	synctest.Wait()
	next, err := s.checkCommitted()
	if err != nil || next == nil || s.db.keyed && (s.db.lateSchemas || s.db.staleAfter(next)) || len(s.stored().State().Data) == 0 {
		return err
	}
	var key []string
	if s.db.unacked = nil; s.db.keyed {
		key = []string{"id"}
	}
	if err := s.rewrite(0, key...); err != nil {
		return err
	}
	s.provoke()
	_, err = s.checkCommitted()
	return err
}

func (d *simDatabase) staleAfter(next []int64) bool {
	for partition, records := range d.records {
		newest := map[int]int{}
		for offset, r := range records {
			if r.version != 0 && r.version < newest[r.id] && int64(offset) >= next[partition] {
				return true
			}
			newest[r.id] = max(newest[r.id], r.version)
		}
	}
	return false
}

// foreignExpiry may leave only the ledger's copy, which does not follow a rollback.
func (s *simulation) foreignExpiry() error {
	if state := s.stored().State(); state.Version != "" && (!state.Foreign || state.Ledger == state.LedgerCopy) {
		s.expireAll()
	}
	s.provoke()
	_, err := s.checkCommitted()
	return err
}

func (s *simulation) foreignColumn() error {
	s.db.work()
	synctest.Wait()
	if state := s.stored().State(); state.Version != "" {
		s.addColumn(fmt.Sprint("theirs", state.LastFieldID))
	}
	return s.work()
}
