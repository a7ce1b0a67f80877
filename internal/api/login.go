package api

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Login is how a client proves who it is, and checks its node. Credentials in the node's URL win over it.
type Login struct {
	// Token wins over User and Password.
	Token          string
	User, Password string
	// TLS is nil to trust this machine's authorities.
	TLS *tls.Config
	// Direct leaves out any proxy, for a node on this machine.
	Direct bool
}

// parseServer takes a URL or HOST:PORT, and moves its credentials into the login. No error shows them.
func parseServer(server string, login *Login) (*url.URL, error) {
	if !strings.Contains(server, "://") {
		server = "http://" + server
	}
	base, err := url.Parse(server)
	switch {
	case strings.Contains(server, "@") && (err != nil || strings.Contains(base.Path+base.RawQuery+base.Fragment, "@")):
		return nil, errors.New("the server's address cannot be read; percent-encode the password in it, or give that in TARN_PASSWORD")
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		return nil, errors.New("the server is not an HTTP address; write one such as http://127.0.0.1:8099")
	}
	if base.User != nil {
		login.User = base.User.Username()
		if password, given := base.User.Password(); given {
			login.Token, login.Password = "", password
		}
		base.User = nil
	}
	switch {
	case strings.ContainsFunc(login.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("TARN_TOKEN holds a space or a character that no token has; set it to the token alone")
	case login.Token == "" && (login.User == "") != (login.Password == ""):
		return nil, errors.New("a user and a password go together; set both TARN_USER and TARN_PASSWORD, or TARN_TOKEN alone")
	}
	return base, nil
}

// signer adds credentials to the requests for one node, and not to those that it redirects elsewhere.
type signer struct {
	*http.Transport
	base  *url.URL
	login Login
}

func (s signer) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == s.base.Scheme && r.URL.Host == s.base.Host {
		r = r.Clone(r.Context())
		if s.login.Token != "" {
			r.Header.Set("Authorization", "Bearer "+s.login.Token)
		} else if s.login.User != "" {
			r.SetBasicAuth(s.login.User, s.login.Password)
		}
	}
	return s.Transport.RoundTrip(r)
}

// ExposesCredentials reports whether the client sends a secret over a network without TLS.
func (c *Client) ExposesCredentials() bool {
	s, remote := c.http.Transport.(signer)
	address, _ := netip.ParseAddr(c.base.Hostname())
	return remote && !s.login.Direct && s.login.Token+s.login.User != "" &&
		c.base.Scheme == "http" && !address.IsLoopback() && c.base.Hostname() != "localhost"
}
