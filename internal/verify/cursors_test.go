package verify_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pull/pulltest"
	"github.com/tarnstream/tarn/internal/verify"
)

func TestASourceWithCursorsIsNotReadAgain(t *testing.T) {
	s := &site{t: t, world: laketest.NewWorld(), settings: ingest.DefaultSettings()}
	s.settings.Name, s.settings.Source.Pulled, s.settings.Table.Key = "main", &ingest.PulledSettings{Kind: "memory"}, []string{"n"}
	stream := pulltest.NewMemory(topic, 1)
	stream.Add(0, `{"n":1}`, `{"m":0}`, `{"n":2}`, `{"n":1}`)
	ingester := func() *ingest.Ingester {
		return ingest.New([]ingest.Settings{s.settings}, ingest.Deps{
			Lake: s.world.Lake(nil), MemoryBytes: 1 << 30, Log: slog.New(slog.DiscardHandler), OpenStream: func(pull.Role) (pull.Stream, error) { return stream, nil },
		})
	}
	s.must(ingester().Once(s.context()))
	report, err := verify.Table(s.context(), ingester(), topic, verify.Options{})
	gaps := []verify.Gap{{LastOffset: 3, Count: 4, Reason: verify.Unnumbered}}
	if s.must(err); !report.OK || report.Rows != 2 || report.Verified != 0 || report.Unverifiable != 2 || report.OpenLetters != 1 || !slices.Equal(report.Gaps, gaps) {
		t.Fatalf("got %+v", report)
	}

	stored, err := s.world.Lake(nil).Load(s.context(), topic)
	s.must(err)
	s.must(s.world.Disk.Mount(nil).Remove(stored.State().Data[0].Name()))
	report, err = verify.Table(s.context(), ingester(), topic, verify.Options{})
	if s.must(err); report.OK || !strings.Contains(strings.Join(report.Problems, "\n"), "tarn last committed 2") {
		t.Fatalf("without its file: got %+v", report)
	}
}
