package jsonscan

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzAgreesWithStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,true,null,{}]} `, `"long enough for a word! #é\n\ud83d\ude42"`, "\"eight by\x01tes and more\"", "\"abcdefgh\xff\"",
		`-12.5`, `1e5`, `-9223372036854775808`, `9223372036854775808`, `01`, `1.`, `[1,]`, `"\u12"`, "1\x00",
	} {
		f.Add([]byte(seed))
	}
	for n := range 20 { // Numbers that end at each place of a word.
		f.Add([]byte("9876543210987654321"[:n] + "        "))
		f.Add([]byte("1." + "9876543210987654321"[:n] + "        "))
	}
	for n := longString - 2; n < longString+70; n += 3 {
		for _, odd := range []string{"", "é", "\xff", "\x1f", `\"`, `"`} {
			f.Add([]byte(`"` + strings.Repeat("a", n) + odd + strings.Repeat(" ", 40) + `"`))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		s := Scanner{Text: text}
		if _, err := s.Raw(); err != nil && (strings.Contains(err.Error(), "surrogate") || strings.Contains(err.Error(), "deep")) {
			return
		}
		valid := Valid(text)
		if valid != (json.Valid(text) && utf8.Valid(text)) {
			t.Fatalf("Valid(%q) = %t", text, valid)
		}
		var n Number
		if s.Reset(text); valid && s.Peek() == '"' {
			var want string
			if got, _ := s.String(); json.Unmarshal(text, &want) != nil || string(got) != want {
				t.Fatalf("%q gives %q, not %q", text, got, want)
			}
		} else if valid && s.Number(&n) == nil {
			wantInt, err := strconv.ParseInt(string(n.Text), 10, 64)
			if got, ok := n.Int64(); ok != (err == nil) || ok && got != wantInt {
				t.Fatalf("%q gives %d, %t", text, got, ok)
			}
			wantFloat, _ := strconv.ParseFloat(string(n.Text), 64)
			if got, _ := n.Float(64); got != wantFloat {
				t.Fatalf("%q gives %v", text, got)
			}
		}
	})
}
