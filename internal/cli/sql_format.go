package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/tarnstream/tarn/internal/api"
)

// sqlOutput is where results go, and in what form.
type sqlOutput struct {
	w        io.Writer
	terminal bool
	format   string
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func (o *sqlOutput) setFormat(format string) error {
	switch format {
	case "table", "json", "jsonl", "csv":
	case "arrow":
		if o.terminal {
			return errors.New("the format arrow is binary; send it to a file or a pipe")
		}
	default:
		return fmt.Errorf("unknown format %q; use table, json, jsonl, csv or arrow", format)
	}
	o.format = format
	return nil
}

// run prints a query's result. Only a table is held in memory, since its widths depend on every row.
func (o *sqlOutput) run(ctx context.Context, client *api.Client, sql, options string) (api.Freshness, error) {
	if o.format == "table" {
		response, err := client.QueryWith(ctx, sql, options)
		if err != nil {
			return api.Freshness{}, err
		}
		return response.Freshness, writeSQLTable(untilDone{ctx, o.w}, response.ResultTable)
	}
	format, write := o.format, copyStream
	if format == "json" {
		format, write = "jsonl", copyAsArray
	}
	stream, err := client.Stream(ctx, sql, options, format)
	if err != nil {
		return api.Freshness{}, err
	}
	defer func() { _ = stream.Close() }()
	var rows io.Reader = stream
	if o.terminal {
		rows = &escapingReader{from: bufio.NewReader(stream)}
	}
	return stream.Freshness(), write(o.w, rows)
}

// untilDone lets Ctrl-C stop a long table.
type untilDone struct {
	ctx context.Context
	w   io.Writer
}

func (u untilDone) Write(data []byte) (int, error) {
	if err := context.Cause(u.ctx); err != nil {
		return 0, err
	}
	return u.w.Write(data)
}

func copyStream(w io.Writer, r io.Reader) error {
	_, err := io.Copy(w, r)
	return err
}

// copyAsArray makes one array of JSON lines. After a failure it leaves the array open, so that no reader takes it for whole.
func copyAsArray(w io.Writer, lines io.Reader) error {
	in, out := bufio.NewReaderSize(lines, 64<<10), bufio.NewWriterSize(w, 64<<10)
	before, end := "[\n", "[]\n"
	for {
		piece, err := in.ReadSlice('\n')
		if len(piece) > 0 {
			_, _ = out.WriteString(before) // The next write returns its error too.
			if before, end = "", "\n]\n"; err == nil {
				before, piece = ",\n", piece[:len(piece)-1]
			}
			if _, err := out.Write(piece); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			_, _ = out.WriteString(end)
			return out.Flush()
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return errors.Join(err, out.Flush())
		}
	}
}

// escapingReader spells out, as JSON would, what a terminal would obey, other than line feeds and tabs.
type escapingReader struct {
	from    *bufio.Reader
	pending []byte
}

func (e *escapingReader) Read(data []byte) (int, error) {
	for len(e.pending) == 0 || len(e.pending) < len(data) && e.from.Buffered() >= utf8.UTFMax {
		switch r, _, err := e.from.ReadRune(); {
		case err != nil:
			return 0, err
		case movesCursor(r) && r != '\n' && r != '\t':
			e.pending = fmt.Appendf(e.pending, `\u%04x`, r)
		default:
			e.pending = utf8.AppendRune(e.pending, r)
		}
	}
	n := copy(data, e.pending)
	e.pending = e.pending[n:]
	return n, nil
}
