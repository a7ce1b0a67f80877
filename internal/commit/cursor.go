package commit

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

const (
	// maxInlineCursorBytes bounds what every snapshot's summary carries for a partition.
	maxInlineCursorBytes = 4 << 10
	// keptCursorFiles is how many replaced cursors stay, for a rollback to find.
	keptCursorFiles = 10
)

// Cursor is a partition's place in a source that has no offsets of its own. Its zero value is the source's oldest record.
type Cursor struct {
	// Text is empty if it is large, and so in File.
	Text      string `json:"text,omitempty"`
	File      string `json:"file,omitempty"`
	SizeBytes int    `json:"size_bytes,omitempty"`
	// Replaced has the files of earlier commits that have yet to be removed, oldest first.
	Replaced []string `json:"replaced,omitempty"`
}

func cursorFields() []arrow.Field {
	return []arrow.Field{record.WithFieldID(arrow.Field{Name: "cursor", Type: arrow.BinaryTypes.String, Nullable: true}, 1)}
}

// Files returns all the files that c names.
func (c Cursor) Files() []string {
	if c.File == "" {
		return slices.Clone(c.Replaced)
	}
	return append(slices.Clone(c.Replaced), c.File)
}

// Next returns the cursor that follows c in a commit to a table, and writes its file if it needs one.
// Old files are removed before the ledger forgets them, so a crash leaves none of them behind.
func (c Cursor) Next(ctx context.Context, catalog lake.Catalog, of lake.Table, text string) (next Cursor, err error) {
	next.Replaced = c.Files()
	for len(next.Replaced) > keptCursorFiles && catalog.RemoveAside(ctx, next.Replaced[0]) == nil { // The next commit tries again.
		next.Replaced = next.Replaced[1:]
	}
	if len(text) <= maxInlineCursorBytes {
		next.Text = text
		return next, nil
	}
	next.SizeBytes = len(text)
	next.File, err = catalog.WriteAside(ctx, of, arrow.NewSchema(cursorFields(), nil), func(add func([]arrow.Array) error) error {
		b := array.NewStringBuilder(memory.DefaultAllocator)
		b.Append(text)
		return add([]arrow.Array{b.NewArray()})
	})
	return next, err
}

// Read returns the cursor's text.
func (c Cursor) Read(ctx context.Context, catalog lake.Catalog) (text string, _ error) {
	if c.File == "" {
		return c.Text, nil
	}
	err := catalog.ReadAside(ctx, c.File, cursorFields(), func(arrays []arrow.Array) error {
		if column, ok := arrays[0].(*array.String); ok && column.Len() == 1 {
			text = strings.Clone(column.Value(0))
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) != c.SizeBytes {
		return "", failure.Fatalf("the table's place in its source was in %s, which is gone or damaged, as after a rollback by more than %d commits; run tarn reingest, or tarn offsets reset",
			c.File, keptCursorFiles)
	}
	return text, err
}
