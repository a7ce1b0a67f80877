package cli

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/query"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// emptyTables have one column and no rows.
type emptyTables struct{ query.Tables }

func (emptyTables) Names(context.Context) ([]string, error) {
	return []string{"shop_orders", "shop_order_lines", "users"}, nil
}

func (emptyTables) Shards(context.Context, string) (int, error) { return 1, nil }

func (emptyTables) View(context.Context, string, int) (*table.View, error) {
	return &table.View{Schema: arrow.NewSchema([]arrow.Field{record.WithFieldID(record.Field("user_id", record.Long), 1)}, nil)}, nil
}

func newSQLClient(t *testing.T) *api.Client {
	engine := query.New(emptyTables{}, query.Options{})
	t.Cleanup(engine.Close)
	return api.NewLocalClient(api.NewHandler(struct{ api.Ingester }{}, engine))
}

func TestSQLFormats(t *testing.T) {
	const all = `SET timeoutMs = 60000; SELECT a AS n, b AS "=s", c::JSON AS n
		FROM (VALUES (-9007199254740993, '日本e' || chr(769), '{"b": 1, "a": 2}'), (NULL, '', NULL), (1, '=1' || chr(10) || chr(27), '-5')) t(a, b, c)`
	const none = all + " LIMIT 0"
	objects := []string{
		`{"n":-9007199254740993,"=s":"日本e` + "\u0301" + `","n_1":{"b":1,"a":2}}`,
		`{"n":null,"=s":"","n_1":null}`,
		`{"n":1,"=s":"=1\n\u001b","n_1":-5}`,
	}
	client := newSQLClient(t)
	for _, c := range []struct{ format, sql, want string }{
		{"table", all, "" +
			"                n  =s        n\n" +
			"-----------------  --------  -------------\n" +
			"-9007199254740993  日本e\u0301     {\"b\":1,\"a\":2}\n" +
			"             NULL            NULL\n" +
			"                1  =1\\n\\x1b  -5\n" +
			"(3 rows)\n"},
		{"json", all, "[\n" + strings.Join(objects, ",\n") + "\n]\n"},
		{"jsonl", all, strings.Join(objects, "\n") + "\n"},
		{"csv", all, "n,'=s,n\n-9007199254740993,日本e\u0301,\"{\"\"b\"\":1,\"\"a\"\":2}\"\n,\"\",\n1,\"'=1\n\x1b\",-5\n"},
		{"table", none, "n  =s  n\n-  --  -\n(0 rows)\n"},
		{"json", none, "[]\n"},
		{"jsonl", none, ""},
		{"csv", none, "n,'=s,n\n"},
		{"json", "SELECT repeat('x', 200000) AS s", `[` + "\n" + `{"s":"` + strings.Repeat("x", 200000) + "\"}\n]\n"},
	} {
		var got strings.Builder
		output := sqlOutput{w: &got, format: c.format}
		if _, err := output.run(t.Context(), client, c.sql, ""); err != nil || got.String() != c.want {
			t.Errorf("%s: %v\n got:\n%.1000s\nwant:\n%.1000s", c.format, err, &got, c.want)
		}
	}
}

func TestSQLOutputDoesNotSteerATerminal(t *testing.T) {
	client := newSQLClient(t)
	for _, format := range []string{"table", "json", "jsonl", "csv"} {
		var got strings.Builder
		output := sqlOutput{w: &got, terminal: true, format: format}
		_, err := output.run(t.Context(), client, "SELECT chr(27) || chr(155) || chr(13) || chr(8238) || 'é' AS \"\x1b\"", "")
		if err != nil || strings.ContainsAny(got.String(), "\x1b\u009b\r\u202e") || !strings.Contains(got.String(), `\u202eé`) {
			t.Errorf("%s: %q, %v", format, &got, err)
		}
	}
	if err := (&sqlOutput{terminal: true}).setFormat("arrow"); err == nil {
		t.Error("Arrow may go to a terminal")
	}
}

func TestJSONThatFailsMidwayStaysOpen(t *testing.T) {
	var got strings.Builder
	err := copyAsArray(&got, io.MultiReader(strings.NewReader("{}\n{}\n"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if err == nil || got.String() != "[\n{},\n{}" {
		t.Errorf("got %q, %v", &got, err)
	}
}

func TestSQLComesFromArgumentOrInput(t *testing.T) {
	for _, c := range []struct {
		args                 []string
		input, want, problem string
	}{
		{args: []string{"SELECT 1"}, input: "unread", want: "SELECT 1"},
		{input: "\uFEFFSELECT 2\r\n", want: "SELECT 2\r\n"},
		{args: []string{"-"}, input: "SELECT 3", want: "SELECT 3"},
		{args: []string{"SELECT", "1"}, problem: "quotes"},
		{input: " \n", problem: "no query"},
		{input: "\xff\xfeS\x00", problem: "UTF-16"},
		{input: strings.Repeat("1", query.MaxSQLBytes+1), problem: "longer than"},
	} {
		cmd := &cobra.Command{}
		cmd.SetContext(t.Context())
		cmd.SetIn(strings.NewReader(c.input))
		got, err := readSQL(cmd, c.args)
		if got != c.want || (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%q, %.20q: got %q, %v; want %q, %q", c.args, c.input, got, err, c.want, c.problem)
		}
	}
}
