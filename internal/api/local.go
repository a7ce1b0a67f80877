package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tarnstream/tarn/internal/access"
)

// NewLocalClient returns a client that calls a handler in this process, as an admin. A call
// returns only once the handler has, so that what the handler uses can then be closed.
func NewLocalClient(handler http.Handler) *Client {
	return &Client{base: &url.URL{Scheme: "http", Host: "localhost", Path: "/"}, http: &http.Client{Transport: localTransport{handler}}}
}

// Local reports whether NewLocalClient made the client.
func (c *Client) Local() bool {
	_, local := c.http.Transport.(localTransport)
	return local
}

// localTransport streams a handler's response through a pipe.
type localTransport struct{ handler http.Handler }

func (t localTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(access.With(r.Context(), access.Anyone()))
	reader, writer := io.Pipe()
	w := &pipedWriter{PipeWriter: writer, header: http.Header{}, trailer: http.Header{}, begun: make(chan *http.Response, 1)}
	body := &pipedBody{PipeReader: reader, cancel: cancel, served: make(chan struct{})}
	request := r.Clone(ctx)
	if request.Body == nil {
		request.Body = http.NoBody
	}
	go func() {
		defer close(body.served)
		defer func() { w.end(recover()) }()
		t.handler.ServeHTTP(w, request)
	}()
	// This outlasts the request's context on purpose: a cancelled handler commits, and then says how far it got.
	response := <-w.begun
	response.Body, response.Request = body, r
	return response, nil
}

type pipedWriter struct {
	*io.PipeWriter
	header, trailer http.Header
	begun           chan *http.Response
	sent            bool
}

func (w *pipedWriter) Header() http.Header { return w.header }

func (w *pipedWriter) WriteHeader(status int) {
	if !w.sent {
		w.sent = true
		w.begun <- &http.Response{StatusCode: status, Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), Header: w.header.Clone(), Trailer: w.trailer, ContentLength: -1}
	}
}

func (w *pipedWriter) Write(data []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.PipeWriter.Write(data)
}

// end does what a server does when a handler has returned, or has panicked to abort its response.
func (w *pipedWriter) end(panicked any) {
	w.WriteHeader(http.StatusOK)
	if err, _ := panicked.(error); errors.Is(err, http.ErrAbortHandler) {
		_ = w.CloseWithError(io.ErrUnexpectedEOF)
		return
	} else if panicked != nil {
		panic(panicked)
	}
	for name := range strings.SplitSeq(w.header.Get("Trailer"), ",") {
		if name = strings.TrimSpace(name); w.header.Get(name) != "" {
			w.trailer.Set(name, w.header.Get(name))
		}
	}
	_ = w.Close()
}

// Flush sends the header. The pipe holds nothing back.
func (w *pipedWriter) Flush() { w.WriteHeader(http.StatusOK) }

type pipedBody struct {
	*io.PipeReader
	cancel context.CancelFunc
	served chan struct{}
}

func (b *pipedBody) Close() error {
	b.cancel()
	err := b.PipeReader.Close()
	<-b.served
	return err
}
