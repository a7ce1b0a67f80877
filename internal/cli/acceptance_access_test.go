package cli_test

import (
	"fmt"
	"io"
	"io/fs"
	neturl "net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tarnstream/tarn/internal/cli"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/sandbox"
	"github.com/tarnstream/tarn/internal/secure/securetest"
)

// TestUsersAndTLS sets variables, and so does not run beside the other tests.
func TestUsersAndTLS(t *testing.T) {
	const password, token = "hunter2 of ana", "hunter2-of-the-admin"
	dir := t.TempDir()
	s := &site{t: t, dataDir: filepath.Join(dir, "data"), configPath: filepath.Join(dir, "tarn.yaml")}
	var err error
	s.broker, err = sandbox.NewBroker()
	s.must(err)
	t.Cleanup(s.broker.Close)
	for _, topic := range []string{"orders", "salaries"} {
		s.createTopic(topic, 1)
		s.send(topic, 0, `{"id": 1}`)
	}
	var verifier strings.Builder
	if status := cli.Main(t.Context(), []string{"password"}, strings.NewReader(password+"\r\n"), &verifier, io.Discard); status != 0 {
		t.Fatalf("password: exit status %d", status)
	}
	cert, _ := securetest.Certificate(t, dir, "127.0.0.1")
	clientCert, clientKey := securetest.Certificate(t, dir, "client")
	s.must(os.WriteFile(s.configPath, fmt.Appendf(nil, `
data_dir: data
http: {listen: "127.0.0.1:0"}
postgres: {listen: "127.0.0.1:0"}
tls: {cert_file: 127.0.0.1.crt, key_file: 127.0.0.1.key, client_ca_file: client.crt}
log: {level: debug}
kafka: {brokers: [%q]}
pipelines: [{name: main, source: {kafka: {topics: [orders, salaries]}}}]
users:
  - {name: root, role: admin, token: "${ROOT_TOKEN}"}
  - name: ana
    tables: [ord*]
    password: %s`, s.broker.Addr(), &verifier), 0o600))
	t.Setenv("ROOT_TOKEN", token)
	validated, err := s.tarn("validate")
	s.must(err)
	stop := s.start()

	// The owner needs neither credentials nor the node's variables.
	s.must(os.Unsetenv("ROOT_TOKEN"))
	s.awaitAnswer("SELECT count(*) AS n FROM orders, salaries", `[{"n": 1}]`)
	if info, err := os.Stat(filepath.Join(s.dataDir, "owner.json")); err != nil || info.Mode() != 0o600 {
		t.Errorf("owner.json: %v, %v", info, err)
	}

	url, err := node.Find(t.Context(), s.dataDir)
	s.must(err)
	expect := func(want, server string, args ...string) string {
		t.Helper()
		out, err := runToEnd(t, append(args, "--server", server)...)
		got := strings.Replace(fmt.Sprintf("%s (%v)", out, err), strconv.Quote(server), "", 1) // runToEnd quotes the arguments.
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s, want %q", args, got, want)
		}
		return got
	}
	expect("write https://", strings.Replace(url, "https", "http", 1), "tables")
	expect("--ca-file", url, "tables")
	expect("no answer", url, "tables", "--ca-file", string(cert))
	t.Setenv("TARN_CA_FILE", string(cert))
	t.Setenv("TARN_CERT_FILE", string(clientCert))
	t.Setenv("TARN_KEY_FILE", string(clientKey))
	expect("this node has users", url, "sql", "SELECT 1")
	expect("is wrong", strings.Replace(url, "//", "//ana:hunter2@", 1), "tables")
	expect("salaries", strings.Replace(url, "//", "//root:"+token+"@", 1), "tables")

	t.Setenv("TARN_USER", "ana")
	expect("exit status 2", url, "tables")
	t.Setenv("TARN_PASSWORD", password)
	for _, args := range [][]string{{"tables"}, {"status"}} {
		if got := expect("orders", url, args...); strings.Contains(got, "salaries") {
			t.Errorf("%q shows a reader %s", args, got)
		}
	}
	expect("42", url, "sql", "SELECT id + 41 FROM orders")
	expect("exit status 1", url, "sql", "SELECT id FROM salaries")
	for _, args := range [][]string{{"pause"}, {"verify"}, {"errors", "list"}} {
		expect("user ana may not call", url, args...)
	}
	t.Setenv("TARN_TOKEN", token)
	expect("(<nil>)", url, "commit")

	address := regexp.MustCompile(`PostgreSQL clients" address=(\S+)`).FindStringSubmatch(s.log.String())[1]
	secured := fmt.Sprintf("sslmode=verify-full&sslrootcert=%s&sslcert=%s&sslkey=%s", cert, clientCert, clientKey)
	for _, c := range []struct{ user, secret, options, table, want string }{
		{"ana", password, secured, "orders", "42 <nil>"},
		{"root", token, secured, "salaries", "42 <nil>"},
		{"ana", password, secured, "salaries", "SQLSTATE 42P01"},
		{"ana", token, secured, "orders", "SQLSTATE 28P01"},
		{"nobody", password, secured, "orders", "SQLSTATE 28P01"},
		{"ana", password, "sslmode=disable", "orders", "only TLS"},
		{"ana", password, "sslmode=verify-full&sslrootcert=" + string(cert), "orders", "failed to connect"},
	} {
		var n int64
		conn, err := pgx.Connect(t.Context(), fmt.Sprintf("postgres://%s@%s/tarn?%s", neturl.UserPassword(c.user, c.secret), address, c.options))
		if err == nil {
			err = conn.QueryRow(t.Context(), "SELECT id + 41 FROM "+c.table).Scan(&n)
			_ = conn.Close(t.Context())
		}
		if got := fmt.Sprint(n, err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}

	written := string(validated) + s.log.String()
	s.must(filepath.WalkDir(s.dataDir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // Directories, and files that have just gone, hold nothing.
		written += string(content)
		return nil
	}))
	if strings.Contains(written, "hunter2") || strings.Contains(written, strings.TrimSpace(verifier.String())) {
		t.Error("a secret is in the log, the data directory or the output of validate")
	}
	stop()
	if _, err := os.Stat(filepath.Join(s.dataDir, "owner.json")); err == nil {
		t.Error("owner.json outlives the node")
	}
}

func TestNoPortOpensBeyondLoopbackWithoutUsers(t *testing.T) {
	s := newSite(t, "source: {kafka: {topics: [t]}}")
	refused := func(_ []byte, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "exit status 2") || !strings.Contains(err.Error(), "beyond loopback") {
			t.Errorf("got %v", err)
		}
	}
	for _, address := range []string{"0.0.0.0:0", ":0", "node.invalid:0"} {
		refused(s.tarn("run", "--listen", address))
	}
	refused(runToEnd(t, "demo", "--listen", ":0"))
	text, err := os.ReadFile(s.configPath)
	s.must(err)
	s.must(os.WriteFile(s.configPath, append(text, `postgres: {listen: ":0"}`...), 0o600))
	refused(s.tarn("run"))
	refused(s.tarn("validate"))
}
