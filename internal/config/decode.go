package config

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tarnstream/tarn/internal/unit"
)

// place is where in the file a value stands.
type place struct {
	line int
	path string
}

func (p place) key(name string, line int) place {
	if p.path != "" {
		name = p.path + "." + name
	}
	return place{line, name}
}

func (p place) errorf(format string, args ...any) error {
	if p.path == "" {
		return fmt.Errorf("%d: %w", p.line, fmt.Errorf(format, args...))
	}
	return fmt.Errorf("%d: %s: %w", p.line, p.path, fmt.Errorf(format, args...))
}

// maxSteps bounds the work that aliases can multiply.
const maxSteps = 200_000

// decoder fills values from YAML by their types and yaml tags. What the file
// leaves out, or gives as null, keeps the value that it had.
type decoder struct {
	lookupEnv func(string) (string, bool)
	dir       string // Where relative paths start.
	// defaults holds what a new list item or section of a type starts from.
	defaults map[reflect.Type]reflect.Value
	steps    int
	// given has the paths of the values that the file has set.
	given map[string]bool
}

func (d *decoder) step(at place) error {
	if d.steps++; d.steps > maxSteps {
		return at.errorf("aliases expand to more than %d values; write the settings out", maxSteps)
	}
	return nil
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value, at place) error {
	if n = target(n); isNull(n) {
		return nil
	}
	if err := d.step(at); err != nil {
		return err
	}
	if err := d.fill(n, v, at); err != nil {
		return err
	}
	d.noteGiven(v, at)
	if part, ok := v.Addr().Interface().(interface{ Validate() error }); ok {
		if err := part.Validate(); err != nil {
			return at.errorf("%w", err)
		}
	}
	return nil
}

func (d *decoder) fill(n *yaml.Node, v reflect.Value, at place) error {
	if _, isText := v.Addr().Interface().(encoding.TextUnmarshaler); !isText {
		switch v.Kind() {
		case reflect.Struct:
			return d.fillStruct(n, v, at)
		case reflect.Map:
			return d.fillMap(n, v, reflect.Zero(v.Type().Elem()), at)
		case reflect.Slice:
			return d.fillSlice(n, v, at)
		case reflect.Pointer:
			// A copy, since an override shares the old value with its pipeline.
			fresh := reflect.New(v.Type().Elem())
			if !v.IsNil() {
				fresh.Elem().Set(v.Elem())
			} else if start, ok := d.defaults[v.Type().Elem()]; ok {
				fresh.Elem().Set(start)
			}
			v.Set(fresh)
			return d.decode(n, fresh.Elem(), at)
		}
	}
	text, err := d.scalar(n, at)
	if err != nil {
		return err
	}
	if v.Type() == reflect.TypeFor[unit.Path]() && text != "" && !strings.Contains(text, "://") {
		text, err = resolve(d.dir, text)
	}
	if err == nil {
		err = setScalar(v, text)
	}
	if err != nil {
		return at.errorf("%w", err)
	}
	return nil
}

func (d *decoder) scalar(n *yaml.Node, at place) (string, error) {
	switch {
	case n.Kind == yaml.MappingNode && n.Style&yaml.FlowStyle != 0:
		return "", at.errorf(`expected one value; one that starts with { needs quotes, such as "{topic}"`)
	case n.Kind != yaml.ScalarNode:
		return "", at.errorf("expected one value, but found %s", describe(n))
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!"):
		return "", at.errorf("a YAML tag means nothing here; a value that starts with ! needs quotes")
	case n.Style == 0 && strings.TrimLeft(n.Value, "“”„‘’") != n.Value:
		return "", at.errorf("%s", curlyQuotes)
	}
	text, err := expand(n.Value, d.lookupEnv)
	if err != nil {
		return "", at.errorf("%w", err)
	}
	return text, nil
}

func setScalar(v reflect.Value, text string) error {
	if u, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText([]byte(text))
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		b, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		v.SetBool(b)
	case v.CanInt():
		i, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number in range; write digits only, such as 50000", text)
		}
		v.SetInt(i)
	default:
		panic("config: a setting has the unreadable type " + v.Type().String())
	}
	return nil
}

func (d *decoder) fillSlice(n *yaml.Node, v reflect.Value, at place) error {
	list := reflect.MakeSlice(v.Type(), 0, len(n.Content))
	if n.Kind == yaml.ScalarNode && v.Type().Elem().Kind() == reflect.String {
		// One variable can then hold a whole list, as Kafka's own clients take it.
		text, err := d.scalar(n, at)
		for item := range strings.SplitSeq(text, ",") {
			if item = strings.TrimSpace(item); item != "" {
				list = reflect.Append(list, reflect.ValueOf(item).Convert(v.Type().Elem()))
			}
		}
		v.Set(list)
		return err
	}
	if n.Kind != yaml.SequenceNode {
		return at.errorf(`expected a list, but found %s; start each item with "- "`, describe(n))
	}
	for i, child := range n.Content {
		item, itemAt := reflect.New(v.Type().Elem()).Elem(), place{child.Line, fmt.Sprintf("%s[%d]", at.path, i)}
		if isNull(target(child)) {
			return itemAt.errorf("the item is empty; fill it in or remove it")
		}
		if start, ok := d.defaults[item.Type()]; ok {
			item.Set(start)
		}
		if err := d.decode(child, item, itemAt); err != nil {
			return err
		}
		list = reflect.Append(list, item)
	}
	v.Set(list)
	return nil
}

// fillMap decodes each entry over a copy of start.
func (d *decoder) fillMap(n *yaml.Node, v, start reflect.Value, at place) error {
	entries, err := d.entries(n, at)
	if err != nil {
		return err
	}
	filled := reflect.MakeMap(v.Type())
	for key, value := range v.Seq2() {
		filled.SetMapIndex(key, value)
	}
	for _, e := range entries {
		item := reflect.New(start.Type()).Elem()
		item.Set(start)
		if err := d.decode(e.value, item, e.at); err != nil {
			return err
		}
		filled.SetMapIndex(reflect.ValueOf(e.key).Convert(v.Type().Key()), item)
	}
	v.Set(filled)
	return nil
}

// fillStruct decodes by tag. A map of the type that the struct inlines holds
// overrides: its entries start from the inlined value, so they are decoded last.
func (d *decoder) fillStruct(n *yaml.Node, v reflect.Value, at place) error {
	entries, err := d.entries(n, at)
	if err != nil {
		return err
	}
	if p, ok := v.Addr().Interface().(*Pipeline); ok {
		hasTable, err := d.namesTable(entries)
		if err != nil {
			return err
		}
		defer func() { p.NoTable = p.Forward != nil && !hasTable }()
	}
	fields, inlined := fieldsOf(v)
	var overrides []entry
	if err := renameAliases(entries, v.Type()); err != nil {
		return err
	}
	for _, e := range entries {
		field, known := fields[e.key]
		if !known && isNull(e.value) && n.Style&yaml.FlowStyle != 0 { // It may be the rest of a password.
			return place{e.at.line, at.path}.errorf("an entry inside { } is not a key and its value; put a space after each colon, and quotes around a value that holds a comma")
		} else if !known {
			return place{e.at.line, at.path}.errorf("%s", unknownKey(e.key, v))
		}
		if field.Kind() == reflect.Map && inlined[field.Type().Elem()].IsValid() && !isNull(e.value) {
			overrides = append(overrides, e)
		} else if err := d.decode(e.value, field, e.at); err != nil {
			return err
		}
	}
	if p, ok := v.Addr().Interface().(*Pipeline); ok {
		p.SetSource(p.From)
	}
	// Checked first, so that a mistake here is not blamed on an override that inherits it.
	for _, base := range inlined {
		if part, ok := base.Addr().Interface().(interface{ Validate() error }); ok {
			if err := part.Validate(); err != nil {
				return at.errorf("%w", err)
			}
		}
	}
	for _, e := range overrides {
		field := fields[e.key]
		if err := d.fillMap(e.value, field, inlined[field.Type().Elem()], e.at); err != nil {
			return err
		}
	}
	return nil
}
