package schema

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/tarnstream/tarn/internal/record"
)

// ISO 8601 is parsed by hand: package time takes neither years past 9999 nor
// 24:00, and would cost as much as all the rest of a change event.

var (
	errTimestamp = errors.New("not an ISO 8601 timestamp such as 2024-01-31T13:04:05.123456Z")
	errDate      = errors.New("not an ISO 8601 date such as 2024-01-31")
	errTime      = errors.New("not an ISO 8601 time such as 13:04:05.123456")
)

func appendISOTimestamp(c *record.Column, v []byte, t *Tally) error {
	if us, ok := utcMicros(v); ok {
		c.AppendInt64(us)
		return nil
	}
	days, rest, ok := cutDate(v)
	if !ok {
		positive, ok := infinity(v)
		if !ok {
			return errTimestamp
		}
		c.AppendInt64(clampTimestamp(positive, t))
		return nil
	}
	if len(rest) == 0 || rest[0] != 'T' && rest[0] != ' ' {
		return errTimestamp
	}
	clock, rest, ok := cutClock(rest[1:])
	offset, zoned := zoneSeconds(rest)
	if !ok || !zoned || clock > microsPerDay*1000 {
		return errTimestamp
	}
	c.AppendInt64(instantMicros(days, clock, offset, t))
	return nil
}

// utcMicros reads only the usual form, 2024-01-31T13:04:05.123456Z, eight bytes at a time.
func utcMicros(v []byte) (int64, bool) {
	if len(v) != 27 || v[16] != ':' {
		return 0, false
	}
	// Each pattern has a zero for a digit. Its limits carry into a byte's top bit from 10 for a digit, and from 1 for the rest.
	date := binary.LittleEndian.Uint64(v) ^ 0x2d_3030_2d_30303030         // 0000-00-
	clock := binary.LittleEndian.Uint64(v[8:]) ^ 0x3030_3a_3030_54_3030   // 00T00:00
	fraction := binary.LittleEndian.Uint64(v[19:]) ^ 0x5a_303030303030_2e // .000000Z
	over := (date + 0x7f_7676_7f_76767676) | (clock + 0x7676_7f_7676_7f_7676) | (fraction + 0x7f_767676767676_7f)
	if (over|date|clock|fraction)&highs != 0 {
		return 0, false
	}
	pairAt := func(digits uint64, i int) int64 { return int64(byte((10*digits + digits>>8) >> (8 * i))) }
	year, month, day := 100*pairAt(date, 0)+pairAt(date, 2), pairAt(date, 5), pairAt(clock, 0)
	hour, minute, second := pairAt(clock, 3), pairAt(clock, 6), pair(v[17], v[18])
	if month < 1 || month > 12 || day < 1 || day > 28 && day > daysIn(year, month) || hour > 23 || minute > 59 || second > 59 {
		return 0, false
	}
	seconds := epochDays(year, month, day)*secondsPerDay + hour*3600 + minute*60 + second
	return seconds*1e6 + pairAt(fraction, 1)*1e4 + pairAt(fraction, 3)*100 + pairAt(fraction, 5), true
}

func appendISODate(c *record.Column, v []byte, t *Tally) error {
	days, rest, ok := cutDate(v)
	if _, zoned := zoneSeconds(rest); !ok || !zoned {
		positive, ok := infinity(v)
		if !ok {
			return errDate
		}
		if days = math.MinInt32; positive {
			days = math.MaxInt32
		}
	}
	c.AppendInt32(dateDays(days, t))
	return nil
}

func appendISOTime(c *record.Column, v []byte, t *Tally) error {
	clock, rest, ok := cutClock(v)
	offset, zoned := zoneSeconds(rest)
	if !ok || !zoned {
		return errTime
	}
	appendZonedTime(c, clock, offset, t)
	return nil
}

func infinity(v []byte) (positive, ok bool) {
	positive = string(v) == "infinity" || string(v) == "+infinity"
	return positive, positive || string(v) == "-infinity"
}

// pair reads two digits. Anything else gives a number that no field accepts.
func pair(a, b byte) int64 {
	if a-'0' > 9 || b-'0' > 9 {
		return 100
	}
	return int64(a-'0')*10 + int64(b-'0')
}

// cutDate reads [+-]YYYY-MM-DD, with up to nine digits of year, as days since 1970.
func cutDate(v []byte) (days int64, rest []byte, ok bool) {
	negative := len(v) > 0 && v[0] == '-'
	if negative || len(v) > 0 && v[0] == '+' {
		v = v[1:]
	}
	var year int64
	n := 0
	for ; n < len(v) && v[n]-'0' <= 9; n++ {
		year = year*10 + int64(v[n]-'0')
	}
	if v = v[n:]; n < 4 || n > 9 || len(v) < 6 || v[0] != '-' || v[3] != '-' {
		return 0, nil, false
	}
	if negative {
		year = -year
	}
	month, day := pair(v[1], v[2]), pair(v[4], v[5])
	if month < 1 || month > 12 || day < 1 || day > 28 && day > daysIn(year, month) {
		return 0, nil, false
	}
	return epochDays(year, month, day), v[6:], true
}

func daysIn(year, month int64) int64 {
	return epochDays(year, month+1, 1) - epochDays(year, month, 1)
}

// epochDays counts in years that start in March, which puts the leap day last,
// and from far enough back that no division meets a negative number.
func epochDays(year, month, day int64) int64 {
	const eras, daysPerEra, daysTo1970 = 3_000_000, 146_097, 719_468
	if month <= 2 {
		year, month = year-1, month+12
	}
	y := uint64(year + 400*eras)
	return int64(365*y+y/4-y/100+y/400+uint64(153*(month-3)+2)/5) + day - 1 - eras*daysPerEra - daysTo1970
}

var nanosPerDigit = [...]int64{1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1}

// cutClock reads HH:MM[:SS[.fraction]] as nanoseconds.
func cutClock(v []byte) (clock int64, rest []byte, ok bool) {
	if len(v) < 5 || v[2] != ':' {
		return 0, nil, false
	}
	hour, minute, second := pair(v[0], v[1]), pair(v[3], v[4]), int64(0)
	if v = v[5:]; len(v) >= 3 && v[0] == ':' {
		second, v = pair(v[1], v[2]), v[3:]
		if len(v) > 0 && v[0] == '.' {
			n := 1
			for ; n < len(v) && v[n]-'0' <= 9; n++ {
				clock = clock*10 + int64(v[n]-'0')
			}
			if n == 1 || n > len(nanosPerDigit) {
				return 0, nil, false
			}
			clock, v = clock*nanosPerDigit[n-1], v[n:]
		}
	}
	return clock + (hour*3600+minute*60+second)*1e9, v, hour < 100 && minute < 60 && second < 60
}

// zoneSeconds reads all of v as nothing, Z or +HH[[:]MM[[:]SS]].
func zoneSeconds(v []byte) (offset int64, ok bool) {
	if len(v) == 0 || len(v) == 1 && v[0] == 'Z' {
		return 0, true
	}
	if len(v) < 3 || v[0] != '+' && v[0] != '-' || pair(v[1], v[2]) > 23 {
		return 0, false
	}
	offset, rest := pair(v[1], v[2])*3600, v[3:]
	for weight := int64(60); len(rest) > 0; weight /= 60 {
		if rest[0] == ':' {
			rest = rest[1:]
		}
		if weight == 0 || len(rest) < 2 || pair(rest[0], rest[1]) > 59 {
			return 0, false
		}
		offset, rest = offset+weight*pair(rest[0], rest[1]), rest[2:]
	}
	if v[0] == '-' {
		offset = -offset
	}
	return offset, true
}
