package main

import (
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// inProtobuf follows key.proto and value.proto field by field.
type inProtobuf struct{}

func (inProtobuf) key(o *order) []byte { return frameMessage(protoKeySchemaID, 16).long(1, o.id) }

func (inProtobuf) value(c change, op string, before, after *order) []byte {
	source := make(message, 0, 192).
		str(1, "3.3.1.Final").str(2, "postgresql").str(3, "shop").long(4, c.at.UnixMilli()).
		str(5, "false").str(6, "shop").str(7, c.sequence()).long(8, c.at.UnixMicro()).long(9, c.at.UnixNano()).
		str(10, "public").str(11, "orders").long(12, c.txID).long(13, c.lsn)
	seen := c.seenAt()
	return frameMessage(protoValueSchemaID, 448).row(1, before).row(2, after).nested(3, source).str(5, op).
		long(6, seen.UnixMilli()).long(7, seen.UnixMicro()).long(8, seen.UnixNano())
}

// message is a Protobuf message under construction. As in proto3, zeros and empty strings are left out.
type message []byte

// frameMessage ends with the list of indexes that means the schema's first message.
func frameMessage(schemaID uint32, capacity int) message {
	return append(message(frame(schemaID, capacity)), 0)
}

func (m message) long(field protowire.Number, v int64) message {
	if v == 0 {
		return m
	}
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
}

func (m message) str(field protowire.Number, v string) message {
	if v == "" {
		return m
	}
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), v)
}

func (m message) nested(field protowire.Number, v []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), v)
}

func (m message) row(field protowire.Number, o *order) message {
	if o == nil {
		return m
	}
	digits := len(strconv.FormatInt(o.cents, 10))
	total := make(message, 0, 16).nested(1, unscaled(o.cents)).long(2, int64(digits)).long(3, 2)
	return m.nested(field, make(message, 0, 256).
		long(1, o.id).long(2, o.customerID).str(3, o.status).nested(4, total).long(5, o.quantity).
		str(6, o.currency).str(7, o.city).str(8, o.note).str(9, o.token).long(10, bit(o.paid)).
		long(11, o.createdAt.UnixMicro()).str(12, o.updatedAt.Format(isoMicros)))
}
