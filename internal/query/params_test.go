package query

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

// withParams takes each as TYPE=TEXT.
func withParams(sql string, params ...string) Request {
	r := Request{SQL: sql, User: access.Anyone()}
	for _, p := range params {
		typ, text, _ := strings.Cut(p, "=")
		r.Params = append(r.Params, Param{Type: typ, Text: text, Null: text == "NULL"})
	}
	return r
}

func typesOf(columns []duck.Column, named bool) (types []string) {
	for _, c := range columns {
		if named {
			types = append(types, c.Name)
		}
		types = append(types, c.SQLType)
	}
	return types
}

func TestParametersAreValues(t *testing.T) {
	f := withOrders(t, Settings{})
	for want, r := range map[string]Request{
		"[VARCHAR] [['); DROP VIEW t; --]]": withParams("SELECT $1", "='); DROP VIEW t; --"),
		"[VARCHAR] []":                      withParams("SELECT id FROM shop_orders WHERE note = ?", "=' OR true --"),
		"[INTEGER BLOB] [[1 [255 0] $1 ?]]": withParams("SELECT ?, ?, '$1', $$?$$ -- ?", "INTEGER=1", "BLOB=\xff\x00"),
		"[VARCHAR DATE] [[<nil> <nil>]]":    withParams("SELECT $1 || 'x', $2", "=NULL", "DATE=NULL"),
		"[BIGINT] [[2]]":                    withParams("SELECT id FROM shop_orders WHERE id = $1 + 1", "=1"),
		"[BIGINT BIGINT] [[2]]":             withParams("SELECT id FROM shop_orders WHERE id > $2 ORDER BY id LIMIT $1", "=1", "=1"),
		"[BIGINT[]] [[1] [3]]":              withParams("SELECT id FROM shop_orders WHERE id = ANY($1) ORDER BY 1", "=[1, 3]"),
		"[BIGINT[]] [[2]]":                  withParams("SELECT distinctCount(id) FROM shop_orders WHERE id = ANY($1)", "=[1, 3]"),
		"[BIGINT[]] [[1]]":                  withParams("SELECT distinctCount(id) FROM shop_orders WHERE id <> ALL($1)", "=[1, 3]"),
		"[VARCHAR] [[shop_orders]]":         withParams("SELECT table_name FROM information_schema.tables WHERE regexp_like(table_name, '^shop_o') AND table_name <> $1", "VARCHAR=x"),
		"[INTEGER] [[{\"a\":1}]]":           withParams("SELECT json_object('a', $1::INT)::TEXT", "=1"),
		"[BIGINT] [[{\"a\":1}]]":            withParams("SELECT json_object('a', $1)::TEXT", "BIGINT=1"),
		"[UUID] [[[null]]]":                 withParams("SELECT json_array($1::UUID)::TEXT", "=NULL"),
		"[VARCHAR] [[\"x\"]]":               withParams("SELECT to_json($1)::TEXT", "=x"),
		"[JSON TIME UBIGINT BLOB] [[[[1],\"01:00:00\",3,\"x\"]]]": withParams("SELECT json_array($1::JSON, $2::TIME, $3::UBIGINT, $4::BLOB)::TEXT", "=[1]", "=01:00", "=3", "=x"),
		"[INTEGER[]] [[2]]":                    withParams("SELECT id FROM shop_orders WHERE id NOT IN $1", "INTEGER[]=[1, 3]"),
		"[BIGINT DATE BIGINT] [[3]]":           withParams("SELECT id FROM shop_orders WHERE id IN ($1, $3)", "=3", "DATE=2024-01-02", "=9"),
		"[INTEGER] [[0 1] [1 2]]":              withParams("SELECT id % $1, count(*) FROM shop_orders GROUP BY id % $1 ORDER BY 1", "INTEGER=2"),
		"[INTERVAL VARCHAR] [[01:00:00 101]]":  withParams("SELECT $1::INTERVAL, $2::BIT; -- cast", "=1 hour", "=101"),
		"[DOUBLE] [[1.5]]":                     withParams("SELECT abs($1)", "=-1.5"),
		"[BIGINT BIGINT] [[3]]":                withParams("SELECT count(*) FROM range($1) WHERE range > $2", "=5", "=1"),
		"[VARCHAR INTEGER] [[2024 1.235]]":     withParams("SELECT strftime(DATE '2024-01-02', $1), round(1.23456::DOUBLE, $2)", "=%Y", "=3"),
		"[DOUBLE] [[2.5]]":                     withParams("SELECT quantile_cont(id, $1) FROM shop_orders", "DOUBLE=0.75"),
		"[DECIMAL(38,2) JSON] [[1.50 [true]]]": withParams("SELECT $1, $2", "DECIMAL(38,2)=1.5", "JSON=[true]"),
	} {
		d, err := f.engine.Describe(t.Context(), r)
		result, startErr := f.engine.collect(t.Context(), r)
		if err != nil || startErr != nil {
			t.Errorf("%s: %v, %v", r.SQL, err, startErr)
			continue
		}
		if got := fmt.Sprint(typesOf(d.Params, false), result.Rows); got != want {
			t.Errorf("%s\n got %s\nwant %s", r.SQL, got, want)
		}
		if described, got := fmt.Sprint(typesOf(d.Columns, true)), fmt.Sprint(typesOf(result.Columns, true)); described != got {
			t.Errorf("%s: described %s, got %s", r.SQL, described, got)
		}
	}
	for want, r := range map[string]Request{
		"has 2 parameters": withParams("SELECT $2", "=1"),
		"has 0 parameters": withParams("SELECT 1", "=1"),
		"go from $1":       withParams("SELECT $0", "=1"),
		"named":            withParams("SELECT $name"),
		"whole number":     withParams("SELECT $1 + 1", "=1.5"),
		"UTF-8":            withParams("SELECT $1", "=\xff"),
		"not the name":     withParams("SELECT $1", "INT), (SELECT 1=1"),
	} {
		_, err := f.engine.collect(t.Context(), r)
		f.failed(r.SQL, err, Invalid, want)
	}

	// The scale of this column is the parameter's value, so it can be run but not described.
	r := withParams("SELECT round(1.23456, $1)", "INTEGER=3")
	_, err := f.engine.Describe(t.Context(), r)
	f.failed(r.SQL, err, Invalid, "cast the column")
	if result, err := f.engine.collect(t.Context(), r); err != nil || fmt.Sprint(result.Rows) != "[[1.235]]" {
		t.Errorf("got %v, %v", result, err)
	}
}

func TestParametersSkipFiles(t *testing.T) {
	f, schema := newFixture(t, Settings{}), schemaOf(field(1, "id", record.Long), field(2, "s", record.String))
	s := f.stored()
	s.add("", numbered(schema, 10, 12), numbered(schema, 20, 22), numbered(schema, 30, 32))
	for _, c := range []struct {
		where, want string
		params      []string
	}{
		{"id = $1", "1 [[20]]", []string{"=20"}},
		{"? = id", "1 [[20]]", []string{"SMALLINT=20"}},
		{"id = $1::BIGINT", "1 [[20]]", []string{"=20"}},
		{"id = $1 + 1", "1 [[21]]", []string{"BIGINT=20"}},
		{"id BETWEEN $1 AND $2", "2 [[11] [20]]", []string{"DECIMAL(4,1)=10.5", "INTEGER=20"}},
		{"s = $1", "1 [[30]]", []string{"VARCHAR=s-30"}},
		{"s IN ($1, $2)", "2 [[10] [30]]", []string{"=s-30", "=s-10"}},
		{"id = ANY($1)", "2 [[10] [31]]", []string{"BIGINT[]=[10, 31]"}},
		{"s = ANY($1)", "1 [[21]]", []string{`VARCHAR[]=["s-21", 'z']`}},
		{"id <> ALL($1) AND id < 21", "2 [[11] [20]]", []string{"BIGINT[]=[10]"}},
		{"id = ALL($1)", "3 [[10]]", []string{"BIGINT[]=[10]"}},
		{"id = ANY($1)", "3 [[10]]", []string{"BIGINT[]=[10, NULL]"}},
	} {
		r := withParams("SELECT id FROM t WHERE "+c.where+" ORDER BY id", c.params...)
		s.fetched = 0
		if _, err := f.engine.Describe(t.Context(), r); err != nil || s.fetched != 0 {
			t.Errorf("%s: Describe fetched %d files: %v", c.where, s.fetched, err)
		}
		if result, err := f.engine.collect(t.Context(), r); err != nil {
			t.Errorf("%s: %v", c.where, err)
		} else if got := fmt.Sprint(result.FilesRead, result.Rows); got != c.want {
			t.Errorf("%s: got %s, want %s", c.where, got, c.want)
		}
	}
}

// askedKeys is an index that notes what it is asked, and cannot answer.
type askedKeys struct{ last string }

func (a *askedKeys) Find(_ context.Context, keys []arrow.Array) *table.Found {
	a.last = fmt.Sprint(keys)
	return nil
}

func TestParametersReachTheKeyIndex(t *testing.T) {
	f, index := withOrders(t, Settings{}), &askedKeys{}
	view := f.views["shop_orders"]()
	view.Key, view.Index = view.Schema.Fields(), index
	for want, r := range map[string]Request{
		`[[1] ["a"]]`:       withParams("FROM shop_orders WHERE id = ? AND note = ?", "=1", "=a"),
		`[[2] ["b'"]]`:      withParams("FROM shop_orders WHERE id = $2 AND note = $1", "VARCHAR=b'", "INTEGER=2"),
		`[[3 4] ["c" "c"]]`: withParams("FROM shop_orders WHERE id = ANY($1) AND note = $2", "BIGINT[]=[3, 4]", "=c"),
	} {
		if _, err := f.engine.collect(t.Context(), r); err != nil || index.last != want {
			t.Errorf("%s: the index was asked for %s, want %s: %v", r.SQL, index.last, want, err)
		}
	}
}
