package verify_test

import (
	"slices"
	"strings"
	"testing"
)

func TestAShardedTable(t *testing.T) {
	s := newSite(t, 4, nil)
	s.settings.Table.Shards = 2
	s.ingest(event("c", 0, "a", 1), event("c", 2, "b", 2).on(2), message{value: "{"})
	s.expect("ok=true, 2 of 2 verified, 0 unverifiable") // One shard has yet to commit.
	s.ingest(event("c", 1, "c", 3).on(1), event("d", 2, "", 4).on(2), message{partition: 3, value: "{"}, event("c", 3, "d", 5).on(3), event("u", 3, "e", 6).on(3))
	s.expect("ok=true, 3 of 3 verified, 0 unverifiable")
	if letters := s.verify().OpenLetters; letters != 2 {
		t.Errorf("%d open letters", letters)
	}

	// A producer that sends one key to two shards gives it two rows.
	s.ingest(event("u", 0, "f", 7).on(1))
	if r := s.verify(); r.OK {
		t.Errorf("got %q", summarize(r))
	}
	s.tamper(2, false, map[string]any{"_shard": null{}})
	if problems := s.verify().Problems; !slices.ContainsFunc(problems, func(p string) bool { return strings.Contains(p, "_shard is not that of their partition") }) {
		t.Errorf("got %q", problems)
	}
}
