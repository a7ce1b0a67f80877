package config

import (
	"bytes"
	_ "embed" // For the keys' descriptions.
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/unit"
)

//go:embed schema_keys.txt
var keyNotes string

// keyNote is what a key's type does not say.
type keyNote struct {
	description string
	required    bool
	values      []string
}

var keyLine = regexp.MustCompile(`^(\w+)(!?)(?: \((.+?)\))?: (.+)$`)

// readKeyNotes returns the notes by a struct's name, a space and the key.
func readKeyNotes() map[string]keyNote {
	notes, section := map[string]keyNote{}, ""
	for line := range strings.SplitSeq(keyNotes, "\n") {
		if strings.HasPrefix(line, "[") {
			section = strings.Trim(line, "[]")
		} else if parts := keyLine.FindStringSubmatch(line); parts != nil {
			notes[section+" "+parts[1]] = keyNote{parts[4], parts[2] != "", strings.Fields(parts[3])}
		}
	}
	return notes
}

// object is a schema, or part of one.
type object = map[string]any

// schemaWriter follows the types as decoder does.
type schemaWriter struct {
	notes       map[string]keyNote
	definitions object
	// asked has the names of the notes that were looked for.
	asked map[string]bool
}

// Schema returns the JSON Schema of a configuration file. It knows keys and the forms of values, and no rule between keys.
func Schema() []byte {
	schema, _ := buildSchema()
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(schema) // It holds only maps, lists and scalars.
	return out.Bytes()
}

func buildSchema() (object, schemaWriter) {
	w := schemaWriter{readKeyNotes(), object{}, map[string]bool{}}
	schema := w.section(reflect.TypeFor[Config]())
	// Draft 7 is the one that editors know best.
	maps.Copy(schema, object{"$schema": "http://json-schema.org/draft-07/schema#", "title": "tarn.yaml", "definitions": w.definitions})
	return schema, w
}

func typeName(t reflect.Type) string {
	_, inside, _ := strings.Cut(t.PkgPath(), "/internal/")
	return strings.ReplaceAll(inside, "/", ".") + "." + t.Name()
}

func (w schemaWriter) section(t reflect.Type) object {
	properties := object{}
	schema := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	if required := w.addKeys(properties, t); len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

func (w schemaWriter) addKeys(properties object, t reflect.Type) (required []string) {
	for field := range t.Fields() {
		key, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if option == "inline" {
			required = append(required, w.addKeys(properties, field.Type)...)
		}
		if key == "" || key == "-" {
			continue
		}
		name := typeName(t) + " " + key
		w.asked[name] = true
		note := w.notes[name]
		value := w.value(field.Type, note.values)
		value["description"] = note.description
		if properties[key] = value; note.required {
			required = append(required, key)
		}
		if alias, has := field.Tag.Lookup("alias"); has {
			properties[alias] = value
		}
	}
	return required
}

const (
	variablePattern = `\$\{[A-Za-z_][A-Za-z0-9_]*(:-[^}]*)?\}`
	durationPattern = `0|([0-9.]+(ns|us|µs|ms|s|m|h|d))+`
)

// forms has the text that a type takes, and the JSON type that serves as well.
var forms = map[reflect.Type]struct{ pattern, also string }{
	reflect.TypeFor[unit.Duration]():  {durationPattern, ""},
	reflect.TypeFor[pipeline.Limit](): {"unlimited|" + durationPattern, ""},
	reflect.TypeFor[unit.Bytes]():     {`[0-9.]+ *(([KkMmGgTt][Ii]?)?[Bb])?`, "number"},
	reflect.TypeFor[int]():            {`[-+]?[0-9_]+`, "integer"},
	reflect.TypeFor[bool]():           {`true|True|TRUE|false|False|FALSE`, "boolean"},
}

// value allows null wherever it is called for a key, since a key without a value keeps its default.
func (w schemaWriter) value(t reflect.Type, values []string) object {
	text, isText := reflect.New(t).Interface().(encoding.TextUnmarshaler)
	form, hasForm := forms[t]
	switch kind := t.Kind(); {
	case hasForm:
		schema := object{"type": []string{"string", form.also, "null"}, "pattern": "^(" + form.pattern + ")$|" + variablePattern}
		if form.also == "" { // Zero needs no unit.
			maps.Copy(schema, object{"type": []string{"string", "integer", "null"}, "minimum": 0, "maximum": 0})
		}
		return schema
	case isText && len(values) > 0, kind == reflect.String && len(values) > 0:
		return choice(values, text)
	case isText, kind == reflect.String:
		return object{"type": []string{"string", "number", "boolean", "null"}}
	case kind == reflect.Pointer:
		return w.value(t.Elem(), values)
	case kind == reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": w.value(t.Elem(), values)}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.String:
		return object{"type": []string{"array", "string", "number", "null"}, "items": object{"type": []string{"string", "number", "boolean"}}}
	case kind == reflect.Slice:
		return object{"type": []string{"array", "null"}, "items": w.value(t.Elem(), values)}
	case kind == reflect.Struct:
		w.definitions[typeName(t)] = w.section(t)
		// Draft 7 ignores a description that stands beside a $ref.
		return object{"allOf": []object{{"$ref": "#/definitions/" + typeName(t)}}}
	}
	panic("config: the schema has no form for the type " + t.String())
}

// choice takes one of the values, in the other case too if parser, which may be nil, does.
func choice(values []string, parser encoding.TextUnmarshaler) object {
	var offered []any
	var others []string
	for _, value := range values {
		if offered = append(offered, value); value == "true" || value == "false" {
			offered[len(offered)-1], others = value == "true", append(others, value)
		}
		for _, other := range []string{strings.ToLower(value), strings.ToUpper(value)} {
			if other != value && parser != nil && parser.UnmarshalText([]byte(other)) == nil {
				others = append(others, other)
			}
		}
	}
	pattern := variablePattern
	if len(others) > 0 {
		pattern = "^(" + strings.Join(slices.Compact(others), "|") + ")$|" + pattern
	}
	return object{"anyOf": []object{{"enum": offered}, {"type": []string{"string", "null"}, "pattern": pattern}}}
}
