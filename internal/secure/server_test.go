package secure

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/secure/securetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shake returns what either side has against the other.
func shake(server, client *tls.Config) error {
	near, far := net.Pipe()
	_ = near.SetDeadline(time.Now().Add(time.Minute)) // Both may be writing when one refuses. The time is the bubble's.
	served := make(chan error)
	go func() {
		err := tls.Server(far, server).Handshake()
		_ = far.Close()
		served <- err
	}()
	_, err := io.ReadAll(tls.Client(near, client))
	_ = near.Close()
	return errors.Join(err, <-served)
}

func TestARenewedCertificateIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		cert, key := securetest.Certificate(t, dir, "node")
		var log strings.Builder
		server := must(ServerTLS{CertFile: cert, KeyFile: key}.Config(slog.New(slog.NewTextHandler(&log, nil))))
		trustsOld := must(TLS{CAFile: cert, ServerName: "node"}.Config())

		if err := os.Truncate(string(key), 0); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			time.Sleep(rereadAfter)
			if err := shake(server, trustsOld); err != nil || strings.Count(log.String(), "WARN") != 1 {
				t.Errorf("halfway through a renewal: %v, and the log has %q", err, &log)
			}
		}
		securetest.Certificate(t, dir, "node")
		time.Sleep(rereadAfter)
		if err := shake(server, must(TLS{CAFile: cert, ServerName: "node"}.Config())); err != nil {
			t.Errorf("after a renewal: %v", err)
		}
		if shake(server, trustsOld) == nil {
			t.Error("the old certificate is still served")
		}
	})
}

func TestWhoGetsPastClientCertificates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		cert, key := securetest.Certificate(t, dir, "node")
		friend, friendKey := securetest.Certificate(t, dir, "friend")
		stranger, strangerKey := securetest.Certificate(t, dir, "stranger")
		public := must(ServerTLS{cert, key, friend}.Config(slog.Default()))
		server, identity, err := AdmitOwner(public)
		_, earlier, earlierErr := AdmitOwner(public)
		if err := errors.Join(err, earlierErr); err != nil {
			t.Fatal(err)
		}
		old := must(TLS{CAFile: cert, ServerName: "node", CertFile: friend, KeyFile: friendKey}.Config())
		old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
		for name, c := range map[string]struct {
			client   *tls.Config
			admitted bool
		}{
			"a friend":               {must(TLS{CAFile: cert, ServerName: "node", CertFile: friend, KeyFile: friendKey}.Config()), true},
			"the owner":              {must(OwnerConfig(identity)), true},
			"a stranger":             {must(TLS{CAFile: cert, ServerName: "node", CertFile: stranger, KeyFile: strangerKey}.Config()), false},
			"no certificate":         {must(TLS{CAFile: cert, ServerName: "node"}.Config()), false},
			"TLS 1.1":                {old, false},
			"an earlier run's owner": {must(OwnerConfig(earlier)), false},
			"the owner's name alone": {must(TLS{InsecureSkipVerify: true, ServerName: ownerName}.Config()), false},
		} {
			if err := shake(server, c.client); (err == nil) != c.admitted {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})
}

func TestServerFilesThatCannotWork(t *testing.T) {
	cert, key := securetest.Certificate(t, t.TempDir(), "node")
	_, otherKey := securetest.Certificate(t, t.TempDir(), "node")
	for settings, want := range map[ServerTLS]string{
		{ClientCAFile: cert}:  "go together",
		{cert, otherKey, ""}:  "are not a certificate and its key",
		{key, cert, ""}:       "are not a certificate and its key",
		{cert, key + "x", ""}: "tls.key_file: open",
		{cert, key, key}:      "tls.client_ca_file",
	} {
		if config, err := settings.Config(slog.Default()); config != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", settings, err, want)
		}
	}
}
