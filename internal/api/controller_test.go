package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/query"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

type twoTables struct{ query.Tables }

func (twoTables) Names(context.Context) ([]string, error) { return []string{"seen", "private"}, nil }

func (twoTables) Shards(context.Context, string) (int, error) { return 1, nil }

func (twoTables) View(context.Context, string, int) (*table.View, error) {
	fields := []arrow.Field{
		record.Field("id", record.Long), record.Field("at", record.TimestampTZ), record.Field("price", record.Decimal(9, 2)),
		record.Field("tags", arrow.ListOf(record.String)), record.Field("weights", arrow.ListOf(record.Double)),
		record.Field("labels", arrow.MapOf(record.String, record.String)),
	}
	return &table.View{Schema: arrow.NewSchema(fields, nil), Key: fields[:1]}, nil
}

func TestTheControllerShowsAReaderTheirTables(t *testing.T) {
	engine := query.New(twoTables{}, query.Options{})
	defer engine.Close()
	handler := guard(NewHandler(fixedStatus{}, engine), threeUsers(t), true)
	get := func(token, path string) (int, string) {
		r, w := httptest.NewRequest(http.MethodGet, "http://tarn.example:8099"+path, nil), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+token)
		handler.ServeHTTP(w, r)
		return w.Code, strings.TrimSpace(w.Body.String())
	}
	const schema = `{"schemaName":"seen","enableColumnBasedNullHandling":true,"dimensionFieldSpecs":[{"name":"id","dataType":"LONG"},` +
		`{"name":"price","dataType":"BIG_DECIMAL"},{"name":"tags","dataType":"STRING","singleValueField":false},` +
		`{"name":"weights","dataType":"JSON"},{"name":"labels","dataType":"JSON"}],"metricFieldSpecs":[],` +
		`"dateTimeFieldSpecs":[{"name":"at","dataType":"TIMESTAMP","format":"1:MILLISECONDS:TIMESTAMP","granularity":"1:MILLISECONDS"}],"primaryKeyColumns":["id"]}`
	for path, want := range map[string]string{
		"/tables":                      `{"tables":["seen"]}`,
		"/tables?type=realtime":        `{"tables":["seen_REALTIME"]}`,
		"/tables?type=OFFLINE":         `{"tables":[]}`,
		"/schemas":                     `["seen"]`,
		"/schemas/SEEN":                schema,
		"/tables/seen_REALTIME/schema": schema,
		"/tables/seen": `{"REALTIME":{"isDimTable":false,"segmentsConfig":{"schemaName":"seen"},"tableName":"seen_REALTIME",` +
			`"tableType":"REALTIME","upsertConfig":{"mode":"FULL"}}}`,
		"/brokers/tables":                 `{"seen":["Broker_tarn.example_8099"]}`,
		"/v2/brokers/tables?state=ONLINE": `{"seen":[{"host":"tarn.example","port":8099,"instanceName":"Broker_tarn.example_8099"}]}`,
		"/health":                         "OK",
	} {
		if status, got := get(readerToken, path); status != http.StatusOK || got != want {
			t.Errorf("%s: %d\n got %s\nwant %s", path, status, got, want)
		}
	}
	for _, path := range []string{"/tables/private", "/tables/private/schema", "/schemas/private_REALTIME"} {
		status, hidden := get(readerToken, path)
		_, absent := get(readerToken, strings.Replace(path, "private", "absent", 1))
		if status != http.StatusNotFound || strings.Replace(hidden, "private", "absent", 1) != absent || !strings.HasPrefix(hidden, `{"code":404,"error":`) {
			t.Errorf("%s: %d %s, but for no table %s", path, status, hidden, absent)
		}
		if status, got := get(adminToken, path); status != http.StatusOK {
			t.Errorf("%s as an admin: %d %s", path, status, got)
		}
	}
}
