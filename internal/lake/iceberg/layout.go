package iceberg

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
)

// With implements lake.Table.
func (t *table) With(layout lake.Layout) lake.Table {
	next := *t
	next.layout = layout
	return &next
}

// Arrange implements lake.Table.
func (t *table) Arrange(*arrow.Schema) (lake.Arrangement, error) { return lake.Arrangement{}, nil }
