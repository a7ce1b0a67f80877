package pulsar

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/source"
)

// Settings name a topic and say how to reach it.
type Settings struct {
	// URL is pulsar://HOST:PORT, or pulsar+ssl:// for TLS.
	URL string `yaml:"url"`
	// Topic is NAME, TENANT/NAMESPACE/NAME, or that after persistent://.
	Topic string       `yaml:"topic"`
	Start source.Start `yaml:"start"`
	Token string       `yaml:"token"`
	TLS   secure.TLS   `yaml:"tls"`
}

var topicPattern = regexp.MustCompile(`^(?:(?:persistent://)?([\w=:.-]+/[\w=:.-]+)/)?([^/\s*?]+)$`)

// Name returns the topic's last part.
func (s Settings) Name() string { return s.Topic[strings.LastIndexByte(s.Topic, '/')+1:] }

// FullName returns the topic's name as brokers write it.
func (s Settings) FullName() string {
	if !strings.Contains(s.Topic, "/") {
		return "persistent://public/default/" + s.Topic
	}
	return "persistent://" + strings.TrimPrefix(s.Topic, "persistent://")
}

// Validate refuses what could not work.
func (s Settings) Validate() error {
	address, err := url.Parse(s.URL)
	switch {
	case err != nil || address.Host == "" || address.User != nil || address.Scheme != "pulsar" && address.Scheme != "pulsar+ssl":
		return errors.New("url is not a broker's address; write pulsar://HOST:6650 or pulsar+ssl://HOST:6651, and put a credential in token")
	case address.Scheme == "pulsar" && s.TLS != (secure.TLS{}):
		return errors.New("tls is set, but url is not; begin it with pulsar+ssl://")
	case strings.HasPrefix(s.Topic, "non-persistent://"):
		return fmt.Errorf("topic %q keeps no message, so nothing could be read again after a crash; use a persistent topic", s.Topic)
	case !topicPattern.MatchString(s.Topic):
		return fmt.Errorf("topic %q is not the name of one topic; write NAME or TENANT/NAMESPACE/NAME", s.Topic)
	}
	return nil
}
