package query

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/duck"
)

var splits = map[string][]string{
	"":                                    nil,
	" ; -- a;\n /* ; */ ;":                nil,
	"SELECT 1;SELECT 2 -- two\n;;":        {"SELECT 1", "SELECT 2"},
	`SELECT ';''' AS ";"""; SELECT '\';`:  {`SELECT ';''' AS ";"""`, `SELECT '\'`},
	`SELECT E'\';', date'\'; SELECT 2`:    {`SELECT E'\';', date'\'`, "SELECT 2"},
	"SELECT $$;$$, $a$;$$;$a$; SELECT $1": {"SELECT $$;$$, $a$;$$;$a$", "SELECT $1"},
	"SELECT 1 AS a$$; SELECT 2 AS b$$":    {"SELECT 1 AS a$$", "SELECT 2 AS b$$"},
	"SELECT /* /* ; */ ; */ 1; SELECT 2":  {"SELECT /* /* ; */ ; */ 1", "SELECT 2"},
	"SELECT 1 -- ;\r; \u00a0SELECT 2":     {"SELECT 1", "SELECT 2"},
	"SELECT 'open; SELECT 2;":             {"SELECT 'open; SELECT 2;"},
	"SELECT 1; /* open;":                  {"SELECT 1", "/* open;"},
}

func TestSplit(t *testing.T) {
	for sql, want := range splits {
		if got := Split(sql); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", sql, got, want)
		}
	}
	for sql, want := range map[string]bool{"": false, "SELECT 1": false, "SELECT 1; -- x": true, "SELECT ';": false, "SELECT 1 -- ;": false, "SELECT 1; /*": false, "a; b": false} {
		if Complete(sql) != want {
			t.Errorf("%q: Complete is not %v", sql, want)
		}
	}
}

// Wherever DuckDB parses a text, it must find as many statements.
func FuzzSplit(f *testing.F) {
	for sql := range splits {
		f.Add(sql)
	}
	f.Add("SELECT 1 % \x7fe'\\';SELECT 0")
	f.Add("SET a.b TO 'x'; SELECT ?, x = ANY($2) OPTION(asOf = DATE '2024-01-02', b = c)")
	db, err := duck.Open(duck.Options{Namespace: Namespace, OnCaller: true})
	if err != nil {
		f.Fatal(err)
	}
	defer db.Close()
	f.Fuzz(func(t *testing.T, sql string) {
		var v Variables
		if start, end, err := v.takeFrom(sql); err == nil {
			if text, err := newTemplate(sql[start:end], nil, true); err == nil {
				text.spell(spelling{elements: true})
			}
		}
		_ = v.SetAll(sql)
		session, err := db.Session(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer session.Release()
		if trees, err := session.Parse(sql); err == nil && len(trees) != len(Split(sql)) {
			t.Errorf("%q: DuckDB finds %d statements, and Split %q", sql, len(trees), Split(sql))
		}
	})
}

func TestParseSet(t *testing.T) {
	for sql, want := range map[string]string{
		"SET timeoutMs=5":                         "timeoutMs|5|true",
		`set session "asOf" TO 'it''s' ; -- x`:    "asOf|it's|true",
		"SET asOf = TIMESTAMP '2024-01-02 03:04'": "asOf|2024-01-02 03:04|true",
		"SET a.b = $x$c$x$":                       "a.b|c|true",
		"SET search_path = a, b":                  "search_path|a, b|true",
		"SET local = -1":                          "local|-1|true",
		"SET a = ''":                              "a||true",
		"SET a =":                                 "||false",
		"SET a = 'b":                              "||false",
		"SET a = 1 SELECT 1":                      "||false",
		"SET a = 1; SELECT 1":                     "||false",
		"SET VARIABLE a = 1":                      "||false",
		"SETa = 1":                                "||false",
	} {
		if name, value, ok := ParseSet(sql); fmt.Sprintf("%s|%s|%v", name, value, ok) != want {
			t.Errorf("%s: got %q %q %v, want %s", sql, name, value, ok, want)
		}
	}
}

func TestVariables(t *testing.T) {
	at := time.Date(2024, 1, 2, 3, 4, 5, 6e6, time.UTC)
	for options, want := range map[string]Variables{
		";groupByMode=sql; TIMEOUTMS = 1500 ;skipUpsert=false;": {Timeout: 1500 * time.Millisecond},
		"waitForLatest=TRUE;clientQueryId='a=b'":                {WaitForLatest: true, ClientQueryID: "a=b"},
		"maxQueryResponseSizeBytes=9;asOf=2024-01-02;asOf=":     {MaxResultBytes: 9},
		"asOf=2024-01-02T05:04:05.006+02:00":                    {AsOf: at},
		"asOf=2024-01-02 04:04:05.006+01":                       {AsOf: at},
		"asOf=2024-01-02 03:04:05.006":                          {AsOf: at},
		"asOf=1704164645006":                                    {AsOf: at},
		"asOf=2024-01-02":                                       {AsOf: at.Truncate(24 * time.Hour)},
	} {
		var got Variables
		if err := got.SetAll(options); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", options, got, err, want)
		}
	}
	for options, want := range map[string]string{
		"timeoutMs=-1": "whole number", "timeoutMs=1s": "whole number", "waitForLatest=ture": "true or false", "waitForLatest": "no value",
		"asOf=yesterday": "a time", "asOf=1704164645": "milliseconds", "asOf=2024-02-30": "a time", "asOf=0001-01-01": "a time",
		"wait_for_latest=true": "mean waitForLatest", "waitForLastest=true": "mean waitForLatest", "as_of=1": "mean asOf", "asOfTime=1": "mean asOf",
		"skipUpsert=true": "not supported",
	} {
		if err := new(Variables).SetAll(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
}

func TestOptionsAreTakenOutOfTheText(t *testing.T) {
	for sql, want := range map[string]string{
		"SET timeoutMs = 2; /* a */ SELECT 1 -- b\n OPTION(preserveType='true', clientQueryId=')');": "SELECT 1|2ms|)",
		"SELECT 'OPTION(timeoutMs=2)'":                "SELECT 'OPTION(timeoutMs=2)'|1s|",
		"FROM t option(a, b)":                         "FROM t option(a, b)|1s|",
		"SELECT (SELECT 1 OPTION(timeoutMs=2))":       "SELECT (SELECT 1 OPTION(timeoutMs=2))|1s|",
		"SELECT 1 OPTION(timeoutMs=2) UNION (FROM t)": "SELECT 1 OPTION(timeoutMs=2) UNION (FROM t)|1s|",
	} {
		v := Variables{Timeout: time.Second}
		start, end, err := v.takeFrom(sql)
		if got := fmt.Sprintf("%s|%v|%s", sql[start:end], v.Timeout, v.ClientQueryID); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", sql, got, err, want)
		}
	}
}
