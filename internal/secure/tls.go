// Package secure turns the TLS settings of a connection into a configuration.
//
// A server's certificate is verified unless the settings say otherwise, and no
// error shows what a key file holds.
package secure

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/tarnstream/tarn/internal/unit"
)

// TLS is the client's side of a TLS connection. Any key that is set turns TLS on.
type TLS struct {
	// Enabled turns TLS on with the certificates that this machine trusts.
	Enabled bool `yaml:"enabled"`
	// CAFile holds the certificates to trust in place of the machine's.
	CAFile unit.Path `yaml:"ca_file"`
	// CertFile and KeyFile identify the client. They may be one file.
	CertFile unit.Path `yaml:"cert_file"`
	KeyFile  unit.Path `yaml:"key_file"`
	// ServerName is the name to expect in the server's certificate, if not the address's.
	ServerName         string `yaml:"server_name"`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify"`
}

// Validate reads the files, and refuses what Config would.
func (t TLS) Validate() error {
	_, err := t.Config()
	return err
}

// Config returns a new configuration, or nil if nothing is set.
func (t TLS) Config() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName, InsecureSkipVerify: t.InsecureSkipVerify}
	if t.CAFile != "" {
		var err error
		if config.RootCAs, err = readAuthorities("ca_file", t.CAFile); err != nil {
			return nil, err
		}
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return config, nil
	}
	first, err := t.certificate()
	if err != nil {
		return nil, err
	}
	// Certificates are renewed in place, so each handshake reads them again.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if renewed, err := t.certificate(); err == nil {
			return renewed, nil
		}
		return first, nil // One of the two files is still being replaced.
	}
	return config, nil
}

func (t TLS) certificate() (*tls.Certificate, error) {
	if t.CertFile == "" || t.KeyFile == "" {
		return nil, errors.New("tls.cert_file and tls.key_file go together; set both, to the same file if it holds both")
	}
	cert, err := readPEM("cert_file", t.CertFile)
	if err != nil {
		return nil, err
	}
	key, err := readPEM("key_file", t.KeyFile)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(key, []byte("BEGIN ENCRYPTED")) || bytes.Contains(key, []byte("4,ENCRYPTED")) {
		return nil, fmt.Errorf("tls.key_file: %s has a passphrase; remove it with `openssl pkey`", t.KeyFile)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("tls.cert_file %s and tls.key_file %s are not a certificate and its key: %w", t.CertFile, t.KeyFile, err)
	}
	return &pair, nil
}

func readAuthorities(key string, path unit.Path) (*x509.CertPool, error) {
	text, err := readPEM(key, path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("tls.%s: %s holds no certificate; give the authority's certificate, not a key", key, path)
	}
	return pool, nil
}

func readPEM(key string, path unit.Path) ([]byte, error) {
	text, err := os.ReadFile(string(path))
	if err != nil {
		return nil, fmt.Errorf("tls.%s: %w", key, err)
	}
	if !bytes.Contains(text, []byte("-----BEGIN ")) {
		return nil, fmt.Errorf("tls.%s: %s is not PEM; convert a JKS, PKCS #12 or DER file with keytool or openssl", key, path)
	}
	return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")), nil
}
