package format

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

func fileOf(name, content string) File {
	return File{Name: name, SizeBytes: int64(len(content)), Data: strings.NewReader(content)}
}

func readAll(f File, s Settings, skip int64) (msgs []record.Message, notes []string, _ error) {
	r, err := Open(context.Background(), f, s, skip)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	for {
		m, err := r.Next()
		if errors.Is(err, io.EOF) {
			return msgs, r.Notes(), nil
		} else if err != nil {
			return msgs, nil, err
		}
		msgs = append(msgs, m)
	}
}

// show decodes messages as a table would, and spells the columns once, each row, and each dead letter after a "!".
func show(t testing.TB, msgs []record.Message) (lines []string) {
	t.Helper()
	d, lastColumns := decode.New(decode.Settings{}, decode.Value, "t", nil, nil), ""
	for len(msgs) > 0 {
		run, err := d.Decode(context.Background(), msgs)
		if err != nil {
			if failure.ClassOf(err) != failure.Poison {
				t.Fatal(err)
			}
			lines, msgs = append(lines, fmt.Sprintf("!%s! %s", msgs[0].Value, strings.TrimPrefix(err.Error(), "value: "))), msgs[1:]
			continue
		}
		if columns := record.TypeName(record.StructOf(run.Shape.Fields...)); columns != lastColumns {
			lines, lastColumns = append(lines, columns[len("struct<"):len(columns)-1]), columns
		}
		for row := range run.Rows {
			var cells []string
			for _, a := range run.Columns {
				if a.DataType() == record.Unknown {
					cells = append(cells, "NULL")
				} else {
					cells = append(cells, record.Text(a, row))
				}
			}
			lines = append(lines, strings.Join(cells, "|"))
		}
		msgs = msgs[run.Rows:]
	}
	return lines
}

// expect takes the start of each dead letter and note, and all of any other line. It also resumes at every record.
func expect(t *testing.T, f File, s Settings, want ...string) {
	t.Helper()
	msgs, notes, err := readAll(f, s, 0)
	if err != nil {
		t.Fatal(err)
	}
	got := show(t, msgs)
	for _, note := range notes {
		got = append(got, "?"+note)
	}
	same := len(got) == len(want)
	for i := 0; same && i < len(got); i++ {
		same = got[i] == want[i] || strings.IndexAny(want[i], "!?") == 0 && strings.HasPrefix(got[i], want[i])
	}
	if !same {
		t.Fatalf("got\n%.2000s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	for skip := 1; skip <= len(msgs); skip++ {
		rest, _, err := readAll(f, s, int64(skip))
		if err != nil || len(rest) != len(msgs)-skip || len(rest) > 0 && !reflect.DeepEqual(rest, msgs[skip:]) {
			t.Fatalf("after %d records: got %q and %v", skip, show(t, rest), err)
		}
	}
}

func gzipOf(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return out.String()
}

func zstdOf(content string) string {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	return string(w.EncodeAll([]byte(content), nil))
}

func TestFormatAndCompressionAreFound(t *testing.T) {
	const table, lines = "id,name\n1,Ann\n2,Bo\n", `{"id":1,"name":"Ann"}` + "\n" + `{"id":2,"name":"Bo"}` + "\n"
	for name, content := range map[string]string{
		"a.CSV": table, "table": table, "a.txt": table, "a.csv.gz": gzipOf(table), "packed.csv": zstdOf(table), "unpacked.csv.gz": table,
		"a.ndjson": lines, "a.log": lines, "part-0": gzipOf(lines[:22]) + gzipOf(lines[22:]), "a.jsonl.zst": zstdOf(lines),
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, fileOf(name, content), Settings{}, "id: long, name: string", "1|Ann", "2|Bo")
		})
	}
	expect(t, fileOf("a.json", table), Settings{Format: "csv"}, "id: long, name: string", "1|Ann", "2|Bo")
	for _, name := range []string{"a.csv", "a.json", "a"} {
		expect(t, fileOf(name, " \n\n"), Settings{})
	}
}

func TestFilesThatGiveNoRecords(t *testing.T) {
	packed, framed := gzipOf("id\n1\n2\n"), zstdOf("id\n1\n2\n")
	for _, c := range []struct {
		name, content string
		kind          error
		want          string
	}{
		{"a.csv.gz", packed[:len(packed)-3], ErrUnfinished, "compressed data has no end"},
		{"a.csv.gz", packed[:5], ErrUnfinished, "compressed data has no end"},
		{"a.csv.zst", framed[:len(framed)-2], ErrUnfinished, "compressed data has no end"},
		{"a.csv.gz", packed[:len(packed)-8] + "12345678", ErrUnreadable, "checksum"},
		{"a.jsonl", "{\"a\":1}\n{\"a\":tr", ErrUnfinished, "record on line 2"},
		{"a.json", "{\n \"a\": 1,\n", ErrUnfinished, "record on line 1"},
		{"a.json", `[{"a":1},`, ErrUnfinished, "array has no end"},
		{"a.json", `[{"a":1},{"a":"]`, ErrUnfinished, "array has no end"},
		{"a.csv", "a,b\n1,2\n3", ErrUnfinished, "row on line 3"},
		{"a.csv", "a,b\n1,\"x\ny\n", ErrUnfinished, "row on line 2"},
		{"a.parquet", "PAR1 and no more", ErrUnfinished, "no Parquet footer"},
		{"a.parquet", "id\n1\n", ErrUnreadable, "does not start as Parquet"},
		{"a.avro", "Obj", ErrUnfinished, "its header"},
		{"a.csv", "PK\x03\x04", ErrUnreadable, "save the sheet as CSV"},
		{"a.png", "\x89PNG" + strings.Repeat("\x00\x02", 20), ErrUnreadable, "not text"},
		{"README", "These are the exports.\nAsk Ann, or Bo.\n", ErrUnreadable, "set format"},
	} {
		_, err := Open(t.Context(), fileOf(c.name, c.content), Settings{}, 0)
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.want) || !strings.HasPrefix(err.Error(), c.name+": ") {
			t.Errorf("%q: got %v, want %v and %q", c.content, err, c.kind, c.want)
		}
	}
}

type failingFile struct {
	io.ReaderAt
	reads int
}

func (f *failingFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.reads--; f.reads < 0 {
		return 0, io.ErrUnexpectedEOF
	}
	return f.ReaderAt.ReadAt(p, offset)
}

func TestAFailedReadIsNeitherDamageNorTheEnd(t *testing.T) {
	for name, content := range map[string]string{
		"a.csv": "a\n1\n", "a.json.gz": gzipOf(`{"a":1}`), "a.avro": avroFile(t, "null", 1), "a.parquet": parquetFile(t, 1),
	} {
		for reads := 0; ; reads++ {
			f := fileOf(name, content)
			data := &failingFile{f.Data, reads}
			f.Data = data
			msgs, _, err := readAll(f, Settings{}, 0)
			if data.reads >= 0 && err == nil && len(msgs) == 1 {
				break
			}
			if !errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ErrUnfinished) || errors.Is(err, ErrUnreadable) {
				t.Fatalf("%s, after %d reads: got %d records and %v", name, reads, len(msgs), err)
			}
		}
	}
}

func TestUnpackingHasALimit(t *testing.T) {
	_, err := io.ReadAll(&unpacker{strings.NewReader("123456"), 5})
	if err == nil || !strings.Contains(err.Error(), "unpacks to more than") {
		t.Errorf("got %v", err)
	}
}

func TestARecordTooLongCostsOnlyItself(t *testing.T) {
	long := strings.Repeat("x", 2*bufferBytes+1)
	for name, content := range map[string]string{"a.csv": "a\n" + long + "\r\ny\n", "a.json": "\n{\"a\":\"" + long + "\"}\r\n{\"a\":\"y\"}"} {
		f := fileOf(name, content)
		f.recordBytes = 2 * bufferBytes
		msgs, _, err := readAll(f, Settings{}, 0)
		if got := show(t, msgs); err != nil || len(got) != 3 || !strings.Contains(got[0], "line 2: the record has more than 32 MiB") || got[2] != "y" {
			t.Errorf("%s: got %.100q and %v", name, got, err)
		}
	}
}

func TestRecordsAcrossWindows(t *testing.T) {
	const count = 8000
	for name, c := range map[string]struct{ start, record, end string }{
		"a.csv":      {"n,text\r\n", "%d,\"é \"\"and\"\"\r\nsome more text\"\r\n", ""},
		"a.json":     {"", "{\r\n \"n\": %d, \"text\": \"é \\\"and\\\"\\r\\nsome more text\"}\r\n", ""},
		"array.json": {"[", "{\"n\": %d,\r\n\"text\": \"é \\\"and\\\"\\r\\nsome more text\"},\r\n", "x]"},
	} {
		content := []byte(c.start)
		for i := range count {
			content = fmt.Appendf(content, c.record, i)
		}
		if c.end == "" {
			c.end = "x\n"
		}
		msgs, _, err := readAll(fileOf(name, string(content)+c.end), Settings{}, 0)
		got := show(t, msgs)
		if err != nil || len(got) != count+2 {
			t.Fatalf("%s: got %d lines and %v", name, len(got), err)
		}
		for i := range count {
			if want := fmt.Sprintf("%d|é \"and\"\r\nsome more text", i); got[1+i] != want {
				t.Fatalf("%s: got %q, want %q", name, got[1+i], want)
			}
		}
		if want := fmt.Sprintf("!x! %s, line %d:", name, 2*count+1+strings.Count(c.start, "\n")); !strings.HasPrefix(got[count+1], want) {
			t.Errorf("got %q, want %q", got[count+1], want)
		}
	}
}

func TestSettingsAreChecked(t *testing.T) {
	for want, s := range map[string]Settings{
		"format":         {Format: "xml"},
		"encoding":       {Encoding: "ebcdic"},
		"csv.delimiter":  {CSV: CSV{Delimiter: "||"}},
		"csv.quote":      {CSV: CSV{Quote: "no"}},
		"csv.escape":     {CSV: CSV{Escape: "\n"}},
		"csv.skip_lines": {CSV: CSV{SkipLines: -1}},
		"csv.decimal":    {CSV: CSV{Decimal: ","}},
	} {
		if err := s.Validate(); err == nil || !strings.HasPrefix(err.Error(), want+" is ") {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func fuzzFile(f *testing.F, name string, check func(*testing.T, string), seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, content []byte, final bool) {
		file := fileOf(name, string(content))
		file.Final = final
		msgs, _, err := readAll(file, Settings{}, 0)
		if err != nil && !errors.Is(err, ErrUnfinished) && !errors.Is(err, ErrUnreadable) {
			t.Fatal(err)
		}
		for _, line := range show(t, msgs) {
			check(t, line)
		}
	})
}
