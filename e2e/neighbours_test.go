//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/sandbox"
)

func TestSparkBesideTarnOnPostgres(t *testing.T) {
	newPostgresLake(t).checkNeighbour(layout{2, []string{"flag"}})
}

func TestSparkBesideTarnOnREST(t *testing.T) {
	newRESTLake(t).checkNeighbour(layout{3, []string{"flag"}})
}

// A neighbour is Spark at work on a table that tarn feeds.
type neighbour struct {
	*lake
	stream *stream
	node   *process
	// While this is set the load only inserts, and so cannot conflict with a rewrite.
	gentle atomic.Bool
}

const (
	rewriteData    = "rewrite_data_files(table => '$.things', options => map('rewrite-all', 'true'))"
	rewriteDeletes = "rewrite_position_delete_files(table => '$.things', options => map('rewrite-all', 'true'))"
)

func (l *lake) checkNeighbour(y layout) {
	t := l.t
	s := newStream(l.site, "things", commonColumns)
	n := &neighbour{lake: l, stream: s}
	restart := func(settings string, lines ...string) {
		if n.node != nil {
			l.terminate(n.node)
		}
		l.feed(map[string]string{s.name: y.String() + ", " + settings}, lines...)
		n.node = l.run()
	}
	restart("commit: {interval: 1h}, compact: {enabled: false}")
	must(t, s.change(200, 0, 0))
	l.settle(n.node, s)

	// tarn holds deletes from files that Spark replaces.
	must(t, s.change(5, 20, 5))
	l.await(n.node, s)
	n.land(rewriteData, "rewritten_data_files_count")
	// The commit that finds this out does not land, and says so. tarn then reads those records again.
	if _, err := output(tarnPath, "commit", "-c", l.configPath); err != nil && !strings.Contains(err.Error(), "changed by another writer") {
		t.Fatal(err)
	}
	must(t, n.node.await(func() error {
		_, err := output(tarnPath, "commit", "-c", l.configPath)
		return errors.Join(err, l.comparePyiceberg(s, false))
	}))
	l.agree(false, s)

	restart("commit: {interval: 1s}, compact: {enabled: false}")
	stopLoad := n.load()
	n.awaitCommit()
	if y.version == 2 {
		n.land(rewriteDeletes, "rewritten_delete_files_count")
	} else { // Spark leaves deletion vectors as they are.
		n.insist("CALL tarn.system." + rewriteDeletes)
	}
	n.land(rewriteData, "rewritten_data_files_count")
	// Spark leaves a lone manifest alone, unless it is too large.
	n.insist("ALTER TABLE $.things SET TBLPROPERTIES ('commit.manifest.target-size-bytes' = '4096')")
	n.awaitCommit()
	// Any commit may replace a manifest, so this lands only between two of them.
	l.tarn("pause")
	n.land("rewrite_manifests('$.things')", "rewritten_manifests_count")
	l.tarn("resume")
	n.awaitCommit()
	n.land("expire_snapshots(table => '$.things', older_than => TIMESTAMP '2200-01-01')", "deleted_data_files_count")
	n.awaitCommit()
	must(t, stopLoad())
	l.settle(n.node, s)
	l.agree(false, s)
	l.verify(s)

	// From here on tarn compacts too.
	restart("commit: {interval: 300ms}")
	stopLoad = n.load()
	n.insist("ALTER TABLE $.things ADD COLUMN _note string")
	n.awaitCommit()
	n.insist("ALTER TABLE $.things CREATE TAG audit")
	tagged := s.table()
	tagged.Rows = l.spark("SELECT * FROM $.things VERSION AS OF 'audit'")
	n.awaitCommit()
	back := l.describe(s.name).Current
	n.awaitCommit()
	n.insist(fmt.Sprintf("CALL tarn.system.rollback_to_snapshot('$.things', %d)", back))
	n.awaitCommit()
	must(t, stopLoad())
	l.settle(n.node, s)

	restart("retain: {age: 1s, snapshots: 1, grace: 1s}", "query: {timeout: 5s}")
	doomed := l.describe(s.name).ManifestList
	must(t, s.change(5, 20, 5))
	l.settle(n.node, s)
	must(t, n.node.await(func() error {
		l.tarn("compact")
		return l.store.lacks(doomed)
	}))
	l.terminate(n.node)
	// Whatever Spark takes for an orphan is gone before the last comparison.
	stray := l.describe(s.name).Location + "/data/stray.parquet"
	l.store.touch(stray)
	orphans, err := spark.ask(map[string]any{"orphans": "tarn." + l.namespace + ".things"})
	must(t, err)
	if !slices.ContainsFunc(orphans, func(row sandbox.Row) bool { return row["location"] == stray }) {
		t.Errorf("Spark did not find %s, but only %v", stray, orphans)
	}
	must(t, tagged.Compare(l.spark("SELECT * FROM $.things VERSION AS OF 'audit'")))
	l.spark("SELECT _note FROM $.things")
	l.agree(true, s)
	l.verify(s)
}

func (n *neighbour) load() (stop func() error) {
	return steadily(n.t, func() error {
		if n.gentle.Load() {
			return n.stream.change(1, 0, 0)
		}
		return n.stream.change(1, 2, 1)
	})
}

// awaitCommit waits until tarn has committed on top of whatever is in the table.
func (n *neighbour) awaitCommit() {
	n.t.Helper()
	was := n.describe(n.stream.name).Current
	must(n.t, n.node.await(func() error {
		if n.describe(n.stream.name).Current == was {
			return errors.New("no commit")
		}
		return nil
	}))
}

// insist runs a statement again while it loses to tarn's commits, with a gentler load after the first loss.
func (n *neighbour) insist(statement string) []sandbox.Row {
	n.t.Helper()
	defer n.gentle.Store(false)
	for deadline := time.Now().Add(patience); ; {
		rows, err := n.trySpark(statement)
		if err == nil {
			return rows
		}
		lost := strings.Contains(err.Error(), "CommitFailedException") || strings.Contains(err.Error(), "ValidationException")
		if !lost || time.Now().After(deadline) {
			n.t.Fatal(n.node.explain(err))
		}
		n.t.Logf("%.100s lost to a commit", statement)
		n.gentle.Store(true)
		n.awaitCommit()
	}
}

// land calls a procedure, and requires that it did something.
func (n *neighbour) land(procedure, count string) {
	n.t.Helper()
	if result := n.insist("CALL tarn.system." + procedure)[0]; number(n.t, result[count]) == 0 {
		n.t.Fatalf("%s did nothing: %v", procedure, result)
	}
}

func TestSparksOwnTableIsRefused(t *testing.T) {
	l := newPostgresLake(t)
	s := newStream(l.site, "things", commonColumns)
	must(t, s.change(5, 0, 0))
	l.spark("CREATE NAMESPACE $")
	l.spark("CREATE TABLE $.things USING iceberg AS SELECT 77L AS id")
	before := l.describe(s.name)
	l.feed(map[string]string{s.name: layout{3, byDayAndKey}.String()})
	_, err := output(tarnPath, "run", "--once", "--timeout", patience.String(), "-c", l.configPath)
	for _, want := range []string{"exit status 1", "things", "rows that tarn did not write", "table.name"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want a failure that says %q", err, want)
		}
	}
	if after := l.describe(s.name); after.MetadataFile != before.MetadataFile {
		t.Errorf("tarn changed the table from %+v to %+v", before, after)
	}
}
