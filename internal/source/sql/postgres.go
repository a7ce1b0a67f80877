package sql

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/secure"
)

// postgres is read in the text format, in which every type is exact and can be sent back.
type postgres struct{ config *pgconn.Config }

func newPostgres(s Settings) (database, error) {
	if s.TLS != (secure.TLS{}) {
		return nil, errors.New("tls is for MySQL; for PostgreSQL put sslmode, sslrootcert, sslcert and sslkey in url")
	}
	config, err := pgconn.ParseConfig(s.URL)
	if err != nil { // Its text holds the URL.
		return nil, errors.New("url is not a PostgreSQL address that can be used; check its port, its parameters and the files that they name")
	}
	config.Password, config.ConnectTimeout = cmp.Or(s.Password, config.Password), cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "tarn")
	config.RuntimeParams["client_encoding"] = "UTF8"
	return postgres{config}, nil
}

func (p postgres) String() string {
	return fmt.Sprintf("PostgreSQL at %s:%d", p.config.Host, p.config.Port)
}
func (postgres) quote(name string) string                      { return doubleQuote(name) }
func (postgres) placeholder(n int) string                      { return "$" + strconv.Itoa(n) }
func (postgres) literal(c column, text string) ([]byte, error) { return serverLiteral(c, text) }

func (p postgres) connect(ctx context.Context) (session, error) {
	conn, err := pgconn.ConnectConfig(ctx, p.config.Copy())
	if err != nil {
		return nil, err
	}
	return &postgresSession{conn: conn}, nil
}

func (postgres) classify(err error) error {
	e, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		// With sslmode=prefer it goes on without TLS, and then that attempt's error comes last.
		if refusesTLS(err) || strings.HasSuffix(err.Error(), "server refused TLS connection") {
			return failure.Fatalf("%w; check sslmode and sslrootcert in source.sql.url", err)
		}
		return failure.Retriablef("%w", err)
	}
	switch class := e.Code[:min(2, len(e.Code))]; {
	case e.Code == "08P01" && strings.Contains(e.Message, "bind message"):
		return failure.Fatalf("it has a parameter; leave that out, since tarn adds the condition on source.sql.column")
	// Connections, conflicts with recovery, resources, shutdowns and cancellations, I/O, old snapshots; locks; idle transactions.
	case slices.Contains([]string{"08", "40", "53", "57", "58", "72"}, class), e.Code == "55P03", e.Code == "25P03", e.Code == "25P04":
		return failure.Retriablef("%w", e)
	case class == "28" || class == "3D":
		return failure.Fatalf("%w; check the user, password and database in source.sql", e)
	case e.Code == "42501":
		return failure.Fatalf("%w; grant the user SELECT on it", e)
	case e.Code == "42P01":
		return failure.Fatalf("%w; correct source.sql.table, whose case counts, or source.sql.query", e)
	}
	return failure.Fatalf("%w; correct source.sql.table or source.sql.query", e)
}

func refusesTLS(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || secure.RefusesCertificate(err)
}

type postgresSession struct {
	conn   *pgconn.PgConn
	result *pgconn.ResultReader
}

// begin fixes how values are spelled, and that a table is scanned from its start by one process. It does so for the
// transaction alone, as a pooler may hand the connection to others.
func (s *postgresSession) begin(ctx context.Context) error {
	return s.conn.Exec(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
		SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; SET LOCAL TimeZone = 'UTC';
		SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex;
		SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0`).Close()
}

func (s *postgresSession) end(ctx context.Context) error { return s.conn.Exec(ctx, "ROLLBACK").Close() }

func (s *postgresSession) query(ctx context.Context, text string, args [][]byte) error {
	s.result = s.conn.ExecParams(ctx, text, args, nil, nil, nil)
	return nil
}

func (s *postgresSession) row() ([][]byte, error) {
	if s.result.NextRow() {
		return s.result.Values(), nil
	}
	_, err := s.result.Close()
	return nil, err
}

func (s *postgresSession) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.conn.Close(ctx) // Nothing was written, so no error matters.
}

func (s *postgresSession) describe(ctx context.Context, from string, table []string) (rel relation, _ error) {
	// Prepare would not lock the table, whose columns could then change before the rows are read.
	result := s.conn.ExecParams(ctx, "SELECT * FROM "+from+" LIMIT 0", nil, nil, nil, nil)
	fields := slices.Clone(result.FieldDescriptions())
	if _, err := result.Close(); err != nil {
		return rel, err
	}
	for _, f := range fields {
		c, err := s.column(ctx, f)
		if err != nil {
			return rel, err
		}
		rel.columns = append(rel.columns, c)
	}
	if rel.tiebreak = `ROW(t.*)::text COLLATE "C"`; table == nil {
		return rel, nil
	}
	found, err := collect(ctx, s, `SELECT c.relkind, c.relhassubclass, a.attname FROM pg_catalog.pg_class c
		LEFT JOIN pg_catalog.pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
		LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY (k.conkey)
		WHERE c.oid = $1::text::regclass ORDER BY array_position(k.conkey, a.attnum)`, []byte(qualified(doubleQuote, table)))
	for _, row := range found {
		kind, inherited, name := row[0], row[1] == "t", row[2]
		if name != "" {
			rel.key, rel.unique = append(rel.key, name), kind == "p" || !inherited
		}
		if kind == "r" && !inherited {
			rel.tiebreak = "t.ctid" // New rows mostly come last.
		}
	}
	return rel, err
}

func (s *postgresSession) column(ctx context.Context, f pgconn.FieldDescription) (column, error) {
	c, known := postgresScalar(f.DataTypeOID, f.TypeModifier)
	if !known {
		number := func(n uint32) []byte { return strconv.AppendUint(nil, uint64(n), 10) }
		found, err := collect(ctx, s, `SELECT a.typcategory, CASE WHEN e.typtype = 'd' THEN e.typbasetype ELSE e.oid END,
				(SELECT attndims FROM pg_catalog.pg_attribute WHERE attrelid = $2 AND attnum = $3)
			FROM pg_catalog.pg_type a LEFT JOIN pg_catalog.pg_type e ON e.typarray = a.oid AND e.typdelim = ',' WHERE a.oid = $1`,
			number(f.DataTypeOID), number(f.TableOID), strconv.AppendInt(nil, int64(int16(f.TableAttributeNumber)), 10))
		if err != nil {
			return c, err
		}
		for _, row := range found {
			if element, err := strconv.ParseUint(row[1], 10, 32); err == nil {
				dimensions, _ := strconv.Atoi(row[2]) // An expression has none.
				c, _ = postgresScalar(uint32(element), f.TypeModifier)
				c = postgresArray(c, max(dimensions, 1))
			} else if row[0] == "S" { // Such as citext.
				c.order, c.loose = byText, true
			}
		}
	}
	c.name, c.ref = f.Name, "t."+doubleQuote(f.Name)
	c.selected = c.ref + c.selected
	return c, nil
}
