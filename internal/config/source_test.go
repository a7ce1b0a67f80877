package config

import (
	"strings"
	"testing"
)

func TestWhatASourceNeeds(t *testing.T) {
	const (
		table   = `sql: {file: a.db, table: t}`
		queue   = `storage_events: {queue: "https://sqs.eu-west-1.amazonaws.com/123456789012/q"}`
		sinks   = `sinks: [{file: {dir: out}}]`
		cluster = "cluster: {name: c, secret: 0123456789abcdef0123456789abcdef}\ncatalog: {uri: 'postgres://localhost/c', warehouse: /w}\n"
		brokers = "kafka: {brokers: [b]}\n"
	)
	for _, c := range []struct{ before, pipeline, want string }{
		{"", `source: {` + table + `}`, ""},
		{"", `source: {` + table + `}, table: {}, forward: {` + sinks + `}`, ""},
		{"", `source: {` + queue + `}, forward: {` + sinks + `}`, ""},
		{"", `source: {` + queue + `}, table: {}, forward: {` + sinks + `}`, "cannot both feed a table and be forwarded"},
		{"", `source: {}`, "has no source"},
		{"", `source: {kafka: {topics: [t]}, ` + table + `}`, "it has kafka and sql"},
		{"", `source: {kafka: {topics: [t]}}`, "no Kafka brokers"},
		{"", `source: {` + table + `}, forward: {sinks: [{kafka: {topic: out}}]}`, "no Kafka brokers"},
		{"", `source: {` + table + `}, forward: {sinks: [{kafka: {topic: out, brokers: [b]}}]}`, ""},
		{cluster, `source: {` + table + `}`, "no Kafka brokers"},
		{cluster + brokers, `source: {` + table + `}, forward: {` + sinks + `}`, "set forward.node"},
		{cluster + brokers, `source: {` + table + `}, forward: {node: a, ` + sinks + `}`, ""},
	} {
		text := c.before + "pipelines: [{name: p, " + c.pipeline + "}]"
		cfg, err := parse([]byte(text), "", testEnv)
		if err == nil {
			err = cfg.CheckRunnable()
		}
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", text, err, c.want)
		}
	}
}

func TestADigestHasWhatIsReadButNoCredentials(t *testing.T) {
	digest := func(table, password string) string {
		return mustParse(t, `pipelines: [{name: p, source: {sql: {url: "postgres://u@localhost/d", table: `+table+`, password: `+password+`}}}]`).Pipelines.Digest("key")
	}
	if one := digest("a", "x"); one == digest("b", "x") || one != digest("a", "y") {
		t.Errorf("%s; with another table %s; with another password %s", one, digest("b", "x"), digest("a", "y"))
	}
}
