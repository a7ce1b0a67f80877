package ingest_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/files/format"
	"github.com/tarnstream/tarn/internal/transform"
)

func csvMessages(t *testing.T, content string) (msgs []record.Message) {
	t.Helper()
	r, err := format.Open(t.Context(), format.File{Name: "a.csv", SizeBytes: int64(len(content)), Data: strings.NewReader(content)}, format.Settings{}, 0)
	for err == nil {
		var m record.Message
		if m, err = r.Next(); err == nil {
			msgs = append(msgs, m)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return msgs
}

func TestFilesWhoseColumnsAreGuessedDifferently(t *testing.T) {
	for _, c := range []struct {
		name, declared, column string
		files, want            []string // The cell of v in each file, and in the table.
	}{
		{name: "numbers, then text", column: "string", files: []string{"7", "01234"}, want: []string{"7", "01234"}},
		{name: "text keeps its spelling", column: "string", files: []string{"x", "1.10", "TRUE", "2024-01-31 09:30"}, want: []string{"x", "1.10", "TRUE", "2024-01-31 09:30"}},
		{name: "declared text does too", declared: "string", column: "string", files: []string{"1.10", "1,50"}, want: []string{"1.10", "1,50"}},
		{name: "declared numbers", declared: "decimal(6,2)", column: "decimal(6,2)", files: []string{"007", "1,5"}, want: []string{"7.00", "1.50"}},
		{name: "empty later", column: "long", files: []string{"7", ""}, want: []string{"7", "NULL"}},
		{name: "empty first", column: "string", files: []string{"", "1.10"}, want: []string{"NULL", "1.10"}},
		{name: "a fraction", column: "double", files: []string{"7", "1.5"}, want: []string{"7", "1.5"}},
		{name: "no type in common", column: "string", files: []string{"7", "2024-01-31"}, want: []string{"7", "2024-01-31"}},
		{name: "a time of day", column: "timestamp", files: []string{"2024-01-31", "2024-01-31 09:30"}, want: []string{"2024-01-31T00:00:00", "2024-01-31T09:30:00"}},
		{name: "a zone", column: "string", files: []string{"2024-01-31T09:30:00", "2024-01-31T09:30+01"}, want: []string{"2024-01-31T09:30:00", "2024-01-31T09:30+01"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				if c.declared != "" {
					var declared transform.Type
					s.must(declared.UnmarshalText([]byte(c.declared)))
					s.settings.Table.Columns = transform.Types{"v": declared}
				}
				for _, cell := range c.files {
					m := csvMessages(s.t, "v;id\n"+cell+";1\n")[0]
					s.post(message{value: string(m.Value), headers: m.Headers})
				}
				s.must(s.once())
				s.expectColumns(s.committed(), "v "+c.column+", id long")
				s.expect(s.committed(), "v", slices.Sorted(slices.Values(c.want))...)
			})
		})
	}
}
