package sql

import (
	"encoding/binary"
	"math/big"
	"math/bits"
)

const (
	// prime is above every row's hash. Sums are taken modulo a prime so that they can be divided by a count of identical rows.
	prime = 1<<61 - 1
	// A hash is counted in one cell of each band. Such a sketch gives back about 750 hashes, and 500 all but surely.
	bands, bandCells = 4, 256
)

// sketch is an invertible Bloom lookup table of a multiset of hashes. Its size is fixed, yet the difference of
// two sketches lists the hashes in which they differ, if those are few. The layout is stored.
type sketch [bands * bandCells]sketchCell

type sketchCell struct {
	count int64
	sum   uint64
	check uint32
}

// scatter returns a hash's check, and in each byte of places its cell in a band.
func scatter(hash uint64) (check, places uint32) {
	hash = (hash ^ hash>>30) * 0xbf58476d1ce4e5b9
	hash = (hash ^ hash>>27) * 0x94d049bb133111eb
	hash ^= hash >> 31
	return uint32(hash >> 32), uint32(hash)
}

func cellOf(places uint32, band int) int { return band*bandCells + int(uint8(places>>(8*band))) }

func residue(n int64) uint64 { return uint64(n%prime+prime) % prime }

func product(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return bits.Rem64(hi, lo, prime)
}

// add counts a hash n times. n may be negative.
func (s *sketch) add(hash uint64, n int64) {
	check, places := scatter(hash)
	sum := product(hash, residue(n))
	for band := range bands {
		c := &s[cellOf(places, band)]
		c.count, c.sum, c.check = c.count+n, (c.sum+sum)%prime, c.check+check*uint32(n)
	}
}

// minus returns how many times more s holds each hash than other does, or false if they differ in too many.
func (s sketch) minus(other *sketch) (map[uint64]int64, bool) {
	for i, c := range other {
		s[i] = sketchCell{s[i].count - c.count, (s[i].sum + prime - c.sum) % prime, s[i].check - c.check}
	}
	more := map[uint64]int64{}
	for found, last := 0, -1; found > last && found <= len(s); {
		last = found
		for i := range s {
			if hash, ok := s.sole(i); ok {
				more[hash] += s[i].count
				s.add(hash, -s[i].count)
				found++
			}
		}
	}
	return more, s == sketch{}
}

// sole returns the hash in a cell that holds only one, however many times.
func (s *sketch) sole(i int) (uint64, bool) {
	c := s[i]
	inverse := new(big.Int).ModInverse(new(big.Int).SetUint64(residue(c.count)), big.NewInt(prime))
	if inverse == nil {
		return 0, false
	}
	hash := product(c.sum, inverse.Uint64())
	check, places := scatter(hash)
	return hash, c.check == check*uint32(c.count) && cellOf(places, i/bandCells) == i
}

func (s *sketch) appendTo(out []byte) []byte {
	for _, c := range s {
		out = binary.AppendUvarint(out, uint64(c.count))
		out = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(out, c.sum), c.check)
	}
	return out
}

func parseSketch(data []byte) (*sketch, bool) {
	s := new(sketch)
	for i := range s {
		count, n := binary.Uvarint(data)
		if n <= 0 || len(data) < n+12 {
			return nil, false
		}
		s[i] = sketchCell{int64(count), binary.LittleEndian.Uint64(data[n:]) % prime, binary.LittleEndian.Uint32(data[n+8:])}
		data = data[n+12:]
	}
	return s, len(data) == 0
}
