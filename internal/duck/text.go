package duck

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"strconv"
	"time"
)

// AppendText is for every scalar but Bytes, and writes it as Kind shows.
func (v *Vector) AppendText(dst []byte, row int) []byte {
	switch v.Kind {
	case Bool:
		return strconv.AppendBool(dst, v.Bool(row))
	case Int, Long:
		return strconv.AppendInt(dst, v.Int(row), 10)
	case HugeInt, Decimal:
		return v.huge(row).appendScaled(dst, v.scale)
	case Float:
		return strconv.AppendFloat(dst, v.Float(row), 'g', -1, 32)
	case Double:
		return strconv.AppendFloat(dst, v.Float(row), 'g', -1, 64)
	case Date:
		return appendDate(dst, v.Days(row))
	case Time:
		micros := v.Micros(row)
		return appendFraction(appendClock(dst, uint64(micros/1e6)), int(micros%1e6*1e3))
	case Timestamp, TimestampTZ:
		return v.appendTimestamp(dst, *at[int64](v.data, row))
	case Interval:
		months, days, micros := v.Interval(row)
		return appendInterval(dst, months, days, micros)
	case UUID:
		return appendUUID(dst, *at[hugeInt](v.data, row))
	}
	return append(dst, v.Bytes(row)...)
}

// appendPadded writes at least width digits.
func appendPadded(dst []byte, n uint64, width int) []byte {
	var buffer [20]byte
	digits := strconv.AppendUint(buffer[:0], n, 10)
	for range width - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}

// appendScaled writes h with a point before its last scale digits.
func (h hugeInt) appendScaled(dst []byte, scale int) []byte {
	upper, lower := uint64(h.upper), h.lower
	if h.upper < 0 {
		var borrow uint64
		lower, borrow = bits.Sub64(0, lower, 0)
		dst, upper = append(dst, '-'), -upper-borrow
	}
	if upper == 0 {
		dst = appendPadded(dst, lower, scale+1)
	} else {
		high, low := bits.Div64(upper, lower, 1e19)
		dst = appendPadded(appendPadded(dst, high, scale+1-19), low, 19)
	}
	if point := len(dst) - scale; scale > 0 {
		dst = append(dst, 0)
		copy(dst[point+1:], dst[point:])
		dst[point] = '.'
	}
	return dst
}

func appendUUID(dst []byte, h hugeInt) []byte {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(h.upper)^1<<63)
	binary.BigEndian.PutUint64(id[8:], h.lower)
	dst = hex.AppendEncode(dst, id[:4])
	for _, part := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		dst = hex.AppendEncode(append(dst, '-'), part)
	}
	return dst
}

func appendDate(dst []byte, days int32) []byte {
	switch days {
	case math.MaxInt32:
		return append(dst, "infinity"...)
	case -math.MaxInt32:
		return append(dst, "-infinity"...)
	}
	year, month, day := time.Unix(int64(days)*86400, 0).UTC().Date()
	if year < 0 {
		dst, year = append(dst, '-'), -year
	}
	dst = append(appendPadded(dst, uint64(year), 4), '-')
	dst = append(appendPadded(dst, uint64(month), 2), '-')
	return appendPadded(dst, uint64(day), 2)
}

// appendClock does not use package time, for which 24:00:00 is the next day.
func appendClock(dst []byte, seconds uint64) []byte {
	dst = append(appendPadded(dst, seconds/3600, 2), ':')
	dst = append(appendPadded(dst, seconds/60%60, 2), ':')
	return appendPadded(dst, seconds%60, 2)
}

func appendFraction(dst []byte, nanos int) []byte {
	switch {
	case nanos == 0:
		return dst
	case nanos%1e3 == 0:
		return appendPadded(append(dst, '.'), uint64(nanos/1e3), 6)
	}
	return appendPadded(append(dst, '.'), uint64(nanos), 9)
}

func (v *Vector) appendTimestamp(dst []byte, ticks int64) []byte {
	switch ticks {
	case math.MaxInt64:
		return append(dst, "infinity"...)
	case -math.MaxInt64:
		return append(dst, "-infinity"...)
	}
	seconds, fraction := floorDiv(ticks, v.perSecond)
	days, seconds := floorDiv(seconds, 86400)
	dst = appendClock(append(appendDate(dst, int32(days)), 'T'), uint64(seconds))
	if dst = appendFraction(dst, int(fraction*(1e9/v.perSecond))); v.Kind == TimestampTZ {
		return append(dst, 'Z')
	}
	return dst
}

func floorDiv(n, d int64) (quotient, rest int64) {
	if n%d < 0 {
		return n/d - 1, n%d + d
	}
	return n / d, n % d
}

// appendInterval writes what DuckDB's cast to text does.
func appendInterval(dst []byte, months, days int32, micros int64) []byte {
	start := len(dst)
	for _, part := range [...]struct {
		n    int32
		unit string
	}{{months / 12, " year"}, {months % 12, " month"}, {days, " day"}} {
		if part.n == 0 {
			continue
		}
		if dst = append(strconv.AppendInt(dst, int64(part.n), 10), part.unit...); part.n != 1 && part.n != -1 {
			dst = append(dst, 's')
		}
		dst = append(dst, ' ')
	}
	if micros == 0 && len(dst) > start {
		return dst[:len(dst)-1]
	}
	length := uint64(micros)
	if micros < 0 {
		dst, length = append(dst, '-'), -length
	}
	dst = appendFraction(appendClock(dst, length/1e6), int(length%1e6*1e3))
	for length%1e6 != 0 && dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}
