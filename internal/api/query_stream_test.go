package api

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarnstream/tarn/internal/query"
)

func TestStreamedText(t *testing.T) {
	n := newQueryNode(t, query.Settings{MaxResultSize: 1 << 10})
	const mixed = `SELECT * FROM (VALUES (-9007199254740993, '日本<', '{"b": 1}'::JSON), (NULL, '', 'null'), (1, e'=1\n\x1b', '"@x"')) AS t(a, "=s", b)`
	for _, c := range []struct {
		format, sql, header string
		status              int
		want                string
	}{
		{"jsonl", mixed, "", 200, `{"a":-9007199254740993,"=s":"日本<","b":{"b":1}}` + "\n" + `{"a":null,"=s":"","b":null}` + "\n" + `{"a":1,"=s":"=1\n\u001b","b":"@x"}` + "\n"},
		{"csv", mixed, "", 200, "a,'=s,b\n-9007199254740993,日本<,\"{\"\"b\"\":1}\"\n,\"\",\n1,\"'=1\n\x1b\",'@x\n"},
		{"jsonl", "SELECT 1 n, 2 n, 3 n_1, 4 n", "", 200, `{"n":1,"n_2":2,"n_1":3,"n_3":4}` + "\n"},
		{
			"csv", `SELECT -1.5 a, '-inf'::DOUBLE b, '-5' c, '-5+1' d, ' =1' e, 'a;b' f, '\xFB'::BLOB g, ['x'] h, '-infinity'::DATE i, true j`, "", 200,
			"a,b,c,d,e,f,g,h,i,j\n" + `-1.5,-Infinity,"-5",'-5+1,' =1,"a;b",'+w==,"[""x""]",'-infinity,true` + "\n",
		},
		{
			"csv", `SELECT '00123' a, '+4915112345678' b, '1e5' c, '-1e5' d, ' .5' e, 'NaN' f, '"7"'::JSON g, '7'::JSON h, 7::UBIGINT i, '1a' j`, "", 200,
			"a,b,c,d,e,f,g,h,i,j\n" + `"00123","+4915112345678","1e5","'-1e5"," .5","NaN","7",7,7,1a` + "\n",
		},
		{"jsonl", "SELECT 1 a WHERE false", "", 200, ""},
		{"", "SELECT 1 a WHERE false", "Accept: text/html, text/csv;q=0.9", 200, "a\n"},
		{"csv", "SELECT 1 a FROM range(100000)", "", 200, "a\n" + strings.Repeat("1\n", 100_000)},
		{"csv", "SELECT range(1000) a", "", 422, `{"error":"a row is larger than 1KiB; select less in it or raise query.max_result_size","code":245}` + "\n"},
		{"csv", "SELECT error('no') FROM range(2)", "TE: trailers", 422, `{"error":"no","code":200}` + "\n"},
		{"arrow", "SELECT error('no') FROM range(2)", "", 422, `{"error":"no","code":200}` + "\n"},
		{"xml", "SELECT 1", "", 400, `{"error":"unknown format \"xml\"; choose jsonl, csv or arrow","code":100}` + "\n"},
	} {
		if response, got := n.ask("POST /query/stream?format="+c.format, sqlBody(c.sql), c.header); response.StatusCode != c.status || got != c.want {
			t.Errorf("%s as %s\n got %d %.300q\nwant %d %.300q", c.sql, c.format, response.StatusCode, got, c.status, c.want)
		}
	}
	if held := n.engine.Load().HeldBytes; held != 0 {
		t.Errorf("%d bytes are still held", held)
	}
}

func TestStreamHeadersKeepNamesAsText(t *testing.T) {
	n := newQueryNode(t, query.Settings{})
	response, _ := n.ask("POST /query/stream", sqlBody("SELECT 1 AS \"é😀\r\nX: \x7f\""))
	if got, want := response.Header.Get("X-Tarn-Columns"), `[["\u00e9\ud83d\ude00\r\nX: \u007f","INTEGER"]]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	response, _ = n.ask("POST /query/stream", sqlBody("SELECT 1 AS "+strings.Repeat("a", 3000)))
	if got := response.Header.Get("X-Tarn-Columns"); got != "" || response.StatusCode != http.StatusOK {
		t.Errorf("a long name gave %s and %s", response.Status, got)
	}
}

func TestStreamedArrow(t *testing.T) {
	n := newQueryNode(t, query.Settings{})
	for _, rows := range []int64{0, 5000} {
		stream, err := n.client.Stream(t.Context(), fmt.Sprintf("SELECT range AS n FROM range(%d)", rows), "", "arrow")
		n.must(err)
		reader, err := ipc.NewReader(stream)
		n.must(err)
		var got int64
		for reader.Next() {
			got += reader.RecordBatch().NumRows()
		}
		if n.must(errors.Join(reader.Err(), stream.Close())); got != rows || reader.Schema().Field(0).Name != "n" {
			t.Errorf("got %d rows of %s, want %d", got, reader.Schema(), rows)
		}
		reader.Release()
	}
}

func TestAStreamThatFailsMidwayNeverLooksComplete(t *testing.T) {
	n := newQueryNode(t, query.Settings{})
	// DuckDB computes some way ahead of its reader, and the message is longer than a trailer may be.
	const late = "SELECT if(range < 30000, repeat('x', 1000) || range, error('late' || repeat('😀', 5000))) FROM range(40000)"
	local := NewLocalClient(n.handler)
	for format := range streamTypes {
		for _, client := range []*Client{n.client, local} {
			stream, err := client.Stream(t.Context(), late, "", format)
			n.must(err)
			size, err := io.Copy(io.Discard, stream)
			if failure, ok := errors.AsType[*QueryException](err); !ok || size == 0 || failure.ErrorCode != 200 || !strings.HasPrefix(failure.Message, "late😀") {
				t.Errorf("%s ended after %d bytes with %.100v", format, size, err)
			}
			n.must(stream.Close())

			plain, err := client.open(t.Context(), http.MethodPost, "/query/stream?format="+format, queryRequest{SQL: new(late)})
			n.must(err)
			if _, err := io.Copy(io.Discard, plain); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%s without trailers ended with %v", format, err)
			}
			n.must(plain.Close())
		}
	}
	browser := n.open("POST /query/stream", sqlBody(late), "TE: trailers", "User-Agent: Mozilla/5.0 Firefox")
	if _, err := io.Copy(io.Discard, browser.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a browser's download ended with %v", err)
	}

	conn, err := net.Dial("tcp", strings.TrimPrefix(n.url, "http://"))
	n.must(err)
	defer func() { _ = conn.Close() }()
	_, err = io.WriteString(conn, "GET /query/stream?sql=SELECT+1 HTTP/1.0\r\nHost: localhost\r\n\r\n")
	n.must(err)
	if status, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(status, "505") {
		t.Errorf("HTTP/1.0 got %q, %v", status, err)
	}
}

func TestClientStreamEndsWellOnlyWithItsTrailer(t *testing.T) {
	n := newQueryNode(t, query.Settings{})
	withoutTrailers := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.handler.ServeHTTP(w, r)
		w.Header().Del("Trailer")
	})
	for _, c := range []struct {
		client       *Client
		sql, want    string
		wantsFailure bool
	}{
		{n.client, "SELECT 1 a", `{"a":1}` + "\n", false},
		{n.client, "SELECT 1 a WHERE false", "", false},
		{NewLocalClient(n.handler), "SELECT 1 a", `{"a":1}` + "\n", false},
		{NewLocalClient(withoutTrailers), "SELECT 1 a", `{"a":1}` + "\n", true},
	} {
		stream, err := c.client.Stream(t.Context(), c.sql, "timeoutMs=9000", "jsonl")
		n.must(err)
		if got, err := io.ReadAll(stream); string(got) != c.want || (err != nil) != c.wantsFailure {
			t.Errorf("%s: got %q, %v", c.sql, got, err)
		}
		n.must(stream.Close())
	}
	_, err := n.client.Stream(t.Context(), "FROM t", "", "csv")
	if failure, ok := errors.AsType[*QueryException](err); !ok || failure.ErrorCode != 190 {
		t.Errorf("an unknown table gave %v", err)
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"", "=1", " \t+1", "-5", "-5.5e", `"a",b`, "\n@x", "é😀\x7f"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) || strings.Contains(text, "\r\n") { // Go's CSV reader drops that \r.
			return
		}
		fields, err := csv.NewReader(strings.NewReader(string(appendCSVText(nil, []byte(text), true)))).Read()
		if err != nil || len(fields) != 1 || fields[0] != text && fields[0] != "'"+text || formulaStart.MatchString(fields[0]) && !signedNumber.MatchString(text) {
			t.Errorf("%q is read from CSV as %q, %v", text, fields, err)
		}
		var back string
		header := headerJSON(text)
		if err := json.Unmarshal([]byte(header), &back); err != nil || back != text || strings.ContainsFunc(header, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("%q is %s in a header: %v", text, header, err)
		}
	})
}

func FuzzQueryRequest(f *testing.F) {
	for _, seed := range []string{`{"sql":"", "params":[null, -0.5, 1e999, "\ud800", true]}`, `{"sql":"", "params":[{}]}`, `{"sql":null}`, `[]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		request, err := readQueryRequest(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/query", strings.NewReader(body)))
		if err == nil {
			_, err = queryParams(request.Params)
		}
		if err == nil && request.SQL == nil || err != nil && failureOf(err, true).status/100 != 4 {
			t.Errorf("%q gave %v, %v", body, request, err)
		}
	})
}

func TestALongValueIsWholeOrRefused(t *testing.T) {
	const limit = 400_000
	n := newQueryNode(t, query.Settings{MaxResultSize: limit})
	for _, c := range []struct{ expression, unit, pinotUnit string }{
		{`repeat('é"', %d)`, `é\"`, `é\"`},
		{`repeat('abc', %d)::BLOB`, "YWJj", "616263"},
		{`to_json(repeat('abc', %d))`, "abc", "abc"},
		{`{a: [repeat('abc', %d)]}`, "abc", "abc"},
		{`MAP {[repeat('abc', %d)]: 1}`, "abc", "abc"},
	} {
		for route, unit := range map[string]string{"/sql": c.pinotUnit, "/stream": c.unit, "/stream?format=csv": strings.Replace(c.unit, `\`, `"`, 1)} {
			for _, count := range []int{limit / 8, limit / 2} {
				sql := "SELECT " + fmt.Sprintf(c.expression, count) + " AS v"
				response, body := n.ask("POST /query"+route, sqlBody(sql))
				refused := response.Header.Get("X-Pinot-Error-Code") == "245"
				if refused != (count == limit/2) || !refused && !strings.Contains(body, strings.Repeat(unit, count)) {
					t.Errorf("%s from %s: %d bytes: %.200s", sql, route, len(body), body)
				}
			}
		}
	}
}
