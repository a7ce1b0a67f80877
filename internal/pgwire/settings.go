package pgwire

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/query"
)

const (
	// serverVersion decides which catalog queries clients send. It is the oldest that they all still support.
	serverVersion   = "14.0"
	maxSettingBytes = 1 << 10
)

// parameter is one of PostgreSQL's settings, or tarn's variables.
type parameter struct {
	name, initial string
	reported      bool // The client hears of each change.
	// takes matches the values that tarn honors, which hint names. It is nil for what cannot be set.
	takes *regexp.Regexp
	hint  string
	// keeps is true where those values are not all the same as the initial one.
	keeps bool
}

func oneOf(pattern string) *regexp.Regexp { return regexp.MustCompile(`(?is)^(` + pattern + `)$`) }

var (
	anything      = oneOf(".*")
	on            = oneOf("on|true|yes|1")
	readCommitted = oneOf("read (un)?committed")
	// tarn's variables are checked by query.Variables.
	variables = []parameter{
		{name: "asOf"}, {name: "clientQueryId"}, {name: "statement_timeout", initial: "0"}, {name: "waitForLatest", initial: "false"},
		{name: "protoSegmentList"}, {name: "requireFresh", initial: "false"},
	}
	parameters = append([]parameter{
		{"application_name", "", true, anything, "", true},
		{"bytea_output", "hex", false, oneOf("hex"), "hex", false},
		{"client_encoding", "UTF8", true, oneOf("'?utf[-_]?8'?|unicode|sql_ascii"), "UTF8", false},
		{"client_min_messages", "notice", false, anything, "", true},
		{"DateStyle", "ISO, MDY", true, oneOf(`(iso|mdy|dmy|ymd|[, ])+`), "ISO", false},
		{"default_table_access_method", "heap", false, nil, "", false},
		{"default_transaction_isolation", "read committed", false, readCommitted, "read committed: each statement has a snapshot of its own", false},
		{"default_transaction_read_only", "on", true, anything, "", false},
		{"extra_float_digits", "1", false, oneOf("[1-3]"), "1 to 3: floats are written exactly", true},
		{"idle_in_transaction_session_timeout", "0", false, anything, "", true},
		{"in_hot_standby", "off", true, nil, "", false},
		{"integer_datetimes", "on", true, nil, "", false},
		{"IntervalStyle", "postgres", true, oneOf("postgres"), "postgres", false},
		{"is_superuser", "off", true, nil, "", false},
		{"jit", "off", false, anything, "", false},
		{"lc_collate", "C", false, nil, "", false},
		{"lock_timeout", "0", false, anything, "", true},
		{"max_identifier_length", "255", false, nil, "", false},
		{"max_index_keys", "32", false, nil, "", false},
		{"search_path", query.Namespace, false, oneOf(`(.*[, ])?"?(tarn|public)"?([, ].*)?`), "a list with tarn, the only schema", false},
		{"server_encoding", "UTF8", true, nil, "", false},
		{"server_version", serverVersion, true, nil, "", false},
		{"server_version_num", "140000", false, nil, "", false},
		{"session_authorization", "", true, nil, "", false},
		{"standard_conforming_strings", "on", true, on, "on", false},
		{"TimeZone", "UTC", true, oneOf(`(etc/)?(utc|gmt|uct|zulu|z|universal)?([-+]?0+(:00){0,2})?`), "UTC; convert a value with AT TIME ZONE", false},
		{"transaction_isolation", "read committed", false, readCommitted, "read committed: each statement has a snapshot of its own", false},
		{"transaction_read_only", "on", false, anything, "", false},
	}, variables...)
)

// settings are copied by assignment: values is replaced, never changed.
type settings struct {
	values    map[string]string
	variables query.Variables
}

func findParameter(name string) (parameter, error) {
	if strings.EqualFold(name, "timeoutMs") {
		name = "statement_timeout"
	}
	if i := slices.IndexFunc(parameters, func(p parameter) bool { return strings.EqualFold(p.name, name) }); i >= 0 {
		return parameters[i], nil
	}
	return parameter{}, errorf(undefinedObject, "there is no setting %.80q; SHOW ALL lists them", name)
}

func (s *settings) get(p parameter) string {
	if value, ok := s.values[p.name]; ok {
		return value
	}
	return p.initial
}

func (s *settings) set(name, value string) error {
	p, err := findParameter(name)
	switch {
	case err != nil:
		if _, misspelled := new(query.Variables).Set(name, value); misspelled != nil {
			return errorf(undefinedObject, "%v", misspelled)
		}
		return err
	case len(value) > maxSettingBytes:
		return errorf(invalidParameterValue, "%s takes at most %d bytes", p.name, maxSettingBytes)
	case p.name == "statement_timeout":
		s.variables.Timeout, err = parseTimeout(value, s.variables.Timeout)
	case slices.Contains(variables, p):
		_, err = s.variables.Set(name, value)
	case p.takes == nil:
		return errorf(cantChangeRuntimeParam, "%s cannot be changed", p.name)
	case !p.takes.MatchString(value):
		return errorf(invalidParameterValue, "%s cannot be %.80q; tarn supports only %s", p.name, value, p.hint)
	case !p.keeps:
		return nil
	}
	if err != nil {
		return errorf(invalidParameterValue, "%v", err)
	}
	s.values = maps.Clone(s.values)
	s.values[p.name] = cString(value)
	return nil
}

var (
	timeoutText  = regexp.MustCompile(`^\s*(\d+(?:\.\d*)?)\s*(|us|ms|s|min|h|d)\s*$`)
	timeoutUnits = map[string]float64{"us": 1e3, "": 1e6, "ms": 1e6, "s": 1e9, "min": 60e9, "h": 3600e9, "d": 86400e9}
)

func parseTimeout(value string, current time.Duration) (time.Duration, error) {
	m := timeoutText.FindStringSubmatch(value)
	if m == nil {
		return current, errorf(invalidParameterValue, "statement_timeout cannot be %.80q; it takes milliseconds, or a time such as '30s'", value)
	}
	n, _ := strconv.ParseFloat(m[1], 64)
	return time.Duration(min(n*timeoutUnits[m[2]], 1e18)), nil
}

// reset returns a setting, or all for "", to what it was at the start.
func (c *conn) reset(name string, local bool) error {
	return c.change(local, func(s *settings) error {
		if name == "" {
			*s = c.initial
			return nil
		}
		p, err := findParameter(name)
		if err != nil {
			return s.set(name, "0") // This says what is wrong.
		}
		return s.set(name, c.initial.get(p))
	})
}

// settingName consumes one, also in the spellings of standard SQL.
func (w *words) settingName() string {
	for phrase, name := range map[string]string{"time zone": "TimeZone", "transaction isolation level": "transaction_isolation", "names": "client_encoding", "schema": "search_path"} {
		if w.take(phrase) {
			return name
		}
	}
	name := w.name()
	if w.take(".") {
		name += "." + w.name()
	}
	return name
}

func parseSet(w *words) *command {
	if w.take("session characteristics as transaction", "transaction") {
		return parseModes("SET", w)
	}
	local := !w.take("session") && w.take("local")
	name := w.settingName()
	w.take("=", "to")
	if name == "" || len(*w) == 0 {
		return nil
	}
	if w.take("default", "local") {
		return tagged("SET", func(c *conn) error { return c.reset(name, local) })
	}
	if strings.EqualFold(name, "TimeZone") && at(*w, 1).isPlainLiteral() && w.take("interval") {
		offset := (*w)[:1]
		*w = (*w)[1:]
		if w.take("hour to minute", "hour to second", "hour", "minute"); len(*w) > 0 {
			return nil
		}
		*w = offset
	}
	var items []string
	for _, item := range split(*w, ",") {
		_, value, ok := query.ParseSet("SET x = " + render(item))
		if !ok {
			return nil
		}
		items = append(items, strings.Clone(value))
	}
	*w = nil
	return tagged("SET", func(c *conn) error {
		return c.change(local, func(s *settings) error { return s.set(name, strings.Join(items, ", ")) })
	})
}

func parseReset(w *words) *command {
	name := ""
	if !w.take("all") {
		if name = w.settingName(); name == "" {
			return nil
		}
	}
	return tagged("RESET", func(c *conn) error { return c.reset(name, false) })
}

// parseShow returns nil for SHOW TABLES and the like, which are the engine's.
func parseShow(w *words) *command {
	name := w.settingName()
	p, err := findParameter(name)
	m := &command{columns: []string{cmp.Or(p.name, name)}}
	show := func(c *conn) { c.sendTexts([]byte(c.settings.get(p))) }
	switch name {
	case "", "tables":
		return nil
	case "all":
		m.columns, err = []string{"name", "setting"}, nil
		show = func(c *conn) {
			for _, p := range parameters {
				c.sendTexts([]byte(p.name), []byte(c.settings.get(p)))
			}
		}
	case "freshness":
		m.columns, err, show = []string{"fresh_as_of", "tables", "committed_only"}, nil, (*conn).showFreshness
	}
	m.run = func(c *conn, _ *portal) (string, error) {
		if err == nil {
			show(c)
		}
		return "SHOW", err
	}
	return m
}

func (c *conn) showFreshness() {
	var asOf []byte
	if !c.last.FreshAsOf.IsZero() {
		asOf = appendTimestamp(nil, c.last.FreshAsOf.UnixMicro(), "+00")
	}
	c.sendTexts(asOf, []byte(strings.Join(c.last.Tables, ", ")), []byte(strings.Join(c.last.Committed, ", ")))
}
