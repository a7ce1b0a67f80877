package parquet

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
)

// appendLevels appends levels as a page of version 1 has them, unless none can be above zero.
func appendLevels(b []byte, levels []uint16, highest int16) []byte {
	if highest == 0 {
		return b
	}
	at := len(b)
	b = appendHybrid(extend(b, 4), levels, uint(bits.Len16(uint16(highest))))
	binary.LittleEndian.PutUint32(b[at:], uint32(len(b)-at-4))
	return b
}

// appendHybrid appends values of up to 16 bits in Parquet's mix of runs and packed groups of eight.
//
// DuckDB unpacks 32 values at once, and is several times slower on what is left over. So packed groups
// come in multiples of four unless a run ends them, and a run must be long enough to repay that.
func appendHybrid(b []byte, values []uint16, width uint) []byte {
	const mostGroups = 32 // Their header, which is filled in afterwards, takes one byte.
	const lanes = 0x0001000100010001
	le, header, leastRun := binary.LittleEndian, -1, 8
	if width < 8 {
		leastRun = 32
	}
	for rest := arrow.GetBytes(values); len(rest) > 0; {
		if len(rest) < 16 {
			rest = append(make([]byte, 0, 16), rest...)[:16] // A reader stops at the count of values, so padding is harmless.
		}
		low, high := le.Uint64(rest), le.Uint64(rest[8:])
		if same := low & 0xffff * lanes; low == same && high == same {
			n := 16
			for n+8 <= len(rest) && le.Uint64(rest[n:]) == same {
				n += 8
			}
			for n < len(rest) && le.Uint16(rest[n:]) == uint16(same) {
				n += 2
			}
			// Padding belongs in a packed group only.
			if count := n / 2; leastRun <= count && count <= len(values) {
				b = le.AppendUint16(binary.AppendUvarint(b, uint64(count)<<1), uint16(same))
				b, rest, values, header = b[:len(b)-int(16-width)/8], rest[n:], values[count:], -1
				continue
			}
		}
		if header < 0 || b[header]>>1 == mostGroups {
			b, header = append(b, 1), len(b)
		}
		b[header] += 2
		low, high = pack(low, width), pack(high, width)
		at := len(b)
		b = extend(b, 16)
		le.PutUint64(b[at:], low|high<<(4*width))
		le.PutUint64(b[at+8:], high>>(64-4*width))
		b, rest, values = b[:at+int(width)], rest[16:], values[min(8, len(values)):]
	}
	return b
}

// pack closes the gaps between four values of 16 bits.
func pack(v uint64, width uint) uint64 {
	const evens = 0x0000ffff0000ffff
	v = v&evens | v>>16&evens<<(width&31)
	return v&0xffffffff | v>>32<<(2*width&63)
}

// decodeHybrid fills out with values of up to 31 bits, as appendHybrid or any other writer has stored them.
func decodeHybrid(out []int32, data []byte, width uint) error {
	if width > 31 {
		return fmt.Errorf("a page has numbers of %d bits", width)
	}
	mask := uint64(1)<<width - 1
	for len(out) > 0 {
		header, n := binary.Uvarint(data)
		if n <= 0 {
			return errShortPage
		}
		data = data[n:]
		count, size := int(min(header>>1, uint64(len(out)))), int(width+7)/8
		if header&1 == 1 {
			count = min(8*count, len(out))
			size = (count*int(width) + 7) / 8 // Some writers leave out the padding of the last group.
		}
		if size > len(data) {
			return errShortPage
		}
		if run := out[:count]; header&1 == 1 {
			for i := range run {
				bit := uint(i) * width
				run[i] = int32(wordAt(data, bit/8) >> (bit % 8) & mask)
			}
		} else {
			v := int32(wordAt(data, 0) & mask)
			for i := range run {
				run[i] = v
			}
		}
		out, data = out[count:], data[size:]
	}
	return nil
}

// wordAt loads eight bytes, of which those past the end are zero.
func wordAt(data []byte, at uint) uint64 {
	if at+8 <= uint(len(data)) {
		return binary.LittleEndian.Uint64(data[at:])
	}
	var padded [8]byte
	copy(padded[:], data[at:])
	return binary.LittleEndian.Uint64(padded[:])
}
