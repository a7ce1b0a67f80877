package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/unit"
)

func fieldsOf[T any, P interface {
	*T
	UnmarshalText([]byte) error
}](texts ...string) []T {
	fields := make([]T, len(texts))
	for i, text := range texts {
		if err := P(&fields[i]).UnmarshalText([]byte(text)); err != nil {
			panic(err)
		}
	}
	return fields
}

func (s *site) partitionBy(fields ...string) {
	s.settings.Table.PartitionBy = fieldsOf[lake.PartitionField](fields...)
}

func (s *site) sortBy(fields ...string) {
	s.settings.Table.SortBy = fieldsOf[lake.SortField](fields...)
}

func (s *site) stored() lake.Table {
	s.t.Helper()
	table, err := s.committed().Lake.Load(s.t.Context(), topic)
	s.must(err)
	return table
}

func (s *site) compact(p *process) ingest.CompactResult {
	s.t.Helper()
	results, err := p.Compact(s.t.Context(), []string{topic})
	s.must(err)
	return results[0]
}

// commit has a running process read and commit messages.
func (s *site) commit(p *process, messages ...message) {
	s.t.Helper()
	s.post(messages...)
	synctest.Wait()
	_, err := p.Commit(s.t.Context(), nil)
	s.must(err)
	synctest.Wait()
}

// storedRowCount counts the rows in data files, deleted ones too.
func (s *site) storedRowCount() (rows int) {
	for _, f := range s.stored().State().Data {
		rows += f.Rows
	}
	return rows
}

func isDataFile(path string) bool {
	return strings.HasSuffix(path, ".parquet") && !strings.HasSuffix(path, "-deletes.parquet")
}

// dated is a change to a row with a timestamp, in microseconds. A delete has it in before.
func dated(op string, id int, created int64, at int) message {
	const row = `{"type":"struct","optional":true,"field":%q,"fields":[{"field":"id","type":"int32"},{"field":"created_at","type":"int64","name":"io.debezium.time.MicroTimestamp"}]}`
	before, after := "null", fmt.Sprintf(`{"id":%d,"created_at":%d}`, id, created)
	if op == "d" {
		before, after = after, before
	}
	return message{key: fmt.Sprintf(`{"id":%d}`, id), value: fmt.Sprintf(
		`{"schema":{"type":"struct","name":"shop.public.t.Envelope","fields":[`+row+`,`+row+`,{"field":"source","type":"struct","fields":[{"field":"connector","type":"string"},{"field":"lsn","type":"int64"},{"field":"ts_ms","type":"int64"}]},{"field":"op","type":"string"}]},`+
			`"payload":{"before":%s,"after":%s,"source":{"connector":"test",%s},"op":%q}}`, "before", "after", before, after, lsn(at), op)}
}

// days returns the partition of each data file that has a live row, and of each that has none.
func (s *site) days() (live, hidden []string) {
	table := s.stored()
	deleted, err := table.ReadDeletes(s.t.Context())
	s.must(err)
	for _, f := range table.State().Data {
		for _, value := range f.Entry.(ice.DataFile).Partition() {
			if deleted[f.Location].Len() < f.Rows {
				live = append(live, fmt.Sprint(value))
			} else {
				hidden = append(hidden, fmt.Sprint(value))
			}
		}
	}
	slices.Sort(live)
	return live, hidden
}

func TestRowsMoveBetweenPartitions(t *testing.T) {
	const microsADay = 86_400_000_000
	for name, order := range map[string]string{"by position": "", "by the partition's column": "created_at"} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				s.partitionBy("day(created_at)")
				s.settings.Table.Order = order
				s.land(dated("c", 1, 20000*microsADay, 1), dated("c", 2, 20000*microsADay, 2), dated("c", 3, 1<<63-1, 3), dated("c", 4, -1<<63, 4))
				s.land(dated("u", 2, 20001*microsADay, 5))
				deleted := int64(0)
				if order != "" {
					deleted = 20000 * microsADay
				}
				s.land(dated("d", 1, deleted, 6))
				s.expect(s.committed(), "id", "2", "3", "4")
				// The infinities are the first and last days of the calendar, and the delete is in no day at all.
				if live, hidden := s.days(); !slices.Equal(live, []string{"-719162", "20001", "2932896"}) || !slices.Equal(hidden, []string{"<nil>"}) {
					s.t.Errorf("live rows are in the days %q, and others in %q", live, hidden)
				}
			})
		})
	}
}

// A gate holds up the first read of a data file after it is closed.
type gate struct {
	closed atomic.Bool
	open   chan struct{}
}

func (g *gate) hook(step, path string) error {
	if step == "open" && isDataFile(path) && g.closed.Swap(false) {
		<-g.open
	}
	return nil
}

func TestARowDeletedDuringACompactionStaysDeleted(t *testing.T) {
	for _, version := range []int{2, 3} {
		for name, meanwhile := range map[string]func(s *site, p *process){
			"committed": func(s *site, p *process) { s.commit(p, event("d", 1, "", lsn(10)), event("u", 3, "b", lsn(11))) },
			"still hot": func(s *site, _ *process) { s.post(event("d", 1, "", lsn(10)), event("u", 3, "b", lsn(11))) },
			"with all of its file": func(s *site, p *process) {
				s.commit(p, event("d", 1, "", lsn(10)), event("u", 2, "a", lsn(11)), event("u", 3, "b", lsn(12)))
			},
			"while another engine compacts": func(s *site, _ *process) {
				s.post(event("d", 1, "", lsn(10)), event("u", 3, "b", lsn(11)))
				synctest.Wait()
				s.must(s.rewrite(0, "id"))
			},
		} {
			t.Run(fmt.Sprint(name, ", version ", version), func(t *testing.T) {
				atSite(t, 1, func(s *site) {
					s.settings.Table.FormatVersion = version
					g := &gate{open: make(chan struct{})}
					p := s.start(g.hook)
					s.commit(p, event("c", 1, "a", lsn(1)), event("c", 2, "a", lsn(2)))
					s.commit(p, event("c", 3, "a", lsn(3)), event("c", 4, "a", lsn(4)))
					g.closed.Store(true)
					var compacting sync.WaitGroup
					var err error
					compacting.Go(func() { _, err = p.Compact(s.t.Context(), nil) })
					synctest.Wait()
					meanwhile(s, p)
					synctest.Wait()
					close(g.open)
					compacting.Wait()
					s.must(err)
					synctest.Wait()
					s.expect(p.Ingester, "id v", "2 a", "3 b", "4 a")

					s.commit(p, event("u", 4, toast, lsn(20)))
					s.expect(s.committed(), "id v", "2 a", "3 b", "4 a")
					s.must(p.stop())
					s.land(event("c", 1, "a", lsn(1)), event("d", 2, "", lsn(21)))
					s.expect(s.committed(), "id v", "3 b", "4 a")
				})
			})
		}
	}
}

func TestACompactionThatWasGivenUpOnDoublesNothing(t *testing.T) {
	atSite(t, 1, func(s *site) {
		var slow atomic.Bool
		p := s.start(func(step, _ string) error {
			if step == "commit" && slow.Swap(false) {
				time.Sleep(time.Second)
			}
			return nil
		})
		s.commit(p, event("c", 1, "a", lsn(1)))
		s.commit(p, event("c", 2, "a", lsn(2)))
		slow.Store(true)
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Millisecond)
		defer cancel()
		if _, err := p.Compact(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			s.t.Fatal(err)
		}
		for n := range 7 { // The next round begins while that commit is still under way.
			s.post(event("c", 3+n, "a", lsn(3+n)))
		}
		s.compact(p)
		s.commit(p, event("d", 1, "", lsn(20)))
		s.expect(s.committed(), "id", "2", "3", "4", "5", "6", "7", "8", "9")
	})
}

func TestAPausedTableIsLeftAlone(t *testing.T) {
	atSite(t, 1, func(s *site) {
		g := &gate{open: make(chan struct{})}
		g.closed.Store(true)
		p := s.start(g.hook)
		for n := range 8 {
			s.commit(p, message{value: fmt.Sprintf(`{"n":%d}`, n)})
		}
		_, err := p.Pause(s.t.Context(), nil)
		s.must(err)
		close(g.open)
		if pass(5 * time.Minute); s.status(p.Ingester).Files != 8 {
			s.t.Fatal("a compaction landed during the pause")
		}
		_, err = p.Resume(s.t.Context(), nil)
		s.must(err)
		if pass(time.Minute); s.status(p.Ingester).Files != 1 {
			s.t.Fatal("none landed after it")
		}
	})
}

func TestASlowCompactionLandsWhileIngestGoesOn(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Commit.Interval = unit.Duration(time.Second)
		// Eight files are due, and so take ten seconds to read.
		p := s.start(func(step, path string) error {
			if step == "open" && isDataFile(path) {
				time.Sleep(1250 * time.Millisecond)
			}
			return nil
		})
		var want []string
		for second := range 20 {
			s.post(event("u", 0, fmt.Sprint(second), lsn(2*second+1)), event("c", second+1, "a", lsn(2*second+2)))
			pass(time.Second)
			want = append(want, fmt.Sprint(second+1, " a"))
			s.expect(s.committed(), "id v", slices.Sorted(slices.Values(append(want, fmt.Sprint("0 ", second))))...)
		}
		if status := s.status(p.Ingester); status.Upkeep.Compactions != 1 || status.Files != 13 || status.Counters.Commits != 20 {
			s.t.Errorf("%+v, %d files, %d commits", status.Upkeep, status.Files, status.Counters.Commits)
		}
		s.must(p.stop())
		time.Sleep(time.Minute) // For a read that was under way.
	})
}

func TestADeleteOutlivesTheCompactionOfItsFile(t *testing.T) {
	for name, change := range map[string]func(op string, id int, at int) message{
		"change events": func(op string, id, at int) message { return event(op, id, "a", lsn(at)) },
		"plain records": func(op string, id, _ int) message {
			m := message{key: fmt.Sprintf(`{"id":%d}`, id)}
			if op != "d" {
				m.value = m.key
			}
			return m
		},
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				s.settings.Table.Key = []string{"id"}
				p := s.start(nil)
				const large = 5000 // Too large to be merged with the small files.
				for id := range large {
					s.post(change("c", id, id+1))
				}
				s.commit(p)
				first := s.stored().State().Data[0].Location
				s.commit(p, change("d", 0, large+1))
				for id := large; id < large+7; id++ {
					s.commit(p, change("c", id, id+2))
				}
				if files := s.stored().State().Data; len(files) != 2 || !slices.ContainsFunc(files, func(f lake.File) bool { return f.Location == first }) {
					s.t.Fatalf("%d files are left, and the first should be one of two", len(files))
				}
				s.must(p.stop())
				if s.land(); name == "change events" {
					s.land(change("c", 0, 1))
				}
				if rows := s.rows(s.committed(), topic, "id"); len(rows) != large+6 || slices.Contains(rows, "0") || s.storedRowCount() != large+8 {
					s.t.Errorf("%d rows of %d, with the deleted one: %t", len(rows), s.storedRowCount(), slices.Contains(rows, "0"))
				}
			})
		})
	}
}

func TestOneRowAtATimeStaysBoundedAndThenIdle(t *testing.T) {
	commits := 2000
	if testing.Short() {
		commits = 300
	}
	collectRarely(t)
	t.Parallel()
	atSite(t, 1, func(s *site) {
		s.settings.Table.Commit.Interval = unit.Duration(time.Second)
		s.settings.Table.Retain.Snapshots, s.settings.Table.Retain.Age, s.settings.Table.Retain.Grace = 10, unit.Duration(time.Minute), unit.Duration(10*time.Second)
		p := s.start(nil)
		for n := range commits {
			s.sendNumbers(n, n+1)
			if pass(time.Second); n%50 != 0 {
				continue
			}
			if status, paths := s.status(p.Ingester), len(s.world.Disk.Paths()); status.Files > 8 || status.Manifests > 8 || status.Snapshots > 12 || paths > 250 {
				s.t.Fatalf("after %d commits: %d files, %d manifests, %d snapshots, %d files on disk", n, status.Files, status.Manifests, status.Snapshots, paths)
			}
		}
		last := s.metadata().LastSequenceNumber()
		pass(5 * time.Minute)
		if status := s.status(p.Ingester); s.metadata().LastSequenceNumber() != last || status.Snapshots != 1 || status.Counters.Commits != int64(commits) || status.Upkeep.Error != "" {
			s.t.Errorf("an idle table went from snapshot %d to %d: %+v", last, s.metadata().LastSequenceNumber(), status)
		}
		s.expect(s.committed(), "n", numbersBelow(commits)...)
	})
}

func TestRunsThatEndLookAfterTheirTables(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Retain.Snapshots = 2
		for n := range 30 {
			s.sendNumbers(n, n+1)
			s.land(message{value: "garbage"})
			pass(time.Hour)
		}
		for _, name := range []string{topic, "main_errors"} {
			table, err := s.world.Lake(nil).Load(s.t.Context(), name)
			s.must(err)
			if state := table.State(); len(state.Data) > 8 || state.Snapshots > 4 {
				s.t.Errorf("table %s has %d files and %d snapshots", name, len(state.Data), state.Snapshots)
			}
		}
		s.expect(s.committed(), "n", numbersBelow(30)...)
		if letters := s.rows(s.committed(), "main_errors", "status"); len(letters) != 30 {
			s.t.Errorf("%d letters", len(letters))
		}
	})
}

func TestFilesAreMergedInOrder(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sortBy("n desc")
		p := s.start(nil)
		const rows = 30_000 // Several batches of each file.
		for file := range 3 {
			for i := range rows / 3 {
				s.send(0, "", fmt.Sprintf(`{"n":%d}`, (i*7919%(rows/3))*3+file))
			}
			s.commit(p)
		}
		if result := s.compact(p); result.FilesBefore != 3 || result.Files != 1 {
			s.t.Fatalf("%+v", result)
		}
		table, next := s.stored(), rows-1
		field, _ := table.State().Schema.FieldsByName("n")
		s.must(table.Read(s.t.Context(), table.State().Data[0], field, func(columns []arrow.Array) error {
			for i := range columns[0].Len() {
				if got := record.Text(columns[0], i); got != fmt.Sprint(next) {
					return fmt.Errorf("%s stands where %d should", got, next)
				}
				next--
			}
			return nil
		}))
		if op := s.metadata().CurrentSnapshot().Summary.Operation; next != -1 || op != "replace" {
			s.t.Errorf("%d rows are missing, after a snapshot of the kind %s", next+1, op)
		}
	})
}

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

func TestFailingUpkeepIsShownAndStopsNothing(t *testing.T) {
	atSite(t, 1, func(s *site) {
		var broken atomic.Bool
		broken.Store(true)
		p := s.start(func(step, path string) error {
			if step == "open" && isDataFile(path) && broken.Load() {
				return errors.New("a bad sector")
			}
			return nil
		})
		for n := range 10 {
			s.sendNumbers(n, n+1)
			pass(time.Minute)
		}
		status := s.status(p.Ingester)
		if s.mentions(status.Upkeep.Error, "compaction", "a bad sector"); status.State != ingest.Running || status.Files != 10 {
			s.t.Fatalf("%+v", status)
		}
		broken.Store(false)
		if pass(10 * time.Minute); s.status(p.Ingester).Upkeep.Error != "" || s.status(p.Ingester).Files != 1 {
			s.t.Errorf("%+v", s.status(p.Ingester))
		}
	})
}
