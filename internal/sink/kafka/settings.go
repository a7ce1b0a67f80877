package kafka

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/secure"
	sourcekafka "github.com/tarnstream/tarn/internal/source/kafka"
)

const (
	topicField         = "{topic}"
	defaultIDHeader    = "tarn-event-id"
	defaultCompression = "snappy"
	none               = "none"
)

// Settings says where to produce. Zero values mean the defaults.
type Settings struct {
	// Topic may hold {topic}, for the name of the event's own.
	Topic string `yaml:"topic"`
	// These three are for another cluster, which gets none of the first one's credentials.
	Brokers []string         `yaml:"brokers"`
	TLS     secure.TLS       `yaml:"tls"`
	SASL    sourcekafka.SASL `yaml:"sasl"`

	Compression string `yaml:"compression"`
	// IDHeader names the header that holds the event's id, or is "none".
	IDHeader string `yaml:"id_header"`
}

var (
	topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)
	codecs    = map[string]kgo.CompressionCodec{
		none: kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
)

// TopicFor returns where a topic's events go.
func (s Settings) TopicFor(from string) string { return strings.ReplaceAll(s.Topic, topicField, from) }

// Cluster returns the sink's own brokers, or else fallback.
func (s Settings) Cluster(fallback sourcekafka.Settings) sourcekafka.Settings {
	if len(s.Brokers) == 0 {
		return fallback
	}
	return s.cluster()
}

func (s Settings) cluster() sourcekafka.Settings {
	return sourcekafka.Settings{Brokers: s.Brokers, TLS: s.TLS, SASL: s.SASL}
}

// Validate connects to nothing.
func (s Settings) Validate() error {
	_, known := codecs[s.Compression]
	switch {
	case s.Topic == "":
		return errors.New(`topic is empty; name the topic to produce to, such as audit-copy or "copy.{topic}"`)
	case !topicName.MatchString(s.TopicFor("t")) || s.Topic == "." || s.Topic == "..":
		return fmt.Errorf("topic %q is not a name that Kafka takes; use up to 249 letters, digits, dots, dashes and underscores, and {topic}", s.Topic)
	case len(s.Brokers) == 0 && s.Topic == topicField:
		return errors.New("topic is {topic} on the same cluster, so events would go round for ever; add to the name, or set brokers")
	case len(s.Brokers) == 0 && (s.TLS != secure.TLS{} || s.SASL.Mechanism != ""):
		return errors.New("tls and sasl are for the sink's own brokers; set brokers too, or remove them to use the source's connection")
	case !known && s.Compression != "":
		return fmt.Errorf("unknown compression %q; use none, snappy, lz4, zstd or gzip", s.Compression)
	case slices.Contains([]string{"true", "false", "on", "off", "yes", "no"}, strings.ToLower(s.IDHeader)):
		return fmt.Errorf("id_header is %q; give the name of a header, or none to add no header", s.IDHeader)
	}
	return s.cluster().Validate()
}
