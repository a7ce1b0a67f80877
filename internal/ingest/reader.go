package ingest

import (
	"context"
	"errors"
	"fmt"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/transform"
)

var errTransform = errors.New("transform")

// Reader decodes and transforms the messages of one partition, for one goroutine at a time.
type Reader struct {
	changes   *cdc.Reader
	transform *transform.Transformer
	// globbed is true if a connector's own records would mean that the topic is no table, and has nothing to transform.
	globbed bool
}

// NewReader returns the reader of a partition under these settings.
func (s TopicSettings) NewReader(topic string, partition int32, registry decode.Registry, transforms *transform.Engine) *Reader {
	settings := cdc.Settings{Topic: topic, Decode: s.Decode.Settings, Registry: registry, Key: s.Table.Key, Placeholder: s.Decode.UnavailableValue}
	settings.Hudi = s.Table.Format == Hudi
	return &Reader{changes: cdc.NewReader(settings, partition), transform: transforms.New(s.Transform, s.Table.Columns)}
}

// Read is cdc.Reader's, with the batch transformed.
func (r *Reader) Read(ctx context.Context, msgs []record.Message, stream cdc.Kind) (*cdc.Batch, error) {
	batch, err := r.changes.Read(ctx, msgs, stream)
	if err != nil || r.leavesOut(batch, stream) {
		return batch, err
	}
	if err := r.transform.Apply(ctx, batch); err != nil {
		return nil, fmt.Errorf("%w: %w", errTransform, err)
	}
	return batch, nil
}

// leavesOut reports whether a batch is a connector's own records that nobody asked for.
func (r *Reader) leavesOut(batch *cdc.Batch, stream cdc.Kind) bool {
	return r.globbed && batch.Bookkeeping && stream == cdc.Unknown
}
