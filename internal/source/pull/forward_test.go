package pull_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pull/pulltest"
)

type file struct {
	content []byte
	err     error
}

func (f *file) String() string        { return "marks.json" }
func (f *file) Load() ([]byte, error) { return f.content, nil }

func (f *file) Store(content []byte) error {
	if f.err == nil {
		f.content = content
	}
	return f.err
}

type repeating struct{ pull.Stream }

func (repeating) Repeats() bool { return true }

func open(t *testing.T, stream pull.Stream, job string) *pull.Source {
	s, err := pull.New(func(pull.Role) (pull.Stream, error) { return stream, nil }, pull.Role{Job: job}, 1<<20, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestMarksThatCannotBeContinuedAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		`{"version":2,"marks":7}`:        "newer tarn",
		`{"version":1,`:                  "is damaged. To begin again at the pipeline's start, remove marks.json",
		`{}`:                             "is damaged",
		`{"version":1,"source":"files"}`: "from source.files, and now has source.sql",
	} {
		f := pull.NewForwarded(open(t, pulltest.NewMemory("t", 1), pull.Forward), "sql", &file{content: []byte(content)})
		if _, err := f.Marks(t.Context(), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestOnlyASourceThatRepeatsKeepsItsNumbers(t *testing.T) {
	m, marks := pulltest.NewMemory("t", 1), &file{content: []byte(`{"version":1,"source":"sql","marks":[{"topic":"t","offset":7,"cursor":"v1:7"}]}`)}
	for stream, keeps := range map[pull.Stream]bool{m: false, repeating{m}: true} {
		got, err := pull.NewForwarded(open(t, stream, pull.Forward), "sql", marks).Marks(t.Context(), "")
		if err != nil || (got[0].Offset == 7) != keeps || got[0].Offset < 7 || got[0].Cursor.Text() != "v1:7" {
			t.Errorf("%T: got %+v, %v", stream, got, err)
		}
	}
}

func TestOnlyAStoredMarkIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, marks := pulltest.NewMemory("t", 1), &file{err: errors.New("the disk is full")}
		m.Add(0, "a", "b")
		f := pull.NewForwarded(open(t, m, pull.Forward), "sql", marks)
		defer f.Close()
		feed := f.Open(m.Topic)
		feed.Start(0, source.Position{})
		<-feed.Ready()
		chunk, _, _ := feed.Take(0)
		feed.Close()
		store := func() error {
			defer synctest.Wait()
			return f.StoreMarks(t.Context(), "", []source.Mark{{Topic: "t", Position: source.Position{Offset: 1, Cursor: chunk.CursorAt(1)}}})
		}
		if err := store(); failure.ClassOf(err) != failure.Retriable || m.Released(0) != 0 {
			t.Fatalf("got %v, with %d released", err, m.Released(0))
		}
		marks.err = nil
		if err := store(); err != nil || m.Released(0) != 1 {
			t.Fatalf("got %v, with %d released", err, m.Released(0))
		}
	})
}

func TestAStartRepeatsDoneUnlessItOnlyLooks(t *testing.T) {
	for job, want := range map[string]int{pull.Table: 1, pull.Look: 0} {
		synctest.Test(t, func(t *testing.T) {
			m := pulltest.NewMemory("t", 1)
			m.Add(0, "a", "b")
			feed := open(t, m, job).Open(m.Topic)
			feed.Start(0, source.Position{Offset: 1, Cursor: source.StoredCursor("v1:1")})
			synctest.Wait()
			if feed.Close(); m.Released(0) != want {
				t.Errorf("%s: %d released, want %d", job, m.Released(0), want)
			}
		})
	}
}
