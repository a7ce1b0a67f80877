// Package format reads the records of a file as messages: JSON, CSV, Avro or Parquet, perhaps in gzip or zstd.
//
// The same bytes and settings always give the same messages, so a record's number is a place to resume at.
// A record that cannot be read is a message too, which becomes a dead letter.
package format

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

var (
	// ErrUnfinished says that a file ends where its format cannot: it is still being written, or was cut short.
	ErrUnfinished = errors.New("the file is unfinished")
	// ErrUnreadable says that a file is damaged, or in no format that is known. Trying again will not help.
	ErrUnreadable = errors.New("the file cannot be read")
)

const maxNotes = 20

// File is what Open reads. It is read more than once, so its bytes must not change meanwhile.
type File struct {
	Name      string // For errors, and for its extension.
	SizeBytes int64
	// Data is read by one goroutine at a time. Its errors come back wrapped, and are neither ErrUnfinished nor ErrUnreadable.
	Data io.ReaderAt
	// Final says that nobody will wait for more of the file. If it is plain CSV or JSON lines, a last record
	// that is cut short is then a dead letter, and does not make all of the file ErrUnfinished.
	Final bool

	recordBytes int // Replaces maxRecordBytes in tests.
}

// records is one format's reader.
type records interface {
	next() (record.Message, error)
}

// Reader yields a file's records, for one goroutine.
type Reader struct {
	in      *input
	records records
	err     error
}

// Open starts after the first skip records. It may read all of the file, to find its types and that it is whole.
func Open(ctx context.Context, f File, s Settings, skip int64) (*Reader, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	r := &Reader{in: &input{File: f, ctx: ctx}}
	err := r.open(s, skip)
	if r.in.ctx = context.WithoutCancel(ctx); err != nil {
		r.err = r.in.explain(err)
	}
	if r.err != nil && !errors.Is(r.err, io.EOF) {
		r.Close()
		return nil, r.err
	}
	return r, nil
}

func (r *Reader) open(s Settings, skip int64) error {
	head, err := r.in.head()
	if err != nil {
		return err
	}
	switch format := formatOf(r.in.Name, s.Format, head); format {
	case formatParquet:
		r.records, skip, err = openParquet(r.in, skip)
	case formatAvro:
		r.records, err = openAvro(r.in)
	default:
		r.records, err = openText(r.in, s, format, head)
	}
	for ; err == nil && skip > 0; skip-- {
		_, err = r.records.next()
	}
	return err
}

// Next returns the next record, or io.EOF. The message is the caller's to keep; it has no key, offset or time,
// and its headers are shared, so add to them only by append.
func (r *Reader) Next() (m record.Message, err error) {
	if r.err != nil {
		return m, r.err
	}
	if m, err = r.records.next(); err != nil {
		r.err = r.in.explain(err)
	}
	return m, r.err
}

// Notes returns what was guessed about the file that its owner may not expect. It returns each note once.
func (r *Reader) Notes() []string {
	notes := r.in.notes[r.in.told:]
	r.in.told = len(r.in.notes)
	return notes
}

// Close frees what the reader holds. It does not close the file.
func (r *Reader) Close() { r.in.close() }

var formatsByExtension = map[string]string{
	".json": formatJSON, ".jsonl": formatJSON, ".ndjson": formatJSON, ".csv": formatCSV, ".tsv": formatCSV, ".tab": formatCSV,
	".avro": formatAvro, ".parquet": formatParquet,
}

// extension looks past that of a compression.
func extension(name string) string {
	name = strings.ToLower(name)
	if last := path.Ext(name); slices.Contains([]string{".gz", ".gzip", ".zst", ".zstd"}, last) {
		name = strings.TrimSuffix(name, last)
	}
	return path.Ext(name)
}

// formatOf returns "" for what may be text.
func formatOf(name, configured string, head []byte) string {
	switch named := formatsByExtension[extension(name)]; {
	case configured != "" && configured != formatAuto:
		return configured
	case named != "":
		return named
	case bytes.HasPrefix(head, []byte(avroMagic)):
		return formatAvro
	case bytes.HasPrefix(head, []byte(parquetMagic)):
		return formatParquet
	}
	return ""
}

func (in *input) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(in.notes) < maxNotes && !slices.Contains(in.notes, text) {
		in.notes = append(in.notes, text)
	}
}

// refuse makes a dead letter of the text that starts on a line.
func (in *input) refuse(raw []byte, line int64, cause error) record.Message {
	return rows.Refused(raw, fmt.Errorf("%s, line %d: %w", in.Name, line, cause))
}

func unfinished(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnfinished, fmt.Sprintf(format, args...))
}
