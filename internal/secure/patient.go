package secure

import (
	"context"
	"net"
	"net/http"
	"time"
)

// PatientClient returns a client for transfers of any length: a request fails once no byte
// has moved for as long as silence. It follows no redirect, which could turn a POST into a GET that succeeds.
func (t TLS) PatientClient(silence time.Duration) (*http.Client, error) {
	config, err := t.Config()
	if err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: silence}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: silence / 2, MaxIdleConnsPerHost: 32,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dialer.DialContext(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return watchedConn{conn, silence}, nil
			},
		},
	}, nil
}

// watchedConn moves both deadlines at each call, since the read of a reply waits all through an upload.
type watchedConn struct {
	net.Conn
	silence time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence)) // It fails only once closed, as the read then does.
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence))
	return c.Conn.Write(p)
}
