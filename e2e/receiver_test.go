//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
)

// A delivery is an event as some sink or reader shows it. The tags are those of a JSON line.
type delivery struct {
	ID        string   `json:"id"`
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       string   `json:"key"`
	Headers   []header `json:"headers"`
	Value     string   `json:"value"`
}

type header struct{ Key, Value string }

func parseLines(r io.Reader) (lines []delivery, _ error) {
	for decoder := json.NewDecoder(r); ; {
		var d delivery
		if err := decoder.Decode(&d); errors.Is(err, io.EOF) {
			return lines, nil
		} else if err != nil {
			return nil, err
		}
		lines = append(lines, d)
	}
}

// A receiver is an HTTP server that takes JSON lines. While it is down, its port is closed.
type receiver struct {
	t      *testing.T
	addr   string
	server *http.Server

	mu       sync.Mutex
	got      []delivery
	answered int // Of got.
	quota    int
}

func newReceiver(t *testing.T) *receiver {
	addrs, err := freeAddrs(1)
	must(t, err)
	return &receiver{t: t, addr: addrs[0]}
}

// start serves. Once it has answered for quota more events, it takes batches and never answers.
func (r *receiver) start(quota int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	listener, err := net.Listen("tcp", r.addr)
	must(r.t, err)
	server := &http.Server{Handler: r}
	r.server, r.quota = server, quota
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	r.t.Cleanup(func() { _ = server.Close(); serving.Wait() })
}

func (r *receiver) stop() { must(r.t, r.server.Close()) }

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	lines, err := parseLines(request.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	r.got = append(r.got, lines...)
	hang := r.quota <= 0
	if !hang {
		r.quota, r.answered = r.quota-len(lines), r.answered+len(lines)
	}
	r.mu.Unlock()
	if hang {
		<-request.Context().Done()
		panic(http.ErrAbortHandler)
	}
}

func (r *receiver) received() (got []delivery, answered int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got), r.answered
}
