package cli

import (
	"errors"
	"log/slog"
	"syscall"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/pgwire"
)

const demoPostgres = "127.0.0.1:5439"

// servePostgres opens the PostgreSQL port. The caller closes it before the node.
func servePostgres(n *node.Node, cfg config.Config, users *access.Directory, log *slog.Logger) (*pgwire.Server, error) {
	withTLS, err := cfg.Postgres.TLS.Config(log, pgwire.Protocol)
	if err != nil {
		return nil, err
	}
	listener, err := listen(cfg, "postgres", cfg.Postgres, log)
	if err != nil {
		return nil, err
	}
	log.Info("serving PostgreSQL clients", "address", listener.Addr().String())
	return pgwire.Serve(listener, pgwire.Options{Engine: n.Engine, Users: users, TLS: withTLS, Log: log}), nil
}

// serveDemoPostgres takes a free port if the usual one is busy.
func serveDemoPostgres(n *node.Node, cfg config.Config, log *slog.Logger) (*pgwire.Server, error) {
	users, err := access.NewDirectory(cfg.Users)
	if err != nil {
		return nil, err
	}
	cfg.Postgres.Listen = demoPostgres
	server, err := servePostgres(n, cfg, users, log)
	if errors.Is(err, syscall.EADDRINUSE) {
		cfg.Postgres.Listen = "127.0.0.1:0"
		return servePostgres(n, cfg, users, log)
	}
	return server, err
}
