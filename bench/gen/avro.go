package main

import "encoding/binary"

// inAvro follows key.avsc and value.avsc field by field.
type inAvro struct{}

func (inAvro) key(o *order) []byte { return frame(keySchemaID, 16).long(o.id) }

func (inAvro) value(c change, op string, before, after *order) []byte {
	seen := c.seenAt()
	return frame(valueSchemaID, 384).row(before).row(after).
		str("3.3.1.Final").str("postgresql").str("shop").long(c.at.UnixMilli()).
		long(0).str("false").str("shop"). // snapshot has null as its second branch.
		some().str(c.sequence()).
		some().long(c.at.UnixMicro()).some().long(c.at.UnixNano()).
		str("public").str("orders").some().long(c.txID).some().long(c.lsn).null().
		null().str(op).
		some().long(seen.UnixMilli()).some().long(seen.UnixMicro()).some().long(seen.UnixNano())
}

// avro is a value in Avro's binary encoding, under construction.
type avro []byte

func frame(schemaID uint32, capacity int) avro {
	return binary.BigEndian.AppendUint32(make(avro, 1, capacity), schemaID)
}

func (a avro) long(v int64) avro { return binary.AppendVarint(a, v) }
func (a avro) str(v string) avro { return append(a.long(int64(len(v))), v...) }
func (a avro) null() avro        { return a.long(0) }
func (a avro) some() avro        { return a.long(1) }

func (a avro) bytes(v []byte) avro { return append(a.long(int64(len(v))), v...) }

func (a avro) row(o *order) avro {
	if o == nil {
		return a.null()
	}
	a = a.some().long(o.id).long(o.customerID).str(o.status).bytes(unscaled(o.cents)).
		long(o.quantity).str(o.currency).str(o.city)
	if o.note == "" {
		a = a.null()
	} else {
		a = a.some().str(o.note)
	}
	a = append(a.str(o.token), byte(bit(o.paid)))
	return a.long(o.createdAt.UnixMicro()).str(o.updatedAt.Format(isoMicros))
}
