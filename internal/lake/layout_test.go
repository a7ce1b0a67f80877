package lake

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestLayoutText(t *testing.T) {
	for _, c := range []struct{ in, want string }{
		{`{}`, `{}`},
		{`{"PartitionBy":[],"SortBy":[]}`, `{"PartitionBy":[],"SortBy":[]}`},
		{`{"PartitionBy":[" DAYS( at ) ","bucket(id,16)","truncate(4, a.b)","identity(region)"]}`, `["day(at)","bucket(16, id)","truncate(4, a.b)","region"]`},
		{"{\"PartitionBy\":[\"`a, b`\",\"bucket(`7`, 2)\"]}", `["\"a, b\"","bucket(2, \"7\")"]`},
		{`{"SortBy":["a ASC nulls first","b desc nulls last","c nulls last","desc desc nulls first"]}`, `["a","b desc","c nulls last","desc desc nulls first"]`},
		{`{"PartitionBy":["bucket(16"]}`, "with the quotes"},
		{`{"PartitionBy":["bucket(0, id)"]}`, "a number from 1"},
		{`{"PartitionBy":["bucket(16)"]}`, "needs a column"},
		{`{"PartitionBy":["week(at)"]}`, "unknown transform"},
		{`{"PartitionBy":["day(at, 2)"]}`, "one column"},
		{`{"PartitionBy":["day(at)","hour(at)"]}`, "both day(at) and hour(at)"},
		{`{"SortBy":["a, b"]}`, "one to an item"},
		{`{"SortBy":["a","a desc"]}`, "twice"},
		{`{"FormatVersion":1}`, "2 and 3"},
		{`{"Properties":{"tarn.ledger":""}}`, "reserved"},
		{`{"Properties":{"format-version":"3"}}`, "set format_version"},
	} {
		var l Layout
		err := json.Unmarshal([]byte(c.in), &l)
		if err == nil {
			err = l.Validate()
		}
		got, _ := json.Marshal(l)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), c.want) {
			t.Errorf("%s: got %s, want %s", c.in, got, c.want)
		}
	}
}

func FuzzLayoutText(f *testing.F) {
	for _, seed := range []string{"a", "days(a)", `bucket("a""b", 3)`, "`a b` desc nulls first", "truncate(1,2)"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var p, p2 PartitionField
		if p.UnmarshalText(text) == nil && (p2.UnmarshalText([]byte(p.String())) != nil || p != p2 || p.Column == "") {
			t.Errorf("%q reads as %#v, and then as %#v", text, p, p2)
		}
		var s, s2 SortField
		if s.UnmarshalText(text) == nil && (s2.UnmarshalText([]byte(s.String())) != nil || s != s2 || s.Column == "") {
			t.Errorf("%q reads as %#v, and then as %#v", text, s, s2)
		}
	})
}
