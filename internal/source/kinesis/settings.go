package kinesis

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/unit"
)

// Settings name a stream and say how to reach it.
type Settings struct {
	// Stream is a name, or the ARN of a stream, which may be another account's.
	Stream    string       `yaml:"stream"`
	Start     source.Start `yaml:"start"`
	cloud.AWS `yaml:",inline"`
	Endpoint  cloud.Endpoint `yaml:"endpoint"`
	// PollInterval is how often a shard that has been read to its end is asked for more.
	PollInterval unit.Duration `yaml:"poll_interval"`
}

// readSpacing keeps to a shard's limit of five reads a second.
const readSpacing = 200 * time.Millisecond

// DefaultSettings leaves four of a shard's five reads a second to its other consumers.
func DefaultSettings() Settings { return Settings{PollInterval: unit.Duration(time.Second)} }

var streamPattern = regexp.MustCompile(`^(?:arn:aws[\w-]*:kinesis:([\w-]+):\d{12}:stream/)?([\w.-]{1,128})$`)

// Topic returns the stream's name.
func (s Settings) Topic() string {
	_, name := s.split()
	return name
}

// split returns the region in an ARN, and the name. Both are empty if the setting is neither.
func (s Settings) split() (region, name string) {
	if found := streamPattern.FindStringSubmatch(s.Stream); found != nil {
		return found[1], found[2]
	}
	return "", ""
}

// Validate refuses what could not work.
func (s Settings) Validate() error {
	region, name := s.split()
	switch {
	case s.Stream == "":
		return errors.New("stream is empty; give the stream's name or ARN")
	case name == "":
		return fmt.Errorf("stream %q is neither a name (a-z, A-Z, 0-9, '.', '_' and '-') nor an ARN (arn:aws:kinesis:REGION:ACCOUNT:stream/NAME)", s.Stream)
	case region != "" && s.Region != "" && region != s.Region:
		return fmt.Errorf("region is %s, but the stream's ARN is in %s; remove region", s.Region, region)
	case time.Duration(s.PollInterval) < readSpacing || time.Duration(s.PollInterval) > time.Minute:
		return fmt.Errorf("poll_interval is %s; give one from %s, as a shard allows five reads a second, to 1m", s.PollInterval, readSpacing)
	}
	if c, ok := s.Start.Checkpoint(); ok {
		if err := checkCheckpoint(c, name); err != nil {
			return err
		}
	}
	if err := s.Endpoint.Validate(); err != nil {
		return fmt.Errorf("endpoint: %w", err)
	}
	return s.AWS.Validate()
}
