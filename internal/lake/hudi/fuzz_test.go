package hudi

import (
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/tarnstream/tarn/internal/record"
)

func FuzzEntry(f *testing.F) {
	f.Add(`{"number":1,"kind":"commit","latest":"20240102030405006","base":1,"publish":[{"staged":"a","path":"b"}],"history":[{}],` +
		`"added":[{"path":"p=1/a_0_20240102030405006.parquet","statistics":"AgIAAAIBAgE="}],` +
		`"shape":{"partition_by":["day(t)"],"fields":[{"type":"map","children":[{"type":"int","required":true},{"type":"decimal(5,2)"}]}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		e, err := decodeEntry(fmt.Appendf(nil, `{"version":1,"crc32":%d,"entry":%s}`, crc32.ChecksumIEEE([]byte(text)), text))
		if err != nil {
			return
		}
		_, _ = decodeFields(e.Shape.Fields)
		sight{}.shows(e)
		e.made(e.Latest, commitSuffix)
		for _, added := range e.Added {
			(&facts{all: added.Statistics}).turnTo(1, record.Long)
		}
		again, err := e.encode()
		if err == nil {
			_, err = decodeEntry(again)
		}
		if err != nil {
			t.Fatalf("an entry cannot be written and read again: %v", err)
		}
	})
}
