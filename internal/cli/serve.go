package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"syscall"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/secure"
)

const anyLoopbackPort = "127.0.0.1:0"

// withNode runs work on a started node that serves HTTP, and closes it afterwards.
func withNode(ctx context.Context, cfg config.Config, log *slog.Logger, work func(*node.Node) error) (err error) {
	stopProfile, err := tuneRuntime(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopProfile()) }()
	return withPorts(ctx, cfg, log, nil, func(n *node.Node, _ addresses) error { return work(n) })
}

// addresses are where a node listens.
type addresses struct {
	url            string // Where this machine reaches its HTTP port.
	http, postgres string
}

// withPorts is withNode for a node that may share its process. Only the demo has a tour.
func withPorts(ctx context.Context, cfg config.Config, log *slog.Logger, tour api.Tour, work func(*node.Node, addresses) error) (err error) {
	if err := cfg.CheckPorts(); err != nil {
		return usageError(err)
	}
	users, err := access.NewDirectory(cfg.Users)
	if err != nil {
		return usageError(err)
	}
	// A signal during the brief start is left for work to see, so that it is a clean stop.
	n, err := node.Start(context.WithoutCancel(ctx), cfg, version(), log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	var at addresses
	if cfg.Postgres.Listen != "" {
		postgres, failed := servePostgres(n, cfg, users, log)
		if failed != nil {
			return failed
		}
		defer func() { err = errors.Join(err, postgres.Close()) }()
		at.postgres = postgres.Addr().String()
	}
	if err := serveHTTP(n, newHandler(n, tour), cfg, users, log, &at); err != nil {
		return err
	}
	log.Info("listening", "url", at.url, "users", len(cfg.Users), "data_dir", cfg.DataDir, "memory_limit", cfg.Memory.Limit.String(), "version", version())
	return work(n, at)
}

// serveHTTP serves until the node closes, and tells other commands where and how.
func serveHTTP(n *node.Node, handler http.Handler, cfg config.Config, users *access.Directory, log *slog.Logger, at *addresses) error {
	owner := node.Owner{Token: users.OwnerToken()}
	withTLS, err := cfg.HTTP.TLS.Config(log, "http/1.1")
	if withTLS != nil {
		withTLS, owner.Identity, err = secure.AdmitOwner(withTLS)
	}
	if err != nil {
		return err
	}
	port := cfg.HTTP
	port.Listen = cmp.Or(port.Listen, config.DefaultListen)
	listener, err := listen(cfg, "http", port, log)
	if err != nil {
		return err
	}
	server := api.Serve(listener, handler, users, withTLS, log)
	at.url, at.http = server.URL(), listener.Addr().String()
	if n.Cluster != nil {
		n.Cluster.Advertise(cfg.HTTPAddress(listener.Addr().(*net.TCPAddr).Port, n.Cluster.Roster().Self().Address))
	}
	return n.Publish(server.URL(), owner, server.Close)
}

// newHandler returns a node's routes, which in a cluster act on every member.
func newHandler(n *node.Node, tour api.Tour) http.Handler {
	if n.Cluster != nil {
		return api.NewDemoHandler(n.Cluster, n.Engine, tour)
	}
	return api.NewDemoHandler(n.Ingester, n.Engine, tour)
}

// listen opens the port that has that key in the configuration, and judges it by the address that it really got.
func listen(cfg config.Config, key string, port config.Port, log *slog.Logger) (net.Listener, error) {
	listener, err := net.Listen("tcp", port.Listen)
	if port.OrFree && errors.Is(err, syscall.EADDRINUSE) {
		listener, err = net.Listen("tcp", anyLoopbackPort)
	}
	if err != nil {
		setting := key + ".listen"
		if key == "http" {
			setting = "--listen or " + setting
		}
		return nil, fmt.Errorf("%w; choose another address with %s", err, setting)
	}
	bound := listener.Addr().(*net.TCPAddr)
	switch err := cfg.CheckExposure(key, port.Listen, bound.IP); {
	case err != nil:
		return nil, usageError(errors.Join(err, listener.Close()))
	case bound.IP.IsLoopback():
	case len(cfg.Users) == 0:
		log.Warn("there are no users, so whoever reaches this port is an admin", "port", key, "address", bound.String())
	case !port.TLS.On():
		log.Warn("credentials and rows cross the network without TLS; set tls.cert_file and tls.key_file", "port", key, "address", bound.String())
	}
	return listener, nil
}
