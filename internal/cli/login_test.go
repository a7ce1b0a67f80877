package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
)

func TestOwnerFollowsARestartedNode(t *testing.T) {
	t.Setenv("TARN_TOKEN", "")
	t.Setenv("TARN_USER", "")
	dir := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	lock, err := os.Create(filepath.Join(dir, "node.lock"))
	must(err)
	defer func() { _ = lock.Close() }()
	must(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	start := func(token string) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer "+token {
				w.WriteHeader(http.StatusUnauthorized)
			}
			_, _ = w.Write([]byte("{}"))
		}))
		must(errors.Join(
			os.WriteFile(filepath.Join(dir, "owner.json"), fmt.Appendf(nil, `{"token": %q}`, token), 0o600),
			os.WriteFile(filepath.Join(dir, "node.json"), fmt.Appendf(nil, `{"url": %q}`, server.URL), 0o600)))
		t.Cleanup(server.Close)
		return server
	}
	server := start("first")
	g, cmd := &globals{}, &cobra.Command{}
	g.bind(cmd)
	cmd.SetContext(t.Context())
	must(cmd.ParseFlags([]string{"--data-dir", dir}))
	client, done, err := g.connect(cmd)
	must(err)
	defer done()
	for _, token := range []string{"second", "third"} {
		_, err = client.Status(t.Context())
		must(err)
		server.Close()
		server = start(token)
	}
	_, err = client.Status(t.Context())
	must(err)
}
