package pulltest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source/pull"
)

func TestMemoryKeepsTheContract(t *testing.T) {
	for _, queue := range []bool{false, true} {
		t.Run(fmt.Sprint("queue=", queue), func(t *testing.T) {
			Run(t, func(*testing.T) Harness {
				m := NewMemory("words", 2)
				m.Queue, m.BatchRecords = queue, 2
				return Harness{
					Open: func() pull.Stream { return m },
					Add: func(words []string) {
						for i, word := range words {
							m.Add(int32(i%2), word)
						}
					},
					Break: func() { m.Fail(failure.Retriablef("it is down")) },
					Mend:  func() { m.Fail(nil) },
					Newer: func(cursor string) string { return strings.Replace(cursor, "v1", "v2", 1) },
				}
			})
		})
	}
}
