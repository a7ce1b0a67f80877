package config

import (
	"cmp"
	"os"
	"strings"
	"testing"
)

const (
	sharedLake = "catalog: {uri: 'postgres://db/lake', warehouse: 's3://lake/tarn'}\n"
	onePipe    = "kafka: {brokers: k}\npipelines: [{name: p, source: {kafka: {topics: [t]}}}]\n"
	spooling   = "kafka: {brokers: k}\npipelines: [{name: p, source: {kafka: {topics: [t]}}, forward: {sinks: [{file: {dir: out}}], spool: {}}}]\n"
)

func TestWhatAClusterRefuses(t *testing.T) {
	const member = "cluster: {name: c, node: a}\n"
	with := func(keys string) string { return "cluster: {name: c, node: a, " + keys + "}\n" + sharedLake + onePipe }
	const exposed = "listen: '0.0.0.0:7000', advertise: a.test"
	for text, want := range map[string]string{
		member + sharedLake + onePipe: "",
		spooling:                      "",
		member + onePipe:              "cannot use SQLite",
		member + "catalog: {warehouse: /lake}\n" + onePipe:                              "cannot use SQLite",
		member + "catalog: {uri: 'postgres://db/lake'}\n" + onePipe:                     "catalog.warehouse is not set",
		member + sharedLake + spooling:                                                  "set forward.node",
		member + sharedLake + strings.Replace(spooling, "spool:", "node: b, spool:", 1): "",
		"cluster: {node: a}":                                            "cluster.name is missing",
		"cluster: {advertise_http: 'a:1'}":                              "name is not",
		with("advertise_http: a.test"):                                  "write HOST:PORT",
		with(exposed):                                                   "cluster.secret and cluster.tls",
		with(exposed + ", secret: 0123456789abcdef"):                    "set cluster.tls,",
		with(exposed) + "insecure: true":                                "",
		with("listen: '127.0.0.1:8099'"):                                "http.listen 127.0.0.1:8099 are the same port",
		with(exposed) + "postgres: {listen: '127.0.0.1:7000'}":          "postgres.listen 127.0.0.1:7000 are the same port",
		with("listen: '127.0.0.1:0'") + "http: {listen: '127.0.0.1:0'}": "",
	} {
		cfg, err := parse([]byte(text), "", testEnv)
		if err == nil {
			err = cmp.Or(cfg.CheckRunnable(), cfg.CheckPorts())
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
	if got := mustParse(t, member+"catalog: {uri: 'postgres://db/lake', warehouse: /mnt/lake}").ClusterCaveat(); !strings.Contains(got, "folder at /mnt/lake") {
		t.Errorf("a local warehouse: got %q", got)
	}
	if got := mustParse(t, member+sharedLake).ClusterCaveat(); got != "" {
		t.Errorf("an object store: got %q", got)
	}
}

func TestTheClusterExample(t *testing.T) {
	text, err := os.ReadFile("../../examples/cluster/tarn.yaml")
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := parse(text, "", func(string) (string, bool) { return "0123456789abcdef", true })
	if err := cmp.Or(err, cfg.CheckRunnable()); err != nil {
		t.Fatal(err)
	}
	if tls := cfg.Cluster.TLS; tls.CertFile != cfg.TLS.CertFile || tls.CertFile == "" || tls.CAFile == "" {
		t.Errorf("the cluster's port has %+v", tls)
	}
}

func TestDigestsDifferAsPipelinesDo(t *testing.T) {
	const base = `pipelines:
  - name: shop
    source: {kafka: {topics: ["shop.*"], start: 2026-01-31T09:00:00+01:00}}
    transform: {columns: {a: "1", b: "2", c: "3"}}
    table: {shards: 2, partition_by: ["day(at)"], sort_by: [at], columns: {a: long}}
    overrides: {shop.a: {table: {commit: {rows: 5}}}, shop.b: {table: {mode: history}}}
  - name: audit
    source: {kafka: {topics: [audit], start: 36h}}
    forward: {node: a, spool: {dir: /one}, sinks: [{http: {url: "http://one/"}}]}
`
	digests := func(text string) (audit, shop string) {
		audit, shop, _ = strings.Cut(mustParse(t, text).Pipelines.Digest("key"), ",")
		return audit, shop
	}
	audit, shop := digests(base)
	for _, c := range []struct{ old, new, differs string }{
		{"", "", ""},
		{`a: "1", b: "2"`, `b: "2", a: "1"`, ""},
		{"shards: 2", "shards: 2, commit: {interval: 60s}", ""},
		{"/one}", "/two}", ""},
		{"http://one/", "http://two/", ""},
		{"shards: 2", "shards: 4", "shop"},
		{"shop.*", "shop*", "shop"},
		{`b: "2"`, `b: "22"`, "shop"},
		{"rows: 5", "rows: 6", "shop"},
		{"day(at)", "month(at)", "shop"},
		{"a: long", "a: string", "shop"},
		{"node: a", "node: b", "audit"},
		{"36h", "35h", "audit"},
		{"    forward:", "    table: {}\n    forward:", "audit"},
	} {
		a, s := digests(strings.Replace(base, c.old, c.new, 1))
		if (a != audit) != (c.differs == "audit") || (s != shop) != (c.differs == "shop") {
			t.Errorf("%q for %q: got %s,%s after %s,%s; want %q to differ", c.new, c.old, a, s, audit, shop, c.differs)
		}
	}
}

func TestHTTPAddress(t *testing.T) {
	for _, c := range []struct{ text, member, want string }{
		{"", "127.0.0.1:1", "127.0.0.1:80"},
		{"", "a.test:1", ""},
		{"http: {listen: ':0'}", "a.test:1", "a.test:80"},
		{"http: {listen: '[::]:0'}", "[fd00::1]:1", "[fd00::1]:80"},
		{"http: {listen: 'b.test:0'}", "a.test:1", "b.test:80"},
		{"cluster: {name: c, node: a, advertise_http: 'c.test:9'}", "a.test:1", "c.test:9"},
	} {
		if got := mustParse(t, c.text).HTTPAddress(80, c.member); got != c.want {
			t.Errorf("%q as %s: got %q, want %q", c.text, c.member, got, c.want)
		}
	}
}
