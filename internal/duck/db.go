// Package duck runs SQL in an embedded DuckDB over Parquet files and Arrow
// batches. It is the only package that uses cgo.
//
// A Session has a catalog to itself, in which each bound table is a view of
// one Table. So a query sees exactly the tables that were bound for it,
// whatever other sessions bind meanwhile. DuckDB can reach no file outside the
// listed directories, but inside them it can read and write: the caller must
// check untrusted SQL, on the tree that Session.Parse returns.
package duck

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	b "github.com/duckdb/duckdb-go-bindings"
)

// maxIdleSessions bounds the sessions, and so the views, kept for reuse.
const maxIdleSessions = 64

// Options configure a DB.
type Options struct {
	Namespace   string   // May qualify the name of a bound table.
	MemoryBytes int64    // Zero leaves DuckDB's default.
	TempDir     string   // Where large queries spill; if empty, they fail instead.
	SpillBytes  int64    // Bounds what TempDir holds. Zero leaves DuckDB's default.
	ReadDirs    []string // Hold every file of every table.
	// OnCaller runs each statement on its caller's thread alone, which suits many small ones.
	OnCaller bool
}

// DB is one DuckDB instance. It is safe for concurrent use.
type DB struct {
	db        b.Database
	namespace string
	lastID    atomic.Int64
	bindings  sync.Map // From a view's slot number to its *binding, while a query runs.

	crew        crew
	trees       trees
	macroCopies atomic.Pointer[map[string]int]

	mu   sync.Mutex
	idle []*Session
}

// Open starts DuckDB in memory and confines it.
func Open(o Options) (*DB, error) {
	var config b.Config
	if b.CreateConfig(&config) == b.StateError {
		return nil, errors.New("start DuckDB: out of memory")
	}
	defer b.DestroyConfig(&config)
	threads := runtime.GOMAXPROCS(0)
	if o.OnCaller {
		threads = 1
	}
	for name, value := range startSettings(o, threads) {
		if b.SetConfig(config, name, value) == b.StateError {
			return nil, fmt.Errorf("start DuckDB: it refuses %s=%s", name, value)
		}
	}
	db := &DB{namespace: o.Namespace}
	var message string
	if b.OpenExt(":memory:", &db.db, config, &message) == b.StateError {
		return nil, fmt.Errorf("start DuckDB: %s", message)
	}
	db.crew.db, db.crew.size = db.db, threads-1
	if err := db.setUp(o); err != nil {
		db.Close()
		return nil, fmt.Errorf("start DuckDB: %w", err)
	}
	return db, nil
}

func startSettings(o Options, threads int) map[string]string {
	settings := map[string]string{
		"autoinstall_known_extensions": "false",
		"autoload_known_extensions":    "false",
		"temp_directory":               o.TempDir,
		// So DuckDB starts none: see crew.
		"threads": strconv.Itoa(threads), "external_threads": strconv.Itoa(threads),
		// The operating system already caches local files.
		"enable_external_file_cache": "false",
		// Handing local reads to other threads costs more than it hides.
		"async_threads": "0",
		// As a CTE, an EXISTS joins the reordering. Views have no statistics to guide that, and
		// it may then run on a whole table, before the joins that would have left a few rows.
		"delim_join_as_cte": "false",
		// One query that trips an assertion must not fail all later ones. Nothing is stored that it could damage.
		"disable_database_invalidation": "true",
	}
	if o.MemoryBytes > 0 {
		settings["memory_limit"] = fmt.Sprintf("%dB", o.MemoryBytes)
	}
	return settings
}

func (db *DB) setUp(o Options) error {
	var conn b.Connection
	if b.Connect(db.db, &conn) == b.StateError {
		return errors.New("cannot connect")
	}
	defer b.Disconnect(&conn)
	if err := registerFunctions(conn, db); err != nil {
		return err
	}
	if o.SpillBytes > 0 { // Given at the start, it is shown but not heeded.
		if err := exec(conn, fmt.Sprintf("SET max_temp_directory_size = '%dB'", o.SpillBytes)); err != nil {
			return err
		}
	}
	var dirs []string
	for _, dir := range o.ReadDirs {
		dir, err := filepath.Abs(dir)
		if err != nil {
			return err
		}
		dirs = append(dirs, dir, escapeGlob(dir))
	}
	return exec(conn, `
		SET GLOBAL TimeZone = 'UTC';
		SET GLOBAL Calendar = 'gregorian';
		SET GLOBAL parquet_metadata_cache = true;
		SET allowed_directories = `+quoteList(dirs)+`;
		SET enable_external_access = false;
		SET lock_configuration = true`)
}

// Close stops DuckDB. Every session must have been released.
func (db *DB) Close() {
	for _, s := range db.idle {
		s.close()
	}
	db.idle = nil
	db.crew.shifts.Wait()
	b.Close(&db.db)
}

func exec(conn b.Connection, sql string) error {
	var result b.Result
	defer b.DestroyResult(&result)
	if b.Query(conn, sql, &result) == b.StateError {
		return newError(b.ResultError(&result))
	}
	return nil
}
