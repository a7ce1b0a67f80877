package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tarnstream/tarn/internal/ingest"
)

// Pipeline feeds tables, forwards, or does both.
type Pipeline struct {
	ingest.Settings `yaml:",inline"`
	// From is the section that Settings.Source follows from. SetSource sets both.
	From Source `yaml:"source"`
	// Forward is nil if the pipeline does not.
	Forward *Forward `yaml:"forward"`
	// NoTable is true if it forwards, and its file has no key `table` for it.
	NoTable bool
}

// Validate checks what the parts of the settings cannot.
func (p Pipeline) Validate() error {
	return cmp.Or(p.Settings.Validate(), p.checkRaw(), p.checkSource())
}

// Pipelines is the process's pipelines.
type Pipelines []Pipeline

// Validate refuses pipelines that cannot be told apart, or that read nothing.
func (p Pipelines) Validate() error {
	seen := map[string]bool{}
	for _, pipeline := range p {
		if seen[pipeline.Name] {
			return fmt.Errorf("two pipelines are named %q; rename one", pipeline.Name)
		}
		seen[pipeline.Name] = true
		if err := pipeline.Source.Subscription().Validate(); err != nil {
			return fmt.Errorf("pipeline %q: source.kafka: %w", pipeline.Name, err)
		}
	}
	return nil
}

// WithTables returns those that feed tables.
func (p Pipelines) WithTables() (all []ingest.Settings) {
	for _, pipeline := range p {
		if !pipeline.NoTable {
			all = append(all, pipeline.Settings)
		}
	}
	return all
}

// WithForward returns those that forward.
func (p Pipelines) WithForward() Pipelines {
	return slices.DeleteFunc(slices.Clone(p), func(pipeline Pipeline) bool { return pipeline.Forward == nil })
}

// namesTable reports whether a pipeline's keys, or those of an override, have `table`. Its value cannot tell, as it may be all defaults.
func (d *decoder) namesTable(keys []entry) (bool, error) {
	named := func(name string) func(entry) bool { return func(e entry) bool { return e.key == name } }
	found := slices.ContainsFunc(keys, named("table"))
	at := slices.IndexFunc(keys, named("overrides"))
	if at < 0 {
		return found, nil
	}
	topics, _ := d.entries(keys[at].value, keys[at].at) // Decoding it reports what is wrong.
	for _, topic := range topics {
		inner, _ := d.entries(topic.value, topic.at)
		if at := slices.IndexFunc(inner, named("forward")); at >= 0 {
			return false, inner[at].at.errorf("all of a pipeline's topics go to the same sinks; to forward this one otherwise, give it a pipeline of its own")
		}
		found = found || slices.ContainsFunc(inner, named("table"))
	}
	return found, nil
}
