package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tarnstream/tarn/internal/unit"
)

const sample = `kafka: {brokers: "${BROKERS}"}
registry:
  url: ${EMPTY:-http://localhost:8081}
data_dir: a$$b$c # ${UNSET}
pipelines:
  - &shop
    name: shop
    overrides:
      shop.orders: {table: {key: id, commit: {rows: 5}}}
    source: {kafka: {topics: ["shop.*"], start: latest}}
    table:
      name: "{last}"
      commit: {interval: 10s}
  - <<: *shop
    name: other
`

func testEnv(name string) (string, bool) {
	value, ok := map[string]string{"BROKERS": "a:1, b:2", "EMPTY": ""}[name]
	return value, ok
}

func mustParse(t *testing.T, text string) Config {
	t.Helper()
	cfg, err := parse([]byte(text), "", testEnv)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestSample(t *testing.T) {
	cfg := mustParse(t, sample)
	if !slices.Equal(cfg.Kafka.Brokers, []string{"a:1", "b:2"}) || cfg.Registry.URL[0] != "http://localhost:8081" || cfg.DataDir != "a$b$c" {
		t.Errorf("got %+v", cfg)
	}
	shop, other := cfg.Pipelines[0], cfg.Pipelines[1]
	want := shop.Table
	want.Key, want.Commit.Rows = []string{"id"}, 5
	if got := shop.Overrides["shop.orders"].Table; !reflect.DeepEqual(got, want) {
		t.Errorf("the override is %+v, want %+v", got, want)
	}
	if c := shop.Table.Commit; c.Interval != unit.Duration(10*time.Second) || c.Rows != 2_000_000 || shop.Table.Key != nil {
		t.Errorf("the pipeline's table is %+v", shop.Table)
	}
	if other.Name != "other" || !other.Source.Kafka.Start.Latest() {
		t.Errorf("the merged pipeline is %+v", other)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"BOM": "\ufeff" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "UTF-16": utf16, "markers": "---\n" + sample + "---\n",
	} {
		if got := mustParse(t, text); !reflect.DeepEqual(got, mustParse(t, sample)) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

var mistakes = map[string]string{
	"```yaml\ndata_dir: a\n```":                  "1: the line is a Markdown fence",
	"\nkafka:\n  broker: a":                      `3: kafka: unknown key "broker"; did you mean "brokers"?`,
	"kafka:\nbrokers: a":                         `2: unknown key "brokers"; it belongs under kafka`,
	"data_dir: a\ndata_dir: b":                   "2: data_dir: the key is already set on line 1",
	"kafka:\n\tbrokers: a":                       "2: the line is indented with a tab",
	"kafka:\n\u00a0 brokers: a":                  "2: the line holds a no-break",
	"data_dir: “a”":                              "1: data_dir: curly quotes",
	"data_dir: caf\xe9":                          "1: the file is not UTF-8",
	"data_dir: ${UNSET}":                         "1: data_dir: the environment variable UNSET is not set",
	"data_dir: ${A":                              "1: data_dir: a variable is written",
	"kafka: {brokers: [${A}]}":                   "1: inside [ ] or { }, a variable needs quotes",
	"kafka: {brokers: 'http://a:1'}":             `1: kafka: broker "http://a:1" is not an address`,
	"memory:\n  limit: 4":                        "1: memory: limit is 4B",
	"http: {listen: 8099}":                       `1: http: "8099" is not an address`,
	"data_dir: a\n---\ndata_dir: b":              "2: a second YAML document",
	"pipelines:\n  name: a":                      "1: pipelines: expected a list",
	"pipelines:\n- table: {name: {topic}}":       "2: pipelines[0].table.name: expected one value; one that starts with {",
	"pipelines:\n- table: {commit: {rows: 1e6}}": `2: pipelines[0].table.commit.rows: "1e6" is not a whole number`,
	"kafka: &k {<<: *k}":                         "aliases expand to more than",
	strings.Replace(sample, "other", "shop", 1):  `5: pipelines: two pipelines are named "shop"`,
}

func TestMistakes(t *testing.T) {
	for text, want := range mistakes {
		if _, err := parse([]byte(text), "", testEnv); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestPathsStartAtTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tarn.yaml")
	if err := os.WriteFile(path, []byte("data_dir: ./d"), 0o600); err != nil {
		t.Fatal(err)
	}
	if cfg, err := Load(path); err != nil || cfg.DataDir != filepath.Join(filepath.Dir(path), "d") {
		t.Errorf("data_dir = %q, %v", cfg.DataDir, err)
	}
}

func TestAvailableMemory(t *testing.T) {
	root := fstest.MapFS{
		"proc/meminfo":                 {Data: []byte("MemTotal: 8388608 kB\n")},
		"proc/self/cgroup":             {Data: []byte("0::/a/b\n")},
		"sys/fs/cgroup/a/b/memory.max": {Data: []byte("max\n")},
	}
	if got := availableMemory(root); got != 8<<30 {
		t.Errorf("without a limit: %v", got)
	}
	root["sys/fs/cgroup/a/memory.max"] = &fstest.MapFile{Data: []byte("1073741824\n")}
	if got := availableMemory(root); got != 1<<30 {
		t.Errorf("with a parent's limit: %v", got)
	}
}

// documented reports whether the manual has a row for a key, or one for its section that links to a page which names it.
func documented(manual, key string) bool {
	for _, row := range regexp.MustCompile(`(?m)^\| ([^|]+) \|.*$`).FindAllStringSubmatch(manual, -1) {
		for section := range strings.SplitSeq(strings.ReplaceAll(row[1], "`", ""), ", ") {
			if section == key {
				return true
			}
			if link := regexp.MustCompile(`\((\w+\.md)`).FindStringSubmatch(row[0]); link != nil && strings.HasPrefix(key, section+".") {
				page, _ := os.ReadFile("../../docs/" + link[1])
				return regexp.MustCompile(`\b` + key[strings.LastIndex(key, ".")+1:] + "[`:]").Match(page)
			}
		}
	}
	return false
}

func TestManualCoversEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var walk func(v reflect.Value, prefix string)
	walk = func(v reflect.Value, prefix string) {
		fields, _ := fieldsOf(v)
		for key, field := range fields {
			if inner := field.Kind() == reflect.Struct && field.Type().Field(0).IsExported(); inner {
				walk(field, prefix+key+".")
			} else if !documented(string(manual), prefix+key) {
				t.Errorf("docs/configuration.md has no row for %s%s", prefix, key)
			}
		}
	}
	walk(reflect.ValueOf(Config{}), "")
	walk(reflect.ValueOf(make(Pipelines, 1)[0]), "")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	for text := range mistakes {
		if !strings.Contains(text, "*k") {
			f.Add([]byte(text))
		}
	}
	located := regexp.MustCompile(`^[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := parse(data, "", testEnv); err != nil && !located.MatchString(err.Error()) {
			t.Errorf("the error has no line: %v", err)
		}
	})
}

func TestAnOverrideKeepsItsPipelinesMasksAndPaths(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"value.avsc": `{"type": "record", "name": "V", "fields": [{"name": "email", "type": "string"}]}`,
		"tarn.yaml": `pipelines:
  - name: p
    source: {kafka: {topics: [a, b]}}
    decode: {schema: {file: value.avsc}}
    transform: {columns: {email: md5(email)}}
    overrides: {b: {transform: {columns: {one: "1"}}}}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := Load(filepath.Join(dir, "tarn.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	a, b := cfg.Pipelines[0].For("a"), cfg.Pipelines[0].For("b")
	if len(a.Transform.Columns) != 1 || b.Transform.Columns["email"] != "md5(email)" || b.Transform.Columns["one"] != "1" {
		t.Errorf("a has %v, and b has %v", a.Transform.Columns, b.Transform.Columns)
	}
	if got := string(b.Decode.Schema.File); got != filepath.Join(dir, "value.avsc") {
		t.Errorf("the schema file is %s", got)
	}
}
