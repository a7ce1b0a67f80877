//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/sandbox"
	"github.com/tarnstream/tarn/internal/sandbox/capture"
)

// Hudi's own readers: its bundle for Spark 3.5, and its Python package.
var (
	hudiSpark  = &engine{name: "Spark with Hudi", command: func() *exec.Cmd { return sparkCommand("hudi", "Reader") }}
	hudiPython = &engine{name: "hudi-rs", command: func() *exec.Cmd { return command(pythonPath, "-B", "scan_hudi.py") }}
)

func startHudiReaders(t *testing.T) { must(t, errors.Join(hudiSpark.use(nil), hudiPython.use(nil))) }

func (s *site) hudiPath(table string) string { return filepath.Join(s.dataDir, "warehouse", table) }

const shardSourceColumn = "db_shard_source_partition"

// asInHudi returns tables that may have the one column of Hudi's whose name does not mark it as such.
func asInHudi(tables []sandbox.Table) []sandbox.Table {
	tables = slices.Clone(tables)
	for i := range tables {
		tables[i].Dropped = append(slices.Clone(tables[i].Dropped), shardSourceColumn)
	}
	return tables
}

// compareHudi compares tables with what readers find in their folders.
func (s *site) compareHudi(tables []sandbox.Table, readers ...*engine) (all error) {
	for _, table := range tables {
		for _, reader := range readers {
			rows, err := reader.ask(map[string]any{"path": s.hudiPath(table.Name())})
			if err == nil {
				dropZones(table, rows)
				err = errors.Join(table.Compare(rows), checkRecordKeys(rows))
			}
			if err != nil {
				all = errors.Join(all, fmt.Errorf("%s: %w", reader.name, err))
			}
		}
	}
	return all
}

// dropZones takes the zone off the timestamps that have none in the source, which a Hudi table keeps as UTC.
func dropZones(table sandbox.Table, rows []sandbox.Row) {
	for _, row := range rows {
		for name, kind := range table.Columns {
			if text, ok := row[name].(string); ok && kind == sandbox.Timestamp {
				row[name] = strings.TrimSuffix(strings.TrimSuffix(text, "Z"), "+00:00")
			}
		}
	}
}

func checkRecordKeys(rows []sandbox.Row) error {
	seen := map[any]bool{}
	for _, row := range rows {
		key := row["_hoodie_record_key"]
		if key == nil || seen[key] || row["_hoodie_commit_time"] == nil {
			return fmt.Errorf("a row has no key of its own, or no commit time: %v", row)
		}
		seen[key] = true
	}
	return nil
}

// checkStreamerColumns requires every row of a capture's table to have Hudi Streamer's columns.
func (s *site) checkStreamerColumns(table string, postgres bool) {
	want := []string{"_change_operation_type", "_upstream_event_processed_ts_ms", shardSourceColumn, "_event_origin_ts_ms"}
	position := []string{"_event_bin_file", "_event_pos", "_event_row", "_event_seq"}
	if postgres {
		want, position = append(want, "_event_tx_id"), []string{"_event_lsn"}
	}
	rows, err := hudiPython.ask(map[string]any{"path": s.hudiPath(table)})
	must(s.t, err)
	for _, row := range rows {
		want := want
		if row["_change_operation_type"] != "r" { // A snapshot's read has no position of its own.
			want = slices.Concat(want, position)
		}
		_, hasXmin := row["_event_xmin"]
		if slices.ContainsFunc(want, func(name string) bool { return row[name] == nil }) || hasXmin != postgres || row[shardSourceColumn] != "shop" {
			s.t.Fatalf("%s lacks one of %q: %v", table, want, row)
		}
	}
}

// No other parallel test may use Hudi's readers.
func TestCapturesInHudi(t *testing.T) {
	t.Parallel()
	startHudiReaders(t)
	forCaptures(t, "*", capture.Avro, func(t *testing.T, c *capture.Capture) {
		name := filepath.Base(t.Name())
		pipeline, orders := capturePipeline+", table: {format: hudi}", "shop.public.orders"
		if strings.HasPrefix(name, "mysql") {
			orders = "shop.shop.orders"
		}
		// An order's status changes, so its row moves between partitions.
		if slices.Contains(c.Topics(), orders) {
			pipeline += fmt.Sprintf(", overrides: {%s: {table: {partition_by: [status]}}}", orders)
		}
		s := newEmbeddedSite(t, pipeline)
		must(t, c.Prepare(t.Context(), s.producer, s.registry))
		for step := len(c.Records)/4 + 1; c.Remaining() > 0; {
			must(t, c.ReplayNext(t.Context(), s.producer, step))
			s.inProcess("run", "--once")
		}
		tables := asInHudi(c.Tables)
		must(t, errors.Join(s.compareSQL(tables), s.compareHudi(tables, hudiPython, hudiSpark)))
		if letters := s.inProcess("errors", "list"); !strings.Contains(letters, "No dead letters") {
			t.Error(letters)
		}
		s.inProcess("verify")
		if !strings.HasSuffix(name, "-basic") {
			return
		}
		table := strings.ReplaceAll(orders, ".", "_")
		s.checkStreamerColumns(table, strings.HasPrefix(name, "postgres"))
		if folders, _ := filepath.Glob(s.hudiPath(table) + "/status=*"); len(folders) < 2 {
			t.Errorf("%s has the partitions %q", table, folders)
		}
	})
}

// timeline returns the instants of a table's completed commits.
func (s *site) timeline(table string) (completed []string) {
	entries, err := os.ReadDir(filepath.Join(s.hudiPath(table), ".hoodie"))
	must(s.t, err)
	for _, entry := range entries {
		if instant, ok := strings.CutSuffix(entry.Name(), ".commit"); ok {
			completed = append(completed, instant)
		}
	}
	return completed
}

// baseFiles returns the instant of each Parquet file that a reader could list.
func (s *site) baseFiles(table string) (instants []string) {
	must(s.t, filepath.WalkDir(s.hudiPath(table), func(_ string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case entry.Name() == ".hoodie":
			return fs.SkipDir
		}
		if name, ok := strings.CutSuffix(entry.Name(), ".parquet"); ok {
			instants = append(instants, name[strings.LastIndexByte(name, '_')+1:])
		}
		return nil
	}))
	return instants
}

// staging reports whether a commit has begun to write its files.
func (s *site) staging(table string) bool {
	staged, _ := os.ReadDir(filepath.Join(s.hudiPath(table), ".hoodie/.aux/tarn/staged"))
	return len(staged) > 0 && !s.publishing(table)
}

// publishing reports whether readers can list data files of a commit that has not completed.
func (s *site) publishing(table string) bool {
	files := s.baseFiles(table)
	completed := s.timeline(table)
	return len(files) > 0 && slices.Max(files) > slices.Max(completed)
}

func TestHudiKilledInMidCommit(t *testing.T) {
	const orders, kept = "shop_public_orders", 3
	t.Logf("-seed %d", *seed)
	startHudiReaders(t)
	s := newSite(t, "")
	pipeline := fmt.Sprintf(`source: {kafka: {topics: ["shop.public.*", ticks]}},
		table: {format: hudi, commit: {interval: 100ms}, retain: {snapshots: %d, grace: 0s}},
		overrides: {shop.public.orders: {table: {partition_by: [status]}}}`, kept)
	s.configure("", pipeline)
	// Files last as long as a query may. So the nodes have a short timeout, and the commands that read after them do not.
	launch := func() *process {
		s.configure("query: {timeout: 2s}", pipeline)
		defer s.configure("", pipeline)
		node := s.launch()
		s.awaitServing(node)
		return node
	}
	must(t, s.producer.CreateShopTopics(t.Context(), nil))
	shop, ticks := sandbox.NewShop(*seed, s.registry), newCounter(t, s)
	must(t, s.producer.Produce(t.Context(), append(shop.Snapshot(50, 500), ticks.next(10)...)...))
	must(t, s.launch("--once").wait())

	stopLoad := steadily(t, func() error {
		return s.producer.Produce(t.Context(), slices.Concat(shop.UpdateOrders(3), shop.Trade(1), ticks.next(2))...)
	})
	for kill, inside := range []func(string) bool{s.publishing, s.staging, s.publishing} {
		before := s.timeline(orders)
		node := launch()
		must(t, node.await(func() error {
			if slices.Max(s.timeline(orders)) == slices.Max(before) {
				return errors.New("nothing has been committed")
			}
			return nil
		}))
		node.killWhen(t, func() bool { return inside(orders) })
		// The readers must see the last commit, and nothing of the one that was cut short.
		readers := []*engine{hudiPython}
		if kill == 0 {
			readers = append(readers, hudiSpark)
		}
		s.checkSameAsSQL(orders, readers)
	}

	// What a killed node had yet to delete stays until it is old enough for an orphan, so the last node's own commit is followed.
	killed := slices.Max(s.baseFiles(orders))
	node := launch()
	var followed string
	var files int
	must(t, node.await(func() error {
		completed, instants := s.timeline(orders), s.baseFiles(orders)
		if newest := slices.Max(completed); followed == "" && newest > killed && slices.Contains(instants, newest) {
			followed = newest
		}
		left := len(slices.DeleteFunc(instants, func(instant string) bool { return instant != followed }))
		if files = max(files, left); left == files || slices.Contains(completed, followed) {
			return fmt.Errorf("commit %q is not archived and cleaned: %d of its %d files are left", followed, left, files)
		}
		return nil
	}))
	must(t, stopLoad())
	tables := asInHudi(append(shop.Tables(), ticks.table))
	must(t, node.await(func() error { return s.compareSQL(tables) }))
	s.terminate(node)
	must(t, errors.Join(s.compareSQL(tables), s.compareHudi(tables, hudiPython, hudiSpark)))
	s.checkVerified(tables)
	s.checkCheckpoint("ticks", fmt.Sprintf("ticks,0:%d,1:%[1]d", len(ticks.table.Rows)/2))

	s.inProcess("reingest", orders)
	s.inProcess("compact")
	must(t, s.compareHudi(tables, hudiPython))
	s.checkSameAsSQL(orders, []*engine{hudiSpark})
}

// checkSameAsSQL requires readers to find the rows that tarn does, which it tells by their offsets.
func (s *site) checkSameAsSQL(table string, readers []*engine) {
	s.t.Helper()
	places := func(rows []sandbox.Row, err error) (all []string) {
		must(s.t, err)
		for _, row := range rows {
			all = append(all, fmt.Sprint(row["id"], " ", row["_source_partition"], " ", row["_source_offset"]))
		}
		slices.Sort(all)
		return all
	}
	want := places(s.sql("SELECT id, _source_partition, _source_offset FROM " + table))
	for _, reader := range readers {
		if got := places(reader.ask(map[string]any{"path": s.hudiPath(table)})); !slices.Equal(got, want) || len(want) == 0 {
			s.t.Fatalf("%s finds %d rows in %s, which are not the %d that tarn finds", reader.name, len(got), table, len(want))
		}
	}
}

func (s *site) checkCheckpoint(table, want string) {
	completed := s.timeline(table)
	text, err := os.ReadFile(filepath.Join(s.hudiPath(table), ".hoodie", slices.Max(completed)+".commit"))
	var commit struct{ ExtraMetadata map[string]string }
	must(s.t, errors.Join(err, json.Unmarshal(text, &commit)))
	if got := commit.ExtraMetadata["deltastreamer.checkpoint.key"]; got != want {
		s.t.Errorf("the checkpoint of %s is %q, want %q", table, got, want)
	}
}
