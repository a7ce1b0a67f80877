package kinesis

import (
	"crypto/md5"
	"fmt"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func seal(message string) string {
	sum := md5.Sum([]byte(message))
	return aggregateMagic + message + string(sum[:])
}

// aggregate gives each value the key "of VALUE".
func aggregate(values ...string) string {
	var message []byte
	for i, value := range values {
		packed := protowire.AppendString([]byte{0x08, byte(i), 0x1a}, value)
		message = protowire.AppendString(append(message, 0x0a), "of "+value)
		message = protowire.AppendBytes(append(message, 0x1a), packed)
	}
	return seal(string(message))
}

// twoParts has two keys and a hash key. Its first record has the second key and a tag, and the other is empty.
const twoParts = "\x0a\x01a\x0a\x01b\x12\x0212" + "\x1a\x0d\x08\x01\x10\x00\x1a\x02hi\x22\x03\x0a\x01t" + "\x1a\x04\x08\x00\x1a\x00"

func TestUnpack(t *testing.T) {
	if got := fmt.Sprintf("%q", unpack([]byte(seal(twoParts)))); got != `[{"b" "hi"} {"a" ""}]` {
		t.Errorf("got %s", got)
	}
	for name, data := range map[string]string{
		"plain": `{"id": 1}`, "only the magic": aggregateMagic, "no records": seal(""),
		"wrong sum":   aggregateMagic + twoParts + string(make([]byte, md5.Size)),
		"cut short":   seal(twoParts[:len(twoParts)-1]),
		"no such key": seal(twoParts + "\x1a\x04\x08\x02\x1a\x00"),
		"no data":     seal(twoParts + "\x1a\x02\x08\x00"),
	} {
		if parts := unpack([]byte(data)); parts != nil {
			t.Errorf("%s: got %q, want the record whole", name, parts)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(twoParts)
	f.Fuzz(func(t *testing.T, message string) {
		size := 0
		for _, p := range unpack([]byte(seal(message))) {
			if size += len(p.data); p.key == nil || p.data == nil || size > len(message) {
				t.Fatalf("%q gave %q", message, p)
			}
		}
		if parts := unpack([]byte(aggregate("a", message))); len(parts) != 2 || string(parts[1].data) != message {
			t.Fatalf("%q came back as %q", message, parts)
		}
	})
}
