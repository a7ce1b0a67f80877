package sql

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/source/rows"
)

const connectTimeout = 15 * time.Second

// database is what differs between PostgreSQL, MySQL and SQLite.
type database interface {
	// String names the database, and holds no secret.
	String() string
	quote(name string) string
	// placeholder stands for a statement's nth argument, from 1.
	placeholder(n int) string
	// literal returns the cell of a value that a person wrote.
	literal(c column, text string) ([]byte, error)
	connect(ctx context.Context) (session, error)
	// classify gives a class and a next step to an error of the driver.
	classify(err error) error
}

// session is a connection. A cell is a value in the database's own spelling, which it takes back as an argument, or nil for NULL.
type session interface {
	// begin starts a transaction that cannot write, and that sees one snapshot.
	begin(ctx context.Context) error
	end(ctx context.Context) error
	// describe takes the FROM clause, whose alias is t, and the parts of the table's name if it is one.
	describe(ctx context.Context, from string, table []string) (relation, error)
	// query starts a statement, whose rows must all be taken before the next.
	query(ctx context.Context, text string, args [][]byte) error
	// row returns cells that are valid until the next call, or nil after the last row.
	row() ([][]byte, error)
	close()
}

// relation is a table or a query's result.
type relation struct {
	columns []column
	key     []string
	// unique says that no two rows share a key, unless it has a NULL.
	unique bool
	// tiebreak is an ORDER BY list that gives rows without a key the same order each time.
	tiebreak string
}

// find returns the place of a column, in another case if there is none in this one, or -1.
func (r relation) find(name string) int {
	if i := slices.IndexFunc(r.columns, func(c column) bool { return c.name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(r.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

// An ordering is a family of types whose values can be compared with a cursor's. These words are stored.
type ordering string

const (
	unordered ordering = ""
	byNumber  ordering = "number"
	byTime    ordering = "time"
	byText    ordering = "text"
	byBytes   ordering = "bytes"
	byValue   ordering = "value" // In SQLite, where a type belongs to the value.
)

// column says how a column is selected, written and compared.
type column struct {
	name string
	// ref is the column in a statement, and selected what is selected for it.
	ref, selected string

	typ   arrow.DataType
	write func(b *rows.Builder, typ arrow.DataType, cell []byte)
	// retype, if set, returns a type that holds the cell: typ, if that does.
	retype func(typ arrow.DataType, cell []byte) arrow.DataType

	order ordering
	// loose says that cells which differ may compare as equal, as 1.0 and 1.00 do, or a and A.
	loose bool
	// cast, if set, is the type that an argument needs to be compared exactly.
	cast string
	// follows, if set, refuses a cell that would leave later rows behind the cursor. last may be nil.
	follows func(last, cell []byte) error
}

func writeText(b *rows.Builder, _ arrow.DataType, cell []byte)   { b.Text(cell) }
func writeNumber(b *rows.Builder, _ arrow.DataType, cell []byte) { b.Number(cell) }

// doubleQuote quotes a name as standard SQL does.
func doubleQuote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// qualified quotes the parts of a table's name.
func qualified(quote func(string) string, parts []string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = quote(part)
	}
	return strings.Join(quoted, ".")
}

// collect returns all the rows of a small statement.
func collect(ctx context.Context, s session, text string, args ...[]byte) (all [][]string, _ error) {
	if err := s.query(ctx, text, args); err != nil {
		return nil, err
	}
	for {
		cells, err := s.row()
		if cells == nil {
			return all, err
		}
		row := make([]string, len(cells))
		for i, cell := range cells {
			row[i] = string(cell)
		}
		all = append(all, row)
	}
}
