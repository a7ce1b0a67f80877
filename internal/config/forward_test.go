package config

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/forward"
)

const toHTTP = `sinks: [{http: {url: "http://localhost:9"}}]`

func withPipeline(keys string) string {
	return `{kafka: {brokers: b}, pipelines: [{name: p, source: {kafka: {topics: [a, "shop.*"]}}, ` + keys + `}]}`
}

func TestWhichPipelinesHaveTables(t *testing.T) {
	for keys, want := range map[string]bool{
		"decode: {}":                           true,
		"forward: {" + toHTTP + "}":            false,
		"table: {}, forward: {" + toHTTP + "}": true,
		"forward: {" + toHTTP + "}, overrides: {a: {table: {name: x}}}":      true,
		"forward: {" + toHTTP + "}, overrides: {a: {decode: {format: raw}}}": false,
	} {
		if got := len(mustParse(t, withPipeline(keys)).Pipelines.WithTables()) == 1; got != want {
			t.Errorf("%s: has a table: %t", keys, got)
		}
	}
}

func TestForwardDefaults(t *testing.T) {
	cfg := mustParse(t, withPipeline(`forward: {sinks: [{file: {dir: "s3://bucket/x"}}], spool: {}}`))
	f := cfg.Pipelines[0].Forward
	if s := f.Sinks[0]; s.Called() != "file" || time.Duration(s.Timeout) != 30*time.Second || s.File.Dir != "s3://bucket/x" ||
		f.Format != Raw || f.Balance != forward.Failover || f.Spool.BatchSize != 1000 || cfg.SpoolDir(cfg.Pipelines[0]) != "tarn-data/spool/p" {
		t.Errorf("got %+v", f)
	}
}

func TestForwardMistakes(t *testing.T) {
	for keys, want := range map[string]string{
		`forward: {}`:                                                            "sinks is empty",
		`forward: {sinks: [{name: x}]}`:                                          "has no kind",
		`forward: {sinks: [{http: {}}]}`:                                         "sinks[0].http: url is not",
		`forward: {sinks: [{kafka: {topic: x}, file: {dir: x}}]}`:                "has kafka and file",
		`forward: {sinks: [{file: {dir: x}}, {file: {dir: y}}]}`:                 `two sinks are called "file"`,
		`forward: {sinks: [{name: ../x, file: {dir: x}}]}`:                       "will not do",
		`forward: {sinks: [{timeout: 0s, file: {dir: x}}]}`:                      "timeout must be",
		`forward: {sinks: [{file: {dir: "ftp://x/y"}}]}`:                         "file.dir",
		`forward: {format: xml}`:                                                 "use raw or json",
		`forward: {on_error: {errors: {nope: fail}}}`:                            `no error is called "nope"`,
		`forward: {spool: {batch_size: 0}}`:                                      "batch_size",
		`forward: {` + toHTTP + `, spool: {dir: "s3://b/x"}}`:                    "spool.dir is a URL",
		`forward: {` + toHTTP + `}, transform: {exclude: [x]}`:                   "would have no effect",
		`forward: {` + toHTTP + `}, overrides: {a: {transform: {exclude: [x]}}}`: "overrides.a: transform would",
		`overrides: {a: {forward: {}}}`:                                          "a pipeline of its own",
		`forward: {sinks: [{kafka: {topic: a}}]}`:                                "writes the topic a,",
		`forward: {sinks: [{kafka: {topic: "{topic}-copy"}}]}`:                   "writes the topic shop.*-copy",
		`forward: {sinks: [{kafka: {topic: "{topic}", brokers: "B:9092"}}]}`:     "go round",
		`forward: {sinks: [{kafka: {topic: "{topic}", brokers: other}}]}`:        "<nil>",
		`forward: {sinks: [{kafka: {topic: "copy.{topic}"}}]}`:                   "<nil>",
		`forward: {` + toHTTP + `, format: json}, transform: {exclude: [x]}`:     "<nil>",
		`forward: {` + toHTTP + `, spool: {}}}, {name: q, source: {kafka: {topics: a}}, forward: {` + toHTTP + `, spool: {dir: tarn-data}}`: "is inside that of",
	} {
		cfg, err := parse([]byte(withPipeline(keys)), "", testEnv)
		if got := fmt.Sprint(cmp.Or(err, cfg.CheckRunnable())); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", keys, got, want)
		}
	}
}
