package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	sinkfile "github.com/tarnstream/tarn/internal/sink/file"
	sinkhttp "github.com/tarnstream/tarn/internal/sink/http"
	sinkkafka "github.com/tarnstream/tarn/internal/sink/kafka"
	"github.com/tarnstream/tarn/internal/spool"
	"github.com/tarnstream/tarn/internal/unit"
)

// Forward is a pipeline's `forward` section.
type Forward struct {
	Format           Format `yaml:"format"`
	forward.Settings `yaml:",inline"`
	Sinks            []Sink `yaml:"sinks"`
	// Spool is nil if the group has none.
	Spool *spool.Settings `yaml:"spool"`
	// Node, if set, is the only member of a cluster that runs the group.
	Node string `yaml:"node"`
}

// DefaultForward returns a section without sinks.
func DefaultForward() Forward { return Forward{Format: Raw, Settings: forward.DefaultSettings()} }

// Validate refuses a group without a sink, or with two that cannot be told apart.
func (f Forward) Validate() error {
	if len(f.Sinks) == 0 {
		return errors.New(`sinks is empty; list where events go, such as [{http: {url: "http://localhost:9000/events"}}]`)
	}
	if f.Spool != nil && strings.Contains(string(f.Spool.Dir), "://") {
		return errors.New("spool.dir is a URL; a spool is for outages, so name a folder on this machine's disk")
	}
	for i, s := range f.Sinks {
		if slices.ContainsFunc(f.Sinks[:i], func(other Sink) bool { return other.Called() == s.Called() }) {
			return fmt.Errorf("two sinks are called %q; give each a name of its own", s.Called())
		}
	}
	return nil
}

// Format is what an event's body is.
type Format string

// The formats.
const (
	Raw  Format = "raw"
	JSON Format = "json"
)

// UnmarshalText accepts the name of a format.
func (f *Format) UnmarshalText(text []byte) error {
	if *f = Format(text); *f != Raw && *f != JSON {
		return fmt.Errorf("unknown format %q; use raw or json", text)
	}
	return nil
}

// Sink is one member of a group. It has exactly one of the kinds.
type Sink struct {
	Name     string        `yaml:"name"`
	Priority int           `yaml:"priority"`
	Timeout  unit.Duration `yaml:"timeout"`

	Kafka *sinkkafka.Settings `yaml:"kafka"`
	HTTP  *sinkhttp.Settings  `yaml:"http"`
	File  *sinkfile.Settings  `yaml:"file"`
}

// DefaultSink returns a sink of no kind.
func DefaultSink() Sink { return Sink{Timeout: unit.Duration(30 * time.Second)} }

// Kind returns the key of the sink's kind.
func (s Sink) Kind() string { return strings.Join(s.kinds(), " and ") }

func (s Sink) kinds() (kinds []string) {
	for i, set := range []bool{s.Kafka != nil, s.HTTP != nil, s.File != nil} {
		if set {
			kinds = append(kinds, [...]string{"kafka", "http", "file"}[i])
		}
	}
	return kinds
}

// Called returns the sink's name, which is its kind unless one is given.
func (s Sink) Called() string { return cmp.Or(s.Name, s.Kind()) }

// A name goes into file names and labels of metrics.
var sinkName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$`)

// Validate checks what the kind's own settings cannot.
func (s Sink) Validate() error {
	switch kinds := len(s.kinds()); {
	case kinds == 0:
		return errors.New("the sink has no kind; give it one of kafka, http and file, with that kind's keys")
	case kinds > 1:
		return fmt.Errorf("the sink has %s; make each a sink of its own", s.Kind())
	case !sinkName.MatchString(s.Called()):
		return fmt.Errorf("the name %q will not do: give the sink a name of up to 100 letters, digits, _ and -", s.Name)
	case s.Timeout <= 0:
		return errors.New("timeout must be more than 0s")
	case s.File != nil && s.File.InStore():
		if err := cloud.CheckLocation(string(s.File.Dir)); err != nil {
			return fmt.Errorf("file.dir: %w", err)
		}
	}
	return nil
}

// checkRaw refuses a transform that nothing would apply, since its author may think a column masked.
func (p Pipeline) checkRaw() error {
	const advice = "transform would have no effect, since the pipeline has no table and forwards raw bytes; set forward.format to json, or remove it"
	if !p.NoTable || p.Forward.Format != Raw {
		return nil
	}
	if !p.Transform.IsZero() {
		return errors.New(advice)
	}
	for _, topic := range slices.Sorted(maps.Keys(p.Overrides)) {
		if !p.Overrides[topic].Transform.IsZero() {
			return fmt.Errorf("overrides.%s: %s", topic, advice)
		}
	}
	return nil
}

// SpoolDir returns where a pipeline's spool is, or "" if it has none.
func (c Config) SpoolDir(p Pipeline) string {
	if p.Forward == nil || p.Forward.Spool == nil {
		return ""
	}
	return cmp.Or(string(p.Forward.Spool.Dir), filepath.Join(c.DataDir, "spool", p.Name))
}

// checkForwards checks what depends on the data directory and the brokers.
func (c Config) checkForwards() error {
	spools := map[string]string{}
	for _, p := range c.Pipelines {
		if p.Forward == nil {
			continue
		}
		if dir := c.SpoolDir(p); dir != "" {
			spools[p.Name] = dir
		}
		for _, s := range p.Forward.Sinks {
			if topic := c.readsBack(p, s.Kafka); topic != "" {
				return fmt.Errorf("pipeline %q: sink %s writes the topic %s, which the pipeline also reads, so events would go round for ever; choose another topic, or narrow source.kafka.topics",
					p.Name, s.Called(), topic)
			}
		}
	}
	return spool.CheckApart(spools)
}

// readsBack returns a topic that a sink would write and its pipeline read, or "".
func (c Config) readsBack(p Pipeline, s *sinkkafka.Settings) string {
	if s == nil || len(s.Brokers) > 0 && !shareBroker(s.Brokers, c.Kafka.Brokers) {
		return ""
	}
	for _, pattern := range p.Source.Kafka.Topics {
		// A wildcard is no letter of any name, so only a wildcard matches it.
		written := s.TopicFor(pattern)
		if matched, _ := p.Source.Kafka.Match(written); matched {
			return written
		}
	}
	return ""
}

func shareBroker(a, b []string) bool {
	withPort := func(address string) string {
		if !strings.Contains(address, ":") {
			return net.JoinHostPort(address, "9092")
		}
		return address
	}
	return slices.ContainsFunc(a, func(one string) bool {
		return slices.ContainsFunc(b, func(other string) bool { return strings.EqualFold(withPort(one), withPort(other)) })
	})
}
