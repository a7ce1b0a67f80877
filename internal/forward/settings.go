package forward

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/unit"
)

// Settings says how a group treats its sinks.
type Settings struct {
	Balance Balance `yaml:"balance"`
	Penalty Penalty `yaml:"penalty"`
	OnError Handler `yaml:"on_error"`
}

// DefaultSettings returns the settings of an empty section.
func DefaultSettings() Settings {
	return Settings{
		Balance: Failover,
		Penalty: Penalty{First: unit.Duration(time.Second), Max: unit.Duration(30 * time.Second)},
		OnError: Handler{Retriable: pipeline.Retry, Poison: pipeline.Fail},
	}
}

// Balance is how a group chooses among the sinks that are not benched.
type Balance string

// The policies.
const (
	Failover   Balance = "failover"
	RoundRobin Balance = "round_robin"
)

// UnmarshalText accepts the name of a policy.
func (b *Balance) UnmarshalText(text []byte) error {
	if *b = Balance(text); *b != Failover && *b != RoundRobin {
		return fmt.Errorf("unknown policy %q; use failover or round_robin", text)
	}
	return nil
}

// Penalty is how long a sink that failed is benched. It doubles with each failure in a row.
type Penalty struct {
	First unit.Duration `yaml:"first"`
	Max   unit.Duration `yaml:"max"`
}

// Validate checks the limits.
func (p Penalty) Validate() error {
	if p.First < unit.Duration(10*time.Millisecond) || p.Max < unit.Duration(10*time.Millisecond) {
		return errors.New("first and max must be at least 10ms")
	}
	return nil
}

// Handler has the answers to a sink's errors.
type Handler struct {
	Retriable pipeline.Action `yaml:"retriable"`
	Poison    pipeline.Action `yaml:"poison"`
	// Errors has answers by an error's name, which come before those of its class.
	Errors map[string]pipeline.Action `yaml:"errors"`
}

// Validate checks the names.
func (h Handler) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(h.Errors)) {
		if !slices.Contains(sink.Names, name) {
			return fmt.Errorf("errors: no error is called %q; there are %s", name, strings.Join(sink.Names, ", "))
		}
	}
	return nil
}
