package parquet

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	pq "github.com/apache/arrow-go/v18/parquet"

	"github.com/tarnstream/tarn/internal/record"
)

func FuzzPage(f *testing.F) {
	levels := appendHybrid(nil, []uint16{1, 0, 1, 1, 1, 1, 1, 1, 1, 1}, 1)
	f.Add(uint8(0), true, levels, appendHybrid([]byte{1}, []uint16{0, 1, 0, 0, 0, 0, 0, 0, 1}, 1), uint16(10))
	f.Add(uint8(1), false, levels, bytes.Repeat([]byte{1, 0, 0, 0, 'a'}, 9), uint16(10))
	f.Add(uint8(2), false, []byte{}, []byte{}, uint16(0))
	f.Fuzz(func(t *testing.T, kind uint8, indexed bool, levels, data []byte, count uint16) {
		r := []*flat{{dataType: record.Long, width: 8}, {dataType: record.Binary}, {dataType: record.Decimal(9, 0), width: 4}}[kind%3]
		r.optional, r.plain, r.dictionary = len(levels) > 0, record.NewColumn(r.dataType), record.NewColumn(r.dataType)
		if err := r.decodePlain(r.dictionary, make([]byte, 16), 2); err != nil {
			t.Fatal(err)
		}
		if r.decode(map[bool]pq.Encoding{false: pq.Encodings.Plain, true: pq.Encodings.RLEDict}[indexed], levels, data, int(count)) != nil {
			return
		}
		if got := record.Take(r.values, r.rows); got.Len() != int(count) || !r.optional && got.NullN() > 0 {
			t.Errorf("%d rows and %d nulls in a page of %d", got.Len(), got.NullN(), count)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, dataType := range []arrow.DataType{record.Long, record.String} {
		for _, distinct := range []int{10, 1e8} {
			fields := []arrow.Field{record.WithFieldID(record.Field("c", dataType), 1)}
			c, s := record.NewColumn(dataType), shape{nulls: 0.05, distinct: distinct, run: 1}
			for range groupRows {
				s.append(r, c, fields[0])
			}
			var file bytes.Buffer
			if _, err := Write(&file, arrow.NewSchema(fields, nil), func(add func([]arrow.Array) error) error { return add([]arrow.Array{c.Borrow()}) }); err != nil {
				b.Fatal(err)
			}
			for name, read := range map[string]reader{"tarn": Read, "library": libraryRead} {
				b.Run(fmt.Sprint(dataType.Name(), "/", distinct, "/", name), func(b *testing.B) {
					for b.Loop() {
						if err := read(b.Context(), bytes.NewReader(file.Bytes()), fields, func([]arrow.Array) error { return nil }); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		}
	}
}
