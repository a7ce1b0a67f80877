// Package query answers SQL over tarn's tables.
//
// A query is one read-only statement that passed the allow-list in check.go.
// Each table that it names is pinned once, before it starts, so all its scans
// of that table see the same instant.
package query

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/unit"
)

// Namespace may qualify a table's name.
const Namespace = "tarn"

// Tables are the tables that queries can read.
type Tables interface {
	Names(ctx context.Context) ([]string, error)
	// View returns the table at this instant. Its files must outlive the query.
	View(ctx context.Context, name string) (*table.View, error)
}

// Settings are the configuration's `query` section.
type Settings struct {
	Timeout unit.Duration `yaml:"timeout"`
	// MaxResultSize bounds the memory that one result takes.
	MaxResultSize unit.Bytes `yaml:"max_result_size"`
}

// DefaultSettings returns the settings of an empty configuration.
func DefaultSettings() Settings {
	return Settings{Timeout: unit.Duration(time.Minute), MaxResultSize: 256 << 20}
}

// Options configure an Engine. A setting that is not positive takes its default.
type Options struct {
	Settings
	MemoryBytes int64    // For DuckDB's joins, sorts and aggregates.
	TempDir     string   // Where those spill.
	ReadDirs    []string // Hold every file of every table.
}

// Result is a query's whole answer.
type Result struct {
	Columns []duck.Column
	Rows    [][]any // Nil, or the Go type that the column's Kind names.

	Tables    []string // Those that the query named.
	TableRows int64    // Their live rows.
	// FilesRead counts those of their data files that DuckDB was given, and FilesSkipped the others.
	FilesRead, FilesSkipped int
}

// Engine runs queries, any number at once.
type Engine struct {
	tables  Tables
	options Options

	closing context.Context // Ends when Close is called.
	close   context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	db *duck.DB // Opened by the first query, so that a node that only ingests pays nothing.
}

// New returns an engine over tables.
func New(tables Tables, o Options) *Engine {
	if o.Timeout <= 0 {
		o.Timeout = DefaultSettings().Timeout
	}
	if o.MaxResultSize <= 0 {
		o.MaxResultSize = DefaultSettings().MaxResultSize
	}
	e := &Engine{tables: tables, options: o}
	e.closing, e.close = context.WithCancel(context.Background())
	return e
}

// Close cancels the running queries, waits for them, and frees DuckDB.
func (e *Engine) Close() {
	e.mu.Lock()
	e.close()
	db := e.db
	e.db = nil
	e.mu.Unlock()
	e.running.Wait()
	if db != nil {
		db.Close()
	}
}

// Query runs one statement. Every error is an *Error.
func (e *Engine) Query(ctx context.Context, sql string) (*Result, error) {
	db, err := e.enter()
	if err != nil {
		return nil, e.classify(ctx, err)
	}
	defer e.running.Done()
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(e.options.Timeout), errTimeout)
	defer cancel()
	defer context.AfterFunc(e.closing, cancel)()

	result, err := e.run(ctx, db, sql)
	if err != nil {
		return nil, e.classify(ctx, err)
	}
	return result, nil
}

func (e *Engine) enter() (*duck.DB, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.closing.Err(); err != nil {
		return nil, err
	}
	if e.db == nil {
		o := e.options
		db, err := duck.Open(duck.Options{Namespace: Namespace, MemoryBytes: o.MemoryBytes, TempDir: o.TempDir, ReadDirs: o.ReadDirs})
		if err != nil {
			return nil, err
		}
		e.db = db
	}
	e.running.Add(1)
	return e.db, nil
}

func (e *Engine) run(ctx context.Context, db *duck.DB, sql string) (*Result, error) {
	session, err := db.Session(ctx)
	if err != nil {
		return nil, err
	}
	pinned := &pinned{}
	defer pinned.release()
	defer session.Release()
	statement, err := check(session, sql)
	if err != nil {
		return nil, err
	}
	if err := e.pin(ctx, pinned, session, statement, Request{SQL: sql, User: access.Anyone()}); err != nil {
		return nil, err
	}
	stats, counts := pinned.stats, statement.onlyCounts()
	result := &Result{Tables: stats.Tables, TableRows: stats.TableRows, FilesRead: stats.SegmentsRead, FilesSkipped: stats.Segments - stats.SegmentsRead}
	rows, err := session.Query(sql)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	result.Columns = rows.Columns
	for budget := int64(e.options.MaxResultSize); ; {
		chunk, err := rows.Next(&budget)
		if err = errors.Join(err, ctx.Err()); err != nil || len(chunk) == 0 {
			return result, err
		}
		if counts {
			for i := range chunk[0] {
				chunk[0][i] = result.TableRows
			}
		}
		result.Rows = append(result.Rows, chunk...)
	}
}
