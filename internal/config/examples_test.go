package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tarnstream/tarn/internal/secure/securetest"
)

var yamlBlock = regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```")

// notOurs are the YAML files of other programs, which .ci/run checks with those.
var notOurs = []string{"deploy/compose/compose.yaml", "deploy/monitoring/alerts.yml", "deploy/monitoring/alerts_test.yml"}

// namedFiles returns a directory with the files that examples name, and that parsing reads.
func namedFiles(t *testing.T) string {
	dir := t.TempDir()
	authority, _ := securetest.Certificate(t, dir, "ca")
	err := errors.Join(
		os.Link(string(authority), dir+"/ca.pem"), os.Link(string(authority), dir+"/login-ca.pem"), os.Mkdir(dir+"/schemas", 0o700),
		os.WriteFile(dir+"/schemas/order.proto", []byte(`syntax = "proto3"; package shop; message Order { int64 id = 1; }`), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// checkExample is tarn validate, but opens no port's certificate: an example may name one in /etc.
func checkExample(dir string, text []byte) error {
	cfg, err := parse(text, dir, func(name string) (string, bool) { return "the-value-of-" + name, true })
	cfg.HTTP.TLS, cfg.Postgres.TLS = Port{}.TLS, Port{}.TLS
	ports := cfg
	ports.Cluster = Cluster{}
	return cmp.Or(err, cfg.CheckRunnable(), ports.CheckPorts())
}

// completed makes a whole file of a part of one: top-level keys, or a pipeline's.
func completed(part string) ([]byte, error) {
	var keys map[string]any
	if err := yaml.Unmarshal([]byte(part), &keys); err != nil {
		return nil, err
	}
	supply := func(to map[string]any, key, value string) {
		if to[key] == nil {
			var parsed any
			_ = yaml.Unmarshal([]byte(value), &parsed) // The values are those below.
			to[key] = parsed
		}
	}
	file, pipeline := map[string]any{}, map[string]any{"name": "main"}
	ofPipelines, _ := fieldsOf(reflect.ValueOf(Pipeline{}))
	for key, value := range keys {
		if _, ok := ofPipelines[key]; ok || key == "overrides" {
			pipeline[key] = value
		} else {
			file[key] = value
		}
	}
	supply(pipeline, "source", `{kafka: {topics: ["shop.public.*"]}}`)
	if forward, ok := pipeline["forward"].(map[string]any); ok {
		supply(forward, "sinks", "[{file: {dir: out}}]")
	}
	supply(file, "kafka", "{brokers: [localhost:9092]}")
	if file["cluster"] != nil {
		supply(file, "catalog", `{uri: "postgres://db/iceberg", warehouse: "s3://lake/"}`)
	}
	if file["pipelines"] == nil {
		file["pipelines"] = []any{pipeline}
	} else if len(pipeline) > 2 {
		return nil, errors.New("it has pipelines, and a pipeline's keys beside them")
	}
	return yaml.Marshal(file)
}

func checkPart(dir, part string) error {
	whole, err := completed(part)
	if err != nil {
		return err
	}
	return checkExample(dir, whole)
}

func TestEveryExampleIsValid(t *testing.T) {
	checkout, dir := os.DirFS("../.."), namedFiles(t)
	for _, root := range []string{"README.md", "docs", "examples", "deploy"} {
		var checked int
		err := fs.WalkDir(checkout, root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || slices.Contains(notOurs, name) {
				return err
			}
			text, err := fs.ReadFile(checkout, name)
			switch path.Ext(name) {
			case ".yaml", ".yml":
				checked++
				if err := checkExample(dir, text); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			case ".md":
				for _, at := range yamlBlock.FindAllSubmatchIndex(text, -1) {
					checked++
					if err := checkPart(dir, string(text[at[2]:at[3]])); err != nil {
						t.Errorf("the block at %s:%d: %v", name, 1+strings.Count(string(text[:at[0]]), "\n"), err)
					}
				}
			}
			return err
		})
		if err != nil || checked == 0 && root != "README.md" {
			t.Errorf("%s has %d examples: %v", root, checked, err)
		}
	}
}

func TestAWrongExampleIsFound(t *testing.T) {
	for part, want := range map[string]string{
		"htpp: {listen: 127.0.0.1:1}":        "htpp",
		"table: {partition: [a]}":            "partition",
		"forward: {spool: {max_size: much}}": "much",
		"http: {listen: 0.0.0.0:8099}":       "no users",
		"kafka: {brokers: []}":               "brokers",
		"table: {name: a}\ntable: {name: b}": "already defined",
	} {
		if err := checkPart("", part); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want an error with %q", part, err, want)
		}
	}
}
