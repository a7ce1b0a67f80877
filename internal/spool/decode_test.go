package spool

import (
	"encoding/binary"
	"hash/crc32"
	"reflect"
	"testing"

	"github.com/tarnstream/tarn/internal/record"
)

// Files of version 1 are known by this header.
func TestThePreambleNeverChanges(t *testing.T) {
	if sum := crc32.ChecksumIEEE(preamble); sum != 0x2c030f54 {
		t.Errorf("its checksum is %#x", sum)
	}
}

// The checksum is made to fit, so that the fuzzer gets past it.
func FuzzEvents(f *testing.F) {
	f.Add(appendEvent(nil, &record.Event{Message: record.Message{Value: []byte("v"), Headers: []record.Header{{Key: "h"}}}}, 1), 1)
	f.Fuzz(func(t *testing.T, plain []byte, count int) {
		decode := func(plain []byte) []record.Event {
			e, d := encoder{plain: plain}, decoder{}
			if e.block(count); !d.decode(int64(count), binary.BigEndian.AppendUint32(e.packed, crc32.ChecksumIEEE(plain))) {
				return nil
			}
			return d.events
		}
		events := decode(plain)
		var again []byte
		for i := range events {
			again = appendEvent(again, &events[i], 1)
		}
		if got := decode(again); !reflect.DeepEqual(got, events) {
			t.Fatalf("got %+v, want %+v", got, events)
		}
	})
}
