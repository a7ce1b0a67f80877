//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/prometheus/client_golang/prometheus"
)

// pulsarServer is a standalone broker, which clients reach through a wire that can be cut.
type pulsarServer struct {
	url, adminURL string
	wire          *wire
}

func startPulsar(t *testing.T) *pulsarServer {
	addrs, err := freeAddrs(3)
	must(t, err)
	port := func(i int) string { return addrs[i][strings.LastIndexByte(addrs[i], ':')+1:] }
	dir, w := t.TempDir(), newWire(t, addrs[0])
	template, err := os.ReadFile("pulsar/standalone.conf")
	must(t, err)
	values := map[string]string{"BROKER_PORT": port(0), "WEB_PORT": port(1), "PROXY": w.addr}
	conf := filepath.Join(dir, "standalone.conf")
	must(t, os.WriteFile(conf, []byte(os.Expand(string(template), func(name string) string { return values[name] })), 0o600))
	args := []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", filepath.Join(installed(t, "pulsar/lib"), "*")}
	for _, open := range []string{"java.base/java.io", "java.base/java.nio", "java.base/sun.net", "java.base/jdk.internal.misc", "java.base/java.util.zip", "java.management/sun.management"} {
		args = append(args, "--add-opens", open+"=ALL-UNNAMED")
	}
	cmd := command("java", append(args, "org.apache.pulsar.PulsarStandaloneStarter", "-c", conf, "-nfw", "-nss",
		"--bookkeeper-port", port(2), "--bookkeeper-dir", filepath.Join(dir, "bookie"), "--metadata-dir", filepath.Join(dir, "metadata"))...)
	cmd.Dir = dir
	server, err := startCommand(filepath.Join(dir, "pulsar.log"), cmd)
	must(t, err)
	t.Cleanup(server.kill)
	p := &pulsarServer{url: "pulsar://" + w.addr, adminURL: "http://" + addrs[1] + "/admin/v2/persistent/public/default/", wire: w}
	must(t, server.await(func() error { _, err := p.admin(t.Context(), http.MethodPut, "ready", ""); return err }))
	return p
}

func (p *pulsarServer) admin(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, p.adminURL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// produce sends messages through a client of its own, and returns when the broker has them.
func (p *pulsarServer) produce(t *testing.T, options pulsar.ProducerOptions, messages ...*pulsar.ProducerMessage) {
	t.Helper()
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: p.url, Logger: pulsarlog.DefaultNopLogger(), MetricsRegisterer: prometheus.NewRegistry()})
	must(t, err)
	defer client.Close()
	options.BatchingMaxPublishDelay = time.Hour // The flush makes the batch.
	producer, err := client.CreateProducer(options)
	must(t, err)
	results := make(chan error, len(messages))
	for _, m := range messages {
		producer.SendAsync(t.Context(), m, func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { results <- err })
	}
	must(t, producer.FlushWithCtx(t.Context()))
	for range messages {
		must(t, <-results)
	}
}

// wire passes TCP connections on to an address.
type wire struct {
	addr string

	mu    sync.Mutex
	isCut bool
	open  []net.Conn
}

func newWire(t *testing.T, to string) *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	w := &wire{addr: listener.Addr().String()}
	t.Cleanup(func() { _ = listener.Close(); w.setCut(true) })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			w.join(near, to)
		}
	}()
	return w
}

func (w *wire) join(near net.Conn, to string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isCut {
		if far, err := net.Dial("tcp", to); err == nil {
			w.open = append(w.open, near, far)
			go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
			go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
			return
		}
	}
	_ = near.Close()
}

func (w *wire) setCut(cut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.open {
		_ = conn.Close()
	}
	w.isCut, w.open = cut, nil
}
