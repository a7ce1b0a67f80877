package api

import (
	"fmt"
	"testing"

	"github.com/tarnstream/tarn/internal/deadletter"
)

func TestLikeCausesFallTogether(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{`schema 7: not found`, `schema 12345: not found`, true},
		{`its magic byte is 0x7b`, `its magic byte is 0xff`, true},
		{`retried for 1.5s`, `retried for 400ms`, true},
		{`the change event has op "x"`, `the change event has op "\"y"`, true},
		{`field "a": found "x"`, `field "a": found "7"`, true},
		{`"at", which table.order names, is "soon"`, `"at", which table.order names, is "later"`, true},
		{`field "a": not text`, `field "b": not text`, false},
		{`column "2023" is null`, `column "2024" is null`, false},
		{`column line_1: too long`, `column line_2: too long`, false},
		{`get http://10.0.0.1:8081/schemas/ids/7: 404`, `get http://10.0.0.1:8081/schemas/ids/8: 404`, true},
		{`get http://10.0.0.1:8081/schemas/ids/7: 404`, `get http://10.0.0.2:8081/schemas/ids/7: 404`, false},
		{`expected int32`, `expected int64`, false},
	} {
		if a, b := generalize(c.a), generalize(c.b); (a == b) != c.same {
			t.Errorf("%s became %s, and %s became %s", c.a, a, c.b, b)
		}
	}
}

func TestGroupsAreBoundedAndCountEveryLetter(t *testing.T) {
	g := grouper{}
	for i := range maxGroups + 50 {
		if err := g.add(&deadletter.Letter{Cause: fmt.Sprintf(`field "f%d": bad`, i)}); err != nil {
			t.Fatal(err)
		}
	}
	if groups := g.sorted().Groups; len(groups) != maxGroups+1 || groups[0].Cause != otherCauses || groups[0].Count != 50 {
		t.Errorf("got %d groups, the first %+v", len(groups), groups[0])
	}
}

func FuzzGeneralize(f *testing.F) {
	f.Add(`field "a": found "x" at 0x1f, 12`)
	f.Fuzz(func(t *testing.T, cause string) {
		if general := generalize(cause); (general == "") != (cause == "") {
			t.Errorf("%q became %q", cause, general)
		}
	})
}
