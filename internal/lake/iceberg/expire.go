package iceberg

import (
	"context"
	"time"

	"github.com/tarnstream/tarn/internal/lake"
)

// Expire implements lake.History.
func (t *table) Expire(context.Context, lake.Keep) (lake.Table, func(context.Context) (lake.Garbage, error), error) {
	return t, nil, nil
}

// Orphans implements lake.History.
func (t *table) Orphans(context.Context, time.Time, ...string) (lake.Garbage, error) {
	return lake.Garbage{}, nil
}

// Discard implements lake.History.
func (t *table) Discard(context.Context, []string) error { return nil }
