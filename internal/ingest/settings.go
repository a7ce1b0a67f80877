package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/compact"
	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/transform"
	"github.com/tarnstream/tarn/internal/unit"
)

// Settings describes one pipeline.
type Settings struct {
	Name   string `yaml:"name"`
	Source SourceSettings

	TopicSettings `yaml:",inline"`
	// Overrides holds whole settings by topic name: the pipeline's, with the user's changes applied.
	Overrides map[string]TopicSettings `yaml:"overrides"`
}

// TopicSettings says what becomes of one topic's records.
type TopicSettings struct {
	Decode    DecodeSettings     `yaml:"decode"`
	Transform transform.Settings `yaml:"transform"`
	Table     TableSettings      `yaml:"table"`
}

// DecodeSettings says how records are read.
type DecodeSettings struct {
	decode.Settings `yaml:",inline"`
	pipeline.Policy `yaml:",inline"`

	// UnavailableValue is the connector's unavailable.value.placeholder, if that is not its default.
	UnavailableValue string `yaml:"unavailable_value"`
}

// TableSettings says how rows are kept.
type TableSettings struct {
	// Name may hold {topic} and {last}, the topic's last dotted part.
	Name   string `yaml:"name"`
	Format Format `yaml:"format" json:",omitempty"`
	Mode   Mode   `yaml:"mode"`
	// Columns declares the types of some columns.
	Columns transform.Types `yaml:"columns"`
	// Key names the key columns. Change streams default to the message key's.
	Key []string `yaml:"key"`
	// Order is source, position, log or a column. Empty means source for change streams, else log.
	Order  string         `yaml:"order"`
	Commit CommitSettings `yaml:"commit"`
	// Shards splits the table by partition, for its life. Zero means one.
	Shards int `yaml:"shards" json:",omitempty"`

	lake.Layout `yaml:",inline"`
	// Upkeep changes no row, so it is no part of a reingest's digest.
	Upkeep `yaml:",inline" json:"-"`
}

// Upkeep says how a table is looked after.
type Upkeep = compact.Settings

// Mode says what a table keeps of its changes.
type Mode string

// The modes. The zero value means Latest.
const (
	// Latest keeps each key's latest row, or every row if there is no key.
	Latest  Mode = "latest"
	History Mode = "history"
)

// UnmarshalText accepts the name of a mode.
func (m *Mode) UnmarshalText(text []byte) error {
	if *m = Mode(text); *m != Latest && *m != History {
		return fmt.Errorf("unknown mode %q; use latest or history", text)
	}
	return nil
}

// CommitSettings says when hot rows are committed: at the first limit reached.
type CommitSettings struct {
	Interval unit.Duration `yaml:"interval"`
	Rows     int           `yaml:"rows"`
	Bytes    unit.Bytes    `yaml:"bytes"`
}

// DefaultSettings returns a pipeline without a name or topics.
func DefaultSettings() Settings {
	return Settings{TopicSettings: TopicSettings{
		Decode: DecodeSettings{Policy: pipeline.DefaultPolicy()},
		Table: TableSettings{
			Name:   "{topic}",
			Upkeep: compact.DefaultSettings(),
			Commit: CommitSettings{Interval: unit.Duration(time.Minute), Rows: 2_000_000, Bytes: 256 << 20},
		},
	}}
}

// For returns the settings of one topic.
func (s Settings) For(topic string) TopicSettings {
	if override, ok := s.Overrides[topic]; ok {
		return override
	}
	return s.TopicSettings
}

const errorsSuffix = "_errors"

func (s Settings) errorsTable() string { return source.Identifier(s.Name) + errorsSuffix }

var pipelineName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$`)

// Validate checks what the parts of the settings cannot.
func (s Settings) Validate() error {
	if !pipelineName.MatchString(s.Name) {
		return fmt.Errorf("the name %q will not do: give the pipeline a name of up to 100 letters, digits, _ and -", s.Name)
	}
	if s.Source.Pulled == nil && len(s.Source.Kafka.Topics) == 0 {
		return errors.New("the pipeline has no source; give it one kind, such as source: {kafka: {topics: [orders]}}")
	}
	if err := s.Source.Subscription().Validate(); err != nil {
		return fmt.Errorf("source.kafka: %w", err)
	}
	for _, topic := range slices.Sorted(maps.Keys(s.Overrides)) {
		if strings.ContainsAny(topic, "*?") {
			return fmt.Errorf("overrides: %q is a glob; name one topic, or give those topics a pipeline of their own", topic)
		}
		if matched, _ := s.Source.Subscription().Match(topic); !matched {
			return fmt.Errorf("overrides: the pipeline does not read the topic %q; add it to source.kafka.topics or correct the name", topic)
		}
	}
	return nil
}

// Validate checks a table's settings.
func (s TableSettings) Validate() error {
	if s.Name == "" || strings.ContainsAny(expand(s.Name, "t"), "{}") {
		return fmt.Errorf("the name %q will not do: write a table's name, which may hold {topic} and {last}", s.Name)
	}
	if s.Mode == History && !slices.Contains([]string{"", cdc.BySource, cdc.ByPosition, cdc.ByLog}, s.Order) {
		return errors.New("a history keeps every change, so there is nothing for an order column to decide; remove order")
	}
	for i, column := range s.Key {
		if column == "" || slices.Contains(s.Key[:i], column) {
			return fmt.Errorf("key: the column %q is empty or named twice", column)
		}
	}
	if s.Retention > 0 && len(s.Key) > 0 {
		return errors.New("retention is for tables without a key, where no later change can need an old row; remove one of the two")
	}
	if s.Shards < 0 || s.Shards > maxShards {
		return fmt.Errorf("shards must be from 1 to %d, and divide the topic's count of partitions", maxShards)
	}
	if s.Shards > 1 && len(s.Key) > 0 {
		return errors.New("shards split a table by partition, and only the message key is sure to stay in one; remove key or shards")
	}
	return cmp.Or(s.checkFormat(), s.Layout.Validate())
}

// maxShards is bounded because every commit carries the ledgers of all shards, and they land one at a time.
const maxShards = 64

func (s TableSettings) shards() int { return max(s.Shards, 1) }

// Validate checks the limits.
func (s CommitSettings) Validate() error {
	switch {
	case s.Interval < unit.Duration(10*time.Millisecond):
		return errors.New("interval must be at least 10ms")
	case s.Rows < 1 || s.Rows > maxCommitRows:
		return fmt.Errorf("rows must be from 1 to %d", maxCommitRows)
	case s.Bytes < 1:
		return errors.New("bytes must be more than zero")
	}
	return nil
}

// maxCommitRows keeps row numbers far inside 32 bits.
const maxCommitRows = 1_000_000_000

// TableName returns the table that a topic feeds.
func (s TableSettings) TableName(topic string) string {
	return source.Identifier(expand(s.Name, topic))
}

func expand(name, topic string) string {
	return strings.NewReplacer("{topic}", topic, "{last}", topic[strings.LastIndexByte(topic, '.')+1:]).Replace(name)
}
