// Package tpch turns TPC-H's tables into change streams that end in dbgen's
// data, and compares a node's answers to the 22 queries with plain DuckDB's.
package tpch

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unsafe"

	b "github.com/duckdb/duckdb-go-bindings"
)

// Pipeline is what a node's pipeline needs for Load, as the inside of a YAML flow mapping. It commits
// only when told to, and leaves the deleted rows in their files.
const Pipeline = `source: {kafka: {topics: ["shop.public.*"]}}, ` +
	`table: {name: "{last}", commit: {interval: 1h, rows: 1000000000, bytes: 64GiB}, compact: {enabled: false}}`

var tables = []struct {
	name string
	key  []string
}{
	{"region", []string{"r_regionkey"}},
	{"nation", []string{"n_nationkey"}},
	{"supplier", []string{"s_suppkey"}},
	{"customer", []string{"c_custkey"}},
	{"part", []string{"p_partkey"}},
	{"partsupp", []string{"ps_partkey", "ps_suppkey"}},
	{"orders", []string{"o_orderkey"}},
	{"lineitem", []string{"l_orderkey", "l_linenumber"}},
}

// Reference is plain DuckDB on the final data: a view for each table, of a Parquet file that DuckDB wrote.
type Reference struct {
	Queries []string // Query n is at n-1.

	dir  string
	db   b.Database
	conn b.Connection
}

// Generate writes the tables, at a scale factor, into dir. The caller closes the reference.
func Generate(dir string, scale float64) (*Reference, error) {
	r := &Reference{dir: dir}
	write, view := fmt.Sprintf("ATTACH ':memory:' AS generated; CALL dbgen(sf = %g, catalog = 'generated');", scale), ""
	for _, t := range tables {
		write += fmt.Sprintf("COPY generated.%s TO %s (FORMAT parquet, COMPRESSION zstd);", t.name, r.file(t.name))
		view += fmt.Sprintf("CREATE VIEW %s AS FROM read_parquet(%s);", t.name, r.file(t.name))
	}
	err := r.open()
	if err == nil {
		err = r.Run(write + "DETACH generated; SET parquet_metadata_cache = true;" + view)
	}
	if err == nil {
		var rows [][]string
		rows, err = r.Texts("SELECT query FROM tpch_queries() ORDER BY query_nr")
		for _, row := range rows {
			r.Queries = append(r.Queries, row[0])
		}
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("generate TPC-H: %w", err)
	}
	return r, nil
}

func (r *Reference) open() error {
	var config b.Config
	if b.CreateConfig(&config) == b.StateError {
		return errors.New("out of memory")
	}
	defer b.DestroyConfig(&config)
	for name, value := range map[string]string{
		"autoinstall_known_extensions": "false", "autoload_known_extensions": "false", "temp_directory": filepath.Join(r.dir, "spill"),
	} {
		if b.SetConfig(config, name, value) == b.StateError {
			return fmt.Errorf("DuckDB refuses %s=%s", name, value)
		}
	}
	var message string
	if b.OpenExt(":memory:", &r.db, config, &message) == b.StateError || b.Connect(r.db, &r.conn) == b.StateError {
		return fmt.Errorf("start DuckDB: %s", message)
	}
	return nil
}

// Close stops DuckDB, and leaves the files.
func (r *Reference) Close() {
	b.Disconnect(&r.conn)
	b.Close(&r.db)
}

func (r *Reference) file(table string) string { return quote(filepath.Join(r.dir, table+".parquet")) }

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

// Run computes the whole results of some statements, and drops them.
func (r *Reference) Run(sql string) error {
	var result b.Result
	defer b.DestroyResult(&result)
	if b.Query(r.conn, sql, &result) == b.StateError {
		return errors.New(b.ResultError(&result))
	}
	return nil
}

// Texts returns a query's rows, with each value as DuckDB casts it to text, or "NULL".
func (r *Reference) Texts(sql string) (rows [][]string, _ error) {
	err := r.scan("SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM query("+quote(sql)+")", func(c chunk) error {
		for i := range c.rows {
			row := make([]string, len(c.columns))
			for j := range row {
				row[j] = c.text(j, i)
			}
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}

// A chunk is some rows without nulls, in DuckDB's memory.
type chunk struct {
	rows    int
	columns []unsafe.Pointer
}

func (c chunk) number(column, row int) int64 {
	return unsafe.Slice((*int64)(c.columns[column]), c.rows)[row]
}

func (c chunk) text(column, row int) string {
	return b.StringTData(&unsafe.Slice((*b.StringT)(c.columns[column]), c.rows)[row])
}

func (r *Reference) scan(sql string, visit func(chunk) error) error {
	var result b.Result
	defer b.DestroyResult(&result)
	if b.Query(r.conn, sql, &result) == b.StateError {
		return errors.New(b.ResultError(&result))
	}
	for fetched := b.FetchChunk(result); fetched.Ptr != nil; fetched = b.FetchChunk(result) {
		c := chunk{rows: int(b.DataChunkGetSize(fetched))}
		for i := range b.DataChunkGetColumnCount(fetched) {
			c.columns = append(c.columns, b.VectorGetData(b.DataChunkGetVector(fetched, i)))
		}
		err := visit(c)
		if b.DestroyDataChunk(&fetched); err != nil {
			return err
		}
	}
	return nil
}
