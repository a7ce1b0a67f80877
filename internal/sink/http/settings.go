package http

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	defaultBatchEvents = 1000
	defaultBatchBytes  = 1 << 20
	maxBatchBytes      = 256 << 20
)

// Settings says where to post, and how. Zero values mean the defaults.
type Settings struct {
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	Auth    Auth              `yaml:"auth"`
	TLS     secure.TLS        `yaml:"tls"`
	// Compression is none or gzip.
	Compression string `yaml:"compression"`
	Batch       Batch  `yaml:"batch"`
}

var headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

// Validate repeats neither the URL nor a header's value: both may hold a secret.
func (s Settings) Validate() error {
	u, err := url.Parse(strings.TrimSpace(s.URL))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Fragment != "":
		return errors.New("url is not of the form http[s]://host[:port][/path]; give the address to post to")
	case u.User != nil:
		return errors.New("url holds credentials; put them in auth.user and auth.password")
	case s.TLS != secure.TLS{} && u.Scheme != "https":
		return errors.New("tls is set, but url does not use TLS; start it with https://")
	case s.Compression != "" && s.Compression != "none" && s.Compression != "gzip":
		return fmt.Errorf("unknown compression %q; use none or gzip", s.Compression)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		switch canonical := http.CanonicalHeaderKey(name); {
		case !headerName.MatchString(name):
			return errors.New("headers: a name holds a space, a colon or the like; write each header as NAME: VALUE")
		case strings.ContainsFunc(strings.TrimSpace(s.Headers[name]), unicode.IsControl):
			return fmt.Errorf("headers: %s has a line break or control character; give it on one line", name)
		case canonical == "Content-Length", canonical == "Content-Encoding", canonical == "Transfer-Encoding":
			return fmt.Errorf("headers: tarn sets %s itself; remove it", name)
		case canonical == "Authorization" && s.Auth != Auth{}:
			return errors.New("headers has Authorization, and auth has credentials too; keep one")
		}
	}
	return errors.Join(s.Auth.Validate(), s.Batch.Validate())
}

// Auth holds a user, a token or OAuth.
type Auth struct {
	User     string       `yaml:"user"`
	Password string       `yaml:"password"`
	Token    string       `yaml:"token"`
	OAuth    secure.OAuth `yaml:"oauth"`
}

// Validate refuses credentials that are partial or of several kinds. Having none is allowed.
func (a Auth) Validate() error {
	switch oauth := a.OAuth != (secure.OAuth{}); {
	case a.User == "" && a.Password != "":
		return errors.New("there is a password but no user; set both")
	case strings.Contains(a.User, ":"):
		return errors.New("user has a colon; put what follows it in password")
	case a.User != "" && a.Token != "", oauth && a.User+a.Token != "":
		return errors.New("there is more than one of user, token and oauth; keep one")
	case strings.ContainsFunc(strings.TrimSpace(a.Token), unicode.IsControl):
		return errors.New("token has a line break or control character; give it on one line")
	}
	return a.OAuth.Validate()
}

// Batch bounds one request.
type Batch struct {
	Events int           `yaml:"events"`
	Size   unit.Bytes    `yaml:"size"`
	Linger unit.Duration `yaml:"linger"`
}

// Validate checks the limits.
func (b Batch) Validate() error {
	switch {
	case b.Events < 0:
		return errors.New("events is negative; give the most that one request may hold")
	case b.Size > maxBatchBytes:
		return fmt.Errorf("size is over %s, and a request is held in memory; lower it", unit.Bytes(maxBatchBytes))
	}
	return nil
}
