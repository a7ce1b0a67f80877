package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

const (
	maxRecordBytes = 32 << 20
	// keptBytes is how much of a record beyond that limit its dead letter has.
	keptBytes     = 4096
	byteOrderMark = "\xef\xbb\xbf"
)

var (
	errTooLong  = fmt.Errorf("the record has more than %d MiB, so only its start is kept", maxRecordBytes>>20)
	errEncoding = errors.New("the text is not valid UTF-8; set encoding to the file's, such as windows-1250 or gbk")
)

// text is a file in one encoding.
type text struct {
	*input
	encoding encoding.Encoding // Nil for UTF-8.
	// These count the records that are not ASCII: those in UTF-8, those that Windows-1252 could have, and others.
	unicode, western, foreign int
}

func openText(in *input, s Settings, format string, head []byte) (records, error) {
	t := &text{input: in, encoding: markedEncoding(head)}
	known := t.encoding != nil || s.Encoding != "" || bytes.HasPrefix(head, []byte(byteOrderMark))
	if t.encoding == nil && s.Encoding != "" && !bytes.HasPrefix(head, []byte(byteOrderMark)) {
		if t.encoding, _ = htmlindex.Get(s.Encoding); t.encoding == unicode.UTF8 { // Validate has checked it.
			t.encoding = nil // Its decoder would replace bad bytes in silence.
		}
	}
	if t.encoding != nil {
		head, _ = t.encoding.NewDecoder().Bytes(head)
	}
	if err := checkIsText(head); err != nil {
		return nil, err
	}
	start := bytes.TrimLeft(head, byteOrderMark+jsonSpace)
	open := func() (records, error) {
		if format == formatJSON || format == "" && (bytes.HasPrefix(start, []byte("{")) || startsArray(start)) {
			return openJSON(t, startsArray(start))
		}
		return openCSV(t, s.CSV, format == formatCSV)
	}
	r, err := open()
	if err != nil || known || t.western == 0 || t.unicode > 0 || 4*t.foreign > t.western {
		return r, err
	}
	t.encoding, t.notes = charmap.Windows1252, nil
	t.note("the text is not UTF-8, so it is read as Windows-1252; set encoding if it is in another")
	return open()
}

// markedEncoding knows UTF-16 by its byte order mark, or by the zeros beside ASCII.
func markedEncoding(head []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe")), len(head) >= 4 && head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(head, []byte("\xfe\xff")), len(head) >= 4 && head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

var otherFormats = [][2]string{
	{"PK\x03\x04", "it is a zip archive or a workbook; unpack it, or save the sheet as CSV"},
	{"\xd0\xcf\x11\xe0", "it is an Excel workbook; save the sheet as CSV"},
	{"BZh91AY", "it is packed with bzip2; use gzip or zstd"},
	{"\xfd7zXZ", "it is packed with xz; use gzip or zstd"},
	{parquetMagic + "\x15", "it is Parquet; rename it, or set format"},
	{avroMagic, "it is Avro; rename it, or set format"},
}

func checkIsText(head []byte) error {
	for _, other := range otherFormats {
		if bytes.HasPrefix(head, []byte(other[0])) {
			return errors.New(other[1])
		}
	}
	controls := 0
	for _, b := range head {
		if b < '\t' && b != 1 || b > '\r' && b < 0x1b { // Hive's delimiter is 1.
			controls++
		}
	}
	if controls > 8 && controls > len(head)/20 {
		return errors.New("it is not text, Avro or Parquet")
	}
	return nil
}

// isUTF8 also counts what the record says of the file's encoding.
func (t *text) isUTF8(raw []byte) bool {
	first := slices.IndexFunc(raw, func(b byte) bool { return b >= utf8.RuneSelf })
	if first < 0 {
		return true
	}
	if utf8.Valid(raw[first:]) {
		t.unicode++
		return true
	}
	run := 0
	for _, b := range raw[first:] {
		if run++; b < utf8.RuneSelf {
			run = 0
		} else if run == 4 { // Western words have accents here and there; those of other scripts have nothing else.
			t.foreign++
			return false
		}
	}
	t.western++
	return false
}

// window is the part of a text that is being read.
type window struct {
	from   io.Reader
	buffer []byte
	rest   []byte // What of buffer has not been taken.
	atEnd  bool   // Nothing follows rest.
	line   int64  // Of rest's first byte.
	lastCR bool
	limit  int // Of a record, in bytes.
}

// window starts at the text's start, and ends the window before it.
func (t *text) window() (*window, error) {
	from, err := t.stream()
	if err != nil {
		return nil, err
	}
	if t.encoding != nil {
		from = t.encoding.NewDecoder().Reader(from)
	}
	w := &window{from: from, line: 1, limit: cmp.Or(t.recordBytes, maxRecordBytes), buffer: make([]byte, min(bufferBytes, 4*t.SizeBytes+64))}
	if err := w.more(); err != nil {
		return nil, err
	}
	w.rest = bytes.TrimPrefix(w.rest, []byte(byteOrderMark))
	return w, nil
}

// full says that rest is as long as a record may be.
func (w *window) full() bool { return len(w.rest) >= w.limit }

// more adds to rest, and moves it, unless the window is full or at its end.
func (w *window) more() error {
	if size := min(2*len(w.rest), w.limit); size > len(w.buffer) {
		w.buffer = make([]byte, size)
	}
	n := copy(w.buffer, w.rest)
	for n < len(w.buffer) && !w.atEnd {
		read, err := w.from.Read(w.buffer[n:])
		if n, w.atEnd = n+read, errors.Is(err, io.EOF); err != nil && !w.atEnd {
			return err
		}
	}
	w.rest = w.buffer[:n]
	return nil
}

// take returns the next n bytes, which last until more is called.
func (w *window) take(n int) []byte {
	taken := w.rest[:n]
	if w.rest = w.rest[n:]; n == 0 {
		return taken
	}
	w.line += int64(bytes.Count(taken, []byte("\n")))
	if returns := bytes.Count(taken, []byte("\r")); returns > 0 {
		w.line += int64(returns - bytes.Count(taken, []byte("\r\n")))
	}
	if w.lastCR && taken[0] == '\n' {
		w.line--
	}
	w.lastCR = taken[n-1] == '\r'
	return taken
}

// lineEnd returns the length of text's first line, without its end.
func lineEnd(text []byte) int {
	for i, b := range text {
		if b == '\n' || b == '\r' {
			return i
		}
	}
	return len(text)
}

// afterLine returns the place after the line end, if there is one, that is at a place.
func afterLine(text []byte, at int) int {
	if bytes.HasPrefix(text[at:], []byte("\r\n")) {
		return at + 2
	}
	return min(at+1, len(text))
}

// dropLine takes a line of any length, and returns a copy of its start.
func (w *window) dropLine() (start []byte, _ error) {
	for {
		end := lineEnd(w.rest)
		start = append(start, w.rest[:min(end, keptBytes-len(start))]...)
		if end < len(w.rest)-1 || w.atEnd {
			w.take(afterLine(w.rest, end))
			return start, nil
		}
		w.take(end)
		if err := w.more(); err != nil {
			return nil, err
		}
	}
}
