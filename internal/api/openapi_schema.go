package api

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"
)

// jsonSchema is as much of JSON Schema as the bodies need.
type jsonSchema struct {
	Ref        string                 `json:"$ref,omitempty"`
	AnyOf      []*jsonSchema          `json:"anyOf,omitempty"`
	Type       jsonTypes              `json:"type,omitempty"`
	Format     string                 `json:"format,omitempty"`
	Encoding   string                 `json:"contentEncoding,omitempty"`
	Items      *jsonSchema            `json:"items,omitempty"`
	Properties map[string]*jsonSchema `json:"properties,omitempty"`
	Required   []string               `json:"required,omitempty"`
	// Others is the schema of a map's values, or false.
	Others any `json:"additionalProperties,omitempty"`
}

type jsonTypes []string

func (t jsonTypes) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

func ofType(name string) *jsonSchema { return &jsonSchema{Type: jsonTypes{name}} }

// schemaSet describes Go types as encoding/json writes them, and keeps one schema for each named struct.
type schemaSet struct {
	named map[string]*jsonSchema
	types map[string]reflect.Type
	// faults are the types that it could not describe.
	faults []error
}

// anyOf describes a body that has one of these types.
func (set *schemaSet) anyOf(types []reflect.Type) *jsonSchema {
	if len(types) == 1 {
		return set.of(types[0])
	}
	s := new(jsonSchema)
	for _, t := range types {
		s.AnyOf = append(s.AnyOf, set.of(t))
	}
	return s
}

func (set *schemaSet) of(t reflect.Type) *jsonSchema {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return set.of(t.Elem())
	case kind == reflect.Interface || t == reflect.TypeFor[json.RawMessage]():
		return new(jsonSchema)
	case t == reflect.TypeFor[time.Time]():
		return &jsonSchema{Type: jsonTypes{"string"}, Format: "date-time"}
	case t.Implements(reflect.TypeFor[json.Marshaler]()): // Its fields say nothing of its JSON.
	case kind == reflect.String || t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return ofType("string")
	case kind == reflect.Bool:
		return ofType("boolean")
	case kind == reflect.Int32:
		return &jsonSchema{Type: jsonTypes{"integer"}, Format: "int32"}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return &jsonSchema{Type: jsonTypes{"integer"}, Format: "int64"}
	case kind == reflect.Float64:
		return ofType("number")
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &jsonSchema{Type: jsonTypes{"string"}, Encoding: "base64"}
	case kind == reflect.Slice || kind == reflect.Array:
		return &jsonSchema{Type: jsonTypes{"array"}, Items: set.of(t.Elem())}
	case kind == reflect.Map:
		return &jsonSchema{Type: jsonTypes{"object"}, Others: set.of(t.Elem())}
	case kind == reflect.Struct:
		return set.ofStruct(t)
	}
	set.faults = append(set.faults, fmt.Errorf("the type %s has no schema", t))
	return new(jsonSchema)
}

func (set *schemaSet) ofStruct(t reflect.Type) *jsonSchema {
	if t.Name() == "" || strings.Contains(t.Name(), "[") {
		return set.object(t)
	}
	name := capitalize(t.Name())
	if from := path.Base(t.PkgPath()); !slices.Contains([]string{"api", "ingest", "fanout"}, from) {
		name = capitalize(from) + name
	}
	if first := set.types[name]; first == nil {
		set.types[name] = t
		set.named[name] = set.object(t)
	} else if first != t {
		set.faults = append(set.faults, fmt.Errorf("the types %s and %s would both be called %s", first, t, name))
	}
	return &jsonSchema{Ref: "#/components/schemas/" + name}
}

func (set *schemaSet) object(t reflect.Type) *jsonSchema {
	s := &jsonSchema{Type: jsonTypes{"object"}, Properties: map[string]*jsonSchema{}}
	required := map[string]bool{}
	for field := range t.Fields() {
		tag := strings.Split(field.Tag.Get("json"), ",")
		switch name, kind := tag[0], field.Type.Kind(); {
		case field.Anonymous && name == "":
			embedded := field.Type
			if kind == reflect.Pointer {
				embedded = embedded.Elem()
			}
			inner := set.object(embedded)
			for name, property := range inner.Properties {
				if s.Properties[name] == nil {
					s.Properties[name], required[name] = property, kind != reflect.Pointer && slices.Contains(inner.Required, name)
				}
			}
		case name == "-" || !field.IsExported():
		case name == "":
			set.faults = append(set.faults, fmt.Errorf("the field %s of %s has no JSON name", field.Name, t))
		default:
			property := set.of(field.Type)
			required[name] = !slices.Contains(tag, "omitempty") && !slices.Contains(tag, "omitzero")
			if required[name] && field.Tag.Get("null") != "never" && (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) {
				property = orNull(property)
			}
			s.Properties[name] = property
		}
	}
	s.Required = slices.DeleteFunc(slices.Sorted(maps.Keys(required)), func(name string) bool { return !required[name] })
	return s
}

func orNull(s *jsonSchema) *jsonSchema {
	if s.Ref != "" {
		return &jsonSchema{AnyOf: []*jsonSchema{s, ofType("null")}}
	}
	if s.Type != nil {
		s.Type = append(s.Type, "null")
	}
	return s
}

func capitalize(word string) string { return strings.ToUpper(word[:1]) + word[1:] }
