package sandbox

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Receiver stands for the systems that events are forwarded to. It takes and forgets what is posted
// to /NAME, unless a post to /NAME/toggle has taken that one down.
type Receiver struct {
	url     string
	server  *http.Server
	serving sync.WaitGroup

	mu   sync.Mutex
	down map[string]bool
}

// NewReceiver starts a receiver on a free port.
func NewReceiver(names ...string) (*Receiver, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the embedded receiver: %w", err)
	}
	mux := http.NewServeMux()
	r := &Receiver{url: "http://" + listener.Addr().String(), server: &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}, down: map[string]bool{}}
	for _, name := range names {
		r.down[name] = false
		mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, request *http.Request) {
			_, _ = io.Copy(io.Discard, request.Body)
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.down[name] {
				http.Error(w, "switched off", http.StatusServiceUnavailable)
			}
		})
		mux.HandleFunc("POST /"+name+"/toggle", func(w http.ResponseWriter, _ *http.Request) {
			r.mu.Lock()
			defer r.mu.Unlock()
			state := "up"
			if r.down[name] = !r.down[name]; r.down[name] {
				state = "down"
			}
			_, _ = fmt.Fprintf(w, "%s is %s\n", name, state)
		})
	}
	r.serving.Go(func() { _ = r.server.Serve(listener) })
	return r, nil
}

// URL returns where to post to one name.
func (r *Receiver) URL(name string) string { return r.url + "/" + name }

// SetAllDown takes every name down, or brings every one back.
func (r *Receiver) SetAllDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.down {
		r.down[name] = down
	}
}

// AllDown reports whether no name takes events.
func (r *Receiver) AllDown() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !slices.Contains(slices.Collect(maps.Values(r.down)), false)
}

// Close stops it.
func (r *Receiver) Close() {
	_ = r.server.Close()
	r.serving.Wait()
}
