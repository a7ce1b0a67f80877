package iceberg

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"

	"github.com/google/uuid"
	"github.com/klauspost/compress/flate"
)

// avro is data in Avro's binary encoding. Manifests are written with it, because
// iceberg-go parses several schemas for each, and needs every file's metrics as maps.
type avro []byte

// The branches of a union whose first is null.
const (
	absent  = 0
	present = 1
)

func (a avro) long(v int64) avro { return binary.AppendVarint(a, v) }

func (a avro) text(v string) avro { return append(a.long(int64(len(v))), v...) }

func (a avro) bytes(v []byte) avro { return append(a.long(int64(len(v))), v...) }

func (a avro) flag(v bool) avro {
	if v {
		return append(a, 1)
	}
	return append(a, 0)
}

func (a avro) optionalLong(v *int64) avro {
	if v == nil {
		return a.long(absent)
	}
	return a.long(present).long(*v)
}

func (a avro) optionalBytes(v []byte) avro {
	if v == nil {
		return a.long(absent)
	}
	return a.long(present).bytes(v)
}

// nextLong and nextBytes read back what this package encoded, and so check nothing.
func (a *avro) nextLong() int64 {
	v, n := binary.Varint(*a)
	*a = (*a)[n:]
	return v
}

func (a *avro) nextBytes() []byte {
	n := a.nextLong()
	v := (*a)[:n:n]
	*a = (*a)[n:]
	return v
}

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // Only a wrong level fails.
	return w
}}

// avroFile returns a container file of count records, with more keys and values in its header.
func avroFile(schema string, count int, records avro, header ...string) []byte {
	header = append(header, "avro.schema", schema, "avro.codec", "deflate")
	out := avro("Obj\x01").long(int64(len(header) / 2))
	for _, text := range header {
		out = out.text(text)
	}
	marker := uuid.New()
	out = append(out.long(0), marker[:]...)
	if count == 0 {
		return out
	}
	var block bytes.Buffer
	w := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	w.Reset(&block)
	_, _ = w.Write(records) // A buffer takes it all.
	_ = w.Close()
	return append(out.long(int64(count)).bytes(block.Bytes()), marker[:]...)
}

// The functions below spell Avro schemas.

func avroField(id int, name, of string) string {
	return fmt.Sprintf(`{"name":%q,"type":%s,"field-id":%d}`, name, of, id)
}

func avroOptional(id int, name, of string) string {
	return fmt.Sprintf(`{"name":%q,"type":["null",%s],"default":null,"field-id":%d}`, name, of, id)
}

func avroRecord(name string, fields ...string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func avroList(id int, of string) string {
	return fmt.Sprintf(`{"type":"array","items":%s,"element-id":%d}`, of, id)
}

func avroMap(keyID, valueID int, of string) string {
	pair := avroRecord(fmt.Sprintf("k%d_v%d", keyID, valueID), avroField(keyID, "key", `"int"`), avroField(valueID, "value", of))
	return fmt.Sprintf(`{"type":"array","items":%s,"logicalType":"map"}`, pair)
}
