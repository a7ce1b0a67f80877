package parquet

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/tarnstream/tarn/internal/record"
)

func TestRunsOfEveryLengthComeBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for width := uint(1); width <= 16; width++ {
		for longest := 1; longest < 70; longest++ {
			var values []uint16
			for range r.IntN(40) {
				values = append(values, slices.Repeat([]uint16{uint16(r.IntN(1 << width))}, 1+r.IntN(longest))...)
			}
			got := make([]int32, len(values))
			err := decodeHybrid(got, appendHybrid(nil, values, width), width)
			if err != nil || !slices.EqualFunc(got, values, func(a int32, b uint16) bool { return a == int32(b) }) {
				t.Fatalf("%v in %d bits came back as %v: %v", values, width, got, err)
			}
		}
	}
}

func TestShortRunsOfFlagsArePackedInMultiplesOf32(t *testing.T) {
	values := make([]uint16, 2048)
	for i := range values {
		values[i] = uint16(i / 20 % 2)
	}
	for rest := appendHybrid(nil, values, 1); len(rest) > 0; {
		header, n := binary.Uvarint(rest)
		if header&1 == 0 || header>>1%4 != 0 {
			t.Fatalf("a run has the header %d", header)
		}
		rest = rest[n+int(header>>1):]
	}
}

func TestPagesDoNotDependOnBatches(t *testing.T) {
	var out bytes.Buffer
	batch := record.FromValues(record.Int, make([]int32, 999))
	_, err := Write(&out, arrow.NewSchema([]arrow.Field{record.Field("n", record.Int)}, nil), func(add func([]arrow.Array) error) (err error) {
		for i := 0; i < 70 && err == nil; i++ {
			err = add([]arrow.Array{batch})
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	reader, err := file.NewParquetReader(bytes.NewReader(out.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	pages, err := reader.RowGroup(0).GetColumnPageReader(0)
	if err != nil {
		t.Fatal(err)
	}
	var got []int32
	for pages.Next() {
		got = append(got, pages.Page().NumValues())
	}
	if want := []int32{1, pageLevels, pageLevels, 70*999 - 2*pageLevels}; !slices.Equal(got, want) {
		t.Errorf("the dictionary and the pages have %v values, want %v", got, want)
	}
}
