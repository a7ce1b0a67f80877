package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	// DefaultListen is where a node listens for the others unless it is told otherwise.
	DefaultListen = "127.0.0.1:8098"
	// DefaultSessionTimeout is how long a node may be silent before its units go to others.
	DefaultSessionTimeout = 10 * time.Second

	minSecretBytes = 16
)

// Settings says which cluster a node belongs to, and how the others reach it.
type Settings struct {
	// Name turns the cluster on.
	Name string `yaml:"name"`
	// Node defaults to the machine's host name.
	Node   string `yaml:"node"`
	Listen string `yaml:"listen"`
	// Advertise is the HOST or HOST:PORT that the others dial, if not Listen.
	Advertise      string        `yaml:"advertise"`
	Secret         string        `yaml:"secret"`
	TLS            TLS           `yaml:"tls"`
	SessionTimeout unit.Duration `yaml:"session_timeout"`
}

// TLS is both sides of the connections between nodes.
type TLS struct {
	CertFile unit.Path `yaml:"cert_file"`
	KeyFile  unit.Path `yaml:"key_file"`
	// ClientCAFile makes callers show a certificate from one of its authorities, and this node show its own.
	ClientCAFile unit.Path `yaml:"client_ca_file"`
	// CAFile holds the authorities of the nodes that this one calls. It defaults to ClientCAFile, then to the machine's.
	CAFile unit.Path `yaml:"ca_file"`
	// ServerName is the name to expect in their certificates, if not the one they advertise.
	ServerName string `yaml:"server_name"`
}

// Inherit takes the certificate that all ports share, unless t has its own.
func (t *TLS) Inherit(shared secure.ServerTLS) {
	if t.CertFile == "" && t.KeyFile == "" {
		t.CertFile, t.KeyFile, t.ClientCAFile = shared.CertFile, shared.KeyFile, cmp.Or(t.ClientCAFile, shared.ClientCAFile)
	}
}

func (t TLS) server() secure.ServerTLS {
	return secure.ServerTLS{CertFile: t.CertFile, KeyFile: t.KeyFile, ClientCAFile: t.ClientCAFile}
}

func (t TLS) client() secure.TLS {
	client := secure.TLS{Enabled: t != TLS{}, CAFile: cmp.Or(t.CAFile, t.ClientCAFile), ServerName: t.ServerName}
	if t.ClientCAFile != "" {
		client.CertFile, client.KeyFile = t.CertFile, t.KeyFile
	}
	return client
}

// validName suits a topic, a group and a static member of it.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$`)

// On reports whether the node belongs to a cluster.
func (s Settings) On() bool { return s.Name != "" }

// NodeName returns Node, or its default.
func (s Settings) NodeName() string {
	if s.Node != "" {
		return s.Node
	}
	host, _ := os.Hostname() // An empty name is refused.
	return host
}

func (s Settings) listen() string { return cmp.Or(s.Listen, DefaultListen) }

func (s Settings) sessionTimeout() time.Duration {
	return cmp.Or(time.Duration(s.SessionTimeout), DefaultSessionTimeout)
}

// groupID and topic name what the cluster keeps in Kafka.
func (s Settings) groupID() string { return "tarn-" + s.Name + ".cluster" }
func (s Settings) topic() string   { return "_tarn-" + s.Name + ".settings" }

// Validate refuses settings that could work on no machine. It reads no file.
func (s Settings) Validate() error {
	const spelling = "use letters, digits, dots, dashes and underscores, beginning with a letter or digit"
	_, port, _ := net.SplitHostPort(s.listen())
	_, badPort := strconv.ParseUint(port, 10, 16)
	_, _, advertisable := splitAdvertise(s.Advertise)
	switch {
	case s == Settings{}:
		return nil
	case s.Name == "":
		return errors.New("cluster.name is missing; give every node of the cluster the same one")
	case !validName.MatchString(s.Name):
		return fmt.Errorf("cluster.name %q cannot be part of a topic's name; %s", s.Name, spelling)
	case !validName.MatchString(s.NodeName()):
		return fmt.Errorf("%q cannot name a node; set cluster.node, and %s", s.NodeName(), spelling)
	case badPort != nil:
		return fmt.Errorf("cluster.listen %q is not an address to listen on; write HOST:PORT, such as %s", s.Listen, DefaultListen)
	case s.Advertise != "" && !advertisable:
		return fmt.Errorf("cluster.advertise %q is not an address that other nodes can dial; write HOST or HOST:PORT", s.Advertise)
	case s.Secret != "" && len(s.Secret) < minSecretBytes:
		return fmt.Errorf("cluster.secret is shorter than %d characters; make one with `openssl rand -hex 32`", minSecretBytes)
	case s.sessionTimeout() < time.Second || s.sessionTimeout() > 30*time.Minute:
		return fmt.Errorf("cluster.session_timeout is %s; set it between 1s and 30m, within what the brokers allow (usually 6s or more)", s.SessionTimeout)
	}
	return nil
}

// ValidatePort finds, without listening, what would stop the node's port from opening: its TLS files, an address that
// the others could not learn, and, unless insecure is set, listening beyond loopback without a secret and TLS.
func (s Settings) ValidatePort(insecure bool) error {
	if !s.On() {
		return nil
	}
	if s.TLS != (TLS{}) && (s.TLS.CertFile == "" || s.TLS.KeyFile == "") {
		return errors.New("cluster.tls needs both cert_file and key_file; set them, to the same file if it holds both")
	}
	_, err := s.TLS.server().Config(slog.New(slog.DiscardHandler))
	if err == nil {
		err = s.TLS.client().Validate()
	}
	if err != nil {
		return fmt.Errorf("cluster.%w", err)
	}
	address, err := net.ResolveTCPAddr("tcp", s.listen())
	if err != nil {
		address = new(net.TCPAddr) // Where the name does resolve, it is unlikely to be loopback.
	}
	var missing []string
	if s.Secret == "" {
		missing = append(missing, "cluster.secret")
	}
	if s.TLS == (TLS{}) {
		missing = append(missing, "cluster.tls")
	}
	if len(missing) > 0 && !address.IP.IsLoopback() && !insecure {
		return fmt.Errorf("cluster would listen on %s, beyond loopback, where others could read every table and act as an admin; "+
			"set %s, listen on 127.0.0.1, or accept that with insecure: true or --insecure", s.listen(), strings.Join(missing, " and "))
	}
	_, err = s.advertised(address.Port, os.Hostname)
	return err
}

// advertised returns the address that the others dial, given the port that was bound.
func (s Settings) advertised(boundPort int, hostname func() (string, error)) (string, error) {
	host, port, _ := splitAdvertise(s.Advertise)
	if host == "" {
		host, _, _ = net.SplitHostPort(s.listen()) // It was validated.
	}
	if isWildcard(host) {
		host, _ = hostname()
		if first, _, _ := strings.Cut(host, "."); first == "" || first == "localhost" {
			return "", fmt.Errorf("cluster.listen %s names no host, and this machine's name %q will not do for other nodes; set cluster.advertise", s.listen(), host)
		}
	}
	return net.JoinHostPort(host, cmp.Or(port, strconv.Itoa(boundPort))), nil
}

func splitAdvertise(address string) (host, port string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	} else if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", "", false
	}
	return host, port, !isWildcard(host) && (net.ParseIP(host) != nil || !strings.ContainsAny(host, ":/@, \t"))
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }
