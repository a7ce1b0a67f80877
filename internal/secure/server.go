package secure

import (
	"crypto/tls"
	"errors"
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
func (t ServerTLS) Config(protocols ...string) (*tls.Config, error) {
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
	readAt := time.Now()
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) >= rereadAfter {
			readAt = time.Now()
			if renewed, err := read(); err == nil { // Else one of the files is still being replaced.
				current = renewed
			}
		}
		return current, nil
	}}, nil
}
