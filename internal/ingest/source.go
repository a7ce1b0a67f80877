package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

// SourceSettings says where a pipeline reads.
type SourceSettings struct {
	Kafka source.Subscription
	// Pulled is nil if the source is Kafka.
	Pulled *PulledSettings
}

// PulledSettings describes a source with cursors, which Deps.OpenStream opens.
type PulledSettings struct {
	// Kind is its key in the configuration, which the ledger keeps.
	Kind string
	// Summary says what it reads, without any secret.
	Summary string
	Start   source.Start
	// Consumes is true if its stream is a pull.Consumer that does.
	Consumes bool
}

// Subscription returns which of the source's topics are read, and from where.
func (s SourceSettings) Subscription() source.Subscription {
	if s.Pulled != nil {
		return source.Subscription{All: true, Start: s.Pulled.Start}
	}
	return s.Kafka
}

// kind is as in commit.Ledger.Source.
func (s SourceSettings) kind() string {
	if s.Pulled != nil {
		return s.Pulled.Kind
	}
	return ""
}

func (p *pipelineRun) dial() (err error) {
	if p.Source.Pulled == nil {
		p.source, err = p.plan.Dial()
	} else if p.pulled, err = p.pull(pull.Table); err == nil {
		p.source = pulledSource{p.pulled}
	}
	return err
}

func (p *pipelineRun) pull(job string) (*pull.Source, error) {
	return pull.New(p.plan.OpenStream, pull.Role{Pipeline: p.Name, Job: job}, p.plan.ReadAheadBytes, p.in.Log)
}

// pulledSource is a source with cursors. It answers no question about offsets, since they are only tarn's own numbers.
type pulledSource struct{ *pull.Source }

var errNoOffsets = errors.New("the source has no offsets")

func (pulledSource) Ranges(context.Context, string) ([]source.Range, error) { return nil, errNoOffsets }

func (pulledSource) OffsetsAt(context.Context, string, time.Time) ([]int64, error) {
	return nil, errNoOffsets
}

func (pulledSource) Ends(_ context.Context, topics []string) (ends []source.Ends) {
	for range topics {
		ends = append(ends, source.Ends{Err: errNoOffsets})
	}
	return ends
}

func (pulledSource) Agreed(context.Context, string, []source.Position) ([]int64, error) {
	return nil, errNoOffsets
}

func (pulledSource) TombstoneRetention(context.Context, string) (time.Duration, error) { return 0, nil }

// Mirror has nowhere to store them.
func (pulledSource) Mirror(context.Context, string, string, []int64) error { return nil }
