package api

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	maxBodyBytes unit.Bytes = 4 << 20
	// writeTimeout bounds each write, not the response, so it does not cut a long query short.
	writeTimeout  = time.Minute
	shutdownGrace = 2 * time.Second
)

// Server serves a handler on a socket.
type Server struct {
	http    *http.Server
	address *net.TCPAddr
	scheme  string
	stopped chan error
}

// Serve serves until Close, with TLS unless that is nil. The listener must be TCP.
func Serve(listener net.Listener, handler http.Handler, users *access.Directory, withTLS *tls.Config, logger *slog.Logger) *Server {
	s := &Server{address: listener.Addr().(*net.TCPAddr), scheme: "http", stopped: make(chan error, 1)}
	if withTLS != nil {
		s.scheme, listener = "https", tls.NewListener(listener, withTLS)
	}
	s.http = &http.Server{
		Handler:           guard(handler, users, s.address.IP.IsLoopback()),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(serverLog{logger}, "", 0),
	}
	go func() { s.stopped <- s.http.Serve(listener) }()
	return s
}

// URL returns where this machine reaches the server.
func (s *Server) URL() string {
	address := *s.address
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return s.scheme + "://" + address.String()
}

// Close gives requests a moment to finish, then cancels the rest.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	if err := <-s.stopped; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}

// serverLog keeps failed handshakes, which any port scan or TCP probe causes, out of the warnings.
type serverLog struct{ *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	if message := strings.TrimSpace(string(line)); strings.Contains(message, "TLS handshake error") {
		l.Debug(message)
	} else {
		l.Warn(message)
	}
	return len(line), nil
}

// guard bounds a request, and finds out whose it is. On an open node a web page
// could be anyone, by pointing its own name at 127.0.0.1. With users it has no password to send.
func guard(next http.Handler, users *access.Directory, loopback bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case loopback && users.Open() && !isLocalHost(r.Host):
			deny(w, http.StatusForbidden, fmt.Sprintf("this node has no users and listens on loopback, so it answers to localhost, not to %q; add users to serve other names", r.Host))
		case r.ContentLength > int64(maxBodyBytes):
			refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is larger than %s", maxBodyBytes))
		default:
			r.Body = http.MaxBytesReader(w, r.Body, int64(maxBodyBytes))
			next.ServeHTTP(deadlineWriter{w}, r.WithContext(access.With(r.Context(), identify(users, r))))
		}
	})
}

// identify returns the user whose credentials a request has, or nil.
func identify(users *access.Directory, r *http.Request) *access.User {
	if users.Open() {
		return access.Anyone()
	}
	if name, secret, ok := r.BasicAuth(); ok {
		return users.ByPassword(name, secret)
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return users.ByToken(strings.TrimSpace(token))
	}
	return nil
}

func isLocalHost(hostPort string) bool {
	host := strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), ".")
	// Only a name can be rebound, so any literal address will do: a port forward may give one.
	_, err := netip.ParseAddr(host)
	return err == nil || strings.EqualFold(host, "localhost")
}

// deadlineWriter drops a client that stops reading.
type deadlineWriter struct{ http.ResponseWriter }

func (w deadlineWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout))
	return w.ResponseWriter.Write(data)
}

func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
