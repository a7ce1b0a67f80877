package pinot

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// timeFormat is one of Pinot's descriptions of a time column.
type timeFormat struct {
	size          time.Duration // Of one count, if there is no pattern.
	timestamp     bool
	pattern, zone string // The zone is SQL.
}

var zoneSuffix = regexp.MustCompile(`^(.*?)\s*tz\(\s*(.+?)\s*\)\s*$`)

func (c *call) timeFormat(text string) (f timeFormat) {
	parts := append(strings.SplitN(text, ":", 4), "", "", "")
	count, unit, kind, pattern := parts[0], parts[1], parts[2], parts[3]
	if m := zoneSuffix.FindStringSubmatch(pattern); m != nil {
		pattern, f.zone = m[1], quote(m[2])
	}
	if text != "" && (text[0] < '0' || text[0] > '9') { // EPOCH|UNIT|COUNT or SIMPLE_DATE_FORMAT|PATTERN|ZONE.
		parts = append(strings.SplitN(text, "|", 3), "", "")
		kind, pattern, unit, count, f.zone = parts[0], parts[1], "MILLISECONDS", "1", ""
		if parts[1] != "" {
			unit = parts[1]
		}
		if parts[2] != "" {
			count, f.zone = parts[2], quote(parts[2])
		}
	}
	switch kind = strings.ToUpper(kind); {
	case kind == "EPOCH":
		return timeFormat{size: c.span(count, unit)}
	case kind == "TIMESTAMP":
		return timeFormat{size: time.Millisecond, timestamp: true}
	case kind != "SIMPLE_DATE_FORMAT" || pattern == "":
		c.fail("%q is not a format such as '1:MILLISECONDS:EPOCH' or '1:DAYS:SIMPLE_DATE_FORMAT:yyyy-MM-dd'", text)
	}
	f.size, f.pattern = time.Millisecond, pattern
	return f
}

func (c *call) span(count, unit string) time.Duration {
	size := c.unit(unit)
	n, err := strconv.ParseInt(count, 10, 64)
	if err != nil || n < 1 || n > int64(math.MaxInt64/size) {
		c.fail("%q is not a count of %s from 1 up to 292 years", count, unit)
		return size
	}
	return time.Duration(n) * size
}

func dateTimeConvert(c *call) string {
	in, out := c.timeFormat(c.text(1, "")), c.timeFormat(c.text(2, ""))
	count, unit, colon := strings.Cut(c.text(3, ""), ":")
	if !colon {
		unit, count, _ = strings.Cut(count, "|")
	}
	size := max(c.span(count, unit), time.Millisecond)
	millis := c.epoch(0, in.size, time.Millisecond)
	if in.pattern != "" {
		parsed := c.parse("strptime", in.pattern, in.zone)
		millis = timeOr(0, time.Millisecond, parsed, parsed)
	}
	// With a zone or a pattern, Pinot counts buckets from the start of the next larger unit, and else from 1970.
	if zone := c.optional(4, out.zone); zone != "" || out.pattern != "" {
		larger := map[time.Duration]string{time.Second: "minute", time.Minute: "hour", time.Hour: "day", day: "month"}[c.unit(unit)]
		if larger == "" {
			larger = "second"
		}
		millis = floor(millis, zone, larger, size)
	} else {
		millis = fmt.Sprintf("%s // %d * %[2]d", millis, size.Milliseconds())
	}
	switch {
	case out.pattern != "":
		return c.format(millis, out.pattern, out.zone)
	case out.timestamp:
		return local(millis, "")
	}
	return convert(millis, time.Millisecond, c.result(out.size))
}
