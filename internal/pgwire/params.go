package pgwire

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tarnstream/tarn/internal/query"
)

const maxDecimalDigits = 38

// duckType is empty for text, which so takes the type of its place: drivers declare most things as text.
func duckType(oid uint32) string {
	if t := query.PostgresTypes[oid]; t.DuckType != "VARCHAR" {
		return t.DuckType
	}
	return ""
}

// decodeParam reads a value of a type that the client declared, or else was told. It stops once pay refuses more text.
func decodeParam(oid uint32, declared, binary bool, data []byte, pay func(sizeBytes int) error) (p query.Param, err error) {
	p.Null = data == nil
	t := query.PostgresTypes[oid]
	if declared || oid == pgtype.ByteaOID { // The others find their places' types again, which may be narrower.
		p.Type = duckType(oid)
	}
	if p.Null {
		return p, nil
	}
	if t.Element == 0 {
		if p.Text, err = decodeScalar(oid, binary, data); oid == pgtype.NumericOID {
			p.Type = decimalType(p.Text)
		}
		if err == nil {
			err = pay(len(p.Text))
		}
		return p, err
	}
	read := readTextArray
	if binary {
		read = readBinaryArray
	}
	elements, ok := read(data)
	if !ok {
		return p, errorf(invalidText, "it is not an array of one dimension")
	}
	list, texts := []byte("["), []string(nil)
	for i, element := range elements {
		if i > 0 {
			list = append(list, ',')
		}
		if element == nil {
			list = append(list, "NULL"...)
			continue
		}
		text, err := decodeScalar(t.Element, binary, element)
		if err != nil {
			return p, err
		}
		if t.Element == pgtype.ByteaOID {
			text = blobText(text)
		}
		if err := pay(len(text)); err != nil {
			return p, err
		}
		list, texts = appendQuoted(list, text), append(texts, text)
	}
	if t.Element == pgtype.NumericOID {
		p.Type = decimalType(texts...) + "[]"
	}
	p.Text = string(append(list, ']'))
	return p, nil
}

// unpaid is for values that the length of a query bounds.
func unpaid(int) error { return nil }

// blobText is what DuckDB casts to those bytes.
func blobText(data string) string {
	var text []byte
	for i := range len(data) {
		text = hex.AppendEncode(append(text, `\x`...), []byte{data[i]})
	}
	return string(text)
}

var decimalText = regexp.MustCompile(`^\s*[-+]?0*(\d*)\.?(\d*)(?:[eE]([-+]?\d{1,4}))?\s*$`)

// decimalType holds all the numbers exactly, if any can: rounding one to the scale of its place would change a comparison.
func decimalType(numbers ...string) string {
	whole, scale := 0, 0
	for _, text := range numbers {
		m := decimalText.FindStringSubmatch(text)
		if m == nil {
			return "DOUBLE"
		}
		exponent, _ := strconv.Atoi(m[3])
		whole, scale = max(whole, len(m[1])+exponent), max(scale, len(m[2])-exponent)
	}
	if whole+scale > maxDecimalDigits {
		return "DOUBLE"
	}
	return fmt.Sprintf("DECIMAL(%d,%d)", max(whole+scale, 1), scale)
}

var instantText = regexp.MustCompile(`^(\d+-\d+-\d+)?[ T]?(\d+:\d+(?::[\d.]+)?)? ?([-+][\d:]+|Z)?( BC)?$`)

// respell writes a date or time for DuckDB. As PostgreSQL does, it drops a zone that the type has no use for: pgJDBC always sends one.
func respell(oid uint32, text string) string {
	m := instantText.FindStringSubmatch(text)
	if m == nil || m[1]+m[2] == "" {
		return text
	}
	date, clock := m[1]+strings.Replace(m[4], "BC", "(BC)", 1), cmp.Or(m[2], "00:00:00")
	switch oid {
	case pgtype.DateOID:
		return cmp.Or(date, text)
	case pgtype.TimeOID:
		return cmp.Or(m[2], text)
	case pgtype.TimestampOID:
		return date + " " + clock
	}
	if strings.Count(clock, ":") == 1 {
		clock += ":00"
	}
	return date + " " + clock + m[3]
}

// decodeScalar returns the text that DuckDB reads, or the bytes of a bytea.
func decodeScalar(oid uint32, binary bool, data []byte) (string, error) {
	var ok bool
	text := string(data)
	t, known := query.PostgresTypes[oid]
	switch {
	case binary && !known:
		return "", errorf(featureNotSupported, "type %d cannot be sent in binary; send it as text", oid)
	case binary:
		if text, ok = binaryToText(oid, data); !ok {
			return "", errorf(invalidBinary, "its %d bytes are not a binary %s", len(data), t.SQLName)
		}
	case oid == pgtype.ByteaOID:
		if text, ok = readBytea(text); !ok {
			return "", errorf(invalidText, `it is not a bytea; write \x and pairs of hex digits`)
		}
	}
	switch oid {
	case pgtype.ByteaOID:
		return text, nil
	case pgtype.DateOID, pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		text = respell(oid, text)
	case pgtype.IntervalOID:
		text = strings.ReplaceAll(text, "+", "")
	}
	if !utf8.ValidString(text) {
		return "", errorf(characterNotInEncoding, "it is not valid UTF-8")
	}
	return text, nil
}

func readBytea(text string) (string, bool) {
	if digits, ok := strings.CutPrefix(text, `\x`); ok {
		data, err := hex.DecodeString(digits)
		return string(data), err == nil
	}
	var data []byte
	for {
		plain, rest, escaped := strings.Cut(text, `\`)
		if data = append(data, plain...); !escaped {
			return string(data), true
		}
		if strings.HasPrefix(rest, `\`) {
			data, text = append(data, '\\'), rest[1:]
			continue
		}
		octet, err := strconv.ParseUint(rest[:min(3, len(rest))], 8, 8)
		if err != nil || len(rest) < 3 {
			return "", false
		}
		data, text = append(data, byte(octet)), rest[3:]
	}
}

func binaryToText(oid uint32, data []byte) (string, bool) {
	size := int(query.PostgresTypes[oid].Size)
	if size > 0 && len(data) != size {
		return "", false
	}
	var n int64 // The first eight bytes or fewer, with their sign.
	if size > 0 {
		n = int64(int8(data[0]))
		for _, b := range data[1:min(size, 8)] {
			n = n<<8 | int64(b)
		}
	}
	switch oid {
	case pgtype.BoolOID:
		return strconv.FormatBool(n != 0), true
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
		return strconv.FormatInt(n, 10), true
	case pgtype.OIDOID:
		return strconv.FormatUint(uint64(uint32(n)), 10), true
	case pgtype.Float4OID:
		return string(appendFloat(nil, float64(math.Float32frombits(uint32(n))), 32, 0)), true
	case pgtype.Float8OID:
		return string(appendFloat(nil, math.Float64frombits(uint64(n)), 64, 0)), true
	case pgtype.NumericOID:
		return numericToText(data)
	case pgtype.UUIDOID:
		return fmt.Sprintf("%x-%x-%x-%x-%x", data[:4], data[4:6], data[6:8], data[8:10], data[10:]), true
	case pgtype.TimeOID:
		return string(appendClock(nil, uint64(n))), n >= 0
	case pgtype.IntervalOID:
		return fmt.Sprintf("%d months %d days %d microseconds", int32(be.Uint32(data[12:])), int32(be.Uint32(data[8:])), n), true
	case pgtype.DateOID:
		if n == math.MaxInt32 || n == math.MinInt32 {
			return string(appendInfinity(nil, n)), true
		}
		return string(appendDate(nil, n+epochDays)), n < math.MaxInt32-epochDays
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		if n == math.MaxInt64 || n == math.MinInt64 {
			return string(appendInfinity(nil, n)), true
		}
		return string(appendTimestamp(nil, n+epochMicros, "")), n < math.MaxInt64-epochMicros // The zone is UTC.
	case pgtype.JSONBOID:
		return strings.CutPrefix(string(data), "\x01")
	}
	return string(data), true
}

// maxNumericDigits is in base 10,000, and more than a DOUBLE spans.
const maxNumericDigits = 250

func numericToText(data []byte) (string, bool) {
	if len(data) < 8 {
		return "", false
	}
	digits, weight, sign, scale := int(be.Uint16(data)), int(int16(be.Uint16(data[2:]))), be.Uint16(data[4:]), int(be.Uint16(data[6:]))
	if special, ok := map[uint16]string{0xc000: "NaN", 0xd000: "Infinity", 0xf000: "-Infinity"}[sign]; ok {
		return special, true
	}
	if len(data) != 8+2*digits || sign&^0x4000 != 0 || max(digits, weight, -weight, scale/4) > maxNumericDigits {
		return "", false
	}
	text := []byte("+0")
	if sign != 0 {
		text[0] = '-'
	}
	for i := range digits {
		digit := be.Uint16(data[8+2*i:])
		if digit > 9999 {
			return "", false
		}
		text = appendPadded(text, uint64(digit), 1000)
	}
	exact, _ := new(big.Rat).SetString(fmt.Sprintf("%s.e%d", text, 4*(weight+1-digits)))
	return exact.FloatString(scale), true
}

// readBinaryArray returns nil for an element that is NULL.
func readBinaryArray(data []byte) (elements [][]byte, ok bool) {
	if len(data) == 12 && be.Uint32(data) == 0 {
		return nil, true
	}
	if len(data) < 20 || be.Uint32(data) != 1 {
		return nil, false
	}
	count, data := int(be.Uint32(data[12:])), data[20:]
	for len(data) >= 4 {
		switch size := int(int32(be.Uint32(data))); {
		case size == -1:
			elements, data = append(elements, nil), data[4:]
		case size < 0 || size > len(data)-4:
			return nil, false
		default:
			elements, data = append(elements, data[4:4+size]), data[4+size:]
		}
	}
	return elements, len(data) == 0 && len(elements) == count
}

var arrayElement = regexp.MustCompile(`(?s)^\s*(?:"((?:\\.|[^"\\])*)"|((?:\\.|[^"\\{},\s])(?:\\.|[^"\\{},])*?))\s*([,}])`)

// readTextArray reads {a,"b c",NULL}.
func readTextArray(data []byte) (elements [][]byte, ok bool) {
	text, ok := strings.CutPrefix(strings.TrimSpace(string(data)), "{")
	if !ok || strings.TrimSpace(text) == "}" {
		return nil, ok
	}
	for {
		m := arrayElement.FindStringSubmatch(text)
		if m == nil {
			return nil, false
		}
		var element []byte
		if !strings.EqualFold(m[2], "NULL") {
			element = append([]byte{}, backslashed.ReplaceAllString(m[1]+m[2], "$1")...)
		}
		if elements, text = append(elements, element), text[len(m[0]):]; m[3] == "}" {
			return elements, text == ""
		}
	}
}
