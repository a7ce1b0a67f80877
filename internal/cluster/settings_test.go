package cluster

import (
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/secure/securetest"
	"github.com/tarnstream/tarn/internal/unit"
)

func TestSettingsAreChecked(t *testing.T) {
	cert, key := securetest.Certificate(t, t.TempDir(), "nodes.test")
	var certified TLS
	certified.Inherit(secure.ServerTLS{CertFile: cert, KeyFile: key})
	for _, c := range []struct {
		settings Settings
		insecure bool
		want     string
	}{
		{},
		{settings: Settings{Name: "prod", Node: "a"}},
		{settings: Settings{Node: "a"}, want: "cluster.name is missing"},
		{settings: Settings{Name: "my cluster"}, want: `cluster.name "my cluster"`},
		{settings: Settings{Name: "p", Node: "a/b"}, want: "set cluster.node"},
		{settings: Settings{Name: "p", Node: "a", Listen: "8098"}, want: "write HOST:PORT"},
		{settings: Settings{Name: "p", Node: "a", Advertise: "0.0.0.0:8098"}, want: "cluster.advertise"},
		{settings: Settings{Name: "p", Node: "a", Advertise: "http://a"}, want: "cluster.advertise"},
		{settings: Settings{Name: "p", Node: "a", Advertise: "a:0"}, want: "cluster.advertise"},
		{settings: Settings{Name: "p", Node: "a", Secret: "short"}, want: "openssl rand"},
		{settings: Settings{Name: "p", Node: "a", SessionTimeout: unit.Duration(time.Millisecond)}, want: "cluster.session_timeout"},
		{settings: Settings{Name: "p", Node: "a", TLS: TLS{CAFile: cert}}, want: "both cert_file and key_file"},
		{settings: Settings{Name: "p", Node: "a", TLS: TLS{CertFile: cert, KeyFile: key, CAFile: key}}, want: "cluster.tls.ca_file"},
		{settings: Settings{Name: "p", Node: "a", Listen: ":1", Advertise: "a"}, want: "set cluster.secret and cluster.tls,"},
		{settings: Settings{Name: "p", Node: "a", Listen: ":1", Advertise: "a", Secret: testSecret}, want: "set cluster.tls,"},
		{settings: Settings{Name: "p", Node: "a", Listen: ":1", Advertise: "a", TLS: certified}, want: "set cluster.secret,"},
		{settings: Settings{Name: "p", Node: "a", Listen: ":1", Advertise: "a", Secret: testSecret, TLS: certified}},
		{settings: Settings{Name: "p", Node: "a", Listen: ":1", Advertise: "a"}, insecure: true},
	} {
		err := c.settings.Validate()
		if err == nil {
			err = c.settings.ValidatePort(c.insecure)
		}
		if c.want == "" {
			must(t, err)
		} else {
			wantError(t, err, c.want)
		}
	}
}

func TestAdvertisedAddress(t *testing.T) {
	for _, c := range []struct{ listen, advertise, hostname, want string }{
		{"127.0.0.1:0", "", "box", "127.0.0.1:77"},
		{":0", "", "box", "box:77"},
		{"[::]:77", "", "box", "box:77"},
		{"0.0.0.0:77", "", "localhost.localdomain", ""},
		{"0.0.0.0:77", "a.test", "localhost", "a.test:77"},
		{":77", "a.test:9", "box", "a.test:9"},
		{":77", "::1", "box", "[::1]:77"},
	} {
		got, err := Settings{Listen: c.listen, Advertise: c.advertise}.advertised(77, func() (string, error) { return c.hostname, nil })
		if got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
