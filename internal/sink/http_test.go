package sink_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/sink"
	sinkhttp "github.com/tarnstream/tarn/internal/sink/http"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// serveFlaky fills in how s fails and hangs.
func serveFlaky(t *testing.T, s *system, handler http.HandlerFunc) string {
	var instead atomic.Pointer[http.HandlerFunc]
	swap := func(other http.HandlerFunc) func() {
		instead.Store(&other)
		return func() { instead.Store(&handler) }
	}
	instead.Store(&handler)
	s.fail = func() func() { return swap(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }) }
	s.hang = func(reached func()) func() {
		return swap(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			reached()
			<-r.Context().Done()
		})
	}
	return serve(t, func(w http.ResponseWriter, r *http.Request) { (*instead.Load())(w, r) })
}

func newHTTP(t *testing.T, settings sinkhttp.Settings) sink.Sink {
	s, err := sinkhttp.New(settings, false)
	return closing(t, s, err)
}

func httpSystem(t *testing.T) system {
	var mu sync.Mutex
	var lines []byte
	s := system{limited: true, arrived: func() []record.Event {
		mu.Lock()
		defer mu.Unlock()
		return parseLines(t, lines)
	}}
	s.Sink = newHTTP(t, sinkhttp.Settings{URL: serveFlaky(t, &s, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if body, err := io.ReadAll(r.Body); err != nil || len(body) > limitBytes {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else {
			lines = append(lines, body...)
		}
	})})
	return s
}

func TestHTTPStatuses(t *testing.T) {
	farOff := time.Now().Add(2 * time.Hour).UTC().Format(http.TimeFormat)
	for _, c := range []struct {
		status     int
		class      failure.Class
		name       string
		retryAfter string
		want       time.Duration
	}{
		{429, failure.Retriable, sink.Throttled, "7", 7 * time.Second},
		{429, failure.Retriable, sink.Throttled, "99999999999999999999", time.Hour},
		{503, failure.Retriable, "", farOff, time.Hour},
		{503, failure.Retriable, "", "Sun, 06 Nov 1994 08:49:37 GMT", 0},
		{500, failure.Retriable, "", "-1", 0},
		{408, failure.Retriable, sink.Timeout, "", 0},
		{404, failure.Retriable, sink.NotFound, "", 0},
		{413, failure.Poison, sink.TooLarge, "", 0},
		{400, failure.Poison, sink.Rejected, "", 0},
		{422, failure.Poison, sink.Rejected, "", 0},
		{status: 401}, {status: 403}, {status: 302}, {status: 307}, {status: 415},
	} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/elsewhere" {
				w.Header().Set("Retry-After", c.retryAfter)
				w.Header().Set("Location", "/elsewhere")
				http.Error(w, secret, c.status)
			}
		})
		s := newHTTP(t, sinkhttp.Settings{URL: url + "/" + secret + "?key=" + secret, Auth: sinkhttp.Auth{Token: secret}})
		_, err := send(t.Context(), s, events(0, 1))
		wantError(t, err, c.class, c.name)
		if named, ok := errors.AsType[*sink.Error](err); ok && named.RetryAfter != c.want {
			t.Errorf("Retry-After %q gave %v, want %v", c.retryAfter, named.RetryAfter, c.want)
		}
	}
}

func TestHTTPRequest(t *testing.T) {
	requests := make(chan string, 2)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		var body []byte
		if unpacked, err := gzip.NewReader(r.Body); err == nil {
			body, _ = io.ReadAll(unpacked)
		}
		requests <- fmt.Sprintln(r.Method, r.Host, user, password, r.Header["Content-Type"], r.Header["Content-Encoding"], r.Header["X-Team"],
			r.Header["Idempotency-Key"], strings.Count(string(body), "\n"))
		w.WriteHeader(http.StatusNoContent)
	})
	s := newHTTP(t, sinkhttp.Settings{
		URL: url, Compression: "gzip", Auth: sinkhttp.Auth{User: "u", Password: "p"}, Headers: map[string]string{"x-team": "a", "host": "h"},
	})
	for range 2 {
		mustSend(t, s, events(0, 3))
		if got, want := <-requests, "POST h u p [application/x-ndjson] [gzip] [a] [] 3\n"; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestHTTPRenewsARefusedTokenOnce(t *testing.T) {
	var issued, good atomic.Int32
	issuer := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":"%s%d"}`, secret, issued.Add(1))
	})
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer ", secret, good.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	s := newHTTP(t, sinkhttp.Settings{URL: url, Auth: sinkhttp.Auth{OAuth: secure.OAuth{TokenURL: issuer, ClientID: "c", ClientSecret: secret}}})
	for _, token := range []int32{1, 1, 2} {
		good.Store(token)
		mustSend(t, s, events(0, 1))
	}
	good.Store(0)
	_, err := send(t.Context(), s, events(0, 1))
	if wantError(t, err, failure.Fatal, ""); issued.Load() != 3 {
		t.Fatalf("%d tokens were issued, want 3", issued.Load())
	}
}

func TestHTTPSettings(t *testing.T) {
	for words, s := range map[string]sinkhttp.Settings{
		"not of the form":   {URL: "host/" + secret},
		"holds credentials": {URL: "http://u:" + secret + "@host"},
		"does not use TLS":  {URL: "http://host", TLS: secure.TLS{Enabled: true}},
		"line break":        {URL: "http://host", Headers: map[string]string{"A": secret + "\nB: c"}},
		"NAME: VALUE":       {URL: "http://host", Headers: map[string]string{"Bearer " + secret: ""}},
		"keep one":          {URL: "http://host", Auth: sinkhttp.Auth{User: "u", Token: secret}},
		"none or gzip":      {URL: "http://host", Compression: "zstd"},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want an error that says %q, and no secret", err, words)
		}
	}
}
