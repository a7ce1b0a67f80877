package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func parseIn(t *testing.T, dir, text string) Config {
	t.Helper()
	cfg, err := parse([]byte(text), dir, os.LookupEnv)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestChangedKeys(t *testing.T) {
	const base = "kafka: {brokers: [a]}\n"
	for text, want := range map[string]string{
		"# A comment.\nkafka:\n  brokers: a":                                "",
		base + "pipelines: [{name: p, source: {kafka: {topics: [t]}}}]":     "",
		"kafka: {brokers: [b]}\ndata_dir: d\nhttp: {listen: 'localhost:1'}": "data_dir http.listen kafka.brokers",
		base + "tls: {cert_file: c, key_file: k}":                           "tls.cert_file tls.key_file",
		base + "users: [{name: u, role: admin, token: t-0123456789abcdef}]": "users",
	} {
		if got := strings.Join(parseIn(t, ".", base).ChangedKeys(parseIn(t, ".", text)), " "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestVersionsDifferInWhatADigestLeavesOut(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "[a]*")
	writeSchema := func(text string) {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "t.avsc"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	version := func(old, now string) Version {
		return parseIn(t, dir, strings.Replace(`pipelines: [{name: p, source: {kafka: {topics: [t], start: 2h}},
  decode: {schema: {file: "{topic}.avsc"}}, table: {columns: {a: "list<decimal(9,2)>"}, partition_by: ["day(at)"]},
  forward: {sinks: [{http: {url: "http://localhost:1/a"}}]}}]`, old, now, 1)).Pipelines.Versions()["p"]
	}
	writeSchema(`"int"`)
	first, otherSink := version("", ""), version(":1/a", ":1/b")
	if !first.Same(version("2h", "120m")) || first.SameTables(version("9,2", "9,3")) {
		t.Error("the spelling counts, or a column's type does not")
	}
	if first.Same(otherSink) || !first.SameTables(otherSink) {
		t.Error("a sink's address must restart the forwarding, and that alone")
	}
	if writeSchema(`"long"`); first.SameTables(version("", "")) {
		t.Error("a changed schema file went unnoticed")
	}
}

func TestDataDirOfABrokenFile(t *testing.T) {
	dir := t.TempDir()
	for text, want := range map[string]string{
		"data_dir: here\r\npipelines: [": filepath.Join(dir, "here"),
		"pipelines: [":                   filepath.Join(dir, defaultDataDir),
		"{data_dir: here, pipelines: [":  "",
	} {
		path := filepath.Join(dir, "tarn.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := DataDirOf(path); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
