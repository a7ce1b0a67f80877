package catalog

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/iceberg"
	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/secure"
)

const (
	maxConnections = 8
	// stepsPerCall turns the timeout into the limit of a call, which waits its turn and moves metadata files too.
	stepsPerCall = 4
)

func newSQLite(ctx context.Context, dataDir, name string, namespace icetable.Identifier, files store.Store, looking bool) (_ *pointers, err error) {
	p := &pointers{files: files, refusal: func(error) error { return nil }, turn: make(chan struct{}, 1)}
	if looking {
		p.connected, p.close, err = iceberg.ReadSQLite(dataDir, name)
	} else {
		p.connected, p.close, err = iceberg.OpenSQLite(ctx, dataDir, name, namespace)
	}
	return p, err
}

func newPostgres(s Settings, files store.Store, looking bool) (*pointers, error) {
	config, err := pgx.ParseConfig(s.URI)
	if err != nil {
		return nil, errors.New("catalog.uri is not a PostgreSQL address that can be used; see tarn validate")
	}
	timeout := time.Duration(s.Timeout)
	config.ConnectTimeout, config.Tracer = cmp.Or(config.ConnectTimeout, timeout), statementLimit(timeout)
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // Values come written into the statements, so none is worth preparing.
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "tarn")
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		// A process that freezes in a commit would otherwise keep its successor from the table's row for good.
		_, err := conn.Exec(ctx, "SET idle_in_transaction_session_timeout = "+strconv.FormatInt(timeout.Milliseconds(), 10))
		return err
	}))
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	db.SetConnMaxLifetime(5 * time.Minute) // So that they leave a primary which has become a standby.

	connect := func(ctx context.Context) (icecatalog.Catalog, error) {
		// Asked first, since CREATE TABLE IF NOT EXISTS needs the right to create even if it does.
		exist := func() (yes bool, err error) {
			err = db.QueryRowContext(ctx, "SELECT to_regclass('iceberg_tables') IS NOT NULL AND to_regclass('iceberg_namespace_properties') IS NOT NULL").Scan(&yes)
			return yes, err
		}
		var c *sqlcatalog.Catalog
		var createErr error
		for range 3 { // Of two processes that create a table at once one fails, and there are two tables.
			found, err := exist()
			if err != nil {
				return nil, err
			}
			if !found && looking {
				return nil, mayCreate(ctx, db)
			}
			if c, createErr = sqlcatalog.NewCatalog(s.Name, db, sqlcatalog.Postgres, ice.Properties{"init_catalog_tables": strconv.FormatBool(!found)}); createErr == nil {
				return c, nil
			}
		}
		return nil, createErr
	}
	about := fmt.Sprintf("PostgreSQL at %s:%d", config.Host, config.Port)
	return &pointers{
		files: files, connect: connect, refusal: func(err error) error { return postgresRefusal(about, err) },
		close: db.Close, limit: stepsPerCall * timeout, turn: make(chan struct{}, 1),
	}, nil
}

// mayCreate returns errUnmade if the user could create the catalog's tables, and else why not.
func mayCreate(ctx context.Context, db *sql.DB) error {
	var may bool
	if err := db.QueryRowContext(ctx, "SELECT coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)").Scan(&may); err != nil {
		return err
	} else if !may {
		return failure.Fatalf("the database lacks the tables iceberg_tables and iceberg_namespace_properties, and the user may not create them; grant it CREATE on its schema")
	}
	return errUnmade
}

func postgresRefusal(about string, err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch {
		case strings.HasPrefix(e.Code, "28"), e.Code == "3D000", e.Code == "3F000":
			return failure.Fatalf("%s answered: %s; check the user, password and database in catalog.uri", about, e.Message)
		case e.Code == "42501":
			return failure.Fatalf("%s answered: %s; let the user create, or else read and write, the tables iceberg_tables and iceberg_namespace_properties", about, e.Message)
		}
		return nil
	}
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		// With sslmode=prefer it goes on without TLS, and then that attempt's error comes last.
		if untrusted || secure.RefusesCertificate(err) || strings.HasSuffix(err.Error(), "server refused TLS connection") {
			return failure.Fatalf("%w; check sslmode and sslrootcert in catalog.uri", err)
		}
	}
	return nil
}

// statementLimit gives each statement a deadline, since iceberg-go runs some without one. A tracer is the driver's only hook for that.
type statementLimit time.Duration

type cancelKey struct{}

func (l statementLimit) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(l))
	return context.WithValue(ctx, cancelKey{}, cancel)
}

func (statementLimit) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	ctx.Value(cancelKey{}).(context.CancelFunc)()
}
