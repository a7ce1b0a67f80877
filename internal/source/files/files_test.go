package files

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pull/pulltest"
	"github.com/tarnstream/tarn/internal/unit"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func lines(words ...string) (text string) {
	for _, word := range words {
		text += `{"word":"` + word + "\"}\n"
	}
	return text
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

// site is a folder, and a reader of it with a clock of its own.
type site struct {
	*testing.T
	dir      string
	settings Settings
	clock    time.Time
	log      bytes.Buffer
	reader   *reader
	cursor   string
}

func newSite(t *testing.T, globs ...string) *site {
	s := &site{T: t, dir: t.TempDir(), settings: DefaultSettings(), clock: time.Now()}
	s.settings.Poll, s.settings.Settle = unit.Duration(time.Millisecond), 0
	for _, glob := range globs {
		s.settings.Paths = append(s.settings.Paths, unit.Path(s.path(glob)))
	}
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) stream() *Stream {
	stream, err := Open(s.settings, s.path("tarn-data"), slog.New(slog.NewTextHandler(&s.log, nil)))
	must(s, err)
	stream.now = func() time.Time { return s.clock }
	return stream
}

// write gives the file the time of the clock, and moves that on.
func (s *site) write(name, text string) {
	must(s, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	must(s, os.WriteFile(s.path(name), []byte(text), 0o644))
	must(s, os.Chtimes(s.path(name), s.clock, s.clock))
	s.clock = s.clock.Add(time.Millisecond)
}

func (s *site) restart() {
	r, err := s.stream().Open(s.Context(), source.Topic{}, 0, s.cursor, source.Start{})
	must(s, err)
	s.reader = r.(*reader)
	s.Cleanup(r.Close)
}

var word = regexp.MustCompile(`"word":"([^"]*)"`)

// next returns one batch's words, and ! for a dead letter.
func (s *site) next() (words []string, b pull.Batch) {
	s.Helper()
	if s.reader == nil {
		s.restart()
	}
	s.reader.Wake()
	b, err := s.reader.Next(s.Context())
	must(s, err)
	for _, m := range b.Messages {
		if m.Header(typed.RefusedHeader) != nil {
			words = append(words, "!")
		} else {
			words = append(words, string(word.FindSubmatch(m.Value)[1]))
		}
	}
	if b.Cursor != nil {
		s.cursor = b.Cursor(len(b.Messages))
	}
	return words, b
}

func (s *site) drain() (all []string) {
	s.Helper()
	for range 100 {
		words, b := s.next()
		if all = append(all, words...); b.AtEnd {
			return all
		}
	}
	s.Fatal("it does not come to its end")
	return nil
}

// expect also shows that a restart adds nothing.
func (s *site) expect(want string) {
	s.Helper()
	if got := strings.Join(s.drain(), " "); got != want {
		s.Fatalf("read %q, want %q", got, want)
	}
	if s.restart(); len(s.drain()) > 0 {
		s.Fatal("a restart read more")
	}
}

func newer(cursor string) string { return strings.Replace(cursor, "/1:", "/2:", 1) }

func TestContractOnDisk(t *testing.T) {
	pulltest.Run(t, func(t *testing.T) pulltest.Harness {
		s := newSite(t, "in/**/*.jsonl")
		s.write("in/readme", "")
		return pulltest.Harness{
			Open:  func() pull.Stream { return s.stream() },
			Add:   func(words []string) { s.write("in/"+words[0]+"/a.jsonl", lines(words...)) },
			Break: func() { must(t, os.Rename(s.path("in"), s.path("away"))) },
			Mend:  func() { must(t, os.Rename(s.path("away"), s.path("in"))) },
			Newer: newer,
		}
	})
}

func TestContractInS3(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	pulltest.Run(t, func(t *testing.T) pulltest.Harness {
		objects, s := s3mem.New(), newSite(t)
		must(t, objects.CreateBucket("drop"))
		var down atomic.Bool
		serve := gofakes3.New(objects).Server()
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				w.WriteHeader(http.StatusConflict) // Unlike a 503, the SDK does not wait to try it again.
				return
			}
			serve.ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		s.settings.Paths = []unit.Path{"s3://drop/in/r*/**/*.gz"}
		s.settings.S3 = cloud.S3{Endpoint: cloud.Endpoint(server.URL), AWS: cloud.AWS{AccessKeyID: "key", SecretAccessKey: "secret"}}
		return pulltest.Harness{
			Open: func() pull.Stream { return s.stream() },
			Add: func(words []string) {
				text := gzipped(lines(words...))
				for _, name := range []string{"/a b+c.jsonl.gz", "/_temporary/a.jsonl.gz", "/a.jsonl"} {
					_, err := objects.PutObject("drop", "in/"+words[0]+name, map[string]string{}, strings.NewReader(text), int64(len(text)), nil)
					must(t, err)
				}
			},
			Break: func() { down.Store(true) }, Mend: func() { down.Store(false) }, Newer: newer,
		}
	})
}

func TestLateFileWithAnOldTime(t *testing.T) {
	s := newSite(t, "*.jsonl")
	s.write("new.jsonl", lines("a"))
	s.expect("a")
	s.write("old.jsonl", lines("b"))
	must(t, os.Chtimes(s.path("old.jsonl"), time.Unix(1, 0), time.Unix(1, 0)))
	s.expect("b")
}

func TestChangedFile(t *testing.T) {
	for name, c := range map[string]struct{ file, before, after, first, then, warning string }{
		"touched":             {"a.jsonl", lines("a", "b"), lines("a", "b"), "a b", "", ""},
		"appended":            {"a.jsonl", lines("a", "b"), lines("a", "b", "c"), "a b", "c", ""},
		"appended in gzip":    {"a.jsonl.gz", gzipped(lines("a")), gzipped(lines("a")) + gzipped(lines("b")), "a", "b", ""},
		"appended with a gap": {"a.csv", "word,n\na,1", "word,n\na,1\nb,2\n", "a", "b", ""},
		"last line grown":     {"a.csv", "n,word\n1,a\n2,b", "n,word\n1,a\n2,bc\n3,d\n", "a b", "bc d", "last line"},
		"empty at first":      {"a.jsonl", "", lines("a"), "", "a", ""},
		"replaced":            {"a.jsonl", lines("a", "b"), lines("a", "c"), "a b", "a c", "replaced"},
		"replaced by more":    {"a.jsonl", lines("a"), lines("b", "c"), "a", "b c", "replaced"},
		"cut shorter":         {"a.jsonl", lines("a", "b"), lines("c"), "a b", "c", "replaced"},
		"mended":              {"a.parquet", "PAR1 is not all that it takes PAR1", "", "!", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.file)
			s.write(c.file, c.before)
			s.expect(c.first)
			s.write(c.file, c.after)
			s.expect(c.then)
			if log := s.log.String(); strings.Contains(log, "WARN") != (c.warning != "") || !strings.Contains(log, c.warning) {
				t.Errorf("want a warning of %q, and the log is %q", c.warning, log)
			}
		})
	}
}

func TestChangeInMidFile(t *testing.T) {
	old := strings.Repeat(`{"word":"old","filler":"`+strings.Repeat("x", batchBytes/4)+"\"}\n", 6)
	for name, c := range map[string]struct {
		change func(s *site)
		want   string
	}{
		"none":        {func(*site) {}, "old old"},
		"appended":    {func(s *site) { s.write("a.jsonl", old+lines("new")) }, "old old new"},
		"overwritten": {func(s *site) { s.write("a.jsonl", lines("new")) }, "new"},
	} {
		for _, crash := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " crash=", crash), func(t *testing.T) {
				s := newSite(t, "*.jsonl")
				s.write("a.jsonl", old)
				if words, _ := s.next(); len(words) != 4 {
					t.Fatalf("the first batch has %d records", len(words))
				}
				if c.change(s); crash {
					s.restart()
				}
				s.expect(c.want)
			})
		}
	}
}

func TestFileThatGoesInMidRead(t *testing.T) {
	s := newSite(t, "*.jsonl")
	s.write("a.jsonl", lines("a", "b", "c"))
	_, b := s.next()
	if got := string(b.Messages[0].Header(pathHeader)); got != s.path("a.jsonl") {
		t.Errorf("the header says %q", got)
	}
	s.cursor = b.Cursor(1)
	must(t, os.Remove(s.path("a.jsonl")))
	s.restart()
	s.expect("!")
	s.write("a.jsonl", lines("a", "b", "c"))
	s.expect("b c")
}

func TestFileMustSettle(t *testing.T) {
	s := newSite(t, "*.jsonl")
	s.settings.Settle = unit.Duration(time.Second)
	text := ""
	for range 3 {
		text += lines("a")
		s.write("a.jsonl", text)
		if words, b := s.next(); len(words) > 0 || b.AtEnd || !b.Through.IsZero() {
			t.Fatalf("of a file being written: %v, %+v", words, b)
		}
		s.clock = s.clock.Add(900 * time.Millisecond)
	}
	s.clock = s.clock.Add(time.Minute)
	s.write("a.jsonl", text+lines("b"))
	if words, b := s.next(); len(words) > 0 || !b.AtEnd || !strings.Contains(s.log.String(), "still being written") {
		t.Fatalf("of a file that never rests: %v, %+v, and the log %q", words, b, s.log.String())
	}
	s.clock = s.clock.Add(time.Second)
	s.expect("a a a b")

	s.write("future.jsonl", lines("c"))
	must(t, os.Chtimes(s.path("future.jsonl"), s.clock, s.clock.Add(time.Hour)))
	if words, _ := s.next(); len(words) > 0 {
		t.Fatal("a file from the future was read at once")
	}
	s.clock = s.clock.Add(time.Second)
	s.expect("c")
}

// Some programs that copy give the file an old time until they have finished.
func TestFileWithAnOldTimeMustSettleToo(t *testing.T) {
	s := newSite(t, "*.jsonl")
	s.settings.Settle = unit.Duration(time.Hour)
	s.write("a.jsonl", lines("a"))
	must(t, os.Chtimes(s.path("a.jsonl"), time.Unix(1, 0), time.Unix(1, 0)))
	if words, _ := s.next(); len(words) > 0 {
		t.Fatal("a file that has just changed was read at once")
	}
	s.clock = time.Now().Add(2 * time.Hour)
	s.restart()
	s.expect("a")
}

func TestUnfinishedFile(t *testing.T) {
	s := newSite(t, "*.gz")
	whole := gzipped(lines("a", "b"))
	s.write("a.jsonl.gz", whole[:len(whole)-4])
	s.expect("")
	s.clock = s.clock.Add(time.Duration(s.settings.Patience))
	s.expect("!")
	s.write("a.jsonl.gz", whole)
	s.expect("a b")
}

func TestForgetting(t *testing.T) {
	s := newSite(t, "in/*.jsonl")
	wait := func() {
		s.expect("")
		s.clock = s.clock.Add(time.Duration(s.settings.Remember) + time.Minute)
		s.expect("")
	}
	s.write("in/a.jsonl", lines("a"))
	s.write("in/b.jsonl", lines("b"))
	s.expect("a b")
	both := len(s.cursor)
	if each := (both - len(cursorPrefix)) / 2; each > 28 {
		t.Errorf("a file takes %d bytes of the cursor", each)
	}

	must(t, os.Rename(s.path("in"), s.path("unmounted")))
	if _, err := s.reader.Next(t.Context()); err == nil || failure.ClassOf(err) != failure.Retriable {
		t.Fatalf("without the folder: %v", err)
	}
	must(t, os.Mkdir(s.path("in"), 0o755))
	wait()
	must(t, os.Remove(s.path("in")))
	must(t, os.Rename(s.path("unmounted"), s.path("in")))
	s.expect("")

	must(t, os.Remove(s.path("in/a.jsonl")))
	s.expect("")
	s.write("in/a.jsonl", lines("a"))
	s.expect("")
	must(t, os.Remove(s.path("in/a.jsonl")))
	if wait(); len(s.cursor) >= both {
		t.Errorf("a file that is long gone is still in the cursor %q", s.cursor)
	}
}

func TestPathColumn(t *testing.T) {
	s := newSite(t, "*")
	s.settings.PathColumn = "from"
	s.write("a.csv", "word,n\na,1\n")
	s.write("b.jsonl", "{ }\nbad\n")
	var got []string
	for s.restart(); len(got) < 3; {
		b, err := s.reader.Next(t.Context())
		must(t, err)
		for _, m := range b.Messages {
			got = append(got, strings.ReplaceAll(string(m.Value), s.dir, ""))
			if columns := m.Header(typed.ColumnsHeader); columns != nil && !bytes.Contains(columns, []byte(`{"name":"from","type":"string"}`)) {
				t.Errorf("the columns are %s", columns)
			}
		}
	}
	if want := []string{`{"word":"a","n":1,"from":"/a.csv"}`, `{ "from":"/b.jsonl"}`, "bad"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGlobs(t *testing.T) {
	all := []string{
		"a.csv", "b[1].csv", "b1.csv", "c.json", ".a.csv", "_SUCCESS", "~$a.csv", "a.csv.part", "a.csv.TMP",
		"x/d.csv", "x/y/e.csv", "x/_temporary/f.csv", "x/.git/g.csv", "tarn-data/h.csv",
	}
	s := newSite(t)
	for _, name := range all {
		s.write(name, "")
	}
	must(t, os.Symlink(s.dir, s.path("x/circle")))
	must(t, os.Symlink(s.path("tarn-data/h.csv"), s.path("link.csv")))
	for glob, want := range map[string]string{
		"*":              "a.csv b1.csv b[1].csv c.json",
		"**":             "a.csv b1.csv b[1].csv c.json x/d.csv x/y/e.csv",
		"**/?.csv":       "a.csv x/d.csv x/y/e.csv",
		"*/*.csv":        "x/d.csv",
		"x":              "x/d.csv x/y/e.csv",
		"x/**/e.csv":     "x/y/e.csv",
		"?.{csv,json}":   "a.csv c.json",
		"b[1].csv":       "b[1].csv",
		"_*":             "_SUCCESS",
		"*.part":         "a.csv.part",
		"x/_temporary/*": "x/_temporary/f.csv",
		"none.csv":       "",
	} {
		s.settings.Paths = []unit.Path{unit.Path(s.path(glob))}
		found, err := s.stream().list(t.Context())
		must(t, err)
		var onDisk []string
		for _, f := range found.files {
			onDisk = append(onDisk, strings.TrimPrefix(f.path, s.dir+"/"))
		}
		if slices.Sort(onDisk); strings.Join(onDisk, " ") != want {
			t.Errorf("%s: got %v, want %s", glob, onDisk, want)
		}
		keys := slices.DeleteFunc(slices.Clone(all[:len(all)-1]), func(key string) bool { return !MatchKey(glob, key) })
		if slices.Sort(keys); strings.Join(keys, " ") != want && glob != "b[1].csv" {
			t.Errorf("%s in a store: got %v, want %s", glob, keys, want)
		}
	}
	s.settings.Paths = []unit.Path{unit.Path(s.path("tarn-data/*"))}
	if _, err := s.stream().list(t.Context()); err == nil || !strings.Contains(err.Error(), "data directory") {
		t.Errorf("in the data directory: %v", err)
	}
}

func TestName(t *testing.T) {
	for paths, want := range map[string]string{
		"people.csv":                             "people",
		"/in/people.csv.gz":                      "people",
		"/in/sales.2026.jsonl.zst":               "sales.2026",
		"/in/orders":                             "orders",
		"/in/orders/":                            "orders",
		"/in/orders/*.csv":                       "orders",
		"/in/orders/**/*.{csv,tsv}":              "orders",
		"/in/orders/2026/day=*/part-*.parquet":   "orders",
		"/in/orders-2026-*.csv":                  "orders",
		"/in/orders*.csv":                        "orders",
		"/in/orders-01.csv /in/orders-02.csv":    "orders",
		"/in/orders_eu.csv /in/orders_us.csv":    "orders",
		"/in/people.csv /in/pets.csv":            "in",
		"/logs/a/2026-01.csv /logs/b/2026-2.csv": "logs",
		"s3://drop/*.json":                       "drop",
		"/*":                                     "files",
	} {
		if got := Name(strings.Fields(paths)); got != want {
			t.Errorf("%s: got %q, want %q", paths, got, want)
		}
	}
}

func FuzzCursor(f *testing.F) {
	f.Add(formatCursor(map[uint64]entry{1: {stamp: 2, digest: 3, sizeBytes: 400, records: 5, goneAt: 6, partial: "/a"}, 7: {}}))
	f.Fuzz(func(t *testing.T, cursor string) {
		known, err := parseCursor(cursor)
		if err != nil {
			return
		}
		if again, err := parseCursor(formatCursor(known)); err != nil || !maps.Equal(again, known) {
			t.Fatalf("%v became %v: %v", known, again, err)
		}
	})
}
