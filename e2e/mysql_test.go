//go:build e2e

package e2e

import (
	dbsql "database/sql"
	"net"
	"os"
	"path/filepath"
	"testing"

	_ "github.com/go-sql-driver/mysql"
)

// mysqlServer is a server whose root has no password.
type mysqlServer struct {
	t         *testing.T
	dir, addr string
	server    *process
}

func startMySQL(t *testing.T) *mysqlServer {
	dir, err := os.MkdirTemp("", "tarn-mysql-") // The path of a socket must be short.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	addrs, err := freeAddrs(1)
	must(t, err)
	db := &mysqlServer{t: t, dir: dir, addr: addrs[0]}
	_, err = output(installed(t, "mysqld"), db.flags("--initialize-insecure")...)
	must(t, err)
	db.start()
	return db
}

func (db *mysqlServer) flags(more ...string) []string {
	flags := []string{"--no-defaults", "--datadir=" + filepath.Join(db.dir, "data"), "--skip-log-bin", "--performance-schema=off", "--mysqlx=off",
		"--innodb-buffer-pool-size=32M", "--innodb-redo-log-capacity=16M", "--innodb-doublewrite=off", "--innodb-flush-log-at-trx-commit=2", "--innodb-flush-method=nosync"}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return append(flags, more...)
}

func (db *mysqlServer) start() {
	host, port, err := net.SplitHostPort(db.addr)
	must(db.t, err)
	db.server, err = start(filepath.Join(db.dir, "mysql.log"), installed(db.t, "mysqld"),
		db.flags("--bind-address="+host, "--port="+port, "--socket="+filepath.Join(db.dir, "socket"), "--default-time-zone=+05:30")...)
	must(db.t, err)
	db.t.Cleanup(db.server.kill)
	must(db.t, db.server.await(db.open("").Ping))
}

func (db *mysqlServer) stop() { db.server.kill() }

// open connects as root, with leave to write zero dates.
func (db *mysqlServer) open(database string) *dbsql.DB {
	pool, err := dbsql.Open("mysql", "root@tcp("+db.addr+")/"+database+"?multiStatements=true&sql_mode=%27%27")
	must(db.t, err)
	db.t.Cleanup(func() { _ = pool.Close() })
	return pool
}
