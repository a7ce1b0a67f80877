package sql

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/unit"
)

// Settings says what to read from which database.
type Settings struct {
	// URL names a PostgreSQL or MySQL server, and File an SQLite database.
	URL  string    `yaml:"url"`
	File unit.Path `yaml:"file"`
	// Password takes the place of the URL's, and needs no escapes.
	Password string `yaml:"password"`
	// TLS is for MySQL. PostgreSQL's URL has parameters for it.
	TLS secure.TLS `yaml:"tls"`

	Table string `yaml:"table"`
	Query string `yaml:"query"`
	// Topic is what the rows are called. It defaults to the table's name.
	Topic string `yaml:"topic"`
	// Key takes the place of the table's primary key.
	Key []string `yaml:"key"`

	// Column is the increasing column to poll on. Without it the rows are read once.
	Column       string        `yaml:"column"`
	PollInterval unit.Duration `yaml:"poll_interval"`
	// Delay is how long a value must have been visible before the rows up to it are read.
	Delay      unit.Duration `yaml:"delay"`
	Start      source.Start  `yaml:"start"`
	StartAfter string        `yaml:"start_after"`
	SkipNulls  bool          `yaml:"skip_nulls"`
	// AllowRepeats reads rows again where it cannot be told which of them were read.
	AllowRepeats bool `yaml:"allow_repeats"`
	// Timeout is the longest wait for the database's next rows.
	Timeout unit.Duration `yaml:"timeout"`
}

// DefaultSettings returns what a configuration starts from.
func DefaultSettings() Settings {
	return Settings{PollInterval: unit.Duration(5 * time.Second), Timeout: unit.Duration(10 * time.Minute)}
}

// Validate refuses what no database could make work. Its errors never show the URL.
func (s Settings) Validate() error {
	_, badTable := splitName(s.Table)
	switch {
	case (s.URL == "") == (s.File == ""):
		return errors.New("set either url, for PostgreSQL or MySQL, or file, for SQLite")
	case (s.Table == "") == (s.query() == ""):
		return errors.New("set either table or query")
	case badTable != nil:
		return badTable
	case s.TopicName() == "":
		return errors.New("a query needs a topic, which names its rows and their table")
	case s.PollInterval <= 0 || s.Timeout <= 0:
		return errors.New("poll_interval and timeout must be more than 0")
	case !s.Start.Earliest() && s.StartAfter != "":
		return errors.New("set either start or start_after")
	case s.Column == "" && (s.Delay != 0 || s.SkipNulls || s.StartAfter != "" || !s.Start.Earliest()):
		return errors.New("delay, skip_nulls, start and start_after are for polling; set column to an increasing column, or leave them out")
	}
	_, err := s.database()
	return err
}

// TopicName returns the name of the one topic.
func (s Settings) TopicName() string {
	if parts, _ := splitName(s.Table); len(parts) > 0 {
		return cmp.Or(s.Topic, parts[len(parts)-1])
	}
	return s.Topic
}

// Summary says what is read, without any secret.
func (s Settings) Summary() string {
	what := "table " + s.Table
	if s.Table == "" {
		what = "query " + s.Topic
	}
	if s.Column == "" {
		return what + ", read once"
	}
	return what + ", polled on " + s.Column
}

// query returns the query, fit to stand in brackets.
func (s Settings) query() string { return strings.TrimSpace(strings.TrimRight(s.Query, "; \t\r\n")) }

func (s Settings) database() (database, error) {
	if s.File != "" {
		if s.Password != "" || s.TLS != (secure.TLS{}) {
			return nil, errors.New("password and tls are not for an SQLite file; leave them out")
		}
		return sqliteFile(s.File), nil
	}
	scheme, _, _ := strings.Cut(s.URL, ":")
	// An @ further on means that a password was cut short, and that its parts would be shown as the host and the database.
	u, err := url.Parse(s.URL)
	switch {
	case scheme == "sqlite" || scheme == "sqlite3" || scheme == "file":
		return nil, errors.New("for SQLite set file to the database's path, in place of url")
	case scheme == "jdbc":
		return nil, errors.New("url is JDBC's; write postgres://USER@HOST:PORT/DATABASE or mysql://USER@HOST:PORT/DATABASE")
	case err != nil || u.Opaque != "" || strings.Contains(u.EscapedPath()+u.Fragment, "@") || cutAtQuery.MatchString(u.RawQuery):
	case scheme == "postgres" || scheme == "postgresql":
		return newPostgres(s)
	case scheme == "mysql" || scheme == "mariadb":
		return newMySQL(s, u)
	}
	return nil, errors.New("url must be postgres://USER@HOST:PORT/DATABASE or mysql://USER@HOST:PORT/DATABASE; a password with special characters is best set as password")
}

var (
	cutAtQuery = regexp.MustCompile(`^[^=]*@|@[^&]*/`)
	namePart   = regexp.MustCompile("^(?:\"((?:[^\"]|\"\")+)\"|`((?:[^`]|``)+)`|([^.\"`][^.]*))(?:\\.|$)")
)

// splitName splits a table's name at the dots that are outside quotes.
func splitName(name string) (parts []string, _ error) {
	for rest := name; rest != ""; {
		m := namePart.FindStringSubmatch(rest)
		if m == nil || len(parts) == 2 || strings.HasSuffix(name, ".") {
			return nil, fmt.Errorf("table %q is not NAME or SCHEMA.NAME; put double quotes around a part that holds a dot", name)
		}
		parts = append(parts, strings.ReplaceAll(m[1], `""`, `"`)+strings.ReplaceAll(m[2], "``", "`")+m[3])
		rest = rest[len(m[0]):]
	}
	return parts, nil
}
