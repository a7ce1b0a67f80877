package config

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/unit"
)

// Digest stands for what each pipeline does, as NAME=HASH,... in the order of the names.
//
// It leaves out what may differ between nodes, such as paths and the addresses of sinks, and whatever has its default,
// so that a version which adds a key changes no digest. An expression may hold a salt, so the hash is keyed.
func (p Pipelines) Digest(key string) string {
	defaults := settingLines(nil, "", reflect.ValueOf(Pipeline{Settings: ingest.DefaultSettings(), Forward: new(DefaultForward())}))
	isDefault := func(line string) bool { return slices.Contains(defaults, line) }
	var digests []string
	for _, pipeline := range p {
		lines := []string{fmt.Sprint(pipeline.NoTable)}
		for topic, override := range pipeline.Overrides {
			for _, line := range slices.DeleteFunc(settingLines(nil, "", reflect.ValueOf(override)), isDefault) {
				lines = append(lines, topic+line)
			}
			lines = append(lines, topic)
		}
		if pipeline.Forward != nil {
			forward := *pipeline.Forward
			for i, s := range forward.Sinks {
				lines = append(lines, fmt.Sprintln(i, s.Called(), s.Kind(), s.Priority))
			}
			lines = append(lines, fmt.Sprint("spool ", forward.Spool != nil))
			forward.Sinks, forward.Spool, pipeline.Forward = nil, nil, &forward
		}
		pipeline.Overrides, pipeline.From = nil, Source{Kafka: pipeline.Source.Kafka}
		if s := pipeline.Source.Pulled; s != nil { // Its other keys hold credentials and tuning, which may differ.
			lines = append(lines, fmt.Sprintln("source", s.Kind, s.Summary, s.Start))
		}
		lines = slices.DeleteFunc(settingLines(lines, "", reflect.ValueOf(pipeline)), isDefault)
		slices.Sort(lines)
		hash := hmac.New(sha256.New, []byte(key))
		_, _ = fmt.Fprintf(hash, "%q", lines)
		digests = append(digests, fmt.Sprintf("%s=%x", pipeline.Name, hash.Sum(nil)[:8]))
	}
	slices.Sort(digests)
	return strings.Join(digests, ",")
}

// settingLines appends PATH=VALUE for each value under v.
func settingLines(lines []string, path string, v reflect.Value) []string {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			lines = settingLines(lines, path, v.Elem())
		}
		return lines
	case reflect.Slice:
		for i := range v.Len() {
			lines = settingLines(lines, fmt.Sprintf("%s[%d]", path, i), v.Index(i))
		}
		return lines
	case reflect.Map:
		for key, value := range v.Seq2() {
			lines = settingLines(lines, fmt.Sprintf("%s[%q]", path, key), value)
		}
		return lines
	case reflect.Struct:
		if fields, _ := fieldsOf(v); len(fields) > 0 {
			for key, field := range fields {
				lines = settingLines(lines, path+"."+key, field)
			}
			return lines
		}
	}
	if v.Type() == reflect.TypeFor[unit.Path]() {
		return append(lines, fmt.Sprintf("%s=%t", path, !v.IsZero()))
	}
	value := v.Interface()
	if spelt, ok := value.(encoding.TextMarshaler); ok {
		text, _ := spelt.MarshalText() // It was read from text.
		value = string(text)
	}
	return append(lines, fmt.Sprintf("%s=%v", path, value))
}
