package config

import (
	"encoding/json"
	"testing"
)

func TestAnEmptyLayoutDiffersFromNone(t *testing.T) {
	p := mustParse(t, `
kafka: {brokers: [localhost:9092]}
pipelines:
  - name: p
    source: {kafka: {topics: [a, b]}}
    table: {partition_by: ["bucket(id, 4)"]}
    overrides:
      a: {table: {partition_by: [], sort_by: []}}
      b: {table: {format_version: 3}}
`).Pipelines[0]
	for topic, want := range map[string]string{"a": `{"PartitionBy":[],"SortBy":[]}`, "b": `{"PartitionBy":["bucket(4, id)"],"FormatVersion":3}`} {
		if got, err := json.Marshal(p.Overrides[topic].Table.Layout); err != nil || string(got) != want {
			t.Errorf("%s: got %s and %v, want %s", topic, got, err, want)
		}
	}
}
