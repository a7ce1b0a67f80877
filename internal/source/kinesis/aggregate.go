package kinesis

import (
	"bytes"
	"crypto/md5"

	"google.golang.org/protobuf/encoding/protowire"
)

// aggregateMagic begins a record into which the Kinesis Producer Library has packed several. A protobuf message follows, and then its MD5.
const aggregateMagic = "\xf3\x89\x9a\xc2"

// The fields of that message, and of each record in it.
const (
	fieldKeys    protowire.Number = 1
	fieldRecords protowire.Number = 3

	fieldKeyIndex protowire.Number = 1
	fieldData     protowire.Number = 3
)

// part is a record as its producer wrote it.
type part struct{ key, data []byte }

// unpack returns the parts of an aggregated record, which share its bytes. It returns nil for any other, and for a damaged
// one, which then goes on whole and becomes a dead letter.
func unpack(data []byte) []part {
	rest, ok := bytes.CutPrefix(data, []byte(aggregateMagic))
	if !ok || len(rest) < md5.Size {
		return nil
	}
	message, sum := rest[:len(rest)-md5.Size], rest[len(rest)-md5.Size:]
	if md5.Sum(message) != [md5.Size]byte(sum) {
		return nil
	}
	var keys, records [][]byte
	if !eachField(message, func(number protowire.Number, _ uint64, value []byte) {
		switch {
		case value == nil:
		case number == fieldKeys:
			keys = append(keys, value)
		case number == fieldRecords:
			records = append(records, value)
		}
	}) {
		return nil
	}
	var parts []part
	for _, packed := range records {
		var p part
		if !eachField(packed, func(number protowire.Number, index uint64, value []byte) {
			switch {
			case number == fieldKeyIndex && value == nil && index < uint64(len(keys)):
				p.key = keys[index]
			case number == fieldData:
				p.data = value
			}
		}) || p.key == nil || p.data == nil {
			return nil
		}
		parts = append(parts, p)
	}
	return parts
}

// eachField visits a message's varints, with a nil value, and its byte strings. It reports whether the message is whole.
func eachField(message []byte, visit func(number protowire.Number, varint uint64, value []byte)) bool {
	for len(message) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 {
			return false
		}
		message = message[tagSize:]
		size := protowire.ConsumeFieldValue(number, kind, message)
		switch {
		case size < 0:
			return false
		case kind == protowire.VarintType:
			varint, _ := protowire.ConsumeVarint(message)
			visit(number, varint, nil)
		case kind == protowire.BytesType:
			value, _ := protowire.ConsumeBytes(message)
			visit(number, 0, value[:len(value):len(value)])
		}
		message = message[size:]
	}
	return true
}
