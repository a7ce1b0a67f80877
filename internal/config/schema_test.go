package config

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

func TestCommittedSchemaIsCurrent(t *testing.T) {
	if committed, err := os.ReadFile("../../docs/tarn.schema.json"); err != nil || !bytes.Equal(committed, Schema()) {
		t.Errorf("docs/tarn.schema.json is out of date (%v); run: go run ./cmd/tarn schema > docs/tarn.schema.json", err)
	}
}

func TestSchemaDescribesEveryKey(t *testing.T) {
	_, w := buildSchema()
	for name := range w.asked {
		if w.notes[name].description == "" {
			t.Errorf("schema_keys.txt lacks %s", name)
		}
	}
	for name := range w.notes {
		if !w.asked[name] {
			t.Errorf("schema_keys.txt has %s, which is no key", name)
		}
	}
}

var compiledSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema()))
	compiler := jsonschema.NewCompiler()
	if err == nil {
		err = compiler.AddResource("urn:tarn", document)
	}
	if err != nil {
		return nil, err
	}
	return compiler.Compile("urn:tarn")
})

// judge returns what the schema makes of a file.
func judge(t *testing.T, text string) error {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%v, for:\n%s", err, text)
		}
	}
	schema, err := compiledSchema()
	must(err)
	var value any
	must(yaml.Unmarshal([]byte(text), &value))
	encoded, err := json.Marshal(value)
	must(err)
	value, err = jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	must(err)
	return schema.Validate(value)
}

// whole puts the keys of a pipeline, as the manual may show them, into a file.
func whole(t *testing.T, text string) string {
	var keys map[string]any
	if err := yaml.Unmarshal([]byte(text), &keys); err != nil {
		t.Fatalf("%v, for:\n%s", err, text)
	}
	for _, key := range []string{"source", "decode", "transform", "table", "forward", "overrides"} {
		if _, has := keys[key]; has {
			if keys["name"] = "p"; keys["source"] == nil {
				keys["source"] = map[string]any{"kafka": map[string]any{"topics": "*"}}
			}
			if forward, ok := keys["forward"].(map[string]any); ok && forward["sinks"] == nil {
				forward["sinks"] = []any{map[string]any{"file": map[string]any{"dir": "out"}}}
			}
			file, _ := json.Marshal(map[string]any{"pipelines": []any{keys}}) // JSON is YAML.
			return string(file)
		}
	}
	return text
}

func TestSchemaTakesEveryExample(t *testing.T) {
	examples := map[string]string{sample: "the tests' sample"}
	block := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	for _, root := range []string{"README.md", "docs", "examples", "deploy"} {
		err := filepath.WalkDir(filepath.Join("../..", root), func(path string, _ fs.DirEntry, err error) error {
			isFile := strings.HasPrefix(filepath.Base(path), "tarn") && filepath.Ext(path) == ".yaml"
			if err != nil || !isFile && filepath.Ext(path) != ".md" {
				return err
			}
			text, err := os.ReadFile(path)
			if isFile {
				examples[string(text)] = path
			}
			for _, found := range block.FindAllSubmatch(text, -1) {
				examples[whole(t, string(found[1]))] = path
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if len(examples) < 20 {
		t.Errorf("only %d examples were found", len(examples))
	}
	for text, path := range examples {
		if err := judge(t, text); err != nil {
			t.Errorf("%s: %v, for:\n%s", path, err, text)
		}
	}
}

func TestSchemaAgreesWithTheReader(t *testing.T) {
	pipeline := func(keys string) string { return "pipelines: [{name: p, source: {kafka: {topics: t}}, " + keys + "}]" }
	env := map[string]string{"N": "5", "ON": "true", "LEVEL": "warn", "SIZE": "1GiB"}
	for valid, texts := range map[bool][]string{
		true: {
			"", "kafka:", "log: {level: }", "log: {level: WARN}", `log: {level: "${LEVEL}"}`, "data_dir: 2026",
			"insecure: ${ON}", `insecure: "true"`, "memory: {limit: 1.5 gib}", "memory: {limit: 1000000000}", `memory: {limit: "${SIZE}"}`,
			`query: {max_queued: "${N:-1}", timeout: "${N}s", proto_segment_list: true}`, "query: {pinot.broker.mse.proto.segment.list: auto}",
			"kafka: {brokers: 'a, b', sasl: {mechanism: plain, user: u, password: 1234}}",
			pipeline("table: {commit: {rows: 1_000, interval: 1d12h}, columns: {a: long}}, decode: {retry: {max_duration: unlimited}}"),
			pipeline("decode: {retry: {max_duration: 0}}, overrides: {t: {table: {key: id}}}"),
			pipeline("forward: {sinks: [{file: {dir: out}}], spool: {}, on_error: {errors: {timeout: fail}}}"),
			"pipelines: [&a {name: a, source: {kafka: {topics: t}}}, {<<: *a, name: b}]",
		},
		false: {
			"kafak: {}", "kafka: []", "kafka: {tls: {ca: x}}", "log: {level: loud}", "insecure: maybe", "memory: {limit: lots}", "data_dir: [a]",
			"query: {timeout: 30}", "query: {timeout: soon}", "query: {max_queued: 1.5}", "query: {max_queued: $N}", "catalog: {type: hive}",
			"pipelines: {name: p}", "pipelines: [{name: p}]", "pipelines: [{source: {kafka: {topics: t}}}]", "users: [{name: u, role: root}]",
			pipeline("table: {mode: LATEST}"), pipeline("table: {name: {topic}}"), pipeline("overrides: {t: {forward: {}}}"), pipeline("forward: {}"),
			pipeline("forward: {sinks: [{http: {url: 'http://h', compression: zstd}}]}"), pipeline("forward: {sinks: [{file: {}}]}"),
			pipeline("forward: {sinks: [{file: {dir: out}}], on_error: {errors: {timeout: shrug}}}"),
		},
	} {
		for _, text := range texts {
			_, readErr := parse([]byte(text), ".", func(name string) (string, bool) { return env[name], true })
			if schemaErr := judge(t, text); (readErr == nil) != valid || (schemaErr == nil) != valid {
				t.Errorf("%s: want valid=%t, but the reader says %v, and the schema %v", text, valid, readErr, schemaErr)
			}
		}
	}
}

func TestTheReaderTakesEveryValueThatTheSchemaOffers(t *testing.T) {
	pipeline := func(keys string) string { return "pipelines: [{name: p, source: {kafka: {topics: t}}, " + keys + "}]" }
	forward := func(keys string) string { return pipeline("forward: {sinks: [{file: {dir: d}}], " + keys + "}") }
	files := func(keys string) string { return "pipelines: [{name: p, source: {files: {paths: d, " + keys + "}}}]" }
	homes := map[string]string{
		"config.Log level": "log: {level: @}", "config.Log format": "log: {format: @}",
		"access.Account role":                 "users: [{name: u, password: long-enough-password, role: @}]",
		"source.kafka.SASL mechanism":         "kafka: {sasl: {mechanism: @}}",
		"lake.catalog.Settings type":          "catalog: {type: @}",
		"query.Settings proto_segment_list":   "query: {proto_segment_list: @}",
		"decode.Settings format":              pipeline("decode: {format: @}"),
		"decode.Apicurio id":                  pipeline("decode: {apicurio: {id: @}}"),
		"pipeline.OnError retriable":          pipeline("decode: {on_error: {retriable: @}}"),
		"pipeline.OnError poison":             pipeline("decode: {on_error: {poison: @}}"),
		"ingest.TableSettings format":         pipeline("table: {format: @}"),
		"ingest.TableSettings mode":           pipeline("table: {mode: @}"),
		"source.files.format.Settings format": files("format: @"),
		"source.files.format.CSV decimal":     files("csv: {decimal: @}"),
		"config.Forward format":               forward("format: @"),
		"forward.Settings balance":            forward("balance: @"),
		"forward.Handler retriable":           forward("on_error: {retriable: @}"),
		"forward.Handler poison":              forward("on_error: {poison: @}"),
		"forward.Handler errors":              forward("on_error: {errors: {timeout: @}}"),
		"sink.kafka.Settings compression":     pipeline("forward: {sinks: [{kafka: {topic: u, compression: @}}]}"),
		"sink.http.Settings compression":      pipeline("forward: {sinks: [{http: {url: 'http://h', compression: @}}]}"),
	}
	// A value may call for other keys. Only the refusal of the value itself quotes it, or lists the choices.
	refuses := func(name, value string) bool {
		_, err := parse([]byte(strings.Replace(homes[name], "@", value, 1)), ".", testEnv)
		return err != nil && strings.Contains(err.Error(), `"`+value+`"`)
	}
	for name, note := range readKeyNotes() {
		if len(note.values) > 0 && !refuses(name, "bogus") {
			t.Errorf("%s: any value is taken, or this test has no place for the key", name)
		}
		for _, value := range note.values {
			if refuses(name, value) {
				t.Errorf("%s: %s is refused", name, value)
			}
		}
	}
}
