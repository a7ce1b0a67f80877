package sql

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

func TestSQLiteValuesKeepTheirMeaning(t *testing.T) {
	cases := []struct{ declared, value, want string }{
		{"INTEGER", "-9223372036854775808", "long -9223372036854775808"},
		{"INTEGER", "1.5", "double 1.5"},
		{"INTEGER", "''", "string "},
		{"REAL", "0.1 + 0.2", "double 0.30000000000000004"},
		{"VARCHAR(5)", "'007'", "string 007"},
		{"DECIMAL(10,2)", "12.5", "decimal(10,2) 12.50"},
		{"DECIMAL(10,2)", "1.005", "double 1.005"},
		{"BOOLEAN", "1", "boolean true"},
		{"BOOLEAN", "2", "string 2"},
		{"DATE", "'2024-02-29'", "date 2024-02-29"},
		{"DATE", "'2023-02-29'", "string 2023-02-29"},
		{"DATETIME", "'2024-01-02 03:04:05.000006'", "timestamp 2024-01-02T03:04:05.000006"},
		{"DATETIME", "'2024-01-02T03:04:05+02:00'", "timestamp 2024-01-02T01:04:05"},
		{"DATETIME", "1700000000", "string 1700000000"},
		{"", "7", "long 7"},
		{"", "'7'", "string 7"},
		{"", "x'00ff'", "binary AP8="},
		{"BLOB", "x''", "binary "},
	}
	create, insert := "CREATE TABLE t (id INTEGER PRIMARY KEY, nothing_yet", "INSERT INTO t VALUES (1, NULL"
	for i, c := range cases {
		create, insert = create+fmt.Sprintf(", c%d %s", i, c.declared), insert+", "+c.value
	}
	s := newSite(t, "", create+"); "+insert+")")
	msgs, err := s.drain()
	s.must(err)
	b, err := cdc.NewReader(cdc.Settings{Topic: "t"}, 0).Read(t.Context(), msgs, cdc.Unknown)
	s.must(err)
	if string(msgs[0].Key) != `{"id":1}` || !slices.Equal(b.Key, []string{"id"}) {
		t.Errorf("the message key is %s, and the table's %q", msgs[0].Key, b.Key)
	}
	for i, c := range cases {
		a := b.Row.Get(fmt.Sprint("c", i))
		if got := record.TypeName(a.DataType()) + " " + record.Text(a, 0); got != c.want {
			t.Errorf("%s in a column of %q: got %s, want %s", c.value, c.declared, got, c.want)
		}
	}
}

func arrayMessage(t *testing.T, text []byte) []byte {
	element, _ := postgresScalar(pgtype.TextOID, -1)
	c := postgresArray(element, 1)
	b, err := rows.NewBuilder([]arrow.Field{record.Field("a", c.typ)})
	if err != nil {
		t.Fatal(err)
	}
	c.write(b, c.typ, text)
	return b.Message().Value
}

func TestPostgresArrays(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                       `[]`,
		`{a,NULL,"NULL",""}`:       `["a",null,"NULL",""]`,
		`{"a,b","{c}","d\"e\\"}`:   `["a,b","{c}","d\"e\\"]`,
		`[0:1][1:1]={{a},{"b c"}}`: `[["a"],["b c"]]`,
	} {
		if got := string(arrayMessage(t, []byte(text))); got != `{"a":`+want+`}` {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzPostgresArray(f *testing.F) {
	f.Add([]byte(`{{a,NULL},{"b\`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if value := arrayMessage(t, text); !json.Valid(value) {
			t.Errorf("%q gave %q", text, value)
		}
	})
}
