package ingest_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
)

// The model shares no code with ingest, and none of its rules: it knows the database's own clock.

type simPlace struct {
	partition int
	offset    int64
}

var simColumns = []string{"_source_partition", "_source_offset", "id", "c0", "c1", "c2", "c3"}

// expected returns the rows that the log makes up to next, without the records in open.
func (d *simDatabase) expected(next []int64, open map[simPlace]bool) []string {
	var places []simPlace
	latest, truncated := map[int]simPlace{}, 0
	for partition, end := range next {
		for offset, r := range d.records[partition][:end] {
			switch at := (simPlace{partition, int64(offset)}); {
			case r.version == 0 || open[at]:
			case r.op == 't':
				truncated = max(truncated, r.version)
			default:
				places = append(places, at)
				if last, ok := latest[r.id]; !ok || r.version >= d.at(last).version {
					latest[r.id] = at
				}
			}
		}
	}
	rows := []string{}
	for _, at := range places {
		if r := d.at(at); !d.keyed || latest[r.id] == at && r.cells != nil && r.version > truncated {
			cells := slices.Concat(r.cells, slices.Repeat([]string{"NULL"}, simMaxColumns-len(r.cells)))
			rows = append(rows, fmt.Sprint(at.partition, " ", at.offset, " ", r.id, " ", strings.Join(cells, " ")))
		}
	}
	slices.Sort(rows)
	return rows
}

func (d *simDatabase) at(p simPlace) simRecord { return d.records[p.partition][p.offset] }

// undecodable reports whether a record must be an open letter. One whose schema came late may be.
func (d *simDatabase) undecodable(r simRecord) bool {
	return r.op == simGarbage || r.late && d.registry.lookUp(r.schema).missing
}

// checkOutcomes compares a partition's ledger with its records.
func (d *simDatabase) checkOutcomes(partition int, got commit.Partition, open map[simPlace]bool) error {
	var want commit.Outcomes
	newest := map[int]int{}
	for offset, r := range d.records[partition][:got.Next] {
		isOpen := open[simPlace{partition, int64(offset)}]
		switch {
		case isOpen != d.undecodable(r) && (!isOpen || !r.late):
			return fmt.Errorf("letters differ: partition %d offset %d (op %c) open: %t", partition, offset, r.op, isOpen)
		case isOpen:
			want.DeadLettered++
		case r.op == simAborted:
			want.Absent++
		case r.op == simMarker || r.op == simEcho:
			want.Control++
		case d.keyed && r.version < newest[r.id]:
			want.Stale++
		default:
			newest[r.id] = r.version
			want.Applied++
		}
	}
	// Whether a change is applied and then replaced, or stale, depends on when a truncate or a letter overtakes it.
	if d.keyed && (d.truncates || d.lateSchemas) {
		want.Applied, want.Stale = want.Applied+want.Stale-got.Stale, got.Stale
	}
	if got.Start != 0 || got.Outcomes != want {
		return fmt.Errorf("outcomes differ in partition %d:\n got %+v\nwant %+v", partition, got, want)
	}
	return nil
}

// checkCommitted holds the lake to promises 1 and 3, reading it as a new process would. It returns the ledger's offsets.
func (s *simulation) checkCommitted() (next []int64, _ error) {
	if s.hasHudi {
		if t, err := s.observer().Lake.Load(s.ctx, topic); err != nil || t.State().Version == "" && s.reached == nil {
			return nil, err
		}
	} else if err := s.checkHistory(); err != nil || len(s.world.Versions(topic)) == 0 {
		return nil, err
	}
	in, err := s.observer().Inspect(s.ctx, topic)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	open, letters := map[simPlace]bool{}, int64(0)
	err = in.OpenLetters(s.ctx, func(l *deadletter.Letter) error {
		open[simPlace{int(l.Partition), l.Offset}], letters = true, letters+1
		return nil
	})
	if err != nil {
		return nil, err
	}
	if counted := in.Ledger.Outcomes().DeadLettered; letters != counted {
		return nil, fmt.Errorf("letters differ: the ledger counts %d, and %d are open: %v", counted, letters, open)
	}
	for _, p := range in.Ledger.Partitions {
		next = append(next, p.Next)
	}
	for i, offset := range s.reached {
		if next[i] < offset {
			return nil, fmt.Errorf("a commit undid another: partition %d went from offset %d back to %d", i, offset, next[i])
		}
	}
	if s.hasHudi {
		s.reached = next
	}
	rows, err := storedRows(s.ctx, in.Table, simColumns...)
	if err == nil {
		err = sameRows("committed", rows, s.db.expected(next, open))
	}
	for i := 0; i < len(next) && err == nil; i++ {
		err = s.db.checkOutcomes(i, in.Ledger.Partitions[i], open)
	}
	return next, err
}

// checkHistory finds a commit that undid another. Only a rollback, which adds no snapshot, may take offsets back,
// and a reingest that overtakes another node.
func (s *simulation) checkHistory() error {
	var before commit.Ledger
	known := map[int64]bool{}
	for _, version := range s.world.Versions(topic) {
		snapshot := version.CurrentSnapshot()
		if !hasLedger(snapshot) {
			continue
		}
		now, err := commit.ReadLedger(&lake.State{Ledger: snapshot.Summary.Properties["tarn.ledger"]})
		if err != nil {
			return err
		}
		for i, p := range before.Partitions {
			shard := i % len(now.Letters.ByShard())
			overtaken := s.peer != nil && now.Letters.ByShard()[shard].Generation != before.Letters.ByShard()[shard].Generation && now.Letters.ByShard()[shard].Generation != ""
			if !known[snapshot.SnapshotID] && !overtaken && now.Partitions[i].Next < p.Next {
				return fmt.Errorf("a commit undid another: partition %d went from offset %d back to %d", i, p.Next, now.Partitions[i].Next)
			}
		}
		before, known[snapshot.SnapshotID] = now, true
	}
	return nil
}

// checkSnapshots finds a file that was deleted although a snapshot names it.
func (s *simulation) checkSnapshots() error {
	if len(s.world.Versions(topic)) == 0 {
		return nil
	}
	files, paths := store.IO(s.ctx, s.world.Catalog(nil).Files), s.world.Disk.Paths()
	for _, snapshot := range s.metadata().Snapshots() {
		manifests, err := snapshot.Manifests(files)
		if err != nil {
			return err
		}
		for _, m := range manifests {
			for entry, err := range m.Entries(files, true) {
				if err != nil {
					return err
				}
				if path := store.Path(entry.DataFile().FilePath()); !slices.Contains(paths, path) {
					return fmt.Errorf("snapshot %d has lost its file %s", snapshot.SequenceNumber, path)
				}
			}
		}
	}
	return nil
}

// checkHot holds what a query sees to promise 5. Only the product knows which late records it has set aside, so it needs a seed without any.
func (s *simulation) checkHot() error {
	status, err := s.node.table()
	if err != nil || s.db.lateSchemas || status.State != ingest.Running || len(status.Partitions) == 0 {
		return err
	}
	next, rows := make([]int64, len(s.db.records)), []string{}
	for _, p := range status.Partitions {
		if s.feeds(int(p.Partition)) {
			next[p.Partition] = p.NextOffset
		}
	}
	for shard := range max(s.settings.Table.Shards, 1) {
		if !s.feeds(shard) {
			continue
		}
		view, err := s.node.View(s.ctx, topic, shard)
		if err != nil {
			return err
		}
		columns := slices.DeleteFunc(slices.Clone(simColumns), func(name string) bool { return !view.Schema.HasField(name) })
		for _, row := range s.rowsOf(view, columns...) {
			rows = append(rows, row+strings.Repeat(" NULL", len(simColumns)-len(columns)))
		}
	}
	slices.Sort(rows)
	return sameRows("hot", rows, s.db.expected(next, nil))
}

// checkErrorsTable reads the errors table as any engine would. It is for the end, when only garbage is left in it.
func (s *simulation) checkErrorsTable() error {
	table, err := s.world.Lake(nil).Load(s.ctx, "main_errors")
	if err != nil {
		return err
	}
	rows, err := storedRows(s.ctx, table, "status", "_source_partition", "_source_offset", "raw_key", "raw_value")
	if err != nil {
		return err
	}
	want := []string{}
	for partition, records := range s.db.records {
		for offset, r := range records {
			if r.op == simGarbage {
				want = append(want, fmt.Sprint("open ", partition, " ", offset, " ", binaryText(r.key), " ", binaryText(r.value)))
			}
		}
	}
	slices.Sort(want)
	return sameRows("errors table", slices.DeleteFunc(rows, func(row string) bool { return !strings.HasPrefix(row, "open ") }), want)
}

func binaryText(value string) string {
	column := record.NewColumn(arrow.BinaryTypes.Binary)
	if value == "" {
		column.AppendNull()
	} else {
		column.AppendString(value)
	}
	return record.Text(column.Finish(), 0)
}

func sameRows(what string, got, want []string) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s rows differ:\n got %q\nwant %q", what, got, want)
	}
	return nil
}

// storedRows returns the live rows in a table's files, sorted. A column that the table lacks is NULL.
func storedRows(ctx context.Context, table lake.Table, columns ...string) ([]string, error) {
	deleted, err := table.ReadDeletes(ctx)
	rows := []string{}
	for _, file := range table.State().Data {
		if err != nil {
			break
		}
		fields := slices.DeleteFunc(table.State().Schema.Fields(), func(f arrow.Field) bool { return !slices.Contains(columns, f.Name) })
		position := 0
		err = table.Read(ctx, file, fields, func(arrays []arrow.Array) error {
			for i := range arrays[0].Len() {
				cells := slices.Repeat([]string{"NULL"}, len(columns))
				for at, f := range fields {
					cells[slices.Index(columns, f.Name)] = record.Text(arrays[at], i)
				}
				if !deleted[file.Location].Has(position) {
					rows = append(rows, strings.Join(cells, " "))
				}
				position++
			}
			return nil
		})
	}
	slices.Sort(rows)
	return rows, err
}
