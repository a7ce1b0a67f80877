package cloud

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// server is a store on loopback with one bucket, lake.
type server struct {
	settings Settings
	root     string
	serve    http.Handler

	mu    sync.Mutex
	reads int
	// around, if set, runs in place of serve.
	around http.HandlerFunc
	files  map[string][]byte // Of GCS or Azure.
}

const secret = "aHVudGVyMg"

func newServer(t *testing.T, k kind) *server {
	s := &server{files: map[string][]byte{}}
	listening := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		if r.Method == http.MethodGet {
			s.reads++
		}
		around := s.around
		s.mu.Unlock()
		if around != nil {
			around(w, r)
		} else {
			s.serve.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(listening.Close)
	// Every kind has credentials or needs none, so that no test searches for the machine's.
	at := Endpoint(listening.URL)
	s.settings = Settings{
		S3:  S3{Endpoint: at, AWS: AWS{AccessKeyID: "key", SecretAccessKey: secret}},
		GCS: GCS{Endpoint: at, Anonymous: true}, Azure: Azure{Endpoint: at, SASToken: "sig=" + secret},
	}
	switch k {
	case kindS3:
		objects := s3mem.New()
		must(t, objects.CreateBucket("lake"))
		s.root, s.serve = "s3a://lake", gofakes3.New(objects).Server()
	case kindGCS:
		s.root, s.serve = "gs://lake", http.HandlerFunc(s.gcs)
	case kindAzure:
		s.root, s.serve = "abfss://lake@account.dfs.core.windows.net", http.HandlerFunc(s.azure)
	}
	return s
}

func (s *server) intercept(around http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.around = around
}

// takeReads returns the number of GET requests since it was last called.
func (s *server) takeReads() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, s.reads = s.reads, 0
	return n
}

// under answers a request for a listing.
func (s *server) under(r *http.Request) (files, folders []string) {
	prefix := r.URL.Query().Get("prefix")
	for _, key := range slices.Sorted(maps.Keys(s.files)) {
		rest, inside := strings.CutPrefix(key, prefix)
		if folder, _, deeper := strings.Cut(rest, "/"); inside && deeper && r.URL.Query().Get("delimiter") == "/" {
			folders = append(folders, prefix+folder+"/")
		} else if inside {
			files = append(files, key)
		}
	}
	return files, slices.Compact(folders)
}

func (s *server) gcs(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, key, inBucket := strings.Cut(r.URL.Path, "/storage/v1/b/lake/o")
	key = strings.TrimPrefix(key, "/")
	key, to, copies := strings.Cut(key, "/rewriteTo/b/lake/o/")
	content, exists := s.files[key]
	_, taken := s.files[r.URL.Query().Get("name")]
	switch {
	case !inBucket:
		http.Error(w, `{"error": {"code": 404, "message": "The specified bucket does not exist."}}`, http.StatusNotFound)
	case taken && r.URL.Query().Get("ifGenerationMatch") == "0":
		http.Error(w, `{"error": {"code": 412, "message": "Precondition Failed"}}`, http.StatusPreconditionFailed)
	case copies && exists:
		s.files[to] = content
		_ = json.NewEncoder(w).Encode(map[string]any{"done": true, "resource": map[string]string{"name": to}})
	case r.Method == http.MethodPost && !copies:
		_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
		parts := multipart.NewReader(r.Body, params["boundary"])
		_, _ = parts.NextPart()
		if part, err := parts.NextPart(); err == nil {
			content, _ = io.ReadAll(part)
			s.files[r.URL.Query().Get("name")] = content
			_ = json.NewEncoder(w).Encode(map[string][]byte{"crc32c": binary.BigEndian.AppendUint32(nil, crc32.Checksum(content, crc32.MakeTable(crc32.Castagnoli)))})
		}
	case key == "":
		var items []map[string]any
		files, folders := s.under(r)
		for _, key := range files {
			items = append(items, map[string]any{"name": key, "updated": time.Now()})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"items": items, "prefixes": folders})
	case !exists:
		http.Error(w, `{"error": {"code": 404, "message": "No such object"}}`, http.StatusNotFound)
	case r.Method == http.MethodDelete:
		delete(s.files, key)
		w.WriteHeader(http.StatusNoContent)
	default:
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(content))
	}
}

func (s *server) azure(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, inBucket := strings.CutPrefix(r.URL.Path, "/lake")
	key = strings.TrimPrefix(key, "/")
	content, exists := s.files[key]
	missing := func(code string) {
		w.Header().Set("X-Ms-Error-Code", code)
		w.WriteHeader(http.StatusNotFound)
	}
	switch {
	case !inBucket:
		missing("ContainerNotFound")
	case exists && r.Header.Get("If-None-Match") == "*":
		w.Header().Set("X-Ms-Error-Code", "BlobAlreadyExists")
		w.WriteHeader(http.StatusConflict)
	case r.Method == http.MethodPut:
		s.files[key], _ = io.ReadAll(r.Body)
		w.WriteHeader(http.StatusCreated)
	case key == "":
		var blobs strings.Builder
		files, folders := s.under(r)
		for _, folder := range folders {
			fmt.Fprintf(&blobs, "<BlobPrefix><Name>%s</Name></BlobPrefix>", folder)
		}
		for _, key := range files {
			fmt.Fprintf(&blobs, "<Blob><Name>%s</Name><Properties><Last-Modified>%s</Last-Modified><Content-Length>%d</Content-Length></Properties></Blob>",
				key, time.Now().UTC().Format(http.TimeFormat), len(s.files[key]))
		}
		_, _ = fmt.Fprintf(w, "<EnumerationResults><Blobs>%s</Blobs><NextMarker/></EnumerationResults>", &blobs)
	case !exists:
		missing("BlobNotFound")
	case r.Method == http.MethodDelete:
		delete(s.files, key)
		w.WriteHeader(http.StatusAccepted)
	default:
		r.Header.Set("Range", r.Header.Get("X-Ms-Range"))
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(content))
	}
}
