package secure

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"
)

// ownerName is the server name by which a node's owner asks for the run's own certificate.
const ownerName = "owner.tarn.invalid"

// AdmitOwner makes a certificate and key for one run, and returns them as PEM with a
// configuration that is server's, except to a client of OwnerConfig. To that client it shows
// this certificate, and asks for it back. So the owner needs no authority, name or
// certificate of their own, and a renewal does not lock them out as a pinned fingerprint would.
func AdmitOwner(server *tls.Config) (*tls.Config, string, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, "", err
	}
	template := &x509.Certificate{DNSNames: []string{ownerName}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, "", err
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, "", err
	}
	identity := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	own, err := OwnerConfig(identity)
	if err != nil {
		return nil, "", err
	}
	own.ClientAuth, own.ClientCAs = tls.RequireAndVerifyClientCert, own.RootCAs
	own.SessionTicketsDisabled = true // A session of one configuration must not resume under the other.
	both := server.Clone()
	both.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName == ownerName {
			return own, nil
		}
		return server.GetConfigForClient(hello)
	}
	return both, identity, nil
}

// OwnerConfig returns the client's side of AdmitOwner.
func OwnerConfig(identity string) (*tls.Config, error) {
	pair, err := tls.X509KeyPair([]byte(identity), []byte(identity))
	if err != nil {
		return nil, fmt.Errorf("the owner's certificate: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	return &tls.Config{MinVersion: tls.VersionTLS13, ServerName: ownerName, RootCAs: roots, Certificates: []tls.Certificate{pair}}, nil
}
