package kafka

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tarnstream/tarn/internal/source"
)

func TestMarksComeBackAsStored(t *testing.T) {
	s := newSite(t, 2, 0, kfake.SeedTopics(1, "u"))
	if got, err := s.client.Marks(t.Context(), "g"); err != nil || len(got) > 0 {
		t.Fatalf("a new group has the marks %v, %v", got, err)
	}
	want := []source.Mark{
		{Topic: "t", Partition: 0, Position: source.Position{Offset: 7, Epoch: 1}, Note: "sent 5"},
		{Topic: "t", Partition: 1},
		{Topic: "u", Partition: 0, Position: source.Position{Offset: 9, Epoch: 4}, Note: "x"},
	}
	must(t, s.client.StoreMarks(t.Context(), "g", []source.Mark{want[1], {Topic: "deleted"}, want[2], want[0]}))
	got, err := s.client.Marks(t.Context(), "g")
	if got = slices.DeleteFunc(got, func(m source.Mark) bool { return m.Topic == "deleted" }); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func TestMarksOutliveAnotherTopic(t *testing.T) {
	s := newSite(t, 1, 0, kfake.SeedTopics(1, "u"))
	marks := []source.Mark{{Topic: "u"}, {Topic: "t", Note: "first"}}
	must(t, s.client.StoreMarks(t.Context(), "g", marks))
	_, err := kadm.NewClient(s.producer()).DeleteTopic(t.Context(), "u")
	must(t, err)
	marks[1].Note = "second"
	must(t, s.client.StoreMarks(t.Context(), "g", marks))
	fresh, err := Dial(Settings{Brokers: s.cluster.ListenAddrs()}, 0, slog.New(slog.DiscardHandler))
	must(t, err)
	defer fresh.Close()
	if got, err := fresh.Marks(t.Context(), "g"); err != nil || !slices.Contains(got, marks[1]) {
		t.Fatalf("got %v, %v; want %v", got, err, marks[1])
	}
}
