package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tarnstream/tarn/internal/failure"
)

// entry is one key of a mapping.
type entry struct {
	key   string
	value *yaml.Node
	at    place
}

// entries lists a mapping's keys, then those that it merges in with << and does not set itself.
func (d *decoder) entries(n *yaml.Node, at place) ([]entry, error) {
	if n.Kind != yaml.MappingNode {
		return nil, at.errorf(`expected keys, each written "key: value", but found %s`, describe(n))
	}
	var entries []entry
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		if err := d.step(at); err != nil {
			return nil, err
		}
		key, value := target(pair[0]), target(pair[1])
		keyAt := at.key(key.Value, pair[0].Line)
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return nil, place{key.Line, at.path}.errorf("expected a key, but found %s", describe(key))
		case repeated:
			return nil, keyAt.errorf("the key is already set on line %d; keep one", first)
		case key.Tag != "!!merge":
			entries = append(entries, entry{key.Value, value, keyAt})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
		lines[key.Value] = keyAt.line
	}
	for _, other := range merged {
		more, err := d.entries(target(other), at)
		if err != nil {
			return nil, err
		}
		for _, e := range more {
			if _, set := lines[e.key]; !set {
				entries, lines[e.key] = append(entries, e), e.at.line
			}
		}
	}
	return entries, nil
}

func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// describe leaves the value out, since it may be a secret.
func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "keys"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "one value"
	}
}

// fieldsOf returns a struct's fields by key, and the structs that it inlines by type.
func fieldsOf(v reflect.Value) (fields map[string]reflect.Value, inlined map[reflect.Type]reflect.Value) {
	fields, inlined = map[string]reflect.Value{}, map[reflect.Type]reflect.Value{}
	for field, value := range v.Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if option == "inline" {
			inner, deeper := fieldsOf(value)
			maps.Copy(inlined, deeper)
			maps.Copy(fields, inner)
			inlined[field.Type] = value
		} else if name != "" && name != "-" {
			fields[name] = value
		}
	}
	return fields, inlined
}

// renameAliases gives each entry that is written under a field's alias tag that field's key.
func renameAliases(entries []entry, t reflect.Type) error {
	find := func(key string) int { return slices.IndexFunc(entries, func(e entry) bool { return e.key == key }) }
	for field := range t.Fields() {
		alias, has := field.Tag.Lookup("alias")
		if i, key := find(alias), field.Tag.Get("yaml"); has && i >= 0 {
			if other := find(key); other >= 0 {
				return entries[i].at.errorf("the key is already set on line %d, as %s; keep one", entries[other].at.line, key)
			}
			entries[i].key = key
		}
	}
	return nil
}

// unknownKey words the refusal of a key that the struct v lacks.
func unknownKey(key string, v reflect.Value) string {
	if strings.ContainsAny(key, "“”„‘’") {
		return curlyQuotes
	}
	if path := pathTo(key, v); path != "" {
		return fmt.Sprintf("unknown key %q; it belongs under %s, so check its indentation", key, path)
	}
	fields, _ := fieldsOf(v)
	keys := slices.Sorted(maps.Keys(fields))
	word := strings.ToLower(key[:min(len(key), 64)])
	nearest := slices.MinFunc(keys, func(a, b string) int { return failure.EditDistance(word, a) - failure.EditDistance(word, b) })
	if failure.EditDistance(word, nearest) <= max(len(word), len(nearest))/2 {
		return fmt.Sprintf("unknown key %q; did you mean %q?", key, nearest)
	}
	return fmt.Sprintf("unknown key %q; the keys here are %s", key, strings.Join(keys, ", "))
}

// pathTo returns the section below v that has the key, if any does.
func pathTo(key string, v reflect.Value) string {
	fields, _ := fieldsOf(v)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fields[name].Kind() != reflect.Struct {
			continue
		}
		if inner, _ := fieldsOf(fields[name]); inner[key].IsValid() {
			return name
		}
		if rest := pathTo(key, fields[name]); rest != "" {
			return name + "." + rest
		}
	}
	return ""
}
