//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/sandbox"
)

const kafkaPassword = "right-s3cret"

// secureKafka is a broker with a listener of each kind, and a topic "log" of three records.
type secureKafka struct {
	plaintext, sasl, mutual string
	// The broker trusts its own certificate, so one identity serves both sides.
	certificate, identity string
}

func startSecureKafka(t *testing.T) secureKafka {
	dir, lib := t.TempDir(), installed(t, "kafka/lib")
	addrs, err := freeAddrs(4)
	must(t, err)
	k := secureKafka{plaintext: addrs[0], sasl: addrs[1], mutual: addrs[2]}
	k.certificate, k.identity = writeIdentity(t, dir)
	properties := filepath.Join(dir, "server.properties")
	fillIn(t, properties, map[string]string{
		"BROKER": k.plaintext, "SASL": k.sasl, "MUTUAL": k.mutual, "CONTROLLER": addrs[3], "DATA": filepath.Join(dir, "kafka"),
		"CERTIFICATE": k.certificate, "IDENTITY": k.identity, "PASSWORD": kafkaPassword,
	}, "kafka/server.properties", "kafka/secure.properties")
	_, err = output("java", briefJava(lib, "kafka.tools.StorageTool", "format", "-t", "q1Sh-9_ISia_zwGINzRvyQ", "-c", properties,
		"--add-scram", "SCRAM-SHA-512=[name=tarn,password="+kafkaPassword+"]")...)
	must(t, err)
	broker, err := start(filepath.Join(dir, "kafka.log"), "java", briefJava(lib, "kafka.Kafka", properties)...)
	must(t, err)
	t.Cleanup(broker.kill)
	must(t, broker.await(func() error { return deleteTopics(k.plaintext) }))

	producer, err := sandbox.NewProducer(k.plaintext)
	must(t, err)
	defer producer.Close()
	must(t, producer.CreateTopic(t.Context(), "log", 1, nil))
	(&site{t: t, producer: producer}).sendNumbered(1, 4)
	return k
}

// writeIdentity writes a self-signed certificate for the loopback address, alone and with its key.
func writeIdentity(t *testing.T, dir string) (certificate, identity string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "tarn test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	certificate, identity = filepath.Join(dir, "certificate.pem"), filepath.Join(dir, "identity.pem")
	must(t, os.WriteFile(certificate, public, 0o600))
	must(t, os.WriteFile(identity, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), public...), 0o600))
	return certificate, identity
}

// unsignedToken is what Kafka's built-in validator takes.
func unsignedToken(life time.Duration) string {
	claims := fmt.Appendf(nil, `{"sub":"tarn","exp":%d}`, time.Now().Add(life).Unix())
	return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + base64.RawURLEncoding.EncodeToString(claims) + "."
}

func TestSecureKafka(t *testing.T) {
	t.Parallel()
	k := startSecureKafka(t)
	trust := fmt.Sprintf("tls: {ca_file: %q}", k.certificate)
	login := func(mechanism, password string) string {
		return fmt.Sprintf("sasl: {mechanism: %s, user: tarn, password: %s}", mechanism, password)
	}
	bearer := func(life time.Duration) string {
		return fmt.Sprintf("sasl: {mechanism: OAUTHBEARER, token: %s}", unsignedToken(life))
	}
	scram := login("SCRAM-SHA-512", kafkaPassword)
	for _, c := range []struct {
		name, broker, settings string
		advice                 string // What a failure must say.
		waits                  bool   // The failure looks like an outage.
	}{
		{name: "SCRAM over TLS", broker: k.sasl, settings: trust + ", " + scram},
		{name: "PLAIN", broker: k.sasl, settings: trust + ", " + login("PLAIN", kafkaPassword)},
		{name: "token", broker: k.sasl, settings: trust + ", " + bearer(time.Hour)},
		{name: "mutual TLS", broker: k.mutual, settings: fmt.Sprintf("tls: {ca_file: %q, cert_file: %[2]q, key_file: %[2]q}", k.certificate, k.identity)},
		{name: "wrong password", broker: k.sasl, settings: trust + ", " + login("SCRAM-SHA-512", "wrong-s3cret"), advice: "check kafka.sasl.user"},
		{name: "wrong mechanism", broker: k.sasl, settings: trust + ", " + login("SCRAM-SHA-256", kafkaPassword), advice: "set kafka.sasl.mechanism"},
		{name: "expired token", broker: k.sasl, settings: trust + ", " + bearer(-time.Hour), advice: "replace kafka.sasl.token"},
		{name: "untrusted broker", broker: k.sasl, settings: "tls: {enabled: true}, " + scram, advice: "set kafka.tls.ca_file"},
		{name: "no certificate", broker: k.mutual, settings: trust, advice: "set kafka.tls.cert_file"},
		{name: "no TLS", broker: k.sasl, settings: scram, advice: "that port expects TLS"},
		{name: "needless SASL", broker: k.plaintext, settings: scram, advice: "remove kafka.sasl"},
		{name: "no SASL", broker: k.sasl, settings: trust, advice: "set kafka.sasl", waits: true},
		{name: "needless TLS", broker: k.plaintext, settings: trust, advice: "remove kafka.tls", waits: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			s := &site{t: t, dir: dir, configPath: filepath.Join(dir, "tarn.yaml")}
			must(t, os.WriteFile(s.configPath, fmt.Appendf(nil, `
data_dir: %q
http: {listen: "127.0.0.1:0"}
kafka: {brokers: [%q], %s}
pipelines: [{name: main, source: {kafka: {topics: [log]}}}]
`, filepath.Join(dir, "data"), c.broker, c.settings), 0o600))
			if c.advice != "" {
				s.requireAdvice(c.advice, c.waits)
				return
			}
			must(t, s.launch("--once").wait())
			if got := strings.Fields(s.tarn("sql", "--format", "csv", "SELECT sum(n) FROM log")); got[1] != "6" {
				t.Errorf("the sum is %s, want 6", got[1])
			}
		})
	}
}

// requireAdvice requires a run to give advice and show no password and, unless it waits, to fail by itself.
func (s *site) requireAdvice(advice string, waits bool) {
	s.t.Helper()
	node := s.launch("--once")
	if !waits && node.wait() == nil {
		s.t.Fatal("the run succeeded")
	}
	must(s.t, node.await(func() error {
		log, err := os.ReadFile(node.logPath)
		if err == nil && (!strings.Contains(string(log), advice) || strings.Contains(string(log), "s3cret")) {
			return fmt.Errorf("the log must say %q, and show no password", advice)
		}
		return err
	}))
	if !waits && node.cmd.ProcessState.ExitCode() != 1 {
		s.t.Errorf("the run ended with %s, want status 1", node.cmd.ProcessState)
	}
}
