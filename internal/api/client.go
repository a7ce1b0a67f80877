package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/secure"
)

const statusTimeout = time.Minute

// Client calls one node.
type Client struct {
	base *url.URL
	http *http.Client

	mu      sync.Mutex
	renew   func(context.Context) *Client
	renewed *Client // The latest that renew returned.
}

// NewClient returns a client of the node at a URL, or at HOST:PORT.
func NewClient(server string, login Login) (*Client, error) {
	base, err := parseServer(server, &login)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     login.TLS,
		TLSHandshakeTimeout: 10 * time.Second,
	}
	if !login.Direct {
		transport.Proxy = http.ProxyFromEnvironment
	}
	return &Client{base: base, http: &http.Client{Transport: signer{transport, base, login}}}, nil
}

// Follow makes the client outlast its node's restarts. Before each request it calls renew, never twice at once,
// which returns a client to use from then on, or nil if nothing has changed.
func (c *Client) Follow(renew func(context.Context) *Client) { c.renew = renew }

func (c *Client) current(ctx context.Context) *Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.renew == nil {
		return c
	}
	if next := c.renew(ctx); next != nil {
		cmp.Or(c.renewed, c).http.CloseIdleConnections()
		c.renewed = next
	}
	return cmp.Or(c.renewed, c)
}

// Close drops the client's idle connections.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	cmp.Or(c.renewed, c).http.CloseIdleConnections()
}

// Status returns the state of every pipeline, table and member.
func (c *Client) Status(ctx context.Context) (fanout.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var status fanout.Status
	err := c.call(ctx, http.MethodGet, "/status", nil, &status)
	return status, err
}

// call sends body, unless it is nil, and decodes the answer into reply. Numbers keep their digits.
func (c *Client) call(ctx context.Context, method, path string, body, reply any) error {
	answer, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()
	decoder := json.NewDecoder(answer)
	decoder.UseNumber()
	if err := decoder.Decode(reply); err != nil {
		return fmt.Errorf("read the answer of %s to %s %s: %w", c.base, method, path, err)
	}
	return nil
}

// open returns the body of send's answer.
func (c *Client) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	response, err := c.send(ctx, method, path, body, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// send sends body, unless it is nil, and returns the answer if it is not a refusal. The path may have a query string.
func (c *Client) send(ctx context.Context, method, path string, body any, header http.Header) (*http.Response, error) {
	c = c.current(ctx)
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return nil, err
		}
	}
	path, parameters, _ := strings.Cut(path, "?")
	target := c.base.JoinPath(path)
	target.RawQuery = parameters
	req, err := http.NewRequestWithContext(ctx, method, target.String(), &payload)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if ctx.Err() != nil && err != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, c.unanswered(errors.Unwrap(err))
	}
	if resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	defer func() { _ = resp.Body.Close() }()
	var refusal struct {
		errorBody
		QueryResponse
	}
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	_ = json.Unmarshal(text, &refusal) // Any other body leaves it empty.
	switch code, err := strconv.Atoi(resp.Header.Get(pinotCodeHeader)); {
	case resp.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("%s: %s; set TARN_TOKEN, or TARN_USER and TARN_PASSWORD", c.base, cmp.Or(refusal.Error, resp.Status))
	case bytes.Contains(text, []byte("HTTP request to an HTTPS server")):
		return nil, fmt.Errorf("%s has TLS; write https:// in its address", c.base)
	case refusal.Error != "" && err == nil:
		return nil, &QueryException{code, refusal.Error}
	case refusal.Error != "":
		return nil, errors.New(refusal.Error)
	case len(refusal.Exceptions) > 0:
		return nil, &refusal.Exceptions[0]
	}
	return nil, fmt.Errorf("%s answered %s %s with %s; check that it is a tarn node", c.base, method, path, resp.Status)
}

// unanswered words the failure of a request that got no answer.
func (c *Client) unanswered(err error) error {
	advice := "check that it is running"
	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case untrusted:
		advice = "use a name that its certificate has, and give its authority with --ca-file or TARN_CA_FILE"
	case secure.RefusesCertificate(err):
		advice = "give a client certificate that it trusts, with TARN_CERT_FILE and TARN_KEY_FILE"
	case errors.Is(err, http.ErrSchemeMismatch):
		advice = "it has no TLS, so write http:// in its address"
	}
	return fmt.Errorf("no answer from tarn at %s: %w; %s", c.base, err, advice)
}
