package cli

import (
	"log/slog"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/pgwire"
)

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
