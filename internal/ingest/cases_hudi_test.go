package ingest_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/hudi"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/unit"
)

// withHudi adds the Hudi tables to a process's lake, if the site has any.
func (s *site) withHudi(deps ingest.Deps, hook laketest.Hook) ingest.Deps {
	if s.hasHudi = s.hasHudi || s.settings.UsesHudi(); s.hasHudi {
		deps.Hudi = hudi.New(s.world.Catalog(hook).Files, "file:///warehouse")
		deps.Lake = lake.Both{Catalog: deps.Lake, Copying: deps.Hudi}
	}
	return deps
}

func atHudiSite(t *testing.T, test func(s *site)) {
	atSite(t, 1, func(s *site) {
		s.settings.Table.Format = ingest.Hudi
		test(s)
	})
}

func inBothFormats(t *testing.T, test func(s *site)) {
	t.Run("iceberg", func(t *testing.T) { atSite(t, 1, test) })
	t.Run("hudi", func(t *testing.T) { atHudiSite(t, test) })
}

// storedFiles returns the data files that readers see, and the hidden ones.
func (s *site) storedFiles() (seen, hidden []lake.File) {
	for _, f := range s.stored().State().Data {
		if f.Hidden {
			hidden = append(hidden, f)
		} else {
			seen = append(seen, f)
		}
	}
	return seen, hidden
}

func TestHudiFilesArePackedAndOnlyTheChangedAreWrittenAgain(t *testing.T) {
	const fileBytes, rows = 64 << 10, 900
	atHudiSite(t, func(s *site) {
		s.settings.Table.Compact.FileSize = fileBytes
		random, want := rand.NewChaCha8([32]byte{}), map[int]int{}
		change := func(op string, id, at int) message {
			noise := make([]byte, 300)
			_, _ = random.Read(noise)
			if want[id] = at; op == "d" {
				delete(want, id)
			}
			return event(op, id, fmt.Sprintf("%x", noise), lsn(at))
		}
		check := func(in *ingest.Ingester) {
			var expected []string
			for id, at := range want {
				expected = append(expected, fmt.Sprint(id, " ", at))
			}
			s.expect(in, "id _event_lsn", slices.Sorted(slices.Values(expected))...)
		}
		p := s.start(nil)
		for first := 0; first < rows; first += 50 {
			var batch []message
			for id := first; id < first+50; id++ {
				batch = append(batch, change("c", id, 1+id))
			}
			s.commit(p, batch...)
		}
		before, _ := s.storedFiles()
		small := 0
		for _, f := range before {
			if f.SizeBytes > fileBytes*5/4 {
				t.Errorf("a file has %d bytes", f.SizeBytes)
			} else if f.SizeBytes < fileBytes/2 {
				small++
			}
		}
		if len(before) < 4 || small > 1 {
			t.Fatalf("of %d files, %d are small", len(before), small)
		}

		s.commit(p, change("d", 70, 1000))
		after, _ := s.storedFiles()
		same := slices.DeleteFunc(slices.Clone(after), func(f lake.File) bool {
			return !slices.ContainsFunc(before, func(old lake.File) bool { return old.Location == f.Location })
		})
		if len(after) != len(before) || len(same) != len(before)-1 {
			t.Fatalf("a delete left %d of %d files as they were, among %d", len(same), len(before), len(after))
		}
		check(p.Ingester)

		var batch []message
		for id := range rows {
			if id%10 != 1 {
				batch = append(batch, change("d", id, 2000+id))
			}
		}
		s.commit(p, batch...)
		if after, _ = s.storedFiles(); len(after) != 1 {
			t.Errorf("a tenth of the rows are in %d files", len(after))
		}
		s.commit(p, change("u", 891, 3000), change("d", 451, 3001))
		check(p.Ingester)
		check(s.committed())
	})
}

// Commits go on while the index cannot be corrected, so it names files that have been replaced several times over.
func TestHudiRowsAreFoundThroughSeveralCopies(t *testing.T) {
	atHudiSite(t, func(s *site) {
		held, replaced := make(chan struct{}), make(chan string, 1)
		reads := 0
		var first string
		p := s.start(func(step, path string) error {
			if step != "open" || !isDataFile(path) {
				return nil
			}
			// The commit reads the first file to copy it, and then upkeep for its keys.
			select {
			case first = <-replaced:
			default:
			}
			if path == first {
				if reads++; reads == 2 {
					<-held
				}
			}
			return nil
		})
		var inserts []message
		for id := range 8 {
			inserts = append(inserts, event("c", id, "a", lsn(1+id)))
		}
		s.commit(p, inserts...)
		replaced <- s.stored().State().Data[0].Name()
		for id := range 3 {
			s.commit(p, event("d", id, "", lsn(10+id)))
		}
		s.commit(p, event("u", 5, "b", lsn(20)), event("d", 6, "", lsn(21)))
		if reads != 2 {
			t.Errorf("the first file was read %d times", reads)
		}
		s.expect(p.Ingester, "id v", "3 a", "4 a", "5 b", "7 a")
		close(held)
		synctest.Wait()
		s.commit(p, event("d", 4, "", lsn(22)))
		s.expect(p.Ingester, "id v", "3 a", "5 b", "7 a")
		s.expect(s.committed(), "id v", "3 a", "5 b", "7 a")
	})
}

func TestHudiTombstonesAreHiddenAndBounded(t *testing.T) {
	atHudiSite(t, func(s *site) {
		s.settings.Table.TombstoneTTL = unit.Duration(time.Hour)
		p := s.start(nil)
		s.commit(p, event("c", 0, "a", lsn(1)))
		for id := 1; id <= 20; id++ {
			s.commit(p, event("c", id, "a", lsn(10*id)), event("d", id, "", lsn(10*id+2)))
		}
		if seen, hidden := s.storedFiles(); len(seen) != 1 || seen[0].Rows != 1 || len(hidden) != 1 || hidden[0].Rows != 20 {
			t.Fatalf("readers see %v, and %v are hidden", seen, hidden)
		}
		s.must(p.stop())
		p = s.start(nil)
		s.commit(p, event("u", 7, "replayed", lsn(71)))
		s.expect(s.committed(), "id v", "0 a")

		pass(90 * time.Minute)
		s.commit(p, event("u", 0, "b", lsn(1000)))
		if _, hidden := s.storedFiles(); len(hidden) > 0 || !strings.Contains(s.stored().State().Ledger, "forgotten_ms") {
			t.Errorf("after their time %v are hidden, and the ledger is %s", hidden, s.stored().State().Ledger)
		}
	})
}

func TestRunsThatEndAtOnceCleanAHudiTable(t *testing.T) {
	atHudiSite(t, func(s *site) {
		s.settings.Table.Retain.Snapshots = 3
		for n := range 8 {
			s.land(event("u", 1, fmt.Sprint(n), lsn(1+n)))
			pass(time.Hour)
		}
		files := slices.DeleteFunc(s.world.Disk.Paths(), func(path string) bool { return !strings.HasSuffix(path, ".parquet") })
		if len(files) > 3*2 { // Each has the row's file, and the empty one of the group that it left.
			t.Errorf("three snapshots have left %v", files)
		}
		s.expect(s.committed(), "id v", "1 7")
	})
}

func TestHudiStreamersColumnsAreOnlyInHudiTables(t *testing.T) {
	const columns = "id _event_tx_id db_shard_source_partition"
	change := message{key: `{"id":1}`, value: `{"after":{"id":1,"_event_tx_id":"mine","db_shard_source_partition":"too"},"op":"c","ts_ms":77,` +
		`"source":{"connector":"postgresql","name":"shop","txId":5,"xmin":4,"lsn":9,"ts_ms":70}}`}
	atSite(t, 1, func(s *site) {
		s.land(change)
		s.expect(s.committed(), columns, "1 mine too")
		if s.stored().State().Schema.HasField("_event_xmin") {
			t.Error("an Iceberg table has Hudi's columns")
		}
	})
	atHudiSite(t, func(s *site) {
		for range 2 { // The second run must know the columns for what they are.
			s.land(change)
			s.expect(s.committed(), columns+" _event_xmin _upstream_event_processed_ts_ms _event_tx_id_ db_shard_source_partition_", "1 5 shop 4 77 mine too")
		}
		if s.stored().State().Schema.HasField("_event_xmin_") {
			t.Errorf("the columns are %s", s.stored().State().Schema)
		}
	})
}

func TestATableKeepsItsFormat(t *testing.T) {
	for made, then := range map[ingest.Format]ingest.Format{ingest.Iceberg: ingest.Hudi, ingest.Hudi: ingest.Iceberg} {
		atSite(t, 1, func(s *site) {
			s.settings.Table.Format = made
			s.land(event("c", 1, "a", lsn(1)))
			s.settings.Table.Format = then
			s.post(event("c", 2, "a", lsn(2)))
			s.mentions(fmt.Sprint(s.once()), "table.format is "+then.Name(), "exists in the format "+made.Name())
			s.expect(s.committed(), "id", "1")
		})
	}
}
