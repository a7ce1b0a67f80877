package files

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/files/format"
	"github.com/tarnstream/tarn/internal/source/rows"
)

const (
	batchBytes   = 1 << 20
	batchRecords = 8192
)

// Reading says how a file becomes records.
type Reading struct {
	format.Settings `yaml:",inline"`
	// PathColumn, if set, is added to each row, and holds its file's path.
	PathColumn string `yaml:"path_column"`
}

// Records reads one file in batches, and knows the last when it returns it.
type Records struct {
	path     string
	reader   *format.Reader
	labeller *labeller
	log      *slog.Logger
	// next or err is the answer that has been read ahead.
	next record.Message
	err  error
}

// OpenRecords starts after the first skip records. Any error comes from Next.
func OpenRecords(ctx context.Context, f format.File, how Reading, skip int64, log *slog.Logger) *Records {
	r := &Records{path: f.Name, labeller: newLabeller(f.Name, how.PathColumn), log: log, err: io.EOF}
	if f.SizeBytes > 0 {
		if r.reader, r.err = format.Open(ctx, f, how.Settings, skip); r.err == nil {
			r.next, r.err = r.reader.Next()
		}
	}
	return r
}

// Next returns some records, and with the last of them io.EOF, or why there are no more.
func (r *Records) Next(now time.Time) (messages []record.Message, _ error) {
	for sizeBytes := 0; r.err == nil && sizeBytes < batchBytes && len(messages) < batchRecords; r.next, r.err = r.reader.Next() {
		m := r.next
		r.labeller.label(&m)
		m.TimestampMs = now.UnixMilli()
		messages, sizeBytes = append(messages, m), sizeBytes+len(m.Value)
	}
	if r.reader != nil {
		for _, note := range r.reader.Notes() {
			r.log.Warn(note, "file", r.path)
		}
	}
	return messages, r.err
}

// Close does not close the file.
func (r *Records) Close() {
	if r.reader != nil {
		r.reader.Close()
	}
}

// Damaged reports whether an error of Next lies in the file's bytes.
func Damaged(err error) bool {
	return errors.Is(err, format.ErrUnfinished) || errors.Is(err, format.ErrUnreadable)
}

// Letter returns the message that becomes a whole file's dead letter.
func Letter(path string, cause error, now time.Time) record.Message {
	m := rows.Refused([]byte(path), cause)
	newLabeller(path, "").label(&m)
	m.TimestampMs = now.UnixMilli()
	return m
}

// Scratch returns an empty file in the data directory that has no name, so that not even a crash leaves it behind.
func Scratch(dataDir string) (*os.File, error) {
	dir := filepath.Join(dataDir, "tmp")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, failure.Retriablef("make room for a download: %w", err)
	}
	f, err := os.CreateTemp(dir, "object-")
	if err != nil {
		return nil, failure.Retriablef("make room for a download: %w", err)
	}
	_ = os.Remove(f.Name())
	return f, nil
}
