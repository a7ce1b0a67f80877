package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tarnstream/tarn/internal/decode/jsonscan"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

// jsonSpace has the record separator of RFC 7464 too.
const jsonSpace = " \t\r\n\x1e"

var (
	errNotObject = errors.New("a record must be a JSON object")
	errNeedMore  = errors.New("the record goes on past the window")
)

// jsonReader reads objects that follow each other, on one line each or on several, or that are in arrays.
type jsonReader struct {
	*text
	w       *window
	scan    jsonscan.Scanner
	slab    rows.Slab
	arrays  bool
	inArray bool
	indent  int // How much space is before the window on its line.
}

// piece is a record's text, and why it is refused, if it is.
type piece struct {
	raw   []byte
	line  int64
	cause error
}

func startsArray(text []byte) bool {
	s := jsonscan.Scanner{Text: text}
	return s.Take('[') && (s.Peek() == '{' || s.Peek() == ']' || s.Peek() == 0)
}

func openJSON(t *text, arrays bool) (records, error) {
	w, err := t.window()
	r := &jsonReader{text: t, w: w, arrays: arrays}
	for err == nil {
		_, err = r.piece()
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	r.w, err = t.window()
	return r, err
}

func (r *jsonReader) next() (record.Message, error) {
	p, err := r.piece()
	switch {
	case err != nil:
		return record.Message{}, err
	case p.cause != nil:
		return r.refuse(p.raw, p.line, p.cause), nil
	}
	return record.Message{Value: r.slab.Keep(p.raw)}, nil
}

func (r *jsonReader) piece() (p piece, err error) {
	if err := r.skipSpace(); err != nil {
		return p, err
	}
	for p.line = r.w.line; ; {
		var n int
		if r.inArray {
			n, p.cause = r.element()
		} else {
			n, p.cause = r.object()
		}
		switch {
		case errors.Is(p.cause, ErrUnfinished):
			return p, p.cause
		case !errors.Is(p.cause, errNeedMore):
			if p.raw = r.w.take(n); !r.isUTF8(p.raw) {
				p.cause = errEncoding
			}
			return p, nil
		case !r.w.full():
			if err := r.w.more(); err != nil {
				return p, err
			}
		case r.inArray || lineEnd(r.w.rest) < keptBytes && isOpening(r.w.rest):
			return p, fmt.Errorf("the record on line %d has more than %d MiB", p.line, maxRecordBytes>>20)
		default:
			p.cause = errTooLong
			p.raw, err = r.w.dropLine()
			return p, err
		}
	}
}

// skipSpace moves to the next record.
func (r *jsonReader) skipSpace() error {
	for w := r.w; ; {
		if len(w.rest) < len(byteOrderMark) && !w.atEnd {
			if err := w.more(); err != nil {
				return err
			}
		}
		if len(w.rest) == 0 && r.inArray {
			return unfinished("its array has no end")
		} else if len(w.rest) == 0 {
			return io.EOF
		}
		switch b := w.rest[0]; {
		case b == '\n' || b == '\r':
			r.indent = 0
		case b == ' ' || b == '\t':
			r.indent++
		case b == ',' || b == 0x1e:
		case r.arrays && b == '[' && !r.inArray, b == ']' && r.inArray:
			r.inArray = !r.inArray
		case bytes.HasPrefix(w.rest, []byte(byteOrderMark)): // Files were joined.
			w.take(len(byteOrderMark) - 1)
		default:
			return nil
		}
		w.take(1)
	}
}

// element finds an array's next element by its brackets alone, so that one with a fault has an end too.
func (r *jsonReader) element() (int, error) {
	text, depth, quoted := r.w.rest, 0, false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case quoted && b == '\\':
			i++
		case b == '"' || quoted && b == '\n':
			quoted = !quoted
		case quoted:
		case b == '{' || b == '[':
			depth++
		case depth > 0 && (b == '}' || b == ']'):
			depth--
		case depth == 0 && (b == ',' || b == ']'):
			element := bytes.TrimRight(text[:i], jsonSpace)
			if err := r.scanObject(element); err != nil {
				return len(element), err
			}
			return len(element), r.scan.End()
		}
	}
	if r.w.atEnd {
		return 0, unfinished("its array has no end after line %d", r.w.line)
	}
	return 0, errNeedMore
}

func (r *jsonReader) scanObject(text []byte) error {
	if r.scan.Reset(text); r.scan.Peek() != '{' {
		return errNotObject
	}
	_, err := r.scan.Raw()
	return err
}

// isOpening reports whether text starts an object that is laid out over several lines.
func isOpening(text []byte) bool { return string(bytes.TrimSpace(text[:lineEnd(text)])) == "{" }

func (r *jsonReader) object() (int, error) {
	const longestToken = len(`\ud83d\ude00`)
	text := r.w.rest
	err := r.scanObject(text)
	end, stopped := r.scan.Pos, r.scan.Pos
	if err == nil {
		after := bytes.TrimLeft(text[end:], " \t,\x1e")
		if len(after) == 0 && !r.w.atEnd {
			return 0, errNeedMore
		} else if len(after) == 0 || after[0] == '\n' || after[0] == '\r' || after[0] == '{' {
			return end, nil
		}
		err = r.scan.End()
	}
	if end = r.faultEnd(); !r.w.atEnd && (stopped+longestToken > len(text) || end+longestToken+r.indent > len(text) || len(bytes.TrimSpace(text[end:])) == 0) {
		if !r.w.full() || end == len(text) {
			return 0, errNeedMore
		}
	}
	cut := end == len(text) || isOpening(text) && stopped == len(text)
	if cut && text[0] == '{' && stopped+longestToken > len(text) && !r.Final && r.compression == uncompressed {
		return 0, unfinished("it ends inside the record on line %d", r.w.line)
	}
	if alone := r.scanObject(text[:end]); alone != nil { // Its own fault, and not what the next line made of it.
		err = alone
	}
	return end, err
}

// faultEnd returns the length of a record that is not JSON: its line, and those that are indented under it or close it.
func (r *jsonReader) faultEnd() int {
	text := r.w.rest
	end := lineEnd(text)
	for end < len(text) {
		below := text[end:]
		content := bytes.TrimLeft(below, " \t\r\n")
		space := below[:len(below)-len(content)]
		indent := len(space) - 1 - bytes.LastIndexAny(space, "\r\n")
		if len(content) == 0 || indent <= r.indent && content[0] != '}' && content[0] != ']' {
			break
		}
		end += len(space) + lineEnd(content)
	}
	return end
}
