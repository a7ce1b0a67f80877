package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/query"
)

type noQueryTables struct{ query.Tables }

func (noQueryTables) Names(context.Context) ([]string, error) { return nil, nil }

func queryPoster(t *testing.T) func(body string) *httptest.ResponseRecorder {
	engine := query.New(noQueryTables{}, query.Options{})
	t.Cleanup(engine.Close)
	return func(body string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		newQueryHandler(engine).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/query/sql", strings.NewReader(body)))
		return w
	}
}

func TestQueryRepliesHavePinotsShape(t *testing.T) {
	post := queryPoster(t)
	const counts = `"numServersQueried":1,"numServersResponded":1,"timeUsedMs":N}`
	for _, c := range []struct {
		body       string
		status     int
		code, want string
	}{
		{
			`{"sql": "SELECT 1 a WHERE false", "trace": "true", "queryOptions": ";groupByMode=sql"}`, 200, "-1",
			`{"resultTable":{"dataSchema":{"columnNames":["a"],"columnDataTypes":["INT"],"columnSqlTypes":["INTEGER"]},"rows":[]},` +
				`"numRowsResultSet":0,"totalDocs":0,"numSegmentsQueried":0,"numSegmentsProcessed":0,"numSegmentsPrunedByServer":0,"tablesQueried":[],"exceptions":[],"partialResult":false,` + counts,
		},
		{`{"sql": "FROM t"}`, 200, "190", `{"exceptions":[{"errorCode":190,"message":"table \"t\" does not exist: there are no tables yet"}],"partialResult":true,` + counts},
		{`{"sql": "SELEC"}`, 200, "150", "syntax error"},
		{`{"sql": "SELECT x"}`, 200, "710", "not found"},
		{`{"sql": "DROP TABLE t"}`, 200, "700", "only a SELECT"},
		{`{"sql": "SELECT error('no')"}`, 200, "200", `"no"`},
		{`SELECT 1`, 400, "100", "must be JSON"},
		{`{}`, 400, "100", "must be JSON"},
		{strings.Repeat(" ", maxQueryBodyBytes+1), 413, "245", "too large"},
	} {
		w := post(c.body)
		got := regexp.MustCompile(`"timeUsedMs":\d+`).ReplaceAllString(w.Body.String(), `"timeUsedMs":N`)
		if code := w.Header().Get("X-Pinot-Error-Code"); w.Code != c.status || code != c.code || !strings.Contains(got, c.want) {
			t.Errorf("%.80s\n got %d %s %s\nwant %d %s %s", c.body, w.Code, code, got, c.status, c.code, c.want)
		}
	}
}

func TestQueryCells(t *testing.T) {
	post := queryPoster(t)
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
		{"MAP {2: MAP {'k': true}}", "MAP", `{"2":{"k":true}}`, ""},
		{`'{"a": 1}'::JSON`, "JSON", `"{\"a\": 1}"`, `{"a":1}`},
		{`'[NaN]'::JSON`, "JSON", `"[NaN]"`, ""},
	} {
		body, _ := json.Marshal(queryRequest{new("SELECT " + c.expression)})
		reply := post(string(body)).Body.Bytes()
		var response QueryResponse
		if err := json.Unmarshal(reply, &response); err != nil || !response.ResultTable.wellFormed() {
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
	}
}
