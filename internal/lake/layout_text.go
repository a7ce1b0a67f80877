package lake

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A name is bare, or in double quotes or backticks, where a doubled quote stands for one.
const (
	barePattern = "[^\\s(),\"'`]+"
	namePattern = `\s*(` + barePattern + `|"(?:[^"]|"")+"|` + "`(?:[^`]|``)+`)"
)

var (
	bareText      = regexp.MustCompile(`^` + barePattern + `$`)
	identityText  = regexp.MustCompile(`^` + namePattern + `\s*$`)
	transformText = regexp.MustCompile(`^\s*(\w+)\s*\(` + namePattern + `\s*(?:,` + namePattern + `\s*)?\)\s*$`)
	sortText      = regexp.MustCompile(`^` + namePattern + `(?i:\s+(asc|desc))?(?i:\s+nulls\s+(first|last))?\s*$`)
	numberText    = regexp.MustCompile(`^[-+]?\d+$`)
)

var transforms = map[string]Transform{
	"identity": Identity, "bucket": Bucket, "buckets": Bucket, "truncate": Truncate,
	"year": Year, "years": Year, "month": Month, "months": Month,
	"day": Day, "days": Day, "date": Day, "hour": Hour, "hours": Hour, "date_hour": Hour,
}

// UnmarshalText reads a field as Spark or Trino spells it.
func (f *PartitionField) UnmarshalText(text []byte) error {
	if m := identityText.FindSubmatch(text); m != nil && utf8.Valid(text) {
		*f = PartitionField{Column: unquoted(string(m[1])), Transform: Identity}
		return nil
	}
	m := transformText.FindStringSubmatch(string(text))
	if m == nil || !utf8.Valid(text) {
		return fmt.Errorf(`%.80q is neither a column nor a transform of one; write it like region or "bucket(16, id)", with the quotes if it holds a comma`, text)
	}
	transform, column, number := transforms[strings.ToLower(m[1])], m[2], m[3]
	var size int64
	switch transform {
	case "":
		return fmt.Errorf("%.80q has an unknown transform; use identity, bucket, truncate, year, month, day or hour", text)
	case Bucket, Truncate:
		if numberText.MatchString(column) {
			column, number = number, column
		}
		var err error
		if size, err = strconv.ParseInt(number, 10, 32); err != nil || size < 1 || column == "" {
			return fmt.Errorf("%.80q needs a column and a number from 1 to 2147483647, as in %s(16, id)", text, transform)
		}
	default:
		if number != "" {
			return fmt.Errorf("%.80q takes one column and nothing else, as in %s(created_at)", text, transform)
		}
	}
	*f = PartitionField{Column: unquoted(column), Transform: transform, Size: int(size)}
	return nil
}

func (f PartitionField) String() string {
	switch f.Transform {
	case Identity:
		return quoted(f.Column)
	case Bucket, Truncate:
		return fmt.Sprintf("%s(%d, %s)", f.Transform, f.Size, quoted(f.Column))
	}
	return fmt.Sprintf("%s(%s)", f.Transform, quoted(f.Column))
}

// MarshalText implements encoding.TextMarshaler.
func (f PartitionField) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

// UnmarshalText reads a term of ORDER BY. As in Iceberg, a null is the lowest value unless the term says otherwise.
func (f *SortField) UnmarshalText(text []byte) error {
	m := sortText.FindStringSubmatch(string(text))
	if m == nil || !utf8.Valid(text) {
		return fmt.Errorf("%.80q is not a column to sort by; write one to an item, like id or created_at desc nulls last", text)
	}
	descending := strings.EqualFold(m[2], "desc")
	*f = SortField{Column: unquoted(m[1]), Descending: descending, NullsFirst: strings.EqualFold(m[3], "first") || m[3] == "" && !descending}
	return nil
}

func (f SortField) String() string {
	text := quoted(f.Column)
	if f.Descending {
		text += " desc"
	}
	switch {
	case f.Descending && f.NullsFirst:
		text += " nulls first"
	case !f.Descending && !f.NullsFirst:
		text += " nulls last"
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (f SortField) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

func quoted(name string) string {
	if bareText.MatchString(name) && !numberText.MatchString(name) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

func unquoted(name string) string {
	if quote := name[:1]; quote == `"` || quote == "`" {
		return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	}
	return name
}
