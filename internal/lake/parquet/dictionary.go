package parquet

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"

	"github.com/apache/arrow-go/v18/arrow"
	pq "github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/record"
)

const (
	trialValues       = 4096 // The first of a row group decide whether a column has a dictionary there.
	dictionaryEntries = 1<<16 - 1
	dictionaryBytes   = 1 << 20
	dictionaryNumbers = groupRows / 4 // About the most that a dictionary of numbers in no order should hold.
)

// dictionary numbers a column's distinct values, up to dictionaryEntries of them.
type dictionary interface {
	// index fills out with the number of each row's value. The rows ascend.
	index(a arrow.Array, rows []int32, out []uint16)
	size() (entries, sizeBytes int)
	// entries is good until the dictionary next changes.
	entries() arrow.Array
	// pays judges by the first values. On distinct ones a dictionary costs time and makes the file larger.
	pays(first []uint16) bool
	reset()
}

// newDictionary returns nil for the types that seldom repeat, or gain nothing by it.
func newDictionary(column *schema.Column) dictionary {
	switch column.PhysicalType() {
	case pq.Types.Int32:
		return &numberDictionary[int32]{dataType: record.Int}
	case pq.Types.Int64:
		return &numberDictionary[int64]{dataType: record.Long}
	case pq.Types.ByteArray:
		return &textDictionary{values: record.NewColumn(record.Binary)}
	default:
		return nil
	}
}

// seed keeps values from being chosen to collide. It changes nothing that is written.
var seed = rand.Uint64()

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^seed, b^0x9e3779b97f4a7c15)
	return (high ^ low) * 0x9e3779b97f4a7c15 >> 32
}

// slots is a hash table of entries' numbers plus one, with linear probing. It is kept under a quarter full.
type slots []uint16

func (s *slots) fit(entries int, hash func(entry int) uint64) {
	if 4*entries < len(*s) {
		return
	}
	*s = make(slots, max(4*len(*s), 64))
	mask := uint64(len(*s) - 1)
	for entry := range entries {
		at := hash(entry) & mask
		for (*s)[at] != 0 {
			at = (at + 1) & mask
		}
		(*s)[at] = uint16(entry + 1)
	}
}

type numberDictionary[T int32 | int64] struct {
	dataType arrow.DataType
	values   []T
	slots    slots
}

func (d *numberDictionary[T]) hash(entry int) uint64 { return mix(uint64(d.values[entry]), 0) }

func (d *numberDictionary[T]) index(a arrow.Array, rows []int32, out []uint16) {
	from, stride := strided[T](a)
	d.slots.fit(len(d.values), d.hash)
	table, values := d.slots, d.values
	for i, row := range rows {
		v, mask := from[int(row)*stride], uint64(len(table)-1)
		at := mix(uint64(v), 0) & mask
		n := table[at]
		for ; n != 0 && values[n-1] != v; n = table[at] {
			at = (at + 1) & mask
		}
		if n == 0 {
			d.values = append(d.values, v)
			n = uint16(len(d.values))
			table[at] = n
			d.slots.fit(len(d.values), d.hash)
			table, values = d.slots, d.values
		}
		out[i] = n - 1
	}
}

func (d *numberDictionary[T]) size() (int, int) { return len(d.values), len(arrow.GetBytes(d.values)) }

func (d *numberDictionary[T]) entries() arrow.Array { return record.FromValues(d.dataType, d.values) }

// pays accepts runs, and few values in no order, such as quantities or the days
// of some years: as plain pages, DuckDB takes almost twice as long to read them.
func (d *numberDictionary[T]) pays(first []uint16) bool {
	runs := 1
	for i := 1; i < len(first); i++ {
		if first[i] != first[i-1] {
			runs++
		}
	}
	// Among n draws from d values, about n²/2d repeat an earlier one.
	return 8*runs <= len(first) || len(first) >= trialValues/8 && runs*runs <= 2*dictionaryNumbers*(runs-len(d.values))
}

func (d *numberDictionary[T]) reset() {
	d.values = d.values[:0]
	clear(d.slots)
}

// textKey is the whole of a value of up to 16 bytes, or else its hash, so that most need no comparing of bytes.
type textKey struct {
	low, high uint64
	size      int
}

const shortText = 16

func (k textKey) hash() uint64 { return mix(k.low, k.high+uint64(k.size)) }

type textDictionary struct {
	values    *record.Column
	keys      []textKey
	slots     slots
	sizeBytes int
}

func (d *textDictionary) hash(entry int) uint64 { return d.keys[entry].hash() }

func (d *textDictionary) index(a arrow.Array, rows []int32, out []uint16) {
	offsets, from := record.Texts(a)
	if len(rows) > 1 && allAlike(offsets, from, rows) {
		d.index(a, rows[:1], out)
		setAll(out, out[0])
		return
	}
	d.slots.fit(len(d.keys), d.hash)
	var last []byte // The long value of the row before.
	for i, row := range rows {
		rest := from[offsets[row]:]
		v := rest[:offsets[row+1]-offsets[row]]
		key := textKey{size: len(v)}
		if len(v) <= shortText {
			if last = nil; len(rest) < shortText {
				var padded [shortText]byte
				copy(padded[:], v)
				rest = padded[:]
			}
			key.low = binary.LittleEndian.Uint64(rest) & (1<<(8*uint(len(v))) - 1)
			key.high = binary.LittleEndian.Uint64(rest[8:]) & (1<<(8*uint(max(len(v)-8, 0))) - 1)
		} else if bytes.Equal(v, last) {
			out[i] = out[i-1]
			continue
		} else {
			key.low, last = xxh3.Hash(v), v
		}
		mask := uint64(len(d.slots) - 1)
		at := key.hash() & mask
		n := d.slots[at]
		for ; n != 0 && (d.keys[n-1] != key || len(v) > shortText && !bytes.Equal(v, d.values.ValueBytes(int(n-1)))); n = d.slots[at] {
			at = (at + 1) & mask
		}
		if n == 0 {
			d.values.AppendBytes(v)
			d.keys, d.sizeBytes = append(d.keys, key), d.sizeBytes+4+len(v)
			n = uint16(len(d.keys))
			d.slots[at] = n
			d.slots.fit(len(d.keys), d.hash)
		}
		out[i] = n - 1
	}
}

// allAlike reports, in one comparison, whether all from the first row to the last have one value, as a topic's name or a file's path does.
func allAlike(offsets []int32, from []byte, rows []int32) bool {
	offsets = offsets[rows[0] : rows[len(rows)-1]+2]
	size := offsets[1] - offsets[0]
	for i := range offsets[1:] {
		if offsets[i+1]-offsets[i] != size {
			return false
		}
	}
	all := from[offsets[0]:offsets[len(offsets)-1]]
	return bytes.Equal(all[size:], all[:len(all)-int(size)])
}

func (d *textDictionary) size() (int, int) { return len(d.keys), d.sizeBytes }

func (d *textDictionary) entries() arrow.Array { return d.values.Borrow() }

func (d *textDictionary) pays(first []uint16) bool { return 2*len(d.keys) <= len(first) }

func (d *textDictionary) reset() {
	d.values.Truncate(0)
	d.keys, d.sizeBytes = d.keys[:0], 0
	clear(d.slots)
}
