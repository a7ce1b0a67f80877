package config

import (
	"fmt"
	"strings"
	"testing"
)

func withTable(lines string) string {
	return "kafka: {brokers: [localhost:9092]}\npipelines: [{name: p, source: {kafka: {topics: [a, b]}}, " + lines + "}]"
}

func TestAFormatBringsItsDefaults(t *testing.T) {
	const iceberg, hudi = "iceberg 1m 128MiB 100", "hudi 5m 64MiB 10"
	for lines, want := range map[string][2]string{
		`table: {format: iceberg}`:                                                                     {iceberg, iceberg},
		`table: {format: hudi}`:                                                                        {hudi, hudi},
		`overrides: {a: {table: {format: hudi}}}`:                                                      {hudi, iceberg},
		`table: {format: hudi}, overrides: {a: {table: {format: iceberg}}}`:                            {iceberg, hudi},
		`overrides: {a: {table: {format: hudi}}}, table: {commit: {interval: 1m}}`:                     {"hudi 1m 64MiB 10", iceberg},
		`table: {compact: {file_size: 128MiB}, format: hudi}, overrides: {a: {table: {mode: latest}}}`: {"hudi 5m 128MiB 10", "hudi 5m 128MiB 10"},
	} {
		p := mustParse(t, withTable(lines)).Pipelines[0]
		for i, topic := range []string{"a", "b"} {
			table := p.For(topic).Table
			if got := fmt.Sprint(table.Format.Name(), " ", table.Commit.Interval, " ", table.Compact.FileSize, " ", table.Retain.Snapshots); got != want[i] {
				t.Errorf("%s: topic %s has %s, want %s", lines, topic, got, want[i])
			}
		}
	}
}

func TestSettingsThatAFormatLacksAreRefused(t *testing.T) {
	for lines, want := range map[string]string{
		`table: {format: delta}`:                                      "use iceberg or hudi",
		`table: {format: hudi, shards: 2}`:                            "remove shards",
		`table: {format: hudi, format_version: 2}`:                    "format_version is Iceberg's",
		`table: {format: hudi, partition_by: ["bucket(2, id)"]}`:      "compute such a column",
		`table: {format: hudi, sort_by: [id]}`:                        "remove sort_by",
		`table: {format: hudi, properties: {a: b}}`:                   "properties are Iceberg's",
		`table: {format: hudi, compact: {enabled: false}}`:            "remove compact.enabled",
		`table: {shards: 2}, overrides: {a: {table: {format: hudi}}}`: "remove shards",
	} {
		if _, err := parse([]byte(withTable(lines)), "", testEnv); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", lines, err, want)
		}
	}
}
