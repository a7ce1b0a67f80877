package decode

import (
	"encoding/binary"
	"strings"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/registry"
)

const (
	magicID    = 0
	magicGUID  = 1
	frameBytes = 1 + 4
	guidBytes  = 1 + 16
)

// schemaID is what a message says of its schema. Its context is its decoder's.
type schemaID struct {
	number int64
	guid   [16]byte
	kind   registry.Kind
}

// framing is a message taken apart: what names its schema, and its body.
type framing struct {
	id   schemaID
	body []byte
	// In a header, a Protobuf message type is given by indexes or by name. Otherwise it starts the body.
	inHeader      bool
	indexes, name []byte
}

// headerNames are the headers that name the schema of one side.
type headerNames struct{ confluent, globalID, contentID, messageType, encoding string }

var headersOf = [...]headerNames{
	Value: {"__value_schema_id", "apicurio.value.globalId", "apicurio.value.contentId", "apicurio.value.msgType", "apicurio.value.encoding"},
	Key:   {"__key_schema_id", "apicurio.key.globalId", "apicurio.key.contentId", "apicurio.key.msgType", "apicurio.key.encoding"},
}

// readFrame fills f in and reports true, if a header or the start of data names a schema.
func (d *Decoder) readFrame(f *framing, m *record.Message, data []byte) (bool, error) {
	if len(m.Headers) > 0 {
		if found, err := d.readHeaders(f, m); found || err != nil {
			f.body, f.inHeader = data, true
			return found, err
		}
	}
	switch {
	case len(data) < d.prefixBytes:
		return false, nil
	case data[0] == magicID && d.prefixBytes == frameBytes:
		f.id.number = int64(int32(binary.BigEndian.Uint32(data[1:])))
	case data[0] == magicID:
		f.id.number = int64(binary.BigEndian.Uint64(data[1:]))
	case data[0] == magicGUID && len(data) >= guidBytes && (d.finder != nil || d.file.Framed):
		f.id, f.body = schemaID{kind: registry.ByGUID, guid: [16]byte(data[1:])}, data[guidBytes:]
		d.preamble = data[:guidBytes]
		return true, nil
	default:
		return false, nil
	}
	f.id.kind, f.body, d.preamble = d.prefixKind, data[d.prefixBytes:], data[:d.prefixBytes]
	return true, nil
}

func (d *Decoder) readHeaders(f *framing, m *record.Message) (bool, error) {
	names := &headersOf[d.side]
	switch h := m.Header(names.confluent); {
	case h == nil:
	case len(h) >= guidBytes && h[0] == magicGUID:
		f.id, f.indexes = schemaID{kind: registry.ByGUID, guid: [16]byte(h[1:])}, h[guidBytes:]
		return true, nil
	case len(h) >= frameBytes && h[0] == magicID:
		f.id, f.indexes = schemaID{number: int64(int32(binary.BigEndian.Uint32(h[1:])))}, h[frameBytes:]
		return true, nil
	default:
		return false, failure.Poisonf("its header %s holds neither a schema's id nor its GUID", names.confluent)
	}
	name, kind := names.globalID, registry.ByGlobalID
	if m.Header(name) == nil {
		name, kind = names.contentID, registry.ByContentID
	}
	switch h := m.Header(name); {
	case h == nil:
		return false, nil
	case len(h) != 8:
		return false, failure.Poisonf("its header %s has %d bytes, not the 8 of an id", name, len(h))
	case strings.EqualFold(string(m.Header(names.encoding)), "json"):
		return false, failure.Fatalf("it is in Avro's JSON encoding, which is not supported; set the producer's apicurio.registry.avro.encoding to BINARY")
	default:
		f.id, f.name = schemaID{kind: kind, number: int64(binary.BigEndian.Uint64(h))}, m.Header(names.messageType)
		return true, nil
	}
}

// cutTypeRef reads what Apicurio writes in place of message indexes: a length, and a message whose field 1 is the type's name.
func cutTypeRef(body []byte) (name, rest []byte, ok bool) {
	ref, rest, ok := cutDelimited(body)
	if !ok || len(ref) == 0 || ref[0] != 1<<3|2 {
		return nil, nil, false
	}
	name, _, ok = cutDelimited(ref[1:])
	return name, rest, ok && len(name) > 0
}

func cutDelimited(data []byte) (value, rest []byte, ok bool) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, nil, false
	}
	return data[n:][:size], data[n:][size:], true
}
