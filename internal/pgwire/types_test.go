package pgwire

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

// values have the text that PostgreSQL gives.
var values = []struct{ sql, typ, text string }{
	{"true", "bool", "t"},
	{"(-128)::TINYINT", "int2", "-128"},
	{"65535::USMALLINT", "int4", "65535"},
	{"(-9223372036854775808)::BIGINT", "int8", "-9223372036854775808"},
	{"18446744073709551615::UBIGINT", "numeric", "18446744073709551615"},
	{"0::DECIMAL(5,2)", "numeric", "0.00"},
	{"-0.00001", "numeric", "-0.00001"},
	{"100000000.5000", "numeric", "100000000.5000"},
	{"10000::HUGEINT", "numeric", "10000"},
	{strings.Repeat("9", 36) + ".99", "numeric", strings.Repeat("9", 36) + ".99"},
	{"0.1::FLOAT", "float4", "0.1"},
	{"1e6::FLOAT", "float4", "1e+06"},
	{"1e14::DOUBLE", "float8", "100000000000000"},
	{"1e-5::DOUBLE", "float8", "1e-05"},
	{"'nan'::DOUBLE", "float8", "NaN"},
	{"'-inf'::DOUBLE", "float8", "-Infinity"},
	{"''", "text", ""},
	{`'é''\'`, "text", `é'\`},
	{`'\x00ff5c'::bytea`, "bytea", `\x00ff5c`},
	{"''::BLOB", "bytea", `\x`},
	{"'f23e4567-e89b-12d3-a456-426614174000'::UUID", "uuid", "f23e4567-e89b-12d3-a456-426614174000"},
	{"DATE '1969-12-31'", "date", "1969-12-31"},
	{"DATE '0044-03-15 (BC)'", "date", "0044-03-15 BC"},
	{"DATE '12345-01-02'", "date", "12345-01-02"},
	{"DATE '-infinity'", "date", "-infinity"},
	{"TIME '03:04:05.12'", "time", "03:04:05.12"},
	{"TIME '24:00:00'", "time", "24:00:00"},
	{"TIMESTAMP '1969-12-31 23:59:59.000001'", "timestamp", "1969-12-31 23:59:59.000001"},
	{"TIMESTAMP_NS '2024-01-02 03:04:05.123456789'", "timestamp", "2024-01-02 03:04:05.123456"},
	{"TIMESTAMP 'infinity'", "timestamp", "infinity"},
	{"TIMESTAMPTZ '2024-01-02 03:04:10+02'", "timestamptz", "2024-01-02 01:04:10+00"},
	{"TIMESTAMPTZ '0001-12-31 (BC) 10:00:00'", "timestamptz", "0001-12-31 10:00:00+00 BC"},
	{"INTERVAL 0 DAY", "interval", "00:00:00"},
	{"INTERVAL '14 months 1 day'", "interval", "1 year 2 mons 1 day"},
	{"INTERVAL '-1 day 100 hours 0.5 seconds'", "interval", "-1 days +100:00:00.5"},
	{"INTERVAL '1 month -1 second'", "interval", "1 mon -00:00:01"},
	{`'{"a":1}'::JSON`, "json", `{"a":1}`},
	{"[1, NULL]", "_int4", "{1,NULL}"},
	{"[4294967295]::oid[]", "_oid", "{4294967295}"},
	{"[]::BIGINT[]", "_int8", "{}"},
	{"[1.50, -20.00]", "_numeric", "{1.50,-20.00}"},
	{`['a', '', 'null', NULL, ' b,"\{', '''']`, "_text", `{a,"","null",NULL," b,\"\\{",'}`},
	{`'{"\\x005c"}'::bytea[]`, "_bytea", `{"\\x005c"}`},
	{"[TIMESTAMP '2024-01-02 03:04:05']", "_timestamp", `{"2024-01-02 03:04:05"}`},
	{"[[1], []]", "json", "[[1],[]]"},
	{"{a: 1, b: [NULL, 'x']}", "json", `{"a":1,"b":[null,"x"]}`},
	{"MAP {1: 2}", "json", `{"1":2}`},
}

func TestEveryTypeInBothFormatsAndDirections(t *testing.T) {
	c := newFixture(t, Options{}).connect("")
	var columns []string
	for _, v := range values {
		columns = append(columns, v.sql)
	}
	ask := func(sql string, params [][]byte, oids []uint32, from, to int16) (row [][]byte, types []uint32) {
		t.Helper()
		result := c.PgConn().ExecParams(t.Context(), sql, params, oids, []int16{from}, []int16{to}).Read()
		c.must(result.Err)
		for _, f := range result.FieldDescriptions {
			types = append(types, f.DataTypeOID)
		}
		return result.Rows[0], types
	}
	sql, echo := "SELECT "+strings.Join(columns, ", "), make([]string, len(values))
	texts, oids := ask(sql, nil, nil, 0, 0)
	binaries, _ := ask(sql, nil, nil, 0, 1)
	for i, v := range values {
		echo[i] = fmt.Sprint("$", i+1)
		typ, _ := c.TypeMap().TypeForOID(oids[i])
		if typ.Name != v.typ || texts[i] == nil || string(texts[i]) != v.text {
			t.Errorf("%s is the %s %q, want the %s %q", v.sql, typ.Name, texts[i], v.typ, v.text)
		}
		// pgx must read the same from both.
		var read [2]string
		for format, data := range [][]byte{texts[i], binaries[i]} {
			value, err := typ.Codec.DecodeValue(c.TypeMap(), oids[i], int16(format), data)
			c.must(err)
			if n, ok := value.(pgtype.Numeric); ok && n.Int.Sign() == 0 {
				value = 0
			}
			if data, err = c.TypeMap().Encode(oids[i], pgtype.TextFormatCode, value, nil); err != nil {
				t.Errorf("%s in format %d: %v", v.sql, format, err)
			}
			read[format] = string(data)
		}
		if read[0] != read[1] {
			t.Errorf("%s is %s in text, but %s in binary", v.sql, read[0], read[1])
		}
	}
	for format, params := range [][][]byte{texts, binaries} {
		got, _ := ask("SELECT "+strings.Join(echo, ", "), params, oids, int16(format), 0)
		for i, v := range values {
			if !bytes.Equal(got[i], texts[i]) {
				t.Errorf("%s, as a parameter in format %d, comes back as %q", v.sql, format, got[i])
			}
		}
	}
	nulls, _ := ask("SELECT "+strings.Join(echo, ", "), make([][]byte, len(values)), oids, 1, 1)
	for i, cell := range nulls {
		if cell != nil {
			t.Errorf("a null %s comes back as %q", values[i].typ, cell)
		}
	}
}

func TestParametersTakeTheTypesOfTheirPlaces(t *testing.T) {
	c := newFixture(t, Options{}).connect("")
	for _, test := range []struct{ sql, param, want string }{
		{"SELECT count(*) FROM range(9) t(i) WHERE i = ANY($1)", "{1,2,20}", "2"},
		{"SELECT count(*) FROM (VALUES (1.01)) t(d) WHERE d = $1", "1.005", "0"},
		{"SELECT $1", "'; DROP", "'; DROP"},
		{"SELECT $1::DATE", "2024-01-02 +01", "2024-01-02"},
		{"SELECT $1::TIMESTAMP", "2024-01-02 03:04:05+01", "2024-01-02 03:04:05"},
		{"SELECT $1::TIMESTAMPTZ", "2024-01-02 +01", "2024-01-01 23:00:00+00"},
		{"SELECT $1::BLOB", `a\\\001`, `\x615c01`},
		{"SELECT $1::BLOB", `\x0`, invalidText},
		{"SELECT $1::INT[]", "{{1}}", invalidText},
		{"SELECT $1::INT", "x", invalidText},
		{"SELECT $1", "\xff", characterNotInEncoding},
		{"SELECT json_build_object($1::TEXT, 1)", "k", `{"k":1}`},
	} {
		result := c.PgConn().ExecParams(t.Context(), test.sql, [][]byte{[]byte(test.param)}, nil, nil, nil).Read()
		got := state(result.Err)
		if result.Err == nil {
			got = string(result.Rows[0][0])
		}
		if got != test.want {
			t.Errorf("%s with %q: got %s (%v), want %s", test.sql, test.param, got, result.Err, test.want)
		}
	}
}
