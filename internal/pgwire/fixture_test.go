package pgwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"go.uber.org/goleak"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/query"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a server on a socket, with the empty tables orders and secrets.
type fixture struct {
	testing.TB
	query.Tables

	server *Server

	mu    sync.Mutex
	views map[string]*table.View
	// moreShards is how many shards each table has beyond its first, all with the same view.
	moreShards int
	// opened, if it is set, hears of a query that opens a table.
	opened chan<- struct{}
}

func newFixture(t testing.TB, o Options, accounts ...access.Account) *fixture {
	f := &fixture{TB: t, views: map[string]*table.View{}}
	f.setTable("orders", record.Field("id", record.Long), record.Field("total", &arrow.Decimal128Type{Precision: 10, Scale: 2}))
	f.setTable("secrets", record.Field("pin", record.Long))
	o.Engine, o.Log = query.New(f, query.Options{MemoryBytes: 256 << 20}), slog.New(slog.DiscardHandler)
	t.Cleanup(o.Engine.Close)
	var err error
	o.Users, err = access.NewDirectory(accounts)
	f.must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	f.server = Serve(listener, o)
	t.Cleanup(func() { _ = f.server.Close() })
	return f
}

// setTable makes the first column the key.
func (f *fixture) setTable(name string, fields ...arrow.Field) {
	for i := range fields {
		fields[i] = record.WithFieldID(fields[i], i+1)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.views[name] = &table.View{Schema: arrow.NewSchema(fields, nil), Key: fields[:1]}
}

func (f *fixture) Names(context.Context) ([]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.views)), nil
}

func (f *fixture) Shards(context.Context, string) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return 1 + f.moreShards, nil
}

func (f *fixture) View(_ context.Context, name string, _ int) (*table.View, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case f.opened <- struct{}{}:
	default:
	}
	return f.views[name], nil
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) dial(settings string) (*pgx.Conn, error) {
	conn, err := pgx.Connect(f.Context(), fmt.Sprintf("host=127.0.0.1 port=%d user=anyone sslmode=prefer %s", f.server.Addr().(*net.TCPAddr).Port, settings))
	if err == nil {
		f.Cleanup(func() { _ = conn.Close(context.Background()) })
	}
	return conn, err
}

type client struct {
	*fixture
	*pgx.Conn
}

func (f *fixture) connect(settings string) client {
	f.Helper()
	conn, err := f.dial(settings)
	f.must(err)
	return client{f, conn}
}

func state(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return fmt.Sprint(err)
}

// expect runs a simple query, and compares the last result: its SQLSTATE, its rows as "a|b;c|d", or else its tag.
func (c client) expect(sql, want string) {
	c.Helper()
	results, err := c.PgConn().Exec(c.Context(), sql).ReadAll()
	got := state(err)
	if err == nil {
		last := results[len(results)-1]
		var rows []string
		for _, row := range last.Rows {
			rows = append(rows, strings.ReplaceAll(strings.Trim(fmt.Sprintf("%q", row), `[]"`), `" "`, "|"))
		}
		got = cmp.Or(strings.Join(rows, ";"), last.CommandTag.String())
	}
	if got != want {
		c.Errorf("%.200s\n got %s (%v)\nwant %s", sql, got, err, want)
	}
}

// exchange sends messages, and compares the answers up to the next ReadyForQuery or the end of the connection.
func (c client) exchange(want string, messages ...pgproto3.FrontendMessage) {
	c.Helper()
	frontend := c.PgConn().Frontend()
	for _, m := range messages {
		frontend.Send(m)
	}
	c.must(frontend.Flush())
	if got := transcribe(frontend); got != want {
		c.Errorf("\n got %s\nwant %s", got, want)
	}
}

func transcribe(frontend *pgproto3.Frontend) string {
	var got []string
	for {
		message, err := frontend.Receive()
		if err != nil {
			return strings.Join(append(got, "closed"), " ")
		}
		switch m := message.(type) {
		case *pgproto3.ReadyForQuery:
			return strings.Join(append(got, string(m.TxStatus)), " ")
		case *pgproto3.ErrorResponse:
			got = append(got, m.Code)
		case *pgproto3.DataRow:
			got = append(got, fmt.Sprintf("%s", m.Values))
		case *pgproto3.CommandComplete:
			got = append(got, string(m.CommandTag))
		case *pgproto3.ParameterDescription:
			got = append(got, fmt.Sprint(m.ParameterOIDs))
		case *pgproto3.ParameterStatus, *pgproto3.BackendKeyData:
		default:
			got = append(got, strings.TrimPrefix(fmt.Sprintf("%T", m), "*pgproto3."))
		}
	}
}
