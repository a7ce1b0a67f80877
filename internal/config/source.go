package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/events"
	"github.com/tarnstream/tarn/internal/source/files"
	"github.com/tarnstream/tarn/internal/source/kinesis"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pulsar"
	"github.com/tarnstream/tarn/internal/source/sql"
)

// Source is a pipeline's `source` section. It has exactly one of the kinds.
type Source struct {
	Kafka source.Subscription `yaml:"kafka"`
	SQL   *sql.Settings       `yaml:"sql"`

	Files         *files.Settings   `yaml:"files"`
	StorageEvents *events.Settings  `yaml:"storage_events"`
	Kinesis       *kinesis.Settings `yaml:"kinesis"`
	Pulsar        *pulsar.Settings  `yaml:"pulsar"`
}

// sourceDefaults returns what the sections of the kinds start from.
func sourceDefaults() []any {
	return []any{files.DefaultSettings(), events.DefaultSettings(), sql.DefaultSettings(), kinesis.DefaultSettings()}
}

// pulled describes each kind that is set, other than Kafka. node/sources.go opens them.
func (s Source) pulled() (all []ingest.PulledSettings) {
	if s.SQL != nil {
		all = append(all, ingest.PulledSettings{Kind: "sql", Summary: s.SQL.Summary(), Start: s.SQL.Start})
	}
	if s.Pulsar != nil {
		all = append(all, ingest.PulledSettings{Kind: "pulsar", Summary: s.Pulsar.FullName(), Start: s.Pulsar.Start})
	}
	if s.Files != nil {
		all = append(all, ingest.PulledSettings{Kind: "files", Summary: s.Files.Summary(), Start: s.Files.Start})
	}
	if s.StorageEvents != nil {
		all = append(all, ingest.PulledSettings{Kind: "storage_events", Summary: string(s.StorageEvents.Queue), Consumes: true})
	}
	if k := s.Kinesis; k != nil {
		all = append(all, ingest.PulledSettings{Kind: "kinesis", Summary: k.Topic(), Start: k.Start})
	}
	return all
}

// Validate refuses more than one kind.
func (s Source) Validate() error {
	var kinds []string
	if len(s.Kafka.Topics) > 0 {
		kinds = append(kinds, "kafka")
	}
	for _, p := range s.pulled() {
		if _, ok := p.Start.Checkpoint(); ok && s.Kinesis == nil {
			return fmt.Errorf("%s.start: %w", p.Kind, pull.ErrCheckpoint)
		}
		kinds = append(kinds, p.Kind)
	}
	if len(kinds) > 1 {
		return fmt.Errorf("it has %s; give each a pipeline of its own", strings.Join(kinds, " and "))
	}
	return nil
}

// SetSource gives the pipeline its source.
func (p *Pipeline) SetSource(s Source) {
	p.From, p.Source = s, ingest.SourceSettings{Kafka: s.Kafka}
	if all := s.pulled(); len(all) > 0 {
		p.Source.Pulled = &all[0]
	}
}

// ErrSharedQueue refuses two readers of a source that consumes.
var ErrSharedQueue = errors.New("each record is deleted once it is committed, so it cannot both feed a table and be forwarded; remove table or forward, or give each a pipeline and a queue of its own")

func (p Pipeline) checkSource() error {
	if s := p.Source.Pulled; s != nil && s.Consumes && p.Forward != nil && !p.NoTable {
		return fmt.Errorf("source.%s: %w", s.Kind, ErrSharedQueue)
	}
	return nil
}

// UsesKafka reports whether anything needs kafka.brokers.
func (c Config) UsesKafka() bool {
	for _, p := range c.Pipelines {
		if p.Source.Pulled == nil {
			return true
		}
	}
	for _, p := range c.Pipelines.WithForward() {
		for _, s := range p.Forward.Sinks {
			if s.Kafka != nil && len(s.Kafka.Brokers) == 0 {
				return true
			}
		}
	}
	return c.Cluster.On()
}
