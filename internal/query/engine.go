// Package query answers SQL over tarn's tables.
//
// A query is one read-only statement that passed the allow-list in check.go.
// Each table that it names is pinned once, before it starts, so all its scans
// of that table see the same instant.
package query

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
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
	var releases []func()
	defer func() {
		session.Release()
		for _, release := range releases {
			release()
		}
	}()
	statement, err := check(session, sql)
	if err != nil {
		return nil, err
	}
	result := &Result{}
	if result.Tables, err = e.resolve(ctx, statement.tables); err != nil {
		return nil, err
	}
	views := make([]*table.View, len(result.Tables))
	for i, name := range result.Tables {
		if views[i], err = e.tables.View(ctx, name); err != nil {
			return nil, fmt.Errorf("table %q: %w", name, err)
		}
		result.TableRows += views[i].Rows()
		result.FilesSkipped += len(views[i].Files)
	}
	// DuckDB still runs a bare count, over no rows, to give it its names and its errors.
	counts := statement.onlyCounts()
	if counts {
		views[0] = &table.View{Schema: views[0].Schema}
	}
	conditions, err := statement.conditions(session, result.Tables, views)
	if err != nil {
		return nil, err
	}
	for i, name := range result.Tables {
		t, release, err := fetch(ctx, views[i], conditions[i])
		if err == nil {
			releases = append(releases, release)
			err = session.Bind(name, t)
		}
		if err != nil {
			return nil, fmt.Errorf("table %q: %w", name, err)
		}
		result.FilesRead += len(t.Files)
		result.FilesSkipped -= len(t.Files)
	}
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

// fetch returns a view without the files in which no row meets a condition. The rest are local until release is called.
func fetch(ctx context.Context, v *table.View, condition lake.Condition) (t duck.Table, release func(), _ error) {
	t.Schema = v.Schema
	for _, h := range v.Hot {
		t.Segments = append(t.Segments, duck.Segment{Batches: h.Batches, Deleted: h.Deleted})
	}
	if len(v.Files) == 0 {
		return t, func() {}, nil
	}
	var files []lake.File
	matches := v.Lake.Matcher([]lake.Condition{condition})
	for _, f := range v.Files {
		if f.Deleted.Len() < f.Rows && matches(f.File) {
			files, t.Files = append(files, f.File), append(t.Files, duck.File{Rows: f.Rows, Deleted: f.Deleted})
		}
	}
	paths, release, err := v.Lake.Fetch(ctx, files)
	for i, path := range paths {
		t.Files[i].Path = path
	}
	return t, release, err
}
