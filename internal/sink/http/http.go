// Package http posts events as JSON lines. A request succeeds or fails as a whole.
package http

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/sink/line"
)

// maxReplyBytes is how much of a reply is read to keep its connection.
const maxReplyBytes = 1 << 20

// Sink implements sink.Sink.
type Sink struct {
	settings Settings
	json     bool
	about    string // Safe to print: a webhook's path is its secret.
	header   http.Header
	client   *http.Client
	tokens   *secure.Tokens // Nil without OAuth.
	gzip     *gzip.Writer   // Nil without compression.
}

// New returns a sink. json says that the events' values are JSON.
func New(s Settings, json bool) (*Sink, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	s.URL = strings.TrimSpace(s.URL)
	u, _ := url.Parse(s.URL) // It is valid.
	client, err := s.TLS.HTTPClient(0)
	if err != nil {
		return nil, err
	}
	// A redirect could turn the POST into a GET that succeeds.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	tokens, err := secure.NewTokens(s.Auth.OAuth, "http.auth.oauth")
	if err != nil {
		return nil, err
	}
	k := &Sink{settings: s, json: json, about: "post to " + u.Scheme + "://" + u.Host, client: client, tokens: tokens, header: http.Header{
		"Content-Type": {"application/x-ndjson"},
		"User-Agent":   {"tarn"},
		// This is not sent. It lets net/http replace a connection that the server closed while it was idle.
		"Idempotency-Key": nil,
	}}
	for name, value := range s.Headers {
		k.header.Set(name, strings.TrimSpace(value))
	}
	if s.Compression == "gzip" {
		k.header.Set("Content-Encoding", "gzip")
		k.gzip = gzip.NewWriter(nil)
	}
	return k, nil
}

// Appetite implements sink.Sink.
func (s *Sink) Appetite() sink.Appetite {
	b := s.settings.Batch
	return sink.Appetite{
		Events: cmp.Or(b.Events, defaultBatchEvents), SizeBytes: cmp.Or(int(b.Size), defaultBatchBytes), Linger: time.Duration(b.Linger),
	}
}

// Send implements sink.Sink.
func (s *Sink) Send(ctx context.Context, events []record.Event, done []bool) error {
	body := s.encode(events)
	status, header, err := s.post(ctx, body)
	if err == nil && status == http.StatusUnauthorized && s.tokens != nil {
		status, header, err = s.post(ctx, body)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return sink.Interrupted(ctx, s.about)
	case err != nil:
		return err
	case status/100 != 2:
		return refusal(s.about, status, header, time.Now())
	}
	sink.SetAll(done)
	return nil
}

// encode returns a new buffer each time, since net/http may still read one after the reply has come.
func (s *Sink) encode(events []record.Event) []byte {
	size := 0
	for i := range events {
		size += events[i].SizeBytes()
	}
	lines := line.Append(make([]byte, 0, size+size/4), events, s.json)
	if s.gzip == nil {
		return lines
	}
	var packed bytes.Buffer
	s.gzip.Reset(&packed)
	_, _ = s.gzip.Write(lines) // A buffer takes everything.
	_ = s.gzip.Close()
	return packed.Bytes()
}

// post makes one request, and forgets an OAuth token that it finds refused.
func (s *Sink) post(ctx context.Context, body []byte) (status int, _ http.Header, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.settings.URL, bytes.NewReader(body))
	if err != nil {
		return 0, nil, failure.Fatalf("%s: no request can be made of http.url; check it", s.about)
	}
	request.Header = s.header.Clone()
	request.Host = cmp.Or(s.header.Get("Host"), request.Host)
	auth := s.settings.Auth
	token := strings.TrimSpace(auth.Token)
	if s.tokens != nil {
		if token, _, err = s.tokens.Get(ctx, time.Now); err != nil {
			return 0, nil, fmt.Errorf("%s: %w", s.about, err)
		}
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else if auth.User != "" {
		request.SetBasicAuth(auth.User, auth.Password)
	}
	reply, err := s.client.Do(request)
	if err != nil {
		return 0, nil, secure.TransportError(s.about, "http.url and http.tls", err)
	}
	_, _ = io.CopyN(io.Discard, reply.Body, maxReplyBytes) // The status is the answer.
	_ = reply.Body.Close()
	if reply.StatusCode == http.StatusUnauthorized && s.tokens != nil {
		s.tokens.Discard(token)
	}
	return reply.StatusCode, reply.Header, nil
}

// Close drops idle connections.
func (s *Sink) Close() error {
	s.client.CloseIdleConnections()
	if s.tokens != nil {
		s.tokens.Close()
	}
	return nil
}
