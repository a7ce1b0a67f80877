package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/hudi"
	"github.com/tarnstream/tarn/internal/unit"
)

// Format is how a table is stored. The zero value means Iceberg.
type Format string

// The formats. Iceberg is stored as the zero value, so that to name it changes no digest.
const (
	Iceberg Format = ""
	Hudi    Format = "hudi"
)

// UnmarshalText accepts the name of a format.
func (f *Format) UnmarshalText(text []byte) error {
	switch string(text) {
	case "iceberg":
		*f = Iceberg
	case "hudi":
		*f = Hudi
	default:
		return fmt.Errorf("unknown table format %q; use iceberg or hudi", text)
	}
	return nil
}

// Name returns the format as the configuration spells it.
func (f Format) Name() string {
	if f == Iceberg {
		return "iceberg"
	}
	return string(f)
}

// Defaults returns the settings that suit a format. A commit to a Hudi table writes every file
// again in which a row has changed, so commits are rarer, files smaller, and fewer old versions kept.
func (f Format) Defaults() TableSettings {
	s := DefaultSettings().Table
	if s.Format = f; f == Hudi {
		s.Commit.Interval, s.Compact.FileSize, s.Retain.Snapshots = unit.Duration(5*time.Minute), 64<<20, 10
	}
	return s
}

// checkFormat refuses the settings that the table's format has no use for.
func (s TableSettings) checkFormat() error {
	switch {
	case s.Format != Hudi:
		return nil
	case s.Shards > 1:
		return errors.New("a Hudi table has one writer, and so no shards; remove shards, or use format iceberg")
	case len(s.SortBy) > 0:
		return errors.New("a Hudi table's files keep their rows in the order of arrival; remove sort_by, or use format iceberg")
	case !s.Compact.Enabled:
		return errors.New("a Hudi table's commits pack its files themselves, and that cannot be turned off; remove compact.enabled")
	}
	return hudi.CheckLayout(s.Layout)
}

// UsesHudi reports whether any of the pipeline's tables is Hudi's.
func (s Settings) UsesHudi() bool {
	for _, override := range s.Overrides {
		if override.Table.Format == Hudi {
			return true
		}
	}
	return s.Table.Format == Hudi
}

func formatOf(t lake.Table) Format {
	if t.Copier() != nil {
		return Hudi
	}
	return Iceberg
}

// loadAs loads a table that is in a format, or that its first commit will create in it.
func (in *Ingester) loadAs(ctx context.Context, name string, format Format) (lake.Table, error) {
	t, err := in.Lake.Load(ctx, name)
	switch {
	case err != nil || formatOf(t) == format:
		return t, err
	case t.State().Version != "":
		return nil, failure.Fatalf("table.format is %s, but the table exists in the format %s, and a table keeps its format; restore the setting, or choose another table.name",
			format.Name(), formatOf(t).Name())
	case in.Hudi == nil:
		return nil, failure.Fatalf("a Hudi table is a folder of the warehouse, and there is none; set catalog.warehouse to a path, or to a location such as s3://BUCKET/PATH")
	}
	return in.Hudi.Load(ctx, name)
}
