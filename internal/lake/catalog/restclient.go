package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/secure"
)

const (
	maxReplyBytes      = 256 << 20
	maxMessageBytes    = 400
	requestsAtOnce     = 16
	statusTokenExpired = 419
)

// restClient sends a REST catalog signed requests, and classifies the replies.
type restClient struct {
	settings REST
	about    string
	timeout  time.Duration
	http     *http.Client
	tokens   *secure.Tokens // Nil without OAuth.
	slots    chan struct{}

	mu  sync.Mutex
	aws *aws.Config // Nil until it is needed, and after a refusal.
}

// refusal is a reply other than success.
type refusal struct {
	status        int
	Type, Message string
}

func (r *refusal) Error() string {
	if r.Type+r.Message == "" {
		return fmt.Sprint(r.status, " ", http.StatusText(r.status))
	}
	return fmt.Sprintf("%d %s: %s", r.status, r.Type, r.Message)
}

// send posts in, unless it is nil, and decodes the reply into out, unless that is.
func (c *restClient) send(ctx context.Context, method, address string, in, out any) error {
	var body []byte
	if in != nil {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return failure.Fatalf("encode a request: %w", err)
		}
	}
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return failure.Retriablef("%s: %w", c.about, ctx.Err())
	}
	for renewed := false; ; renewed = true {
		status, reply, secret, err := c.exchange(ctx, method, address, body)
		switch {
		case err != nil:
			return err
		case status/100 == 2 && out == nil:
			return nil
		case status/100 == 2:
			if err := json.Unmarshal(reply, out); err != nil {
				return failure.Fatalf("%s answered with something other than an Iceberg catalog's reply; check catalog.uri", c.about)
			}
			return nil
		}
		unknown := status == http.StatusUnauthorized || status == statusTokenExpired
		if !renewed && (unknown && c.tokens != nil || (unknown || status == http.StatusForbidden) && c.settings.SigV4 != SigV4{}) {
			c.forget(secret)
			continue
		}
		r := parseRefusal(status, reply, secret)
		switch {
		case secure.IsOutage(status) || status == http.StatusConflict:
			return failure.Retriablef("%s answered %w", c.about, r)
		case unknown || status == http.StatusForbidden:
			return failure.Fatalf("%s answered %w; check the credentials in catalog.rest, and what they may do", c.about, r)
		}
		return failure.Fatalf("%s answered %w; check catalog.uri, catalog.warehouse and the catalog's log", c.about, r)
	}
}

func parseRefusal(status int, reply []byte, secret string) *refusal {
	var parsed struct{ Error refusal }
	_ = json.Unmarshal(reply, &parsed) // A proxy's page says no more than its status.
	r := &parsed.Error
	r.status = status
	for _, text := range []*string{&r.Type, &r.Message} {
		if secret != "" {
			*text = strings.ReplaceAll(*text, secret, "...")
		}
		*text = strings.Join(strings.Fields(strings.ToValidUTF8((*text)[:min(len(*text), maxMessageBytes)], "")), " ")
	}
	return r
}

// exchange makes one request. secret is the token that went with it.
func (c *restClient) exchange(ctx context.Context, method, address string, body []byte) (status int, reply []byte, secret string, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return 0, nil, "", failure.Fatalf("%s gave an address that cannot be used: %w", c.about, err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "tarn")
	if vended := c.settings.VendedCredentials; vended == nil || *vended {
		request.Header.Set("X-Iceberg-Access-Delegation", "vended-credentials")
	}
	for name, value := range c.settings.Headers {
		request.Header.Set(name, value)
	}
	if secret, err = c.sign(request, body); err != nil {
		return 0, nil, "", err
	}
	response, err := c.http.Do(request)
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		reply, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	}
	if err != nil {
		return 0, nil, "", secure.TransportError(c.about, "catalog.uri and catalog.rest.tls", err)
	}
	return response.StatusCode, reply, secret, nil
}

func (c *restClient) sign(request *http.Request, body []byte) (secret string, err error) {
	ctx := request.Context()
	if c.settings.SigV4 == (SigV4{}) {
		if secret = c.settings.Token; c.tokens != nil {
			secret, _, err = c.tokens.Get(ctx, time.Now)
		}
		if secret != "" {
			request.Header.Set("Authorization", "Bearer "+secret)
		}
		return secret, err
	}
	config, err := c.awsConfig(ctx)
	if err != nil {
		return "", err
	}
	keys, err := config.Credentials.Retrieve(ctx)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(body)
	hash := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", hash)
	return keys.SessionToken, v4.NewSigner().SignHTTP(ctx, keys, request, hash, cmp.Or(c.settings.SigV4.Service, "execute-api"), config.Region, time.Now())
}

func (c *restClient) awsConfig(ctx context.Context) (*aws.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.aws == nil {
		config, err := c.settings.SigV4.Load(ctx, "catalog.rest.sigv4", c.timeout)
		if err != nil {
			return nil, err
		} else if config.Region == "" {
			return nil, failure.Fatalf("the region to sign for is not known; set catalog.rest.sigv4.region or AWS_REGION")
		}
		c.aws = &config
	}
	return c.aws, nil
}

func (c *restClient) forget(token string) {
	if c.tokens != nil {
		c.tokens.Discard(token)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.aws = nil
}

func (c *restClient) Close() error {
	if c.tokens != nil {
		c.tokens.Close()
	}
	c.http.CloseIdleConnections()
	return nil
}
