package file

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/sink/line"
)

// eventsPerWrite keeps an object from being in memory a second time.
const eventsPerWrite = 256

// objects makes one object of each Send, since nothing is durable before its upload. The group does the rolling, by the Appetite.
type objects struct {
	files     store.Store
	folder    string
	names     namer
	json      bool
	sizeBytes int
	interval  time.Duration
}

func (o *objects) Appetite() sink.Appetite {
	return sink.Appetite{Events: math.MaxInt32, SizeBytes: o.sizeBytes, Linger: o.interval}
}

func (o *objects) Send(ctx context.Context, events []record.Event, done []bool) error {
	err := o.upload(ctx, events)
	if err == nil {
		sink.SetAll(done)
	} else if ctx.Err() != nil {
		return sink.Interrupted(ctx, "write to "+o.folder)
	}
	return err
}

func (o *objects) upload(ctx context.Context, events []record.Event) error {
	w, err := o.files.Create(ctx, o.folder+o.names.next(time.Now()))
	if err != nil {
		return err
	}
	var lines []byte
	for part := range slices.Chunk(events, eventsPerWrite) {
		lines = line.Append(lines[:0], part, o.json)
		_, _ = w.Write(lines) // Close reports it.
	}
	return w.Close()
}

func (o *objects) Close() error { return nil }
