package api

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/ingest"
)

type fixedStatus struct {
	Ingester
	err error
}

func (f fixedStatus) Status(context.Context) (ingest.Status, error) {
	return ingest.Status{Tables: []ingest.TableStatus{{Table: "t", Rows: 1<<53 + 1}}}, f.err
}

func TestStatusOverASocketAndInProcess(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	handler := NewHandler(fixedStatus{}, nil)
	server := Serve(listener, handler, directory(t), nil, slog.New(slog.DiscardHandler))
	remote, err := NewClient(server.URL(), Login{})
	if err != nil {
		t.Fatal(err)
	}
	for _, client := range []*Client{remote, NewLocalClient(handler)} {
		if status, err := client.Status(t.Context()); err != nil || status.Tables[0].Rows != 1<<53+1 {
			t.Errorf("got %+v, %v", status, err)
		}
		client.Close()
	}
	if err := server.Close(); err != nil {
		t.Error(err)
	}
	broken := NewLocalClient(NewHandler(fixedStatus{err: errors.New("no catalog")}, nil))
	if _, err := broken.Status(t.Context()); err == nil || err.Error() != "no catalog" {
		t.Errorf("got %v, want the node's own error", err)
	}
}

func directory(t testing.TB, accounts ...access.Account) *access.Directory {
	t.Helper()
	users, err := access.NewDirectory(accounts)
	if err != nil {
		t.Fatal(err)
	}
	return users
}

// opened is a handler as a node without users serves it.
func opened(t testing.TB, handler http.Handler) http.Handler {
	return guard(handler, directory(t), false)
}

func TestGuard(t *testing.T) {
	for _, c := range []struct {
		host      string
		bodyBytes int
		loopback  bool
		want      int
	}{
		{"localhost:8099", 0, true, http.StatusOK},
		{"[::1]:8099", 0, true, http.StatusOK},
		{"rebound.example:8099", 0, true, http.StatusForbidden},
		{"localhost.rebound.example", 0, true, http.StatusForbidden},
		{"tarn.example", 0, false, http.StatusOK},
		{"localhost", int(maxBodyBytes) + 1, true, http.StatusRequestEntityTooLarge},
	} {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat(" ", c.bodyBytes)))
		r.Host = c.host
		w := httptest.NewRecorder()
		guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), directory(t), c.loopback).ServeHTTP(w, r)
		if w.Code != c.want {
			t.Errorf("%+v: got %d", c, w.Code)
		}
	}
}
