package sql

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// sqliteFile is the path of a database.
type sqliteFile string

func (f sqliteFile) String() string         { return "the SQLite file " + string(f) }
func (sqliteFile) quote(name string) string { return doubleQuote(name) }
func (sqliteFile) placeholder(n int) string { return "?" + strconv.Itoa(n) }

func (sqliteFile) literal(c column, text string) ([]byte, error) {
	class := byte(sqliteText)
	switch {
	case c.typ == record.String:
	case wholeNumber.MatchString(text):
		class = sqliteInteger
	case plainNumber.MatchString(text):
		class = sqliteReal
	case isNumeric(c.typ):
		return nil, errors.New("it is not a number")
	}
	return append([]byte{class}, text...), nil
}

func (f sqliteFile) connect(context.Context) (session, error) {
	path, err := filepath.Abs(string(f))
	if err != nil {
		return nil, failure.Fatalf("%w", err)
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, failure.Fatalf("there is no such file; correct source.sql.file")
	} else if err != nil {
		return nil, failure.Fatalf("%w; check source.sql.file", err)
	}
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: "mode=ro&_pragma=busy_timeout(250)"}
	conn, err := new(sqlite.Driver).Open(dsn.String())
	if err != nil {
		return nil, err
	}
	return &sqliteSession{driverConn{conn: conn, appendCell: appendSQLiteCell, argument: sqliteArgument}, path, info}, nil
}

func (sqliteFile) classify(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch e.Code() & 0xff {
		case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL:
			return failure.Retriablef("%w; with PRAGMA journal_mode=WAL a writer does not hold up readers", err)
		case sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_INTERRUPT, sqlite3.SQLITE_SCHEMA:
			return failure.Retriablef("%w", err)
		case sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY:
			return failure.Fatalf("%w; check that source.sql.file is a database that tarn may read", err)
		}
	}
	return failure.Fatalf("%w; correct source.sql.table or source.sql.query", err)
}

type sqliteSession struct {
	driverConn
	path   string
	opened fs.FileInfo
}

func (s *sqliteSession) begin(ctx context.Context) error {
	// An open file would go on showing the old rows after another has been moved into its place.
	if info, err := os.Stat(s.path); err != nil || !os.SameFile(info, s.opened) {
		return failure.Retriablef("the file is being replaced")
	}
	return s.exec(ctx, "BEGIN")
}

func (s *sqliteSession) end(ctx context.Context) error { return s.exec(ctx, "ROLLBACK") }

func (s *sqliteSession) close() {
	_ = s.finish() // Nothing was written, so no error matters.
	_ = s.conn.Close()
}

func (s *sqliteSession) describe(ctx context.Context, from string, table []string) (rel relation, err error) {
	var all []string
	rel.columns, err = s.columns(ctx, from, func(_ int, name, declared string) column {
		c := sqliteColumn(name, declared)
		all = append(all, c.ref+" COLLATE BINARY")
		return c
	})
	if rel.tiebreak = strings.Join(all, ", "); err != nil || table == nil {
		return rel, err
	}
	name := append([]byte{sqliteText}, table[len(table)-1]...)
	key, err := collect(ctx, s, "SELECT name FROM pragma_table_info(?1) WHERE pk > 0 ORDER BY pk", name)
	if err != nil {
		return rel, err
	}
	for _, row := range key {
		rel.key, rel.unique = append(rel.key, row[0][1:]), true
	}
	// By rowid, new rows come last.
	plain, err := collect(ctx, s, "SELECT 1 FROM pragma_table_list(?1) WHERE type = 'table' AND NOT wr", name)
	if len(plain) > 0 && !slices.ContainsFunc(rel.columns, func(c column) bool { return strings.EqualFold(c.name, "_rowid_") }) {
		rel.tiebreak = "t._rowid_"
	}
	return rel, err
}
