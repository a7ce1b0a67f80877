package schema

import (
	"bytes"
	"encoding/hex"
	"slices"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/record"
)

// eachChange calls visit with every text that differs from sample in one byte at most.
func eachChange(sample string, visit func(text []byte)) {
	for i := range 256 * len(sample) {
		text := []byte(sample)
		text[i/256] = byte(i)
		visit(text)
	}
}

func TestUsualTimestampIsReadAsPackageTimeDoes(t *testing.T) {
	for _, sample := range []string{"2024-02-29T23:59:59.987654Z", "0000-10-31T00:00:00.000000Z"} {
		eachChange(sample, func(text []byte) {
			const layout = "2006-01-02T15:04:05.000000Z"
			want, err := time.Parse(layout, string(text))
			valid := err == nil && want.Format(layout) == string(text)
			if got, ok := utcMicros(text); ok != valid || ok && got != want.UnixMicro() {
				t.Errorf("%q gives %d, %t", text, got, ok)
			}
		})
	}
}

func TestUUIDIsReadAsPackageHexDoes(t *testing.T) {
	s := Scalar{wire: String}
	eachChange("a0eebc99-9C0B-4ef8-bb6d-6bb9bd380a1F", func(v []byte) {
		want, err := hex.DecodeString(string(slices.Concat(v[:8], v[9:13], v[14:18], v[19:23], v[24:])))
		valid := err == nil && bytes.Count(v, []byte("-")) == 4
		c := record.NewColumn(record.UUID)
		if err := s.appendUUID(c, v); (err == nil) != valid || valid && !bytes.Equal(c.ValueBytes(0), want) {
			t.Errorf("%q is misread: %v", v, err)
		}
	})
}
