package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// ChangedKeys names, two levels deep and in order, the keys outside pipelines whose values differ in next.
func (c Config) ChangedKeys(next Config) []string {
	c.Pipelines, next.Pipelines = nil, nil
	keys := changedKeys("", reflect.ValueOf(c), reflect.ValueOf(next))
	if !reflect.DeepEqual(c.TLS, next.TLS) { // The ports only follow it.
		keys = slices.DeleteFunc(keys, func(key string) bool { return key == "http.tls" || key == "postgres.tls" || key == "cluster.tls" })
	}
	return keys
}

func changedKeys(prefix string, a, b reflect.Value) (keys []string) {
	before, _ := fieldsOf(a)
	after, _ := fieldsOf(b)
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if reflect.DeepEqual(before[key].Interface(), after[key].Interface()) {
			continue
		}
		var inner []string
		if prefix == "" && before[key].Kind() == reflect.Struct {
			inner = changedKeys(key+".", before[key], after[key])
		}
		if inner == nil {
			inner = []string{prefix + key}
		}
		keys = append(keys, inner...)
	}
	return keys
}

// Underlies reports whether a key of ChangedKeys says where pipelines read or write.
func Underlies(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	return slices.Contains([]string{"data_dir", "kafka", "registry", "catalog"}, section)
}

// Version is a pipeline with its schema files, as they were when it was taken.
type Version struct {
	pipeline Pipeline
	files    map[string]uint64 // By the topic of an override, or "".
}

// Versions returns each pipeline's by its name.
func (p Pipelines) Versions() map[string]Version {
	all := map[string]Version{}
	for _, pipeline := range p {
		files := map[string]uint64{"": pipeline.Decode.FileStamp()}
		for topic, override := range pipeline.Overrides {
			files[topic] = override.Decode.FileStamp()
		}
		all[pipeline.Name] = Version{pipeline, files}
	}
	return all
}

// Same reports whether nothing differs, not even a path or a password, which a Digest leaves out.
func (v Version) Same(other Version) bool { return reflect.DeepEqual(v, other) }

// SameTables reports whether nothing differs but the forwarding.
func (v Version) SameTables(other Version) bool {
	v.pipeline.Forward, other.pipeline.Forward = nil, nil
	return v.Same(other)
}
