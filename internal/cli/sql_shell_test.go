package cli

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/api"
)

// screen types the next keys at each prompt.
type screen struct {
	strings.Builder
	keys *io.PipeWriter
	next []string
}

func (s *screen) Write(data []byte) (int, error) {
	if text := string(data); (strings.HasSuffix(text, "tarn> ") || strings.HasSuffix(text, "  ... ")) && len(s.next) > 0 {
		if keys := s.next[0]; keys != "" {
			_, _ = s.keys.Write([]byte(keys))
		}
		s.next = s.next[1:]
	}
	return s.Builder.Write(data)
}

// typeInShell types one text at each prompt, and then Ctrl-D. It returns the results and all else.
func typeInShell(t *testing.T, client *api.Client, path string, texts ...string) (results, shown string) {
	in, keys := io.Pipe()
	defer func() { _ = keys.Close() }()
	var out strings.Builder
	terminal := &screen{keys: keys, next: append(texts, "\x04")}
	s := shell{client: client, console: newConsole(t.Context(), in, terminal), output: sqlOutput{w: &out, format: "csv"}, history: &history{path: path}}
	if _, err := s.history.load(); err != nil {
		t.Fatal(err)
	}
	if err := s.run(t.Context()); err != nil {
		t.Fatal(err)
	}
	return out.String(), terminal.String()
}

func TestShell(t *testing.T) {
	client := newSQLClient(t)
	const endless = "SELECT sum(hash(n)) FROM range(1000000000000000) t(n);\r"
	for name, c := range map[string]struct {
		keys           []string
		results, shown string
	}{
		"lines":        {[]string{"SELECT 'a;\r", `\q` + "\r", "' AS s -- ;\r", "; SELECT 2 AS n;\r"}, "s\n\"a;\n\\q\n\"\nn\n2\n", "Took "},
		"error":        {[]string{"SELECT chr(27)::INT; SELECT 1;\r", "SELECT 2 AS n;\r"}, "n\n2\n", `Error: Could not convert string '\x1b'`},
		"clear":        {[]string{"SELECT\r", "nonsense\x02\x03", "\x03", "SELECT 3 AS n;\r"}, "n\n3\n", "nonsense"},
		"cancel":       {[]string{endless + "SELECT 1;\r\x03", "SELECT 4 AS n;\r"}, "n\n4\n", "Error: canceled"},
		"set":          {[]string{"SET timeoutMs = 1;\r", endless, "RESET timeoutms;\r", "SET;\r"}, "", "did not finish in 1ms"},
		"reset":        {[]string{"SET timeoutMs = 1; SET waitForLatest TO on;\r", "RESET timeoutms; SET;\r"}, "", "SET;\r\nSET waitForLatest TO on;\r\ntarn> "},
		"bad set":      {[]string{"SET threads = 1;\r"}, "", "threads is not a variable"},
		"format":       {[]string{`\format jsonl` + "\r", `\format xml` + "\r", "SELECT 5 AS n;\r"}, "{\"n\":5}\n", `unknown format "xml"`},
		"exit":         {[]string{"EXIT;\r", "SELECT 1;\r"}, "", ""},
		"help":         {[]string{`\?` + "\r", `\q` + "\r", "SELECT 1;\r"}, "", "list the tables"},
		"marked paste": {[]string{"\x1b[200~SELECT\t6 AS n,\r\n\t'" + strings.Repeat("x", 5000) + "'[1] AS s;\x1b[201~\r", ""}, "n,s\n6,x\n", ""},
		"plain paste":  {[]string{"SELECT\t7 AS u\tFROM\nrange(1);\n", ""}, "u\n7\n", ""},
		"long line":    {[]string{"SELECT " + strings.Repeat("1", 5000) + ";\r"}, "", "a line holds"},
	} {
		t.Run(name, func(t *testing.T) {
			if results, shown := typeInShell(t, client, "", c.keys...); results != c.results || !strings.Contains(shown, c.shown) {
				t.Errorf("got %q, and on the screen %.2000q; want %q and %q", results, shown, c.results, c.shown)
			}
		})
	}
}

func TestShellListsAndCompletesTables(t *testing.T) {
	client := newSQLClient(t)
	if results, shown := typeInShell(t, client, "", "\\dt\r", "\\d tarn.Users\r"); !strings.Contains(results, "\nshop_orders") || !strings.Contains(results, "\nuser_id,BIGINT") {
		t.Errorf("got %q, and on the screen %q", results, shown)
	}
	c := &console{complete: func() []string { return (&shell{client: client}).tableNames(t.Context()) }}
	for typed, want := range map[string]string{"FROM US": "FROM users", "FROM s": "FROM shop_order", "FROM x": "FROM x ", "": " "} {
		if line, at, _ := c.onKey(typed+";", len(typed), '\t'); line != want+";" || at != len(want) {
			t.Errorf("Tab after %q gives %q at %d, want %q", typed, line, at, want)
		}
	}
}

func TestShellHistoryOutlivesIt(t *testing.T) {
	client, path := newSQLClient(t), filepath.Join(t.TempDir(), "tarn", "sql_history")
	typeInShell(t, client, path, "SELECT 1 -- one\r", "  AS n;\r")
	if results, _ := typeInShell(t, client, path, "\x1b[A\r"); results != "n\n1\n" {
		t.Errorf("the last statement gave %q", results)
	}
	if err := os.WriteFile(path, []byte(strings.Repeat("\"old\"\n", maxHistoryEntries)+"\"\\u001b\"\ndamaged\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	typeInShell(t, client, path, "SELECT 2;\r")
	h := history{path: path}
	lines, err := h.load()
	if err != nil || lines != maxHistoryEntries || !slices.Equal(h.entries[lines-2:], []string{"old", "SELECT 2;"}) {
		t.Errorf("the file has %d lines: %v", lines, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v; want a file that only its owner reads", info, err)
	}
}

func TestShellSaysHowFreshAResultIs(t *testing.T) {
	end := time.Date(2024, 1, 2, 3, 4, 5, 0, time.UTC)
	got := describeResult(end.Add(-4*time.Millisecond), end, api.Freshness{AsOfMs: end.UnixMilli() - 1500, CommittedOnly: []string{"a"}})
	if want := "Took 4ms. Fresh as of 2024-01-02 03:04:03 UTC, 1.5s ago. Committed rows only: a."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
