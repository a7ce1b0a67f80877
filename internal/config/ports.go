package config

import (
	"fmt"
	"log/slog"
	"net"
	"strconv"

	"github.com/tarnstream/tarn/internal/secure"
)

// DefaultListen is the HTTP address unless one is set.
const DefaultListen = "127.0.0.1:8099"

// Port says where and how the node serves one protocol.
type Port struct {
	// Listen is HOST:PORT, where port 0 takes any free one. Empty means DefaultListen for HTTP, and off for the others.
	Listen string `yaml:"listen"`
	// TLS is the file's top-level tls unless the port has its own.
	TLS secure.ServerTLS `yaml:"tls"`
	// OrFree takes a free port of loopback if that one is busy. No file can set it.
	OrFree bool
}

// Validate refuses an address that cannot be listened on.
func (p Port) Validate() error {
	if p.Listen == "" {
		return nil
	}
	_, port, _ := net.SplitHostPort(p.Listen)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fmt.Errorf("%q is not an address to listen on; write HOST:PORT, such as %s", p.Listen, DefaultListen)
	}
	return nil
}

// keyedPort is a port and its key in the file.
type keyedPort struct {
	key string
	*Port
}

func (c *Config) ports() []keyedPort {
	return []keyedPort{{"http", &c.HTTP}, {"postgres", &c.Postgres}}
}

// shareTLS gives the top-level tls to each port that has none.
func (c *Config) shareTLS() {
	for _, p := range c.ports() {
		if !p.TLS.On() {
			p.TLS = c.TLS
		}
	}
	if c.Cluster.On() {
		c.Cluster.TLS.Inherit(c.TLS)
	}
}

// CheckPorts finds, without listening, what would stop a port from opening: its files, and the rule of CheckExposure.
func (c Config) CheckPorts() error {
	for _, p := range c.ports() {
		if _, err := p.TLS.Config(slog.New(slog.DiscardHandler)); err != nil {
			return fmt.Errorf("%s: %w", p.key, err)
		}
		if p.Listen == "" || !c.loopbackOnly() {
			continue
		}
		address, err := net.ResolveTCPAddr("tcp", p.Listen)
		if err != nil {
			address = new(net.TCPAddr) // Where the name does resolve, it is unlikely to be loopback.
		}
		if err := c.CheckExposure(p.key, p.Listen, address.IP); err != nil {
			return err
		}
	}
	return c.checkClusterPort()
}

// CheckExposure refuses to let a node without users listen beyond loopback, unless it is told to.
func (c Config) CheckExposure(key, listen string, bound net.IP) error {
	if bound.IsLoopback() || !c.loopbackOnly() {
		return nil
	}
	return fmt.Errorf("%s would listen on %s, beyond loopback, and there are no users, so whoever reaches it would be an admin; add users to the configuration, listen on 127.0.0.1, or accept that with insecure: true or --insecure", key, listen)
}

func (c Config) loopbackOnly() bool { return len(c.Users) == 0 && !c.Insecure }
