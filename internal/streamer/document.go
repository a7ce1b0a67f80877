package streamer

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// section is a YAML mapping, whose keys keep the order in which they were first set. A path is keys joined by dots.
type section struct{ *yaml.Node }

func newSection() section { return section{&yaml.Node{Kind: yaml.MappingNode}} }

func (s section) put(path string, value *yaml.Node) {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		s.child(key).put(rest, value)
	} else {
		*s.child(key).Node = *value
	}
}

// child returns the section under one key, which may hold dots.
func (s section) child(key string) section {
	for i := 0; i < len(s.Content); i += 2 {
		if s.Content[i].Value == key {
			return section{s.Content[i+1]}
		}
	}
	child := newSection()
	s.Content = append(s.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, child.Node)
	return child
}

// quoted keeps 007 and no from becoming other things to any reader of YAML.
func quoted(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text}
}

// literal keeps tarn from seeing variables in a text.
func literal(text string) *yaml.Node { return quoted(strings.ReplaceAll(text, "$", "$$")) }

// text sets a value, unless it is empty.
func (s section) text(path, value string) {
	if value != "" {
		s.put(path, literal(value))
	}
}

func (s section) list(path string, items []string) {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, item := range items {
		list.Content = append(list.Content, literal(item))
	}
	if len(items) > 0 {
		s.put(path, list)
	}
}

func (s section) flag(path string, value bool) {
	s.put(path, &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatBool(value)})
}

func (s section) bytes() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(s.Node), encoder.Close())
	return out.Bytes(), err
}
