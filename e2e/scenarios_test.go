//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/sandbox"
	"github.com/tarnstream/tarn/internal/sandbox/scenario"
)

func TestScenariosInPyiceberg(t *testing.T) {
	t.Parallel()
	for name, messagesPerRun := range map[string]int{"in one run": math.MaxInt, "restarting": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			set, err := scenario.Load("../testdata/scenarios/*.yaml")
			must(t, err)
			pipeline, err := set.Pipeline()
			must(t, err)
			s := newEmbeddedSite(t, pipeline)
			must(t, set.Prepare(t.Context(), s.producer, s.registry, s.dir))
			for played := true; played; s.inProcess("run", "--once") {
				played, err = set.Play(t.Context(), s.producer, messagesPerRun)
				must(t, err)
			}
			var tables []sandbox.Table
			for _, c := range set {
				tables = append(tables, c.Table)
			}
			must(t, s.comparePyiceberg(tables))
		})
	}
}

// Parquet leaves a value of more than 4 KiB out of its statistics, and a reader must not prune by what remains.
func TestPyicebergFiltersFindALongText(t *testing.T) {
	t.Parallel()
	s := newEmbeddedSite(t, `source: {kafka: {topics: [notes]}}`)
	must(t, s.producer.CreateTopic(t.Context(), "notes", 1, nil))
	high, low := strings.Repeat("z", 5001), strings.Repeat("a", 5001)
	for _, pair := range [][2]string{{"m", "m"}, {high, low}, {"n", "n"}} {
		must(t, s.producer.Produce(t.Context(), &kgo.Record{Topic: "notes", Value: fmt.Appendf(nil, `{"hi":%q,"lo":%q}`, pair[0], pair[1])}))
	}
	s.inProcess("run", "--once")
	counts, err := output(pythonPath, "-B", "count_rows.py", s.dataDir, "notes",
		"hi = '"+high+"'", "hi > 'x'", "hi LIKE 'zz%'", "hi < 'x'", "lo = '"+low+"'", "lo < 'b'", "lo LIKE 'aa%'", "lo > 'b'")
	must(t, err)
	if want := "[1, 1, 1, 2, 1, 1, 1, 2]"; string(counts) != want {
		t.Errorf("got %s, want %s", counts, want)
	}
}
