//go:build e2e

package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tarnstream/tarn/internal/sandbox"
)

const nobody = 65534

// installed returns where install.sh has put something.
func installed(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.EvalSymlinks(filepath.Join(cacheDir, name))
	must(t, err)
	return path
}

// postgres is a server with an empty database, shop.
type postgres struct {
	t          *testing.T
	bin, dir   string
	host, port string
	as         []string // The command that runs another as the server's user.
	server     *process
}

func startPostgres(t *testing.T) *postgres {
	// Another user cannot enter t.TempDir.
	dir, err := os.MkdirTemp("", "tarn-postgres-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	addrs, err := freeAddrs(1)
	must(t, err)
	db := &postgres{t: t, bin: installed(t, "postgres"), dir: dir}
	db.host, db.port, err = net.SplitHostPort(addrs[0])
	must(t, err)

	db.as = []string{"env"}
	if os.Geteuid() == 0 { // PostgreSQL refuses root.
		must(t, os.Chown(dir, nobody, nobody))
		id := strconv.Itoa(nobody)
		db.as = []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "--pdeathsig", "keep"}
	}
	_, err = output(db.as[0], slices.Concat(db.as[1:], []string{filepath.Join(db.bin, "initdb"), "-D", filepath.Join(dir, "data"), "-U", "postgres",
		"--no-sync", "--no-locale", "-E", "UTF8", "--auth-local=trust", "--auth-host=scram-sha-256"})...)
	must(t, err)
	db.start()
	_, err = db.psql("-d", "postgres", "-c", "CREATE DATABASE shop")
	must(t, err)
	return db
}

func (db *postgres) start() {
	server, err := start(filepath.Join(db.t.TempDir(), "postgres.log"), db.as[0], slices.Concat(db.as[1:], []string{filepath.Join(db.bin, "postgres"),
		"-D", filepath.Join(db.dir, "data"), "-h", db.host, "-p", db.port, "-k", db.dir, "-F",
		"-c", "wal_level=logical", "-c", "deadlock_timeout=50ms", "-c", "timezone=UTC"})...)
	must(db.t, err)
	db.server = server
	db.t.Cleanup(db.stop)
	must(db.t, server.await(func() error {
		_, err := db.psql("-d", "postgres", "-c", "SELECT")
		return err
	}))
}

// stop ends the server without a checkpoint.
func (db *postgres) stop() {
	_ = db.server.cmd.Process.Signal(syscall.SIGQUIT) // Unlike a kill, this frees its shared memory.
	<-db.server.ended
}

func (db *postgres) psql(args ...string) ([]byte, error) {
	common := []string{"-XqAt", "-v", "ON_ERROR_STOP=1", "-h", db.dir, "-p", db.port, "-U", "postgres", "-d", "shop"}
	return output(filepath.Join(db.bin, "psql"), append(common, args...)...)
}

// sql runs statements as one transaction, and returns what they print.
func (db *postgres) sql(statements string) string {
	db.t.Helper()
	out, err := db.psql("-c", statements)
	must(db.t, err)
	return strings.TrimSpace(string(out))
}

// table returns what a table holds now.
func (db *postgres) table(name string, key []string, columns map[string]sandbox.Kind) sandbox.Table {
	db.t.Helper()
	var selected []string
	for column, kind := range columns {
		switch kind {
		case sandbox.Decimal:
			column += "::text"
		case sandbox.Bytes:
			column = `translate(encode(` + column + `, 'base64'), E'\n', '') AS ` + column
		}
		selected = append(selected, column)
	}
	rows, err := sandbox.ParseRows([]byte(db.sql("SELECT json_agg(r) FROM (SELECT " + strings.Join(selected, ", ") + " FROM " + name + ") r")))
	must(db.t, err)
	return sandbox.Table{Topic: "shop.public." + name, Key: key, Columns: columns, Rows: rows}
}
