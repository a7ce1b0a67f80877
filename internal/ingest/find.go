package ingest

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/table"
)

// Find implements table.Index.
func (w *writer) Find(ctx context.Context, keys []arrow.Array) *table.Found {
	return w.shard.Find(ctx, keys, &w.mu, func() lake.Files { return w.table })
}

// Reserved reports whether a table is tarn's own: a pipeline's dead letters, or one that is being built to replace another.
func (in *Ingester) Reserved(name string) bool {
	return strings.HasSuffix(name, ReingestSuffix) || in.holdsLetters(name)
}

func (in *Ingester) holdsLetters(name string) bool {
	return slices.ContainsFunc(in.pipelines(), func(p *pipelineRun) bool { return strings.EqualFold(name, p.errorsTable()) }) ||
		slices.ContainsFunc(in.forwards(), func(f *forwardRun) bool { return strings.EqualFold(name, f.errorsTable()) })
}
