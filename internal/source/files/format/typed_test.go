package format

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"

	"github.com/tarnstream/tarn/internal/record"
)

const (
	avroSchema = `{"type":"record","name":"r","fields":[{"name":"id","type":"int"},{"name":"name","type":["null","string"]},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}},{"name":"days","type":{"type":"map","values":{"type":"int","logicalType":"date"}}}]}`
	avroColumns = "id: int, name: string, price: decimal(5,2), days: map<string, date>"
	avroSync    = "0123456789abcdef"
)

func avroBytes(v string) string { return string(binary.AppendVarint(nil, int64(len(v)))) + v }

func avroRecord(id int, name string) string {
	return string(binary.AppendVarint(nil, int64(id))) + "\x02" + avroBytes(name) + avroBytes("\xfb") + "\x02" + avroBytes("k") + "\x02\x00"
}

func avroRow(id int) string { return fmt.Sprintf(`%d|é|-0.05|[{"key":"k","value":"1970-01-02"}]`, id) }

func avroBlock(count int, packed string) string {
	return string(binary.AppendVarint(nil, int64(count))) + avroBytes(packed) + avroSync
}

// avroFile has blocks of two records.
func avroFile(t testing.TB, codec string, count int) string {
	t.Helper()
	content := avroMagic + "\x04" + avroBytes("avro.schema") + avroBytes(avroSchema) + avroBytes("avro.codec") + avroBytes(codec) + "\x00" + avroSync
	for first := 0; first < count; first += 2 {
		block := ""
		for id := first; id < min(first+2, count); id++ {
			block += avroRecord(id, "é")
		}
		switch codec {
		case "zstandard":
			block = zstdOf(block)
		case "snappy":
			block = string(binary.BigEndian.AppendUint32(snappy.Encode(nil, []byte(block)), crc32.ChecksumIEEE([]byte(block))))
		case "deflate":
			var out bytes.Buffer
			w, _ := flate.NewWriter(&out, 1)
			_, _ = w.Write([]byte(block))
			_ = w.Close()
			block = out.String()
		}
		content += avroBlock(min(2, count-first), block)
	}
	return content
}

func TestAvro(t *testing.T) {
	for _, codec := range []string{"null", "deflate", "snappy", "zstandard"} {
		expect(t, fileOf("part-0", avroFile(t, codec, 3)), Settings{}, avroColumns, avroRow(0), avroRow(1), avroRow(2))
	}
	expect(t, fileOf("a.avro.zst", zstdOf(avroFile(t, "zstandard", 3))), Settings{}, avroColumns, avroRow(0), avroRow(1), avroRow(2))

	badText := avroRecord(1, "\xff")
	content := avroFile(t, "null", 0) + avroBlock(3, avroRecord(0, "é")+badText+avroRecord(2, "é")) + avroBlock(2, "\x02\x09") + avroBlock(1, avroRecord(5, "é"))
	expect(t, fileOf("a.avro", content), Settings{}, avroColumns, avroRow(0),
		"!"+badText+`! a.avro, record 2: field "name": the text is not valid UTF-8`, avroRow(2), "!\x02\x09! a.avro, records 4 to 5:", avroRow(5))

	whole := avroFile(t, "null", 2)
	for size := range len(whole) {
		if _, err := Open(t.Context(), fileOf("a.avro", whole[:size]), Settings{}, 0); !errors.Is(err, ErrUnfinished) && !strings.HasSuffix(whole[:size], avroSync) {
			t.Fatalf("with %d of %d bytes: got %v", size, len(whole), err)
		}
	}
}

var parquetSchema = arrow.NewSchema([]arrow.Field{
	record.Field("id", arrow.PrimitiveTypes.Int16), record.Field("big", arrow.PrimitiveTypes.Uint64), record.Field("price", record.Decimal(30, 2)),
	record.Field("at", arrow.FixedWidthTypes.Timestamp_ms), record.Field("local", &arrow.TimestampType{Unit: arrow.Nanosecond}),
	record.Field("clock", arrow.FixedWidthTypes.Time32ms), record.Field("ref", record.UUID), record.Field("raw", &arrow.FixedSizeBinaryType{ByteWidth: 2}),
	record.Field("items", arrow.ListOf(arrow.StructOf(record.Field("day", record.Date)))), record.Field("names", arrow.MapOf(record.Int, record.String)),
}, nil)

// parquetFile has row groups of two rows.
func parquetFile(t testing.TB, count int) string {
	t.Helper()
	var objects []string
	for id := range count {
		objects = append(objects, fmt.Sprintf(`{"id":%d,"big":"18446744073709551615","price":"-123456789012345678901234.50","at":"9999-12-31T00:00:00.123Z","local":"2024-01-31T09:30:00.000001",
			"clock":"09:30:00","ref":"ab000000-0000-0000-0000-000000000001","raw":"AP8=","items":[{"day":"2024-01-31"},null],"names":[{"key":%[1]d,"value":"é"}]}`, id))
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, parquetSchema, strings.NewReader("["+strings.Join(objects, ",")+"]"))
	var out bytes.Buffer
	if err == nil {
		err = pqarrow.WriteTable(array.NewTableFromRecords(parquetSchema, []arrow.RecordBatch{batch}), &out, 2, nil, pqarrow.DefaultWriterProps())
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestParquet(t *testing.T) {
	want := []string{"id: int, big: decimal(20,0), price: decimal(30,2), at: timestamptz, local: timestamp, clock: time, ref: uuid, raw: binary, " +
		"items: list<struct<day: date>>, names: map<int, string>"}
	for id := range 5 {
		want = append(want, fmt.Sprintf(`%d|18446744073709551615|-123456789012345678901234.50|9999-12-31T00:00:00.123Z|2024-01-31T09:30:00.000001|09:30:00|`+
			`ab000000-0000-0000-0000-000000000001|AP8=|[{"day":"2024-01-31"},null]|[{"key":%[1]d,"value":"é"}]`, id))
	}
	expect(t, fileOf("part-0", parquetFile(t, 5)), Settings{}, want...)
	expect(t, fileOf("a.parquet.gz", gzipOf(parquetFile(t, 1))), Settings{}, want[:2]...)
	expect(t, fileOf("a.parquet", parquetFile(t, 0)), Settings{})
}

func TestParquetAsSparkWritesIt(t *testing.T) {
	enum := schema.Must(schema.NewPrimitiveNodeLogical("kind", parquet.Repetitions.Required, schema.EnumLogicalType{}, parquet.Types.ByteArray, -1, -1))
	root := schema.MustGroup(schema.NewGroupNode("spark_schema", parquet.Repetitions.Required, schema.FieldList{enum, schema.NewInt96Node("until", parquet.Repetitions.Optional, -1)}, -1))
	var lastDay parquet.Int96
	binary.LittleEndian.PutUint32(lastDay[8:], 5_373_484)
	for _, dictionary := range []bool{false, true} {
		var out bytes.Buffer
		w := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(parquet.WithDictionaryDefault(dictionary))))
		group, _ := w.AppendRowGroupChecked()
		kinds, _ := group.NextColumn()
		_, kindsErr := kinds.(*file.ByteArrayColumnChunkWriter).WriteBatch([]parquet.ByteArray{[]byte("new"), []byte("old")}, nil, nil)
		times, _ := group.NextColumn()
		_, timesErr := times.(*file.Int96ColumnChunkWriter).WriteBatch([]parquet.Int96{lastDay}, []int16{0, 1}, nil)
		if err := errors.Join(kindsErr, timesErr, w.Close()); err != nil {
			t.Fatal(err)
		}
		expect(t, fileOf("a.parquet", out.String()), Settings{}, "kind: string, until: timestamptz", "new|NULL", "old|9999-12-31T00:00:00Z")
	}
}

func TestParquetsOwnTypesOutrankArrows(t *testing.T) {
	stored := flight.SerializeSchema(arrow.NewSchema([]arrow.Field{record.Field("wait", arrow.FixedWidthTypes.Duration_s)}, nil), memory.DefaultAllocator)
	root := schema.MustGroup(schema.NewGroupNode("schema", parquet.Repetitions.Required, schema.FieldList{schema.NewInt64Node("wait", parquet.Repetitions.Required, -1)}, -1))
	var out bytes.Buffer
	w := file.NewParquetWriter(&out, root)
	group, _ := w.AppendRowGroupChecked()
	waits, _ := group.NextColumn()
	_, err := waits.(*file.Int64ColumnChunkWriter).WriteBatch([]int64{5}, nil, nil)
	if err := errors.Join(err, w.AppendKeyValueMetadata("ARROW:schema", base64.StdEncoding.EncodeToString(stored)), w.Close()); err != nil {
		t.Fatal(err)
	}
	expect(t, fileOf("a.parquet", out.String()), Settings{}, "wait: long", "5")
}

func FuzzAvro(f *testing.F) {
	fuzzFile(f, "a.avro", func(*testing.T, string) {}, avroFile(f, "null", 3), avroFile(f, "snappy", 1))
}

func FuzzParquet(f *testing.F) {
	fuzzFile(f, "a.parquet", func(*testing.T, string) {}, parquetFile(f, 2))
}
