package api

import (
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarnstream/tarn/internal/query"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	// streamEndHeader promises that the trailer pinotCodeHeader ends the stream, and streamErrorTrailer if it failed.
	streamEndHeader, streamErrorTrailer = "X-Tarn-End", "X-Tarn-Error"
	// Proxies refuse more than 4 KiB of headers, and Go more than 4 KiB of trailers.
	maxColumnsHeaderBytes, maxTablesHeaderBytes, maxErrorTrailerRunes = 2500, 500, 300
)

var streamTypes = map[string]string{
	"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8", "arrow": "application/vnd.apache.arrow.stream",
}

// streamRefusal is the body of a stream that failed before its first row.
type streamRefusal struct {
	errorBody
	Code int `json:"code"`
}

// newStreamHandler sends rows as they are computed, so a result of any size takes the memory of a few of them.
func newStreamHandler(engine *query.Engine) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := &resultStream{w: w, trailers: wantsTrailers(r)}
		err := s.run(engine, r)
		if err == nil {
			s.begin()
			if s.trailers {
				w.Header().Set(pinotCodeHeader, "-1")
			}
			return
		}
		failure := failureOf(err, false)
		w.Header().Set(pinotCodeHeader, strconv.Itoa(failure.ErrorCode))
		switch {
		case !s.begun:
			respond(w, failure.status, streamRefusal{errorBody{failure.Message}, failure.ErrorCode})
		case s.trailers:
			w.Header().Set(streamErrorTrailer, headerJSON(fmt.Sprintf("%.*s", maxErrorTrailerRunes, failure.Message)))
		default:
			panic(http.ErrAbortHandler) // The body never gets its end, which every client reports.
		}
	}
}

// wantsTrailers leaves out browsers: Firefox offers to take trailers, and would save the rows before one as a whole file.
func wantsTrailers(r *http.Request) bool {
	for offer := range strings.SplitSeq(r.Header.Get("TE"), ",") {
		if strings.EqualFold(strings.TrimSpace(offer), "trailers") {
			return !strings.HasPrefix(r.UserAgent(), "Mozilla/")
		}
	}
	return false
}

// streamFormat takes the parameter, or else the first type in Accept that it knows.
func streamFormat(r *http.Request) (string, error) {
	if format := r.URL.Query().Get("format"); streamTypes[format] != "" {
		return format, nil
	} else if format != "" {
		return "", refusedQuery(http.StatusBadRequest, pinotBadJSON, "unknown format %.100q; choose jsonl, csv or arrow", format)
	}
	for offer := range strings.SplitSeq(r.Header.Get("Accept"), ",") {
		accepted, _, _ := mime.ParseMediaType(offer) // One that is malformed matches nothing.
		for format, contentType := range streamTypes {
			if known, _, _ := strings.Cut(contentType, ";"); known == accepted {
				return format, nil
			}
		}
	}
	return "jsonl", nil
}

// resultStream holds its headers back until it is first written to, so that an early error can have a status.
type resultStream struct {
	w               http.ResponseWriter
	cursor          *query.Cursor
	format          string
	trailers, begun bool
}

func (s *resultStream) run(engine *query.Engine, r *http.Request) (err error) {
	if !r.ProtoAtLeast(1, 1) {
		return refusedQuery(http.StatusHTTPVersionNotSupported, pinotBadJSON, "in HTTP/1.0 a stream that failed would look complete; use HTTP/1.1, also in any proxy")
	}
	if s.format, err = streamFormat(r); err != nil {
		return err
	}
	if s.cursor, err = startQuery(engine, s.w, r); err != nil {
		return err
	}
	defer s.cursor.Close()
	switch s.format {
	case "arrow":
		return s.sendArrow()
	case "csv":
		return s.sendLines(&csvLines{columns: s.cursor.Columns})
	default:
		return s.sendLines(newJSONLines(s.cursor.Columns))
	}
}

func (s *resultStream) sendLines(format lineFormat) error {
	page, held, limit := format.appendHeader(nil), 0, int(s.cursor.Room())
	for {
		chunk, err := s.cursor.Next()
		if err != nil {
			return err
		}
		if chunk == nil {
			_, err = s.Write(page)
			return err
		}
		for row := range chunk.Rows {
			start := len(page)
			page = format.appendRow(page, chunk.Vectors, row, start+limit)
			// The longest row is what the stream takes beyond a page, and is all that must fit query.max_result_size.
			if size := len(page) - start; size > limit {
				return &query.Error{Reason: query.TooLarge, Message: fmt.Sprintf("a row is larger than %v; select less in it or raise query.max_result_size", unit.Bytes(limit))}
			} else if size > held {
				if err := s.cursor.Hold(int64(size - held)); err != nil {
					return err
				}
				held = size
			}
			if len(page) > pageBytes || row == chunk.Rows-1 {
				if _, err := s.Write(page); err != nil {
					return err
				}
				page = page[:0]
			}
		}
		s.flush()
	}
}

func (s *resultStream) sendArrow() error {
	schema, err := s.cursor.ArrowSchema()
	if err != nil {
		return err
	}
	// It writes nothing before the first batch. After an error it is not closed, which would mark the stream's end.
	w := ipc.NewWriter(s, ipc.WithSchema(schema))
	for {
		batch, err := s.cursor.NextArrow()
		if err != nil {
			return err
		}
		if batch == nil {
			return w.Close()
		}
		err = w.Write(batch)
		if batch.Release(); err != nil {
			return err
		}
		s.flush()
	}
}

func (s *resultStream) Write(data []byte) (int, error) {
	s.begin()
	return s.w.Write(data)
}

// flush leaves an error to the next write.
func (s *resultStream) flush() {
	if s.begun {
		_ = http.NewResponseController(s.w).Flush()
	}
}

// setNames may cut the list, since its presence is the warning. Half of the columns would only mislead.
func setNames(header http.Header, key string, names []string) {
	for ; len(names) > 0; names = names[:len(names)/2] {
		if text := headerJSON(names); len(text) <= maxTablesHeaderBytes || len(names) == 1 {
			header.Set(key, text)
			return
		}
	}
}

func (s *resultStream) begin() {
	if s.begun {
		return
	}
	s.begun = true
	header, stats := s.w.Header(), s.cursor.Stats()
	header.Set("Content-Type", streamTypes[s.format])
	header.Set("X-Accel-Buffering", "no") // Or nginx would hold the first rows back.
	header.Set("X-Tarn-Query-Id", stats.ID)
	if !stats.FreshAsOf.IsZero() {
		header.Set("X-Tarn-Fresh-As-Of", stats.FreshAsOf.UTC().Format(time.RFC3339Nano))
	}
	setNames(header, "X-Tarn-Committed-Only", stats.Committed)
	setNames(header, "X-Tarn-Committed-Shards", stats.CommittedShards)
	columns := make([][2]string, len(s.cursor.Columns))
	for i, c := range s.cursor.Columns {
		columns[i] = [2]string{c.Name, c.SQLType}
	}
	if text := headerJSON(columns); len(text) <= maxColumnsHeaderBytes {
		header.Set("X-Tarn-Columns", text)
	}
	if s.trailers {
		header.Set(streamEndHeader, "trailer")
		header.Set("Trailer", pinotCodeHeader+", "+streamErrorTrailer)
	}
	s.w.WriteHeader(http.StatusOK)
}

// headerJSON is JSON in printable ASCII, which every client and proxy passes on unchanged.
func headerJSON(value any) string {
	encoded, _ := json.Marshal(value) // It is given only strings.
	var ascii []byte
	for _, unit := range utf16.Encode([]rune(string(encoded))) {
		if unit < 0x7f {
			ascii = append(ascii, byte(unit))
		} else {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return string(ascii)
}
