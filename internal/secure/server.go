package secure

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/unit"
)

// rereadAfter is how old a server's files may be at a handshake.
const rereadAfter = time.Second

// ServerTLS is the server's side of a TLS connection.
type ServerTLS struct {
	// CertFile holds the certificate and then its chain. It may be KeyFile too.
	CertFile unit.Path `yaml:"cert_file"`
	KeyFile  unit.Path `yaml:"key_file"`
	// ClientCAFile makes clients show a certificate from one of its authorities.
	ClientCAFile unit.Path `yaml:"client_ca_file"`
}

// On reports whether anything is set.
func (t ServerTLS) On() bool { return t != ServerTLS{} }

// Validate refuses partial settings. It reads no file, since a command that only asks a node may have no right to.
func (t ServerTLS) Validate() error {
	if t.On() && (t.CertFile == "" || t.KeyFile == "") {
		return errors.New("a port needs both cert_file and key_file; set them, to the same file if it holds both")
	}
	return nil
}

// Config returns a new configuration that offers those application protocols, or nil if nothing is set.
// Files that are replaced count from the next second on. Do not change the result: each handshake gets another.
func (t ServerTLS) Config(log *slog.Logger, protocols ...string) (*tls.Config, error) {
	if !t.On() {
		return nil, nil
	}
	read := func() (*tls.Config, error) {
		pair, err := TLS{CertFile: t.CertFile, KeyFile: t.KeyFile}.certificate()
		if err != nil {
			return nil, err
		}
		config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*pair}, NextProtos: slices.Clone(protocols)}
		if t.ClientCAFile != "" {
			config.ClientAuth = tls.RequireAndVerifyClientCert
			config.ClientCAs, err = readAuthorities("client_ca_file", t.ClientCAFile)
		}
		return config, err
	}
	current, err := read()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	readAt, failing := time.Now(), false
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) >= rereadAfter {
			renewed, err := read()
			if err == nil {
				current = renewed
			} else if !failing { // One of the files may still be being replaced.
				log.Warn("cannot read the TLS files again, so the last certificate stays in use", "error", err)
			}
			readAt, failing = time.Now(), err != nil
		}
		return current, nil
	}}, nil
}
