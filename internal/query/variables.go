package query

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/failure"
)

const maxClientQueryIDBytes = 256

// Set gives a variable a value, or takes it away if that is empty or DEFAULT. It ignores Pinot's other
// options, which clients send unasked, unless the caller would get another answer than they asked for.
func (v *Variables) Set(name, value string) (known bool, err error) {
	value = strings.TrimSpace(value)
	if strings.EqualFold(value, "default") {
		value = ""
	}
	next := *v
	switch folded := duck.Fold(name); folded {
	case "timeoutms":
		var n int64
		n, err = parseCount(value)
		next.Timeout = time.Duration(min(n, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	case "maxqueryresponsesizebytes":
		next.MaxResultBytes, err = parseCount(value)
	case "waitforlatest":
		next.WaitForLatest, err = parseSwitch(value)
	case "requirefresh":
		next.RequireFresh, err = parseSwitch(value)
	case "asof":
		next.AsOf, err = parseInstant(value)
	case "clientqueryid":
		if next.ClientQueryID = strings.Clone(value); len(value) > maxClientQueryIDBytes {
			err = errors.New("at most 256 bytes")
		}
	case "protosegmentlist":
		next.ProtoSegmentList, err = parseProtoMode(value)
	case "skipupsert", "dropresults":
		if on, err := parseSwitch(value); on || err != nil {
			return false, errorf(Invalid, "the option %s is not supported: a query returns the current version of each row; leave it out", name)
		}
		return false, nil
	default:
		if meant := misspelled(folded); meant != "" {
			return false, errorf(Invalid, "there is no option %.80q; did you mean %s?", name, meant)
		}
		return false, nil
	}
	if err != nil {
		return true, errorf(Invalid, "%s cannot be %.80q; it takes %v", name, value, err)
	}
	*v = next
	return true, nil
}

// SetAll takes options as Pinot's clients send them: "k=v;k=v".
func (v *Variables) SetAll(options string) error {
	for option := range strings.SplitSeq(options, ";") {
		if strings.TrimSpace(option) == "" {
			continue
		}
		name, value, ok := strings.Cut(option, "=")
		if !ok {
			return errorf(Invalid, "the option %.80q has no value; write NAME=VALUE;NAME=VALUE", option)
		}
		if _, err := v.Set(strings.TrimSpace(name), plainValue(value)); err != nil {
			return err
		}
	}
	return nil
}

// misspelled returns the variable that a folded name is close to, of those that a caller would not notice the lack of.
func misspelled(name string) string {
	name = strings.NewReplacer("_", "", "-", "", " ", "").Replace(name[:min(len(name), 64)])
	switch {
	case strings.HasPrefix(name, "waitfor") || failure.EditDistance(name, "waitforlatest") <= 3:
		return "waitForLatest"
	case failure.EditDistance(name, "requirefresh") <= 3:
		return "requireFresh"
	case strings.HasPrefix(name, "asof") || name == "asfo" || name == "aosf" || failure.EditDistance(name, "asof") <= 1:
		return "asOf"
	}
	return ""
}

func parseCount(value string) (int64, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if value != "" && (err != nil || n < 0) {
		return 0, errors.New("a whole number, or 0 for the node's own limit")
	}
	return n, nil
}

func parseSwitch(value string) (bool, error) {
	switch duck.Fold(value) {
	case "true", "on", "yes", "1":
		return true, nil
	case "false", "off", "no", "0", "":
		return false, nil
	}
	return false, errors.New("true or false")
}

func parseInstant(value string) (time.Time, error) {
	if value == "" {
		return time.Time{}, nil
	}
	// A smaller number is a year, a date without dashes, or seconds.
	if ms, err := strconv.ParseInt(value, 10, 64); err == nil && ms >= 1e11 && ms < 1e14 {
		return time.UnixMilli(ms).UTC(), nil
	}
	value = strings.Replace(strings.TrimSuffix(strings.ToUpper(value), " UTC"), " ", "T", 1)
	for _, clock := range []string{"", "T15:04", "T15:04:05"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
			// The zero time would mean the present.
			if t, err := time.Parse(time.DateOnly+clock+zone, value); err == nil && !t.IsZero() {
				return t.UTC(), nil
			}
		}
	}
	return time.Time{}, errors.New("a time such as '2024-01-02T03:04:05Z', '2024-01-02 03:04:05' or '2024-01-02' in UTC, or milliseconds since 1970")
}

// ParseSet reads one statement of the form SET [SESSION | LOCAL] name {= | TO} value. The value comes without its quotes.
func ParseSet(statement string) (name, value string, ok bool) {
	t := firstTokens(statement, 8)
	if !t[0].is("set") {
		return "", "", false
	}
	if t = t[1:]; (t[0].is("session") || t[0].is("local")) && !t[1].is("=") && !t[1].is("to") {
		t = t[1:]
	}
	for t[0].kind == wordToken || t[0].kind == quotedToken || t[0].kind == stringToken {
		name += t[0].value()
		if t[1].is("=") || t[1].is("to") {
			rest := Split(statement[t[1].end():])
			if len(rest) != 1 || t[2].is(";") || !isValue(rest[0]) {
				break
			}
			return name, plainValue(rest[0]), true
		}
		if !t[1].is(".") || len(t) < 5 {
			break
		}
		name, t = name+".", t[2:]
	}
	return "", "", false
}

// isValue is false for a value that runs on into a query, for want of a semicolon.
func isValue(text string) bool {
	for t := range tokens(text) {
		if t.kind == openToken || t.kind == paramToken || t.is("select") || t.is("from") {
			return false
		}
	}
	return true
}

// plainValue takes the quotes off a value, and the type off TIMESTAMP '...'.
func plainValue(text string) string {
	t := firstTokens(text, 3)
	if t[1].kind == stringToken && slices.ContainsFunc([]string{"timestamp", "timestamptz", "date"}, t[0].is) {
		t = t[1:]
	}
	if (t[0].kind == stringToken || t[0].kind == quotedToken) && t[1].text == "" {
		return t[0].value()
	}
	return strings.TrimSpace(text)
}

// takeFrom sets the variables that a request's text names, and returns where in it the one statement is.
func (v *Variables) takeFrom(sql string) (start, end int, _ error) {
	sets, others := 0, 0
	for from, to := range statementSpans(sql) {
		name, value, ok := ParseSet(sql[from:to])
		if !ok || others > 0 {
			start, end, others = from, to, others+1
			continue
		}
		if sets++; duck.Fold(name) == "timezone" && !strings.EqualFold(value, "UTC") {
			return 0, 0, errorf(NotAllowed, "the time zone is always UTC; convert a value with AT TIME ZONE")
		}
		if _, err := v.Set(name, value); err != nil {
			return 0, 0, err
		}
	}
	switch {
	case others > 1:
		return 0, 0, errorf(NotAllowed, "the query holds %d statements; send one at a time", others)
	case others == 0 && sets > 0:
		return 0, 0, errorf(NotAllowed, "a SET lasts for one query, which must follow it: SET timeoutMs = 5000; SELECT ...")
	case others == 0:
		return 0, 0, errorf(Parse, "the query is empty")
	}
	length, options := cutOptions(sql[start:end])
	for _, option := range options {
		if _, err := v.Set(option[0], option[1]); err != nil {
			return 0, 0, err
		}
	}
	return start, start + length, nil
}

// cutOptions finds a trailing OPTION(name = value, ...), and returns the length of the statement without it.
func cutOptions(sql string) (length int, options [][2]string) {
	if !strings.HasSuffix(sql, ")") {
		return len(sql), nil
	}
	var beforeLast, last token
	var marks []int // After the parenthesis that opens the list, and after each item.
	for t := range tokens(sql) {
		switch {
		case t.is("(") && last.is("option") && beforeLast.text != "" && !beforeLast.is("."):
			length, marks = beforeLast.end(), []int{t.end()}
		case t.is("(") || t.is(")") && t.end() < len(sql):
			marks = nil
		case marks != nil && (t.is(",") || t.is(")")):
			marks = append(marks, t.end())
		}
		beforeLast, last = last, t
	}
	for i := 1; i < len(marks); i++ {
		name, value, ok := ParseSet("SET " + sql[marks[i-1]:marks[i]-1])
		if !ok {
			return len(sql), nil
		}
		options = append(options, [2]string{name, value})
	}
	if options == nil || !last.is(")") {
		return len(sql), nil
	}
	return length, options
}
