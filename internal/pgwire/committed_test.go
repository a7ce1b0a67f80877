package pgwire

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestAClientIsWarnedOfShardsThatAreNotFed(t *testing.T) {
	f := newFixture(t, Options{})
	f.mu.Lock()
	f.moreShards, f.views["orders"].Committed = 1, true
	f.mu.Unlock()
	config, err := pgconn.ParseConfig(fmt.Sprintf("host=127.0.0.1 port=%d user=anyone sslmode=disable", f.server.Addr().(*net.TCPAddr).Port))
	f.must(err)
	var notices []string
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { notices = append(notices, n.Severity+" "+n.Message) }
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	f.must(err)
	defer func() { _ = conn.Close(t.Context()) }()
	run := func(sql string) error { return conn.Exec(t.Context(), sql).Close() }

	f.must(run("SELECT * FROM secrets; SELECT * FROM orders"))
	if len(notices) != 1 || !strings.HasPrefix(notices[0], "WARNING no node is feeding shard orders/0, orders/1,") {
		t.Errorf("the notices are %q", notices)
	}
	f.must(run("SET requireFresh = true"))
	f.must(run("SELECT * FROM secrets"))
	if err := run("SELECT * FROM orders"); err == nil || !strings.Contains(err.Error(), "requireFresh: ") {
		t.Errorf("got %v", err)
	}
}
