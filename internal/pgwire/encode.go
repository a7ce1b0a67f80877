package pgwire

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/query"
)

const (
	maxRowBytes = 64 << 20
	// PostgreSQL counts from 2000.
	epochDays   = 10957
	epochMicros = epochDays * 86400e6
)

var be = binary.BigEndian

// sendRow sends a DataRow, or nothing. A large one is paid for until the client has it.
func (c *conn) sendRow(chunk *duck.Chunk, row int, fields []field, f formats) error {
	start, before := len(c.out), c.usedBytes
	defer func() { c.give(c.usedBytes - before) }()
	e := encoder{be.AppendUint16(append(c.out, 'D', 0, 0, 0, 0), uint16(len(fields))), start + maxRowBytes, 2 * flushBytes, c, nil}
	for i := range fields {
		e.cell(&chunk.Vectors[i], row, fields[i].oid, f.binary(i))
	}
	if e.err != nil {
		return e.err
	}
	be.PutUint32(e.out[start+1:], uint32(len(e.out)-start-1))
	if c.out = e.out; len(c.out) >= flushBytes {
		c.flush()
	}
	return c.broken
}

type encoder struct {
	out        []byte
	limitBytes int
	paidBytes  int // How long out may get before the payer is charged.
	payer      *conn
	err        error
}

// fits reports whether the row is still sound, with that many more bytes.
func (e *encoder) fits(moreBytes int) bool {
	if e.err == nil && len(e.out)+moreBytes > e.limitBytes {
		e.err = errorf(programLimitExceeded, "a row is larger than %d MiB; select less of it", maxRowBytes>>20)
	}
	if due := len(e.out) + moreBytes - e.paidBytes; e.err == nil && due > 0 {
		e.err, e.paidBytes = e.payer.take(due+flushBytes), e.paidBytes+due+flushBytes
	}
	return e.err == nil
}

// cell writes a value after its length.
func (e *encoder) cell(v *duck.Vector, row int, oid uint32, binary bool) {
	e.out = append(e.out, 0xff, 0xff, 0xff, 0xff)
	if start := len(e.out); !v.IsNull(row) && e.err == nil {
		e.value(v, row, oid, binary)
		be.PutUint32(e.out[start-4:], uint32(len(e.out)-start))
	}
	e.fits(0)
}

func (e *encoder) value(v *duck.Vector, row int, oid uint32, binary bool) {
	switch v.Kind {
	case duck.String, duck.JSON, duck.Bytes:
		switch data := v.Bytes(row); {
		case !e.fits(len(data)):
		case v.Kind == duck.Bytes && !binary:
			e.out = hex.AppendEncode(append(e.out, `\x`...), data)
		default:
			e.out = append(e.out, data...)
		}
	case duck.List, duck.Map, duck.Struct:
		switch element := query.PostgresTypes[oid].Element; {
		case element == 0:
			e.out = v.AppendJSON(e.out, row, e.limitBytes)
		case binary:
			e.binaryArray(v, row, element)
		default:
			e.textArray(v, row, element)
		}
	default:
		if binary {
			e.out = e.appendBinary(e.out, v, row, oid)
		} else {
			e.out = appendText(e.out, v, row)
		}
	}
}

func (e *encoder) binaryArray(v *duck.Vector, row int, element uint32) {
	first, end := v.Span(row)
	start := len(e.out)
	e.out = be.AppendUint32(be.AppendUint32(be.AppendUint32(e.out, uint32(min(end-first, 1))), 0), element)
	if end > first {
		e.out = be.AppendUint32(be.AppendUint32(e.out, uint32(end-first)), 1)
	}
	for i := first; i < end && e.err == nil; i++ {
		if v.Parts[0].IsNull(i) {
			e.out[start+7] = 1
		}
		e.cell(&v.Parts[0], i, element, true)
	}
}

func (e *encoder) textArray(v *duck.Vector, row int, element uint32) {
	first, end := v.Span(row)
	e.out = append(e.out, '{')
	for i := first; i < end && e.fits(0); i++ {
		if i > first {
			e.out = append(e.out, ',')
		}
		if v.Parts[0].IsNull(i) {
			e.out = append(e.out, "NULL"...)
			continue
		}
		start := len(e.out)
		e.value(&v.Parts[0], i, element, false)
		if text := e.out[start:]; len(text) == 0 || bytes.ContainsAny(text, "{},\"\\ \t\n\r\v\f") || bytes.EqualFold(text, []byte("NULL")) {
			e.out = appendQuoted(e.out[:start], string(text))
		}
	}
	e.out = append(e.out, '}')
}

// appendQuoted writes an element of an array, for PostgreSQL or DuckDB.
func appendQuoted(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for i := range len(text) {
		if text[i] == '"' || text[i] == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, text[i])
	}
	return append(dst, '"')
}

func appendText(dst []byte, v *duck.Vector, row int) []byte {
	switch v.Kind {
	case duck.Bool:
		if v.Bool(row) {
			return append(dst, 't')
		}
		return append(dst, 'f')
	case duck.Int, duck.Long:
		return strconv.AppendInt(dst, v.Int(row), 10)
	case duck.Float:
		return appendFloat(dst, v.Float(row), 32, 1e6)
	case duck.Double:
		return appendFloat(dst, v.Float(row), 64, 1e15)
	case duck.Date:
		return appendDate(dst, int64(v.Days(row)))
	case duck.Time:
		return appendClock(dst, uint64(v.Micros(row)))
	case duck.Timestamp:
		return appendTimestamp(dst, v.Micros(row), "")
	case duck.TimestampTZ:
		return appendTimestamp(dst, v.Micros(row), "+00")
	case duck.Interval:
		months, days, micros := v.Interval(row)
		return appendInterval(dst, months, days, micros)
	}
	return v.AppendText(dst, row)
}

func (e *encoder) appendBinary(dst []byte, v *duck.Vector, row int, oid uint32) []byte {
	var scratch [48]byte
	switch oid {
	case pgtype.BoolOID:
		if v.Bool(row) {
			return append(dst, 1)
		}
		return append(dst, 0)
	case pgtype.Int2OID:
		return be.AppendUint16(dst, uint16(v.Int(row)))
	case pgtype.Int4OID, pgtype.OIDOID:
		return be.AppendUint32(dst, uint32(v.Int(row)))
	case pgtype.Int8OID:
		return be.AppendUint64(dst, uint64(v.Int(row)))
	case pgtype.Float4OID:
		return be.AppendUint32(dst, math.Float32bits(float32(v.Float(row))))
	case pgtype.Float8OID:
		return be.AppendUint64(dst, math.Float64bits(v.Float(row)))
	case pgtype.NumericOID:
		return appendNumeric(dst, v.AppendText(scratch[:0], row))
	case pgtype.UUIDOID:
		for part := range bytes.SplitSeq(v.AppendText(scratch[:0], row), []byte("-")) {
			dst, _ = hex.AppendDecode(dst, part)
		}
		return dst
	case pgtype.TimeOID:
		return be.AppendUint64(dst, uint64(v.Micros(row)))
	case pgtype.IntervalOID:
		months, days, micros := v.Interval(row)
		return be.AppendUint32(be.AppendUint32(be.AppendUint64(dst, uint64(micros)), uint32(days)), uint32(months))
	case pgtype.DateOID:
		return be.AppendUint32(dst, uint32(e.since2000(int64(v.Days(row)), epochDays, math.MaxInt32)))
	}
	return be.AppendUint64(dst, uint64(e.since2000(v.Micros(row), epochMicros, math.MaxInt64)))
}

func (e *encoder) since2000(since1970, epoch, infinity int64) int64 {
	switch {
	case since1970 == infinity:
		return infinity
	case since1970 == -infinity:
		return -infinity - 1
	case since1970 < epoch-infinity:
		e.err = errorf(datetimeOverflow, "a date or time is too early for PostgreSQL's binary format; cast it to text")
	}
	return since1970 - epoch
}

// appendNumeric turns "-12.50" into digits of base 10,000.
func appendNumeric(dst, text []byte) []byte {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	start, weight := len(dst), (len(whole)+3)/4-1
	dst = append(dst, 0, 0, 0, 0, 0, 0, 0, byte(len(fraction)))
	end := len(dst)
	for i := len(whole) - 4*(weight+1); i < len(whole)+len(fraction); i += 4 {
		var digit uint16
		for j := i; j < i+4; j++ {
			switch digit *= 10; {
			case j >= 0 && j < len(whole):
				digit += uint16(whole[j] - '0')
			case j >= 0 && j < len(whole)+len(fraction):
				digit += uint16(fraction[j-len(whole)] - '0')
			}
		}
		if digit == 0 && len(dst) == start+8 {
			weight--
		} else if dst = be.AppendUint16(dst, digit); digit != 0 {
			end = len(dst)
		}
	}
	if digits := (end - start - 8) / 2; digits > 0 {
		be.PutUint16(dst[start:], uint16(digits))
		be.PutUint16(dst[start+2:], uint16(weight))
		if negative {
			dst[start+4] = 0x40
		}
	}
	return dst[:end]
}

func appendFloat(dst []byte, f float64, bits int, exponentFrom float64) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size >= exponentFrom || size < 1e-4 && f != 0:
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

func appendInfinity(dst []byte, sign int64) []byte {
	if sign < 0 {
		dst = append(dst, '-')
	}
	return append(dst, "infinity"...)
}

func appendDate(dst []byte, days int64) []byte {
	if days == math.MaxInt32 || days == -math.MaxInt32 {
		return appendInfinity(dst, days)
	}
	dst, era := appendDay(dst, time.Unix(days*86400, 0))
	return append(dst, era...)
}

func appendTimestamp(dst []byte, micros int64, zone string) []byte {
	if micros == math.MaxInt64 || micros == -math.MaxInt64 {
		return appendInfinity(dst, micros)
	}
	dst, era := appendDay(dst, time.UnixMicro(micros))
	dst = appendClock(append(dst, ' '), uint64((micros%86400e6+86400e6)%86400e6))
	return append(append(dst, zone...), era...)
}

func appendDay(dst []byte, t time.Time) (_ []byte, era string) {
	year, month, day := t.UTC().Date()
	if year <= 0 {
		year, era = 1-year, " BC"
	}
	dst = append(appendPadded(dst, uint64(year), 1000), '-')
	dst = append(appendPadded(dst, uint64(month), 10), '-')
	return appendPadded(dst, uint64(day), 10), era
}

func appendClock(dst []byte, micros uint64) []byte {
	dst = append(appendPadded(dst, micros/3600e6, 10), ':')
	dst = append(appendPadded(dst, micros/60e6%60, 10), ':')
	if dst = appendPadded(dst, micros/1e6%60, 10); micros%1e6 != 0 {
		dst = bytes.TrimRight(appendPadded(append(dst, '.'), micros%1e6, 1e5), "0")
	}
	return dst
}

// appendPadded writes at least as many digits as the power of ten has.
func appendPadded(dst []byte, n, power uint64) []byte {
	for ; power > max(n, 1); power /= 10 {
		dst = append(dst, '0')
	}
	return strconv.AppendUint(dst, n, 10)
}

// appendInterval writes "1 year -2 days +03:00:00": after a negative part, a positive one has its sign.
func appendInterval(dst []byte, months, days int32, micros int64) []byte {
	start, plus := len(dst), ""
	for i, n := range [...]int32{months / 12, months % 12, days} {
		if n == 0 {
			continue
		}
		if n > 0 {
			dst = append(dst, plus...)
		}
		if plus = ""; n < 0 {
			plus = "+"
		}
		if dst = fmt.Appendf(dst, "%d %s", n, [...]string{"year", "mon", "day"}[i]); n != 1 {
			dst = append(dst, 's')
		}
		dst = append(dst, ' ')
	}
	switch {
	case micros == 0 && len(dst) > start:
		return dst[:len(dst)-1]
	case micros < 0:
		return appendClock(append(dst, '-'), -uint64(micros))
	}
	return appendClock(append(dst, plus...), uint64(micros))
}
