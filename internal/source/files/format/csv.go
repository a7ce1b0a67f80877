package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

var (
	errUnits = errors.New("the row holds units, and no values")
	errTotal = errors.New("the row is the total of those above it")
)

// csvReader reads a file twice: for the types that spoil none of its values, and for its rows.
type csvReader struct {
	*text
	layout
	nullText  []string
	scan      *csvScanner
	columns   []column
	totalLine int64
	kept      []int // The places of the columns, without those that have neither a name nor a value.
	builder   *rows.Builder
	number    number
}

// openCSV takes named to say that the file's name or the settings call it CSV.
func openCSV(t *text, s CSV, named bool) (_ records, err error) {
	r := &csvReader{text: t, nullText: s.NullText}
	if r.layout, err = findLayout(t, s); err != nil {
		return nil, err
	}
	switch {
	case r.sampled == 0:
		return nil, io.EOF
	case !named && s.Delimiter == "" && (r.width < 2 || 2*r.fitting <= r.sampled):
		return nil, errors.New("neither its name nor its text says that it is JSON, CSV, Avro or Parquet; set format, or leave the file out")
	}
	r.columns = make([]column, r.width)
	if err := r.survey(); err != nil {
		return nil, err
	}
	decideTypes(r.columns, r.delimiter, s.Decimal)
	if r.header == nil && s.Header == nil {
		t.note("line %d has values, so it is no header, and the columns are numbered; set csv.header to true if it is one", r.firstLine)
	}
	if r.builder, err = rows.NewGuessedBuilder(r.fields()); err != nil {
		return nil, err
	}
	r.scan, err = r.scanner(t)
	return r, err
}

func (r *csvReader) survey() (err error) {
	if r.scan, err = r.scanner(r.text); err != nil {
		return err
	}
	for {
		row, err := r.row()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case r.width == 0:
			return fmt.Errorf("its first row, on line %d: %w", row.line, row.cause)
		case row.cause != nil:
			continue
		case r.totalLine == 0 && isTotal(row.cells, r.columns, &r.number):
			r.totalLine = row.line
			continue
		}
		for i, cell := range row.cells[:min(len(row.cells), r.width)] {
			switch c := &r.columns[i]; {
			case len(cell) == 0 || r.isNull(cell):
			case r.nullText == nil && isMissing(cell):
				c.missing++
			default:
				c.bare = c.bare || !row.quoted[i]
				c.see(cell, row.line, &r.number)
			}
		}
	}
}

func (r *csvReader) isNull(cell []byte) bool {
	if r.nullText == nil {
		return len(cell) == 0
	}
	return slices.ContainsFunc(r.nullText, func(text string) bool { return text == string(cell) })
}

func (r *csvReader) fields() (fields []arrow.Field) {
	names := make([]string, r.width)
	for i, name := range r.header {
		names[i] = strings.TrimSpace(strings.ToValidUTF8(string(name), "\uFFFD"))
	}
	for i, name := range rows.Names(names) {
		if c := &r.columns[i]; c.dataType != record.Unknown || names[i] != "" {
			c.explain(r.input, name)
			fields, r.kept = append(fields, record.Field(name, c.dataType)), append(r.kept, i)
		}
	}
	return fields
}

// row returns the next row that is a record, which it may refuse.
func (r *csvReader) row() (*row, error) {
	for {
		row, err := r.scan.next()
		if err != nil {
			return nil, err
		}
		isText := r.isUTF8(row.raw)
		switch {
		case row.isBlank(), row.line < r.firstLine && row.isComment():
			continue
		case row.line < r.firstLine:
			row.cause = fmt.Errorf("the row is above the header, which is on line %d; set csv.skip_lines to leave it out, or csv.header if it is the header", r.firstLine)
			return row, nil
		case row.cause == nil && r.header != nil && (row.line == r.firstLine || r.width > 1 && slices.EqualFunc(row.cells, r.header, bytes.Equal)):
			if !isText {
				r.note("the header: %s", errEncoding)
			}
			continue
		case row.cause != nil:
		case !isText:
			row.cause = errEncoding
		case !r.fits(row):
			row.cause = r.errWidth(row)
		case row.line == r.unitsLine:
			row.cause = errUnits
		case row.line == r.totalLine:
			row.cause = errTotal
		}
		short := errors.Is(row.cause, errOpenQuote) || row.cause != nil && len(row.cells) < r.minWidth
		if row.cut && short && !r.Final && r.compression == uncompressed {
			return nil, unfinished("it ends inside the row on line %d", row.line)
		}
		return row, nil
	}
}

func (r *csvReader) errWidth(row *row) error {
	advice := "give every row all of them"
	if len(row.cells) > r.width {
		advice = "put a field that has the delimiter between quotes, or set csv.delimiter"
	}
	return fmt.Errorf("line %d has %d fields with %q between them, and this row has %d; %s", r.firstLine, r.width, r.delimiter, len(row.cells), advice)
}

func (r *csvReader) next() (record.Message, error) {
	row, err := r.row()
	switch {
	case err != nil:
		return record.Message{}, err
	case row.cause != nil:
		return r.refuse(row.raw, row.line, row.cause), nil
	}
	for _, i := range r.kept {
		if i < len(row.cells) {
			r.write(&r.columns[i], row.cells[i], row.quoted[i])
		} else {
			r.builder.Null()
		}
	}
	return r.builder.Message(), nil
}

func (r *csvReader) write(c *column, cell []byte, quoted bool) {
	b, written := r.builder, cell
	switch id := c.dataType.ID(); {
	case id == arrow.STRING && len(cell) == 0 && quoted && c.bare:
		b.Text(cell)
	case r.isNull(cell):
		b.Null()
	case id == arrow.STRING:
		b.Text(cell)
	case len(cell) == 0 || isMissing(cell):
		b.Null()
		b.Spelled(cell)
	case id == arrow.BOOL:
		if b.Bool(isTrue(cell)); cell[0] != 't' && cell[0] != 'f' {
			b.Spelled(cell)
		}
	case c.dataType == record.Timestamp && len(cell) == len("2024-01-31"):
		written = append(append(r.number.json[:0], cell...), "T00:00:00"...)
		r.number.json = written
		b.Text(written)
	case id == arrow.DATE32 || id == arrow.TIME64 || id == arrow.TIMESTAMP:
		b.Text(cell)
	case r.number.parse(cell, c.mark):
		written = r.number.json
		b.Number(written)
	default:
		written = []byte(notFinite(cell))
		b.Text(written)
	}
	if !bytes.Equal(written, cell) {
		b.Spelled(cell)
	}
}
