package sql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/tarnstream/tarn/internal/failure"
)

type mysqlServer struct {
	addr      string
	connector driver.Connector
}

func newMySQL(s Settings, u *url.URL) (_ database, err error) {
	switch {
	case u.RawQuery != "":
		return nil, errors.New("a MySQL url takes no parameters; for TLS set tls")
	case u.Hostname() == "" || u.User.Username() == "":
		return nil, errors.New("url needs a user and a host, as in mysql://USER@HOST:PORT/DATABASE")
	}
	config := mysql.NewConfig()
	password, _ := u.User.Password()
	config.User, config.Passwd = u.User.Username(), cmp.Or(s.Password, password)
	config.Net, config.Addr, config.DBName = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306")), strings.TrimPrefix(u.Path, "/")
	config.Logger = &mysql.NopLogger{}
	if config.TLS, err = s.TLS.Config(); err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	if config.TLS == nil {
		config.TLSConfig = "preferred" // As MySQL's own client does.
	}
	connector, err := mysql.NewConnector(config)
	return mysqlServer{config.Addr, connector}, err
}

func (m mysqlServer) String() string                              { return "MySQL at " + m.addr }
func (mysqlServer) quote(name string) string                      { return backQuote(name) }
func (mysqlServer) placeholder(int) string                        { return "?" }
func (mysqlServer) literal(c column, text string) ([]byte, error) { return serverLiteral(c, text) }

func backQuote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (m mysqlServer) connect(ctx context.Context) (session, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := m.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	s := &mysqlSession{driverConn{conn: conn, appendCell: appendMySQLCell, argument: func(cell []byte) driver.Value { return string(cell) }}}
	// The server must wait while the table is slow to take rows, and must take back a zero date that it has sent.
	err = s.exec(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
		`SET time_zone = '+00:00', net_write_timeout = 3600, sql_select_limit = 18446744073709551615, sql_mode = CONCAT(
			REPLACE(REPLACE(REPLACE(@@sql_mode, 'TRADITIONAL', ''), 'NO_ZERO_DATE', ''), 'NO_ZERO_IN_DATE', ''), ',ALLOW_INVALID_DATES')`)
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// passingMySQLErrors are those of resources, shutdowns, the network, locks, and statements that were killed or overtaken.
var passingMySQLErrors = []uint16{
	1021, 1037, 1040, 1041, 1043, 1047, 1053, 1114, 1135, 1152, 1154, 1156, 1157, 1158, 1159, 1160, 1161, 1203, 1205, 1213, 1226,
	1317, 1412, 1461, 1615, 1927, 1969, 3024, 3032, 3168, 3169, 4031,
}

func (mysqlServer) classify(err error) error {
	e, answered := errors.AsType[*mysql.MySQLError](err)
	switch {
	case refusesTLS(err) || errors.Is(err, mysql.ErrNoTLS):
		return failure.Fatalf("%w; check source.sql.tls", err)
	case errors.Is(err, mysql.ErrCleartextPassword) || errors.Is(err, mysql.ErrOldPassword) || errors.Is(err, mysql.ErrUnknownPlugin):
		return failure.Fatalf("the user logs in by a method that tarn lacks; give it caching_sha2_password or mysql_native_password")
	case !answered || slices.Contains(passingMySQLErrors, e.Number):
		return failure.Retriablef("%w", err)
	}
	switch e.Number {
	case 1044, 1045, 1046, 1049, 1130, 1698, 1820, 1862, 3118:
		return failure.Fatalf("%w; check the user, password and database in source.sql", e)
	case 1142, 1143:
		return failure.Fatalf("%w; check the table's name, and grant the user SELECT on it", e)
	case 1038:
		return failure.Fatalf("%w; index the polled column", e)
	}
	return failure.Fatalf("%w; correct source.sql.table or source.sql.query", e)
}

type mysqlSession struct{ driverConn }

func (s *mysqlSession) begin(ctx context.Context) error {
	return s.exec(ctx, "START TRANSACTION READ ONLY")
}

func (s *mysqlSession) end(ctx context.Context) error { return s.exec(ctx, "ROLLBACK") }

// close does not finish the statement, which would read all its rows. Nothing was written, so no error matters.
func (s *mysqlSession) close() { _ = s.conn.Close() }

func (s *mysqlSession) describe(ctx context.Context, from string, table []string) (rel relation, err error) {
	declared := map[string]string{}
	if table != nil {
		name := qualified(backQuote, table)
		columns, err := collect(ctx, s, "SHOW COLUMNS FROM "+name)
		if err != nil {
			return rel, err
		}
		for _, row := range columns {
			declared[row[0]] = row[1]
		}
		keys, err := collect(ctx, s, "SHOW KEYS FROM "+name)
		if err != nil {
			return rel, err
		}
		for _, row := range keys {
			if index, column := row[2], row[4]; index == "PRIMARY" {
				rel.key, rel.unique = append(rel.key, column), true
			}
		}
	}
	var all []string
	rel.columns, err = s.columns(ctx, from, func(i int, name, typeName string) column {
		precision, scale, _ := s.rows.(driver.RowsColumnTypePrecisionScale).ColumnTypePrecisionScale(i)
		// The driver allows for a sign, so it is a digit short if the decimal is unsigned, as one in a query may be.
		if d, ok := declared[name]; !ok || strings.Contains(d, "unsigned") {
			precision++
		}
		c := mysqlColumn(typeName, declared[name], precision, scale)
		c.name, c.ref = name, "t."+backQuote(name)
		c.selected, all = c.ref, append(all, "CAST("+c.ref+" AS BINARY)")
		return c
	})
	// Sorting by the columns themselves would not tell a from A, and long ones overflow the sort buffer.
	rel.tiebreak = "CRC32(CONCAT_WS(',', " + strings.Join(all, ", ") + "))"
	return rel, err
}
