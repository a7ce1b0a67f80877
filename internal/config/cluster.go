package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"

	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/lake/catalog"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// Cluster is the `cluster` section.
type Cluster struct {
	cluster.Settings `yaml:",inline"`
	// AdvertiseHTTP is the HOST:PORT at which clients reach this node, if that does not follow from the other addresses.
	AdvertiseHTTP string `yaml:"advertise_http"`
}

// Validate reads no file.
func (c Cluster) Validate() error {
	if c.AdvertiseHTTP == "" {
		return c.Settings.Validate()
	}
	host, port, _ := net.SplitHostPort(c.AdvertiseHTTP)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || isWildcard(host) {
		return fmt.Errorf("advertise_http %q is not an address that clients can dial; write HOST:PORT", c.AdvertiseHTTP)
	}
	if !c.On() {
		return errors.New("advertise_http is set, but name is not; give every node of the cluster the same name")
	}
	return c.Settings.Validate()
}

// checkCluster refuses what only one node could reach.
func (c Config) checkCluster() error {
	switch {
	case !c.Cluster.On():
		return nil
	case c.SharedDir != "":
	case c.Catalog.InDataDir():
		return errors.New("a cluster cannot use SQLite, since each node would have a catalog of its own in its data directory; " +
			"set catalog.uri to a PostgreSQL database, or catalog.type to rest or glue, and catalog.warehouse to a store that every node reaches")
	case c.Catalog.Type == catalog.TypeSQL && c.Catalog.Warehouse == "":
		return errors.New("catalog.warehouse is not set, so each node would keep files in its own data directory, where the others cannot read them; " +
			"name a store such as s3://BUCKET/PATH, or a folder that every node has at the same path")
	}
	for _, p := range c.Pipelines.WithForward() {
		if p.Forward.Spool != nil && p.Forward.Node == "" {
			return fmt.Errorf("pipeline %q has a spool, whose events are on one node's disk and cannot move to another; set forward.node to that node's name, or remove the spool", p.Name)
		}
		if p.Source.Pulled != nil && p.Forward.Node == "" {
			return fmt.Errorf("pipeline %q forwards from source.%s, and keeps its place there on one node's disk; set forward.node to that node's name", p.Name, p.Source.Pulled.Kind)
		}
	}
	return nil
}

// ClusterCaveat says what a cluster's configuration takes on trust, or returns "".
func (c Config) ClusterCaveat() string {
	if !c.Cluster.On() || !store.IsLocal(c.Catalog.Warehouse) {
		return ""
	}
	return "the warehouse is a local folder, so every node must have that very folder at " + store.Path(c.Catalog.Warehouse) + ": on one machine, or on a shared file system"
}

func (c Config) checkClusterPort() error {
	if !c.Cluster.On() {
		return nil
	}
	own := cmp.Or(c.Cluster.Listen, cluster.DefaultListen)
	c.HTTP.Listen = cmp.Or(c.HTTP.Listen, DefaultListen)
	for _, p := range c.ports() {
		if clash(own, p.Listen) {
			return fmt.Errorf("cluster.listen %s and %s.listen %s are the same port; give each its own", own, p.key, p.Listen)
		}
	}
	return c.Cluster.ValidatePort(c.Insecure)
}

func clash(a, b string) bool {
	hostA, portA, _ := net.SplitHostPort(a)
	hostB, portB, _ := net.SplitHostPort(b)
	return portA == portB && portA != "0" && (hostA == hostB || isWildcard(hostA) || isWildcard(hostB))
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// HTTPAddress returns where the clients of other members reach this one's HTTP port, or "" if they cannot.
// It takes the port's number, and the address that the members know this one by.
func (c Config) HTTPAddress(port int, member string) string {
	isLoopback := func(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
	host, _, _ := net.SplitHostPort(cmp.Or(c.HTTP.Listen, DefaultListen))
	switch memberHost, _, _ := net.SplitHostPort(member); {
	case c.Cluster.AdvertiseHTTP != "":
		return c.Cluster.AdvertiseHTTP
	case isWildcard(host):
		host = memberHost
	case isLoopback(host) && !isLoopback(memberHost):
		return ""
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}
