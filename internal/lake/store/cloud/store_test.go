package cloud

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/unit"
)

func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") || name == "STORAGE_EMULATOR_HOST" {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, class failure.Class, words string) {
	t.Helper()
	if !failure.IsClassified(err) || failure.ClassOf(err) != class || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), secret) {
		t.Fatalf("got %v (%v), want a %v error that says %q, and no secret", err, failure.ClassOf(err), class, words)
	}
}

func open(t *testing.T, settings Settings, dir, lender string, size unit.Bytes) *Store {
	cache, err := OpenCache(dir, lender, CacheSettings{Size: size})
	must(t, err)
	s, err := New(settings, time.Minute, cache, nil)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func noise(n int) []byte {
	content := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(content)
	return content
}

func wantFile(ctx context.Context, t *testing.T, s *Store, location string, want []byte) {
	t.Helper()
	if got, err := store.ReadFile(ctx, s, location); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s: read %d bytes (%v), which are not the %d written", location, len(got), err, len(want))
	}
}

func listed(t *testing.T, s *Store, folder string) (locations []string) {
	t.Helper()
	for o, err := range s.List(t.Context(), folder) {
		if must(t, err); time.Since(o.Modified).Abs() > time.Hour {
			t.Errorf("%s was written at %v", o.Location, o.Modified)
		}
		locations = append(locations, o.Location)
	}
	slices.Sort(locations)
	return locations
}

var remote = []kind{kindS3, kindGCS, kindAzure}

func TestEveryStoreKeepsTheContract(t *testing.T) {
	for _, k := range append(remote, "local") {
		t.Run(string(k), func(t *testing.T) {
			server := newServer(t, k)
			s := open(t, server.settings, t.TempDir(), "", 8<<20)
			s.partBytes = 1 << 20
			root := cmp.Or(server.root, store.Location(t.TempDir()))
			publisherContract(t, s, root+"/a b")
			contract(t, s, root)
		})
	}
}

func publisherContract(t *testing.T, s *Store, root string) {
	ctx, claimed, empty, to := t.Context(), root+"/.aux/1", root+"/.aux/2", root+"/day=é 1+%20/a"
	must(t, s.Claim(ctx, claimed, noise(10)))
	if err := s.Claim(ctx, claimed, noise(5)); !errors.Is(err, fs.ErrExist) {
		t.Fatalf("a second claim gave %v", err)
	}
	must(t, store.WriteFile(ctx, s, empty, nil))
	must(t, s.Publish(ctx, empty, root+"/b"))
	must(t, s.Publish(ctx, empty, to))
	for range 2 {
		must(t, s.Publish(ctx, claimed, to))
		wantFile(ctx, t, s, to, noise(10))
		wantFile(store.Direct(ctx), t, s, to, noise(10))
	}
	must(t, s.Remove(ctx, claimed))
	if err := s.Publish(ctx, claimed, root+"/late"); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("publishing a deleted file gave %v", err)
	}
	for folder, want := range map[string][]string{"": {".aux/", "b", "day=é 1+%20/"}, "/.aux": {"2"}, "/none": nil} {
		got, err := s.Entries(ctx, root+folder)
		if slices.Sort(got); err != nil || !slices.Equal(got, want) {
			t.Errorf("the folder %q has %q (%v), want %q", folder, got, err, want)
		}
	}
}

func contract(t *testing.T, s *Store, root string) {
	ctx, large := t.Context(), noise(int(2*s.partBytes+5))
	files := map[string][]byte{root + "/t/data/day=é 1+%20/a.parquet": large, root + "/t/metadata/b.avro": noise(10), root + "/t2/c.parquet": noise(1)}
	for location, content := range files {
		must(t, store.WriteFile(ctx, s, location, content))
		wantFile(ctx, t, s, location, content)
		wantFile(store.Direct(ctx), t, s, location, content)
	}
	found := listed(t, s, root+"/t")
	if want := slices.Sorted(maps.Keys(files))[:2]; !slices.Equal(found, want) || listed(t, s, root+"/none") != nil {
		t.Fatalf("listed %v, want %v", found, want)
	}

	f, err := s.Open(store.Direct(ctx), found[0])
	must(t, err)
	tail := make([]byte, 20)
	n, err := f.ReadAt(tail, int64(len(large)-8))
	if info, _ := f.Stat(); !errors.Is(err, io.EOF) || !bytes.Equal(tail[:n], large[len(large)-8:]) || info.Size() != int64(len(large)) {
		t.Errorf("reading past the end gave %d bytes (%v) of %d", n, err, info.Size())
	}
	must(t, f.Close())

	for _, location := range found {
		must(t, s.Remove(ctx, location))
		_, err = s.Open(ctx, location)
		if again := s.Remove(ctx, location); !errors.Is(err, fs.ErrNotExist) || !errors.Is(again, fs.ErrNotExist) {
			t.Errorf("once removed, opening gave %v, and removing %v", err, again)
		}
	}
	if left, _ := os.ReadDir(filepath.Join(s.cache.dir, scratchDir)); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
}

func TestEveryStoreClassifiesItsFailures(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String()+" "+secret, code) }
	}
	for _, k := range remote {
		for name, c := range map[string]struct {
			around http.HandlerFunc
			bucket string
			class  failure.Class
			words  string
		}{
			"busy":      {status(http.StatusServiceUnavailable), "lake", failure.Retriable, "503"},
			"forbidden": {status(http.StatusForbidden), "lake", failure.Fatal, "catalog." + string(k)},
			"dropped":   {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "lake", failure.Retriable, "store: "},
			"no bucket": {nil, "pond", failure.Fatal, "bucket pond does not exist"},
			"silent": {func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				<-r.Context().Done()
			}, "lake", failure.Retriable, "store: "},
		} {
			t.Run(string(k)+" "+name, func(t *testing.T) {
				t.Parallel()
				server := newServer(t, k)
				server.intercept(c.around)
				s := open(t, server.settings, t.TempDir(), "", 1<<20)
				if name == "silent" {
					var err error
					s, err = New(server.settings, 20*time.Millisecond, s.cache, nil)
					must(t, err)
				}
				location := strings.Replace(server.root, "lake", c.bucket, 1) + "/a"
				wantError(t, store.WriteFile(t.Context(), s, location, noise(9)), c.class, c.words)
				_, err := s.Open(t.Context(), location) // What failed is not in the cache.
				wantError(t, err, c.class, c.words)
			})
		}
	}
}

func TestADownloadThatBreaksOffIsNotKept(t *testing.T) {
	for _, k := range []kind{kindS3, kindAzure} { // Google's client asks for the rest by itself.
		server, content := newServer(t, k), noise(1000)
		location := server.root + "/a.avro"
		must(t, store.WriteFile(t.Context(), open(t, server.settings, t.TempDir(), "", 1<<20), location, content))
		server.intercept(func(w http.ResponseWriter, r *http.Request) {
			whole := httptest.NewRecorder()
			server.serve.ServeHTTP(whole, r)
			maps.Copy(w.Header(), whole.Header())
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		})
		s := open(t, server.settings, t.TempDir(), "", 1<<20)
		_, err := s.Open(t.Context(), location)
		wantError(t, err, failure.Retriable, "EOF")
		server.intercept(nil)
		wantFile(t.Context(), t, s, location, content)
	}
}

func TestAnUploadThatEndsEarlyLeavesNothing(t *testing.T) {
	server := newServer(t, kindS3)
	s := open(t, server.settings, t.TempDir(), "", 1<<20)
	s.partBytes = 100
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server.intercept(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("partNumber") == "2" {
			cancel()
		}
		server.serve.ServeHTTP(w, r)
	})
	wantError(t, store.WriteFile(ctx, s, server.root+"/cancelled", noise(1000)), failure.Retriable, "canceled")
	w, err := s.Create(t.Context(), server.root+"/aborted")
	must(t, err)
	_, _ = w.Write(noise(1000))
	w.(store.Aborter).Abort()

	uploads := httptest.NewRecorder()
	server.serve.ServeHTTP(uploads, httptest.NewRequest(http.MethodGet, "/lake?uploads", nil))
	if files, text := listed(t, s, server.root), uploads.Body.String(); files != nil || !strings.Contains(text, "ListMultipartUploadsResult") || strings.Contains(text, "cancelled") || diskBytes(t, s.cache.dir) != 0 {
		t.Errorf("left files %v, uploads %s, and %d bytes on the disk", files, text, diskBytes(t, s.cache.dir))
	}
}

func TestReadsAreFewAndLarge(t *testing.T) {
	server, content := newServer(t, kindAzure), noise(16*blockBytes)
	location := server.root + "/a.parquet"
	server.files["a.parquet"] = content
	s := open(t, server.settings, t.TempDir(), "", 64<<20)
	read := func(ctx context.Context, from, to int) int {
		f, err := s.Open(ctx, location)
		must(t, err)
		p := make([]byte, 64<<10)
		for at := from; at < to; at += len(p) {
			if _, err := f.ReadAt(p, int64(at)); err != nil || !bytes.Equal(p, content[at:at+len(p)]) {
				t.Fatalf("wrong bytes at %d (%v)", at, err)
			}
		}
		must(t, f.Close())
		return server.takeReads()
	}
	ctx, end := t.Context(), len(content)
	got := []int{read(store.Direct(ctx), 0, end), read(ctx, end-64<<10, end), read(ctx, end-64<<10, end), read(ctx, 0, end)}
	if want := []int{5, 2, 1, 0}; !slices.Equal(got, want) {
		t.Errorf("a pass, a footer, the footer again, and another pass took %v requests, want %v", got, want)
	}
}

func TestVendedTokensReachGCSAndAzure(t *testing.T) {
	for k, key := range map[kind]string{kindGCS: "gcs.oauth2.token", kindAzure: "adls.sas-token.account.dfs.core.windows.net"} {
		server := newServer(t, k)
		server.intercept(func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.Header.Get("Authorization")+r.URL.RawQuery, "sig=new") {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			server.serve.ServeHTTP(w, r)
		})
		s := open(t, server.settings, t.TempDir(), "", 1<<20).Vended(func(_ context.Context, stale *Grant) (g *Grant, _ error) {
			token := "sig=old"
			if stale != nil {
				token = "sig=new"
			}
			err := json.Unmarshal(fmt.Appendf(nil, `{"storage-credentials": [{"prefix": "%[1]s/t", "config": {%[2]q: %[3]q}},
				{"prefix": %[1]q, "config": {%[2]q: "sig=wide"}}, {"prefix": "%[1]s/t/b", "config": {%[2]q: "sig=other"}}]}`, server.root, key, token), &g)
			return g, err
		})
		must(t, store.WriteFile(t.Context(), s, server.root+"/t/a", noise(3)))
		wantError(t, store.WriteFile(t.Context(), s, server.root+"/u/a", noise(3)), failure.Fatal, "401")
	}
}

func FuzzParse(f *testing.F) {
	for _, location := range []string{"s3://lake/a b/%", "abfss://c@a.dfs.core.windows.net/k", "gs://", "s3://k:s@b/", "x"} {
		f.Add(location)
	}
	f.Fuzz(func(t *testing.T, location string) {
		r, key, err := parse(location)
		if err != nil {
			return
		}
		scheme, _, _ := strings.Cut(location, ":")
		whole := scheme + "://" + r.name
		if r.kind == kindAzure {
			whole += "@" + r.host
		}
		if r.name == "" || location != whole && location != whole+"/"+key {
			t.Errorf("%q became %+v and %q", location, r, key)
		}
	})
}
