package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/query"
)

type noQueryTables struct{ query.Tables }

func (noQueryTables) Names(context.Context) ([]string, error) { return nil, nil }

// queryNode serves an engine without tables on a socket.
type queryNode struct {
	t       *testing.T
	url     string
	handler http.Handler
	engine  *query.Engine
	client  *Client
}

func newQueryNode(t *testing.T, settings query.Settings) *queryNode {
	n := &queryNode{t: t, engine: query.New(noQueryTables{}, query.Options{Settings: settings})}
	t.Cleanup(n.engine.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	n.must(err)
	n.handler = NewHandler(fixedStatus{}, n.engine)
	server := Serve(listener, n.handler, directory(t), nil, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { n.must(server.Close()) })
	n.url = server.URL()
	n.client, err = NewClient(n.url, Login{})
	n.must(err)
	t.Cleanup(n.client.Close)
	return n
}

func (n *queryNode) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// open takes "METHOD /path", and headers as "Name: value".
func (n *queryNode) open(route, body string, headers ...string) closingResponse {
	n.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(n.t.Context(), method, n.url+path, strings.NewReader(body))
	n.must(err)
	for _, header := range headers {
		if name, value, ok := strings.Cut(header, ": "); ok {
			request.Header.Set(name, value)
		}
	}
	response, err := n.client.http.Do(request)
	n.must(err)
	n.t.Cleanup(func() { _ = response.Body.Close() })
	return closingResponse{response}
}

// closingResponse is a response whose body is closed when the test ends.
type closingResponse struct{ *http.Response }

func (n *queryNode) ask(route, body string, headers ...string) (closingResponse, string) {
	n.t.Helper()
	response := n.open(route, body, headers...)
	text, err := io.ReadAll(response.Body)
	n.must(err)
	return response, string(text)
}

func sqlBody(sql string) string {
	body, _ := json.Marshal(queryRequest{SQL: &sql})
	return string(body)
}

func TestQueryRepliesHavePinotsShape(t *testing.T) {
	n := newQueryNode(t, query.Settings{MaxResultSize: 1 << 20})
	const post, strict = "POST /query/sql", "Pinot-Use-Http-Status-For-Errors: true"
	const counts = `"numServersQueried":1,"numServersResponded":1,"timeUsedMs":N,`
	varying := regexp.MustCompile(`("timeUsedMs":|"requestId":"|"Broker_127.0.0.1_)\d+`)
	for _, c := range []struct {
		route, body, header string
		status              int
		code, want          string
	}{
		{
			post, `{"sql": "SELECT 1 a WHERE false", "trace": "true", "queryOptions": ";groupByMode=sql"}`, "", 200, "-1",
			`{"resultTable":{"dataSchema":{"columnNames":["a"],"columnDataTypes":["INT"],"columnSqlTypes":["INTEGER"]},"rows":[]},` +
				`"numRowsResultSet":0,"totalDocs":0,"numDocsScanned":0,"numEntriesScannedInFilter":0,"numEntriesScannedPostFilter":0,` +
				`"numSegmentsQueried":0,"numSegmentsProcessed":0,"numSegmentsMatched":0,"numConsumingSegmentsQueried":0,"numSegmentsPrunedByBroker":0,` +
				`"numSegmentsPrunedByServer":0,"minConsumingFreshnessTimeMs":0,"numGroupsLimitReached":false,"tablesQueried":[],"tablesCommittedOnly":[],` +
				`"exceptions":[],"partialResult":false,` + counts + `"requestId":"N","brokerId":"Broker_127.0.0.1_N","traceInfo":{}}`,
		},
		{"POST /query", `{"sql": "SELECT 1", "trace": true}`, "Database: default", 200, "-1", `"rows":[[1]]`},
		{"GET /query/sql?trace=true&sql=SELECT+1", "", "Database: tarn", 200, "-1", `"rows":[[1]]`},
		{"GET /query?params=[2]&sql=" + url.QueryEscape("SET timeoutMs=9000; SELECT $1"), "", "", 200, "-1", `"rows":[[2]]`},
		{post, `{"sql": "SELECT $1, $2, $3, $4, $5, DATE '2024-01-02' = $6", "params": ["';--", -0.50, 1e3, true, null, "2024-01-02"]}`, "", 200, "-1", `[["';--","-0.50",1000,true,null,true]]`},
		{post, `{"sql": "SELECT $1", "params": [[1]]}`, "", 400, "100", "$1 is not a string"},
		{post, sqlBody("SELECT count(*)"), "", 200, "-1", `["count_star()"]`},
		{post, sqlBody("FROM t"), "", 200, "190", `{"exceptions":[{"errorCode":190,"message":"table \"t\" does not exist: there are no tables yet"}],"partialResult":true,` + counts},
		{post, sqlBody("FROM t"), strict, 404, "190", counts},
		{post, sqlBody("SELECT 1"), "Database: sales", 200, "190", `database \"sales\" does not exist`},
		{post, sqlBody("SELEC"), "", 200, "150", "syntax error"},
		{post, sqlBody("SELECT x"), strict, 400, "710", "not found"},
		{post, sqlBody("DROP TABLE t"), "", 200, "700", "only a SELECT"},
		{post, sqlBody("SELECT error('no')"), strict, 500, "200", `"no"`},
		{post, sqlBody("SELECT if(range < 9000, 1, error('late')) FROM range(10000)"), "", 200, "200", `{"exceptions":`},
		{post, `{"sql": "SELECT sum(range) FROM range(1e12::BIGINT)", "queryOptions": "timeoutMs=1"}`, strict, 408, "250", "timeoutMs"},
		{post, `{"sql": "SELECT 1", "queryOptions": "timeoutMs=soon"}`, "", 200, "720", "soon"},
		{post, sqlBody("FROM range(1000000)"), "", 200, "245", "query.max_result_size"},
		{post, sqlBody("SELECT {a: range(1000000)}"), "", 200, "245", "query.max_result_size"},
		{post, sqlBody("SET maxQueryResponseSizeBytes=9; SELECT range(9)"), "", 200, "245", "maxQueryResponseSizeBytes"},
		{post, `SELECT 1`, "", 400, "100", "must be JSON"},
		{post, `{}`, "", 400, "100", "must be JSON"},
		{"GET /query/sql", "", "", 400, "100", "?sql="},
		{"GET /query/sql?sql=SET+a=1;SELECT+1", "", "", 400, "100", "%3B"},
		{"GET /query/sql?sql=SELECT+1", "", "Sec-Fetch-Site: cross-site", 403, "180", "other sites"},
		{"GET /query/stream?sql=SELECT+1", "", "Origin: http://elsewhere.example", 403, "180", "other sites"},
	} {
		response, body := n.ask(c.route, c.body, c.header)
		got := varying.ReplaceAllString(body, "${1}N")
		if code := response.Header.Get("X-Pinot-Error-Code"); response.StatusCode != c.status || code != c.code || !strings.Contains(got, c.want) {
			t.Errorf("%s %.80s\n got %d %s %.900s\nwant %d %s %s", c.route, c.body, response.StatusCode, code, got, c.status, c.code, c.want)
		}
	}
}

// Pinot's Go client decodes into such types, and takes a quoted number for zero.
func TestPinotsGoClientCanDecodeAReply(t *testing.T) {
	_, body := newQueryNode(t, query.Settings{}).ask("POST /query/sql",
		`{"sql": "SELECT sum(range), 0.5::DOUBLE FROM range(4)", "trace": "true", "queryOptions": "groupByMode=sql;responseFormat=sql;useMultistageEngine=true;timeoutMs=9000"}`)
	var reply struct {
		ResultTable                                   struct{ Rows [][]any }
		TimeUsedMs, NumDocsScanned, NumServersQueried int
		MinConsumingFreshnessTimeMs                   int64
		NumGroupsLimitReached                         bool
		TraceInfo                                     map[string]string
	}
	if err := json.Unmarshal([]byte(body), &reply); err != nil || fmt.Sprintf("%#v", reply.ResultTable.Rows[0]) != "[]interface {}{6, 0.5}" {
		t.Errorf("%v in %s", err, body)
	}
}

func TestAHugeIntColumnIsLongOnlyIfEveryRowFits(t *testing.T) {
	const rows = 20_000 // Several pages.
	response, err := newQueryNode(t, query.Settings{}).client.Query(t.Context(),
		fmt.Sprintf("SELECT -range::HUGEINT, chr(0), range::HUGEINT << if(range = %d, 64, 0) FROM range(%d)", rows-1, rows))
	if err != nil {
		t.Fatal(err)
	}
	table := response.ResultTable
	if got := fmt.Sprint(table.DataSchema.ColumnDataTypes, len(table.Rows)); got != fmt.Sprint("[LONG STRING BIG_DECIMAL] ", rows) {
		t.Fatal(got)
	}
	for i, row := range table.Rows[:rows-1] {
		if got, want := fmt.Sprintf("%s", row), fmt.Sprintf(`[%d "\u0000" "%d"]`, -i, i); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestPinotsColumnNamesAreASetting(t *testing.T) {
	_, body := newQueryNode(t, query.Settings{PinotColumnNames: true}).ask("POST /query/sql", sqlBody("SELECT COUNT(*), SUM(range) FROM range(2)"))
	if !strings.Contains(body, `"columnNames":["count(*)","sum(`) {
		t.Error(body)
	}
}

func TestQueriesAreListedAndCanceled(t *testing.T) {
	n := newQueryNode(t, query.Settings{})
	const endless = "FROM range(1e15::BIGINT)"
	for _, byClient := range []bool{false, true} {
		stream := n.open("GET /query/stream?queryOptions=clientQueryId%3Da/b&sql="+url.QueryEscape(endless), "", "TE: trailers")
		id := stream.Header.Get("X-Tarn-Query-Id")
		if _, listed := n.ask("GET /queries", ""); listed != fmt.Sprintf("{%q:%q}\n", id, endless) {
			t.Errorf("query %s is listed as %s", id, listed)
		}
		if _, listed := n.ask("GET /queries?verbose=true", ""); !strings.Contains(listed, `"clientQueryId":"a/b"`) {
			t.Errorf("query %s is listed as %s", id, listed)
		}
		wrong, right := "/query/a%2Fb", "/query/"+id
		if byClient {
			wrong, right = right+"?client=true", wrong+"?client=true"
		}
		missed, _ := n.ask("DELETE "+wrong, "")
		hit, _ := n.ask("DELETE "+right, "")
		if missed.StatusCode != http.StatusNotFound || hit.StatusCode != http.StatusOK {
			t.Fatalf("%s gave %s, and %s gave %s", wrong, missed.Status, right, hit.Status)
		}
		if _, err := io.Copy(io.Discard, stream.Body); err != nil || stream.Trailer.Get("X-Pinot-Error-Code") != "503" {
			t.Errorf("the stream ended with %v, %v", stream.Trailer, err)
		}
	}
}

func TestQueryCells(t *testing.T) {
	n := newQueryNode(t, query.Settings{})
	for _, c := range []struct{ expression, pinotType, cell, plain string }{
		{"NULL::BLOB", "BYTES", `null`, ""},
		{"9223372036854775807", "LONG", `9223372036854775807`, ""},
		{"sum(2)", "LONG", `2`, ""},
		{"9223372036854775808", "BIG_DECIMAL", `"9223372036854775808"`, `9223372036854775808`},
		{"1.50", "BIG_DECIMAL", `"1.50"`, ""},
		{"1.1::FLOAT", "FLOAT", `1.1`, ""},
		{"'-inf'::DOUBLE", "DOUBLE", `"-Infinity"`, ""},
		{"['nan'::FLOAT, NULL]", "FLOAT_ARRAY", `["NaN",null]`, ""},
		{`'\x00\xFF'::BLOB`, "BYTES", `"00ff"`, `"AP8="`},
		{"''::BLOB", "BYTES", `""`, ""},
		{"DATE '2024-01-02'", "STRING", `"2024-01-02"`, ""},
		{"TIMESTAMP '2024-01-02 03:04:00'", "TIMESTAMP", `"2024-01-02 03:04:00.0"`, `"2024-01-02T03:04:00"`},
		{"TIMESTAMPTZ '2024-01-02 03:04:05.012+01'", "TIMESTAMP", `"2024-01-02 02:04:05.012"`, `"2024-01-02T02:04:05.012000Z"`},
		{"TIMESTAMP_NS '2024-01-02 03:04:05.1234567'", "TIMESTAMP", `"2024-01-02 03:04:05.1234567"`, `"2024-01-02T03:04:05.123456700"`},
		{"'infinity'::TIMESTAMPTZ", "TIMESTAMP", `"infinity"`, ""},
		{"[TIMESTAMP '2024-01-02']", "JSON", `"[\"2024-01-02T00:00:00\"]"`, `["2024-01-02T00:00:00"]`},
		{"{z: 1.0, a: 'A'::BLOB}", "JSON", `"{\"z\":\"1.0\",\"a\":\"QQ==\"}"`, `{"z":"1.0","a":"QQ=="}`},
		{"[INTERVAL 3 DAY]", "STRING_ARRAY", `["3 days"]`, ""},
		{"[1::HUGEINT]", "JSON", `"[1]"`, `[1]`},
		{"MAP {['a']: 1}", "MAP", `{"[\"a\"]":1}`, ""},
		{"MAP {2: MAP {'k': true}}", "MAP", `{"2":{"k":true}}`, ""},
		{`'{"a": 1}'::JSON`, "JSON", `"{\"a\": 1}"`, `{"a":1}`},
		{`'[NaN]'::JSON`, "JSON", `"[NaN]"`, ""},
	} {
		_, reply := n.ask("POST /query/sql", sqlBody("SELECT "+c.expression))
		var response QueryResponse
		if err := json.Unmarshal([]byte(reply), &response); err != nil || !response.ResultTable.wellFormed() {
			t.Errorf("%s: %v in %s", c.expression, err, reply)
			continue
		}
		if c.plain == "" {
			c.plain = c.cell
		}
		got := response.ResultTable
		plain, err := got.PlainCell(0, 0)
		if err != nil || got.DataSchema.ColumnDataTypes[0] != c.pinotType || string(got.Rows[0][0]) != c.cell || string(plain) != c.plain {
			t.Errorf("%s: got %s %s %s, %v; want %s %s %s", c.expression, got.DataSchema.ColumnDataTypes[0], got.Rows[0][0], plain, err, c.pinotType, c.cell, c.plain)
		}
		if _, line := n.ask("POST /query/stream", sqlBody("SELECT "+c.expression+" AS v")); line != `{"v":`+c.plain+"}\n" {
			t.Errorf("%s is streamed as %s, want %s", c.expression, line, c.plain)
		}
	}
}
