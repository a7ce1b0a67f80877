//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// A lake is a site whose tables Spark and pyiceberg can reach.
type lake struct {
	*site
	store     *minio    // Nil for local files.
	db        *postgres // Nil unless it holds the catalog.
	namespace string
	catalog   string // The line of the configuration.
}

const catalogSecret = "catalog-secret"

const anyTopic = `source: {kafka: {topics: ["*"]}}`

// newLocalLake has the default catalog and store.
func newLocalLake(t *testing.T) *lake {
	l := &lake{site: newSite(t, anyTopic), namespace: "tarn"}
	db := filepath.Join(l.dataDir, "catalog.db")
	must(t, spark.use(map[string]string{"type": "jdbc", "uri": "jdbc:sqlite:" + db, "warehouse": l.dataDir, "cache-enabled": "false"}))
	must(t, pyiceberg.use(map[string]string{"type": "sql", "uri": "sqlite:///" + db}))
	return l
}

// withPassword lets clients in over TCP, and returns the database's URL less its scheme.
func (db *postgres) withPassword() string {
	db.sql("ALTER USER postgres PASSWORD '" + catalogSecret + "'")
	return "://" + net.JoinHostPort(db.host, db.port) + "/shop?user=postgres&password=" + catalogSecret
}

func newPostgresLake(t *testing.T) *lake { return newPostgresLakeAt(newSite(t, anyTopic)) }

func newPostgresLakeAt(s *site) *lake {
	l := &lake{site: s, store: startMinio(s.t), db: startPostgres(s.t), namespace: "landed"}
	at := l.db.withPassword()
	l.connect("sql", "postgres"+at,
		map[string]string{"type": "jdbc", "uri": "jdbc:postgresql" + at}, map[string]string{"type": "sql", "uri": "postgresql+psycopg2" + at, "pool_pre_ping": "true"})
	return l
}

func newRESTLake(t *testing.T) *lake {
	l := &lake{site: newSite(t, anyTopic), store: startMinio(t), namespace: "landed"}
	addrs, err := freeAddrs(1)
	must(t, err)
	_, port, _ := strings.Cut(addrs[0], ":")
	args := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir=" + l.dir, "Catalog", port,
		"uri=jdbc:sqlite:" + filepath.Join(l.dir, "rest.db"), "clients=1", "jdbc.schema-version=V1"}
	for key, value := range l.store.properties() {
		args = append(args, key+"="+value)
	}
	server, err := startCommand(filepath.Join(l.dir, "rest.log"), java("rest", args...))
	must(t, err)
	t.Cleanup(server.kill)
	uri := "http://" + addrs[0]
	l.connect("rest", uri, map[string]string{"type": "rest", "uri": uri}, map[string]string{"type": "rest", "uri": uri})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, uri+"/v1/config", nil)
	must(t, err)
	must(t, server.await(func() error {
		_, err := send(request)
		return err
	}))
	return l
}

func catalogLine(kind, uri, namespace string, store *minio) string {
	return fmt.Sprintf(`catalog: {type: %s, uri: %q, warehouse: "s3://lake/", namespace: %s,
  s3: {endpoint: "http://%s", region: %s, path_style: true, access_key_id: %s, secret_access_key: %s}}`,
		kind, uri, namespace, store.addr, s3Region, s3Key, s3Secret)
}

func (l *lake) connect(kind, uri string, forSpark, forPyiceberg map[string]string) {
	l.catalog = catalogLine(kind, uri, l.namespace, l.store)
	maps.Copy(forSpark, l.store.properties())
	maps.Copy(forPyiceberg, l.store.properties())
	forSpark["cache-enabled"] = "false"
	must(l.t, errors.Join(spark.use(forSpark), pyiceberg.use(forPyiceberg)))
}

// feed configures a table for each topic. Its settings are the inside of a YAML flow mapping.
func (l *lake) feed(tables map[string]string, lines ...string) {
	var overrides []string
	for name, settings := range tables {
		overrides = append(overrides, fmt.Sprintf("%s: {table: {%s}}", name, settings))
	}
	l.configure(strings.Join(append(lines, l.catalog), "\n"), fmt.Sprintf("source: {kafka: {topics: [%s]}}, overrides: {%s}",
		strings.Join(slices.Sorted(maps.Keys(tables)), ", "), strings.Join(overrides, ", ")))
}

// run starts a node, and waits until it serves.
func (l *lake) run() *process {
	l.t.Helper()
	node := l.launch()
	l.awaitServing(node)
	return node
}

// await waits until the node's queries show what the sources hold.
func (l *lake) await(node *process, streams ...*stream) {
	l.t.Helper()
	for _, s := range streams {
		must(l.t, node.await(func() error { return l.compareSQL([]sandbox.Table{s.table()}) }))
	}
}

// settle waits until all that the sources hold is committed.
func (l *lake) settle(node *process, streams ...*stream) {
	l.t.Helper()
	l.await(node, streams...)
	l.tarn("commit")
}

// trySpark runs a statement, in which $ stands for the namespace.
func (l *lake) trySpark(format string, args ...any) ([]sandbox.Row, error) {
	return spark.ask(map[string]any{"sql": fmt.Sprintf(strings.ReplaceAll(format, "$", "tarn."+l.namespace), args...)})
}

func (l *lake) spark(format string, args ...any) []sandbox.Row {
	l.t.Helper()
	rows, err := l.trySpark(format, args...)
	must(l.t, err)
	return rows
}

// described is a table's metadata as pyiceberg reads it.
type described struct {
	Version, PartitionFields, DataFiles  int
	Current                              int64
	Location, MetadataFile, ManifestList string
	DeleteFormats                        []string
	Properties                           map[string]string
}

func (l *lake) describe(name string) (d described) {
	l.t.Helper()
	rows, err := pyiceberg.ask(map[string]any{"describe": l.namespace + "." + name})
	must(l.t, err)
	data, err := json.Marshal(rows[0])
	must(l.t, errors.Join(err, json.Unmarshal(data, &d)))
	return d
}

func number(t *testing.T, value any) int64 {
	t.Helper()
	n, err := strconv.ParseInt(fmt.Sprint(value), 10, 64)
	must(t, err)
	return n
}

// agree requires tarn, Spark and pyiceberg to read what the sources hold. With filters, the last two also ask for each shape.
func (l *lake) agree(filters bool, streams ...*stream) {
	l.t.Helper()
	var group errgroup.Group
	for _, compare := range []func(*stream, bool) error{l.compareTarn, l.compareSpark, l.comparePyiceberg} {
		group.Go(func() (err error) {
			for _, s := range streams {
				err = errors.Join(err, compare(s, filters))
			}
			if err != nil {
				l.t.Error(err)
			}
			return err
		})
	}
	if group.Wait() != nil {
		l.t.FailNow()
	}
}

func (l *lake) compareTarn(s *stream, _ bool) error { return l.compareSQL([]sandbox.Table{s.table()}) }

func (l *lake) compareSpark(s *stream, filters bool) error {
	if slices.Contains(s.columns, timeColumn) {
		return nil
	}
	// One statement costs far less than one for each filter.
	scans := []string{fmt.Sprintf("SELECT -1 AS _shape, * FROM tarn.%s.%s", l.namespace, s.name)}
	for shape := 0; filters && shape < shapes; shape++ {
		var tests []string
		for _, c := range s.columns {
			if s.hardToPrune && c.kind == sandbox.UUID {
				c.name = "lower(" + c.name + ")" // Spark then tests the partition's value itself.
			}
			tests = append(tests, c.sparkTest(shape))
		}
		scans = append(scans, fmt.Sprintf("SELECT %d, * FROM tarn.%s.%s WHERE %s", shape, l.namespace, s.name, strings.Join(tests, " AND ")))
	}
	rows, err := l.trySpark("%s", strings.Join(scans, " UNION ALL "))
	if err != nil {
		return err
	}
	return compareShapes("Spark", s, filters, func(shape int) ([]sandbox.Row, error) {
		return slices.DeleteFunc(slices.Clone(rows), func(row sandbox.Row) bool { return fmt.Sprint(row["_shape"]) != strconv.Itoa(shape) }), nil
	})
}

func (l *lake) comparePyiceberg(s *stream, filters bool) error {
	return compareShapes("pyiceberg", s, filters, func(shape int) ([]sandbox.Row, error) {
		var equal sandbox.Row
		if shape >= 0 {
			equal = s.values(shape)
		}
		if s.hardToPrune {
			delete(equal, "ref")
			delete(equal, "ratio")
		}
		return pyiceberg.ask(map[string]any{"table": l.namespace + "." + s.name, "equal": equal})
	})
}

// compareShapes reads all the rows, as shape -1, and with filters those of each shape.
func compareShapes(reader string, s *stream, filters bool, read func(shape int) ([]sandbox.Row, error)) error {
	for shape := -1; shape < 0 || filters && shape < shapes; shape++ {
		want, what := s.table(), "every row"
		if shape >= 0 {
			want, what = s.table(shape), fmt.Sprint(s.values(shape))
		}
		rows, err := read(shape)
		if err == nil {
			err = want.Compare(rows)
		}
		if err == nil && len(rows) == 0 {
			err = errors.New("the source has no such row, so this shows nothing")
		}
		if err != nil {
			return fmt.Errorf("%s, asked for %s: %w", reader, what, err)
		}
	}
	return nil
}

// verify requires tarn verify to vouch for every row of the sources.
func (l *lake) verify(streams ...*stream) {
	l.t.Helper()
	var tables []sandbox.Table
	for _, s := range streams {
		tables = append(tables, s.table())
	}
	l.checkVerified(tables)
}
