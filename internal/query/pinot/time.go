package pinot

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	units = map[string]time.Duration{
		"nanosecond": 1, "microsecond": time.Microsecond, "millisecond": time.Millisecond,
		"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day,
	}
	calendarUnits = []string{"millisecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year"}
	// fields are DuckDB's functions for Pinot's. DuckDB has the names in standardFields too, for its own times.
	fields = map[string]string{
		"year": "year(%s)", "yearofweek": "isoyear(%s)", "yow": "isoyear(%s)", "quarter": "quarter(%s)", "month": "month(%s)", "monthofyear": "month(%s)",
		"week": "week(%s)", "weekofyear": "week(%s)", "dayofyear": "dayofyear(%s)", "doy": "dayofyear(%s)", "day": "day(%s)", "dayofmonth": "day(%s)",
		"dayofweek": "isodow(%s)", "dow": "isodow(%s)", "hour": "hour(%s)", "minute": "minute(%s)", "second": "second(%s)", "millisecond": "(millisecond(%s) %% 1000)",
	}
	standardFields = strings.Fields("year quarter month week weekofyear dayofyear day dayofmonth dayofweek hour minute second millisecond")
)

func addTimeFunctions(all map[string]*function) {
	all["ago"] = scalar("'DURATION'", func(c *call) string {
		millis, ok := parseDuration(c.text(0, ""))
		if !ok {
			c.fail("%q is not an ISO 8601 duration of days, hours, minutes and seconds, such as 'PT15M' or 'P1DT12H'", c.text(0, ""))
		}
		c.givesMillis, c.readsClock = true, true
		return fmt.Sprintf("epoch_ms(now()) - (%d)", millis)
	}).unless(func(c *call) bool {
		return len(c.args) != 1 || !strings.HasPrefix(strings.ToUpper(strings.TrimLeft(literal(c.args[0], "STRING"), "+-")), "P")
	})
	// DuckDB cannot add a number to now(), so that is Pinot's now().
	for _, sign := range []string{"+", "-"} {
		all[sign] = scalar("a, b", func(c *call) string {
			c.givesMillis = true
			return "epoch_ms(a0) " + sign + " a1"
		}).unless(func(c *call) bool { return len(c.args) != 2 || !isNow(c.args[0]) || !isInteger(c.args[1]) })
	}
	all["datetrunc"] = scalar("'UNIT', time[, 'INPUT UNIT', zone, 'OUTPUT UNIT']", dateTrunc).
		unless(func(c *call) bool { return len(c.args) < 2 || len(c.args) == 2 && !c.numeric(1) })
	all["datetimeconvert"] = scalar("time, 'INPUT FORMAT', 'OUTPUT FORMAT', 'GRANULARITY'[, zone]", dateTimeConvert)
	all["timeconvert"] = scalar("time, 'INPUT UNIT', 'OUTPUT UNIT'", func(c *call) string {
		return c.epoch(0, c.unit(c.text(1, "")), c.result(c.unit(c.text(2, ""))))
	})
	all["todatetime"] = scalar("time, 'PATTERN'[, zone]", func(c *call) string {
		return c.format(c.millis(0), c.text(1, ""), c.optional(2, ""))
	})
	all["fromdatetime"] = scalar("text, 'PATTERN'[, zone, default]", func(c *call) string {
		if c.givesMillis = true; len(c.args) == 4 {
			return "coalesce(" + c.parse("try_strptime", c.text(1, ""), "a2") + ", a3::BIGINT)"
		}
		return c.parse("strptime", c.text(1, ""), c.optional(2, ""))
	})
	all["timestampadd"] = scalar("UNIT, count, time", func(c *call) string {
		c.givesMillis = true
		return fmt.Sprintf("epoch_ms(epoch_ms(%s) + a1 * INTERVAL '1 %s')", c.millis(2), c.calendarUnit())
	})
	all["timestampdiff"] = scalar("UNIT, from, to", timestampDiff)
	all["dateadd"] = scalar("UNIT, count, time", all["timestampadd"].sql).unless(func(c *call) bool { return len(c.args) != 3 })
	all["datediff"] = scalar("UNIT, from, to", timestampDiff).unless(func(c *call) bool { return len(c.args) != 3 || !c.numeric(1) && !c.numeric(2) })
	for _, name := range []string{"second", "minute", "hour", "day"} {
		size := units[name]
		to := func(c *call) string { return c.epoch(0, time.Millisecond, size) }
		from := func(c *call) string { return c.epoch(0, size, c.result(time.Millisecond)) }
		all["toepoch"+name+"s"] = scalar("time", to)
		all["toepoch"+name+"srounded"] = scalar("time, multiple", func(c *call) string { return to(c) + " // a1::BIGINT * a1::BIGINT" })
		all["toepoch"+name+"sbucket"] = scalar("time, size", func(c *call) string { return to(c) + " // a1::BIGINT" })
		all["fromepoch"+name+"s"] = scalar("count", from)
		all["fromepoch"+name+"sbucket"] = scalar("count, size", func(c *call) string { return from(c) + " * a1::BIGINT" })
	}
	for name, field := range fields {
		all[name] = scalar("time[, zone]", func(c *call) string { return fmt.Sprintf(field, local(c.millis(0), c.optional(1, ""))) + "::INTEGER" })
		if slices.Contains(standardFields, name) {
			all[name].unless(func(c *call) bool { return len(c.args) == 0 || len(c.args) == 1 && !c.numeric(0) })
		}
	}
}

var durationForm = regexp.MustCompile(`^([-+]?)P(?:([-+]?\d+)D)?(?:T(?:([-+]?\d+)H)?(?:([-+]?\d+)M)?(?:([-+]?\d+(?:\.\d*)?)S)?)?$`)

// parseDuration reads what Java's Duration.parse does.
func parseDuration(text string) (millis int64, ok bool) {
	text = strings.ToUpper(text)
	m := durationForm.FindStringSubmatch(text)
	if m == nil || strings.HasSuffix(text, "P") || strings.HasSuffix(text, "T") {
		return 0, false
	}
	sum := 0.0
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		n, _ := strconv.ParseFloat(m[i+2], 64) // An absent part is 0, and a huge one infinite.
		sum += math.Round(n * float64(unit.Milliseconds()))
	}
	if m[1] == "-" {
		sum = -sum
	}
	return int64(sum), math.Abs(sum) < 1<<53
}

func (c *call) unit(name string) time.Duration {
	unit := units[strings.TrimSuffix(strings.ToLower(name), "s")]
	if unit == 0 {
		c.fail("the unit %q is not supported; use NANOSECONDS, MICROSECONDS, MILLISECONDS, SECONDS, MINUTES, HOURS or DAYS", name)
	}
	return max(unit, 1)
}

// calendarUnit reads the first argument, which may be a bare word.
func (c *call) calendarUnit() string {
	name := columnName(c.args[0])
	if !slices.Contains(calendarUnits, name) {
		name = strings.ToLower(c.text(0, ""))
	}
	if !slices.Contains(calendarUnits, name) {
		c.fail("the unit %q is not supported; use %s", name, strings.Join(calendarUnits, ", "))
	}
	return name
}

// result notes the unit of the call's result.
func (c *call) result(unit time.Duration) time.Duration {
	c.givesMillis = unit == time.Millisecond
	return unit
}

func convert(count string, from, to time.Duration) string {
	switch {
	case from == to:
		return "(" + count + ")"
	case from%to == 0:
		return fmt.Sprintf("((%s) * %d)", count, from/to)
	case to%from == 0:
		return fmt.Sprintf("((%s) // %d)", count, to/from)
	}
	return fmt.Sprintf("((%s)::HUGEINT * %d // %d)::BIGINT", count, from, to)
}

// epoch returns an argument as a count of units since 1970. It is a date, a timestamp or a count of other units.
func (c *call) epoch(i int, from, to time.Duration) string {
	a := fmt.Sprint("a", i)
	if isNumber(c.args[i]) {
		return convert(a+"::BIGINT", from, to)
	}
	return timeOr(i, to, convert("trunc("+a+"::DOUBLE)::BIGINT", from, to), convert(a+"::BIGINT", from, to))
}

func timeOr(i int, to time.Duration, fraction, other string) string {
	as := func(sqlType string) string {
		return convert(fmt.Sprintf("epoch_us(a%d::%s)", i, sqlType), time.Microsecond, to)
	}
	return "(" + byType(i, as("TIMESTAMPTZ"), as("TIMESTAMP"), fraction, other) + ")"
}

func (c *call) millis(i int) string { return c.epoch(i, time.Millisecond, time.Millisecond) }

// local returns what clocks show in a zone. An empty zone is UTC.
func local(millis, zone string) string {
	if zone == "" {
		return "epoch_ms(" + millis + ")"
	}
	return fmt.Sprintf("timezone(%s, epoch_ms(%s)::TIMESTAMPTZ)", zone, millis)
}

// instant undoes local.
func instant(clock, zone string) string {
	if zone == "" {
		return "epoch_ms(" + clock + ")"
	}
	return fmt.Sprintf("epoch_ms(timezone(%s, %s))", zone, clock)
}

// floor goes back to the last multiple of some units since the start of a larger one, on a zone's clocks.
func floor(millis, zone, within string, size time.Duration) string {
	clock := local(millis, zone)
	past := fmt.Sprintf("(epoch_ms(%s) - epoch_ms(date_trunc('%s', %[1]s)))", clock, within)
	if size > 0 {
		past += fmt.Sprint(" % ", size.Milliseconds())
	}
	if size > 0 && size <= time.Hour { // An hour that comes twice stays two hours.
		return fmt.Sprintf("(%s - %s)", millis, past)
	}
	return instant(fmt.Sprintf("epoch_ms(epoch_ms(%s) - %s)", clock, past), zone)
}

func dateTrunc(c *call) string {
	name, in := c.calendarUnit(), c.text(2, "MILLISECONDS")
	millis, zone := c.epoch(1, c.unit(in), time.Millisecond), c.optional(3, "")
	start := instant(fmt.Sprintf("date_trunc('%s', %s)", name, local(millis, zone)), zone)
	if size := units[name]; zone != "" && size > 0 && size < day {
		start = floor(millis, zone, "day", size)
	}
	return convert(start, time.Millisecond, c.result(c.unit(c.text(4, in))))
}

func timestampDiff(c *call) string {
	return fmt.Sprintf("date_sub('%s', epoch_ms(%s), epoch_ms(%s))", c.calendarUnit(), c.millis(1), c.millis(2))
}
