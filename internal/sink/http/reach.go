package http

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/tarnstream/tarn/internal/secure"
)

// Reach gets the OAuth token, if there is one, and connects to the server or to the proxy before it. It sends
// no request, since a webhook may take any for an event. It returns the address that it connected to.
func (s *Sink) Reach(ctx context.Context) (address string, _ error) {
	if s.tokens != nil {
		if _, _, err := s.tokens.Get(ctx, time.Now); err != nil {
			return "", err
		}
	}
	to, _ := url.Parse(s.settings.URL) // It is valid.
	transport := s.client.Transport.(*http.Transport)
	dial := new(net.Dialer).DialContext
	if proxy, err := transport.Proxy(&http.Request{URL: to}); err != nil {
		return "", fmt.Errorf("%s: the proxy's address in the environment is not valid", s.about)
	} else if proxy != nil {
		to = proxy
	} else if to.Scheme == "https" {
		dial = (&tls.Dialer{Config: transport.TLSClientConfig}).DialContext
	}
	address = net.JoinHostPort(to.Hostname(), cmp.Or(to.Port(), to.Scheme))
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return "", secure.TransportError("connect to "+to.Host, "http.url and http.tls", err)
	}
	_ = conn.Close()
	return to.Host, nil
}
