package duck

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
)

// Table is a table at one instant. Nothing in it may change while it is bound.
type Table struct {
	Schema   *arrow.Schema // Every field has an id.
	Files    []File
	Segments []Segment
	Streams  []Stream
	Label    string // What a plan calls it, if not by its name.
}

// File is a local Parquet file, whose columns are found by field id.
type File struct {
	Path    string
	Rows    int
	Deleted record.RowSet
}

// Segment is rows in memory. Its batches have the table's schema.
type Segment struct {
	Batches []arrow.RecordBatch
	Deleted record.RowSet // Rows are numbered through all the batches.
	// Skipped, unless it is nil, is parallel to Batches, and marks those of which the query needs no row.
	Skipped []bool
}

// binding is a Table as DuckDB's callbacks need it during one query.
type binding struct {
	name       string
	fields     []arrow.Field
	cleanPaths []string
	dirtyPaths []string        // Of the files with deleted rows.
	deleted    []record.RowSet // Parallel to dirtyPaths.
	segments   []Segment
	rows       int // The live ones, in files, segments and streams.
	hotRows    int // Those in batches that are not skipped, live or not.

	session     *Session
	streams     []Stream
	unprojected bool // The streams have all the columns, whichever a scan wants.

	mu     sync.Mutex
	pinner runtime.Pinner // Holds the text that DuckDB's vectors point into.
}

func newBinding(t Table) (*binding, error) {
	bound := &binding{fields: t.Schema.Fields(), segments: t.Segments, streams: t.Streams}
	if len(bound.fields) == 0 {
		return nil, &Error{Message: "it has no columns yet; wait for its first record"}
	}
	bound.rows, bound.hotRows = bound.countHot()
	bound.rows += bound.streamedRows()
	for _, f := range t.Files {
		bound.rows += f.Rows - f.Deleted.Len()
		path, err := filepath.Abs(f.Path)
		switch {
		case err != nil:
			return nil, err
		case f.Deleted.Len() == f.Rows:
		case f.Deleted.Len() == 0:
			bound.cleanPaths = append(bound.cleanPaths, escapeGlob(path))
		default:
			bound.dirtyPaths = append(bound.dirtyPaths, escapeGlob(path))
			bound.deleted = append(bound.deleted, f.Deleted)
		}
	}
	return bound, nil
}

// isUnion reports whether selectSQL has more to read than the rows in memory.
func (t *binding) isUnion() bool { return len(t.cleanPaths)+len(t.dirtyPaths)+len(t.streams) > 0 }

// selectSQL reads the live rows. Inside, columns go by TABLE.COLUMN, because a
// user's column named file_index would hide DuckDB's.
//
// DuckDB orders joins by a union's rows, which it sums, and its distinct counts,
// which it takes from the first branch. So an empty first branch claims all the
// rows, and the others next to none. The files cannot speak for themselves: DuckDB
// assumes that the live filter keeps a fifth, and has no statistics by field id.
func (t *binding) selectSQL(slot int64) string {
	var inner, outer []string
	for i, name := range uniqueNames(t.fields) {
		inner = append(inner, t.innerName(i, name))
		outer = append(outer, QuoteName(inner[i])+" AS "+QuoteName(name))
	}
	var branches []string
	if t.isUnion() {
		branches = append(branches, fmt.Sprintf("%s(%d)", sizeFunction, slot))
	}
	if len(t.cleanPaths) > 0 {
		branches = append(branches, readParquetSQL(t.cleanPaths, inner, t.fields))
	}
	if len(t.dirtyPaths) > 0 {
		branches = append(branches, fmt.Sprintf("%s WHERE %s(%d, file_index, file_row_number)",
			readParquetSQL(t.dirtyPaths, inner, t.fields), liveFunction, slot))
	}
	branches = append(branches, fmt.Sprintf("%s(%d)", hotFunction, slot))
	if len(t.streams) > 0 {
		branches = append(branches, fmt.Sprintf("%s(%d)", streamFunction, slot))
	}
	selectFrom := "SELECT " + strings.Join(outer, ", ") + " FROM "
	return selectFrom + strings.Join(branches, " UNION ALL "+selectFrom)
}

// innerName is how a plan shows a column. The input of an expression has no name.
func (t *binding) innerName(i int, column string) string {
	if t.name == "" {
		return innerName(t.fields[i])
	}
	return t.name + "." + column
}

func innerName(f arrow.Field) string { return fmt.Sprint("c", record.FieldID(f)) }

func readParquetSQL(paths, names []string, fields []arrow.Field) string {
	return fmt.Sprintf("read_parquet(%s, hive_partitioning = false, explicit_cardinality = 1, schema = %s)", quoteList(paths), schemaSQL(names, fields))
}

// schemaSQL maps field ids to columns, for read_parquet.
func schemaSQL(names []string, fields []arrow.Field) string {
	entries := make([]string, len(fields))
	for i, f := range fields {
		children := "NULL"
		if fields := record.Children(f.Type); len(fields) > 0 {
			children = schemaSQL(uniqueNames(fields), fields)
		}
		entries[i] = fmt.Sprintf("%d: {name: %s, type: %s, default_value: NULL, children: %s}",
			record.FieldID(f), quoteText(names[i]), quoteText(typeSQL(f.Type)), children)
	}
	return "MAP {" + strings.Join(entries, ", ") + "}"
}
