package streamer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func show(properties []Property, err error) string {
	if err != nil {
		return err.Error()
	}
	var pairs []string
	for _, p := range properties {
		pairs = append(pairs, "<"+p.Key+">="+"<"+p.Value+">")
	}
	return strings.Join(pairs, " ")
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"a=1\n b : 2 \nc 3\nd\ne==5":                "<a>=<1> <b>=<2> <c>=<3> <d>=<> <e>=<=5>",
		"# a=1 \\\n\t! b=2\n\nc=3 # four":           "<c>=<3 # four>",
		"a=1,\\\r\n   2,\\\r   #3\r\nb=x\\\\\nc=\\": `<a>=<1,2,#3> <b>=<x\> <c>=<>`,
		"a=1\\\n\nb=2":                              "<a>=<1> <b>=<2>",
		`a\ b\=c\:=s3\://x\ `:                       "<a b=c:>=<s3://x >",
		`a=\t\u00e9\uD83D\uDE00\q`:                  "<a>=<\té😀q>",
		"\xef\xbb\xbfa=é":                           "<a>=<é>",
		"a=\xe9":                                    "<a>=<é>",
		"\xff\xfea\x00=\x00\xe9\x00":                "<a>=<é>",
		"a=1\nb=C:\\users":                          `2: \u is not followed by four hexadecimal digits; write \\ for a backslash`,
		`a=\u00e`:                                   `1: \u is not followed by four hexadecimal digits; write \\ for a backslash`,
		"a\x00=\x001\x00":                           "1: the file is not text; save it as UTF-8",
		"a\u00a0=1":                                 "1: the key holds a no-break or zero-width space, as text copied from a page may; retype the line's spaces",
	} {
		if got := show(parse([]byte(text))); got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestInclude(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"job": "a=1\ninclude=common\nb=3\ninclude = file://" + dir + "/last", "common": "a=2\nb=2\ninclude=last", "last": "c=4",
		"loop": "include=./loop", "broken": "\ninclude=absent", "remote": "include=s3a://bucket/base",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]string{
		"job": "<a>=<1> <a>=<2> <b>=<2> <c>=<4> <b>=<3> <c>=<4>", "loop": "includes itself", "broken": "broken:2: include: open", "remote": "not on this machine",
	} {
		if got := show(ReadFile(filepath.Join(dir, name))); !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", name, got, want)
		}
	}
}

// FuzzParse also converts, and shows that any text survives being escaped.
func FuzzParse(f *testing.F) {
	f.Add("a=1,\\\r\n 2\n#b\n\\u00e9 : \\ ")
	for _, path := range samples(f) {
		text, _ := os.ReadFile(path)
		f.Add(string(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if properties, err := parse([]byte(text)); err == nil {
			_, _ = Convert(properties)
		}
		escaped := []byte("key=")
		for _, unit := range utf16.Encode([]rune(text)) {
			escaped = fmt.Appendf(escaped, "\\u%04x\\\n ", unit)
		}
		if got, err := parse(escaped); utf8.ValidString(text) && (err != nil || len(got) != 1 || got[0].Value != text) {
			t.Errorf("%q came back as %s", text, show(got, err))
		}
	})
}
