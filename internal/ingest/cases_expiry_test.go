package ingest_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/unit"
)

func TestTombstonesAreKeptFromTheirCommitAndThenForgotten(t *testing.T) {
	inBothFormats(t, func(s *site) {
		s.settings.Table.TombstoneTTL = unit.Duration(70 * time.Minute)
		late := new(simRegistry)
		s.registry = late
		schema := late.add(`{"type":"record","name":"r","fields":[{"name":"id","type":"long"}]}`, true)
		s.settings.Table.Key = []string{"id"}
		row := func(id int) message {
			return message{key: fmt.Sprintf(`{"id":%d}`, id), value: fmt.Sprintf(`{"id":%d}`, id)}
		}
		p := s.start(nil)
		s.commit(p, row(1), row(2), row(3), message{key: row(1).key, value: simFrame(schema, []byte{2})})
		s.commit(p, message{key: row(1).key})
		pass(time.Hour)
		s.commit(p, message{key: row(2).key})
		if s.compact(p); s.storedRowCount() != 3 {
			s.t.Fatalf("within the time %d rows are stored, and not one with two tombstones", s.storedRowCount())
		}
		pass(20 * time.Minute)
		if s.compact(p); s.storedRowCount() != 2 {
			s.t.Fatalf("after the time %d rows are stored, and not one with the later tombstone", s.storedRowCount())
		}

		late.restore()
		results, err := p.Replay(s.t.Context(), ingest.ReplayRequest{})
		s.must(err)
		s.mentions(results[0].Cause, "--force")
		s.expect(s.committed(), "id", "3")
		_, err = p.Replay(s.t.Context(), ingest.ReplayRequest{Force: true})
		s.must(err)
		s.expect(s.committed(), "id", "1", "3")
	})
}

func TestALetterWhoseDeleteWasForgottenNeedsForce(t *testing.T) {
	for name, forget := range map[string]func(s *site){
		"by another engine": func(s *site) { s.must(s.rewrite(0, "id")) },
		"by another engine, before a compaction of tarn's": func(s *site) {
			s.must(s.rewrite(0, "id"))
			table := s.asAnotherEngine()
			state := table.State()
			deletes, err := table.WriteDeletes(s.t.Context(), state.Data[0], rowsOf(state.Data[0].Rows-1))
			s.must(err)
			_, err = table.Commit(s.t.Context(), lake.Change{Schema: state.Schema, Key: []string{"id"}, Deletes: []lake.File{deletes}})
			s.must(err)
			s.settings.Table.TombstoneTTL = 0
			p := s.start(nil)
			if s.compact(p).Compactions != 1 {
				s.t.Fatal("nothing was compacted")
			}
			s.must(p.stop())
		},
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				late := new(simRegistry)
				s.registry, s.settings.Table.Key = late, []string{"id"}
				schema := late.add(`{"type":"record","name":"r","fields":[{"name":"id","type":"long"}]}`, true)
				s.land(message{key: `{"id":2}`, value: `{"id":2}`}, message{key: `{"id":3}`, value: `{"id":3}`},
					message{key: `{"id":1}`, value: simFrame(schema, []byte{2})}, tombstone1, message{key: `{"id":2}`, value: simFrame(schema, []byte{4})})
				forget(s)
				late.restore()
				results, err := s.start(nil).Replay(s.t.Context(), ingest.ReplayRequest{})
				s.must(err)
				if s.mentions(results[0].Cause, "offset 2", "--force"); results[0].Applied != 1 || slices.Contains(s.rows(s.committed(), topic, "id"), "1") {
					s.t.Errorf("only the letter of the key that has a row should be applied: %+v", results[0])
				}
			})
		})
	}
}

func rowsOf(row int) record.RowSet {
	var rows record.RowSetBuilder
	rows.Add(row)
	return rows.Snapshot()
}

func TestADeadRowDoesNotPassForAForgottenDelete(t *testing.T) {
	atSite(t, 1, func(s *site) {
		late := new(simRegistry)
		s.registry, s.settings.Table.Key, s.settings.Table.TombstoneTTL = late, []string{"id"}, 0
		schema := late.add(`{"type":"record","name":"r","fields":[{"name":"id","type":"long"}]}`, true)
		row := func(id int) message {
			return message{key: fmt.Sprintf(`{"id":%d}`, id), value: fmt.Sprintf(`{"id":%d}`, id)}
		}
		p := s.start(nil)
		const large = 5000 // Its file is not rewritten for one dead row.
		for id := range large {
			s.post(row(id))
		}
		s.commit(p)
		s.commit(p, message{key: row(1).key, value: simFrame(schema, []byte{2})}, tombstone1)
		for id := range 7 {
			s.commit(p, row(large+id))
		}
		if s.must(p.stop()); s.storedRowCount() != large+7 {
			s.t.Fatalf("%d rows are stored: the tombstone should be gone, and the dead row not", s.storedRowCount())
		}
		late.restore()
		results, err := s.start(nil).Replay(s.t.Context(), ingest.ReplayRequest{})
		s.must(err)
		s.mentions(results[0].Cause, "--force")
	})
}

func TestRowsLapseAfterTheRetention(t *testing.T) {
	inBothFormats(t, func(s *site) {
		s.settings.Table.Retention = unit.Duration(time.Hour)
		p := s.start(nil)
		for n := range 5 {
			s.change(0, func(*logPartition) { s.clockMs = time.Now().UnixMilli() })
			s.sendNumbers(n, n+1)
			s.commit(p)
			if n == 2 {
				s.compact(p) // Old and newer rows now share a file.
			}
			pass(17 * time.Minute)
		}
		s.expect(s.committed(), "n", "2", "3", "4")
		s.must(p.stop())
		pass(17 * time.Minute)
		s.land()
		s.expect(s.committed(), "n", "3", "4")
		pass(time.Hour)
		if s.land(); s.storedRowCount() != 0 || s.status(s.start(nil).Ingester).Rows != 0 {
			s.t.Errorf("%d rows are still stored", s.storedRowCount())
		}
	})
}

func TestAReplacedFileOutlivesItsReaders(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Retain.Snapshots = 1
		p := s.start(nil)
		s.commit(p, event("c", 1, "a", lsn(1)))
		s.commit(p, event("c", 2, "a", lsn(2)))
		old := s.stored().State().Data[0].Name()
		exists := func() bool { return slices.Contains(s.world.Disk.Paths(), old) }
		s.compact(p)
		if pass(9 * time.Minute); !exists() {
			s.t.Fatal("the file went within the grace period")
		}
		inspection, err := p.Inspect(s.t.Context(), topic)
		s.must(err)
		if pass(time.Hour); !exists() {
			s.t.Fatal("the file went while the table was being verified")
		}
		inspection.Close()
		if pass(2 * time.Minute); exists() {
			s.t.Fatal("the file is still there")
		}
	})
}

func TestOrphansGoButNotTheFilesOfAStuckCommit(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Retain.Orphans = unit.Duration(time.Hour)
		s.land(event("c", 1, "a", lsn(1)))
		var stuck atomic.Bool
		refuse := func(step, _ string) error {
			if step == "commit" && stuck.Load() {
				return errors.New("the catalog is read-only")
			}
			return nil
		}
		dataFiles := func() []string {
			return slices.DeleteFunc(s.world.Disk.Paths(), func(path string) bool { return !isDataFile(path) })
		}
		stuck.Store(true)
		p := s.start(refuse)
		s.post(event("c", 2, "a", lsn(2)))
		if synctest.Wait(); p.stop() == nil || len(dataFiles()) != 2 {
			s.t.Fatalf("the failed commit left %q", dataFiles())
		}
		orphan := slices.DeleteFunc(dataFiles(), func(path string) bool { return path == s.stored().State().Data[0].Name() })[0]

		s.start(refuse)
		pass(2 * time.Hour) // The first sweep is due, and the files of the commit are old enough.
		stuck.Store(false)
		pass(time.Hour)
		if s.expect(s.committed(), "id", "1", "2"); slices.Contains(dataFiles(), orphan) {
			s.t.Error("the orphan is still there")
		}
	})
}
