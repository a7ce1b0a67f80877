package starter

import (
	_ "embed" // For the file's template.
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/config"
)

// The variables that stand for secrets, in the file and for the survey.
const (
	KafkaPassword    = "KAFKA_PASSWORD"
	KafkaToken       = "KAFKA_TOKEN"
	RegistryUser     = "SCHEMA_REGISTRY_USER"
	RegistryPassword = "SCHEMA_REGISTRY_PASSWORD"
)

//go:embed tarn.yaml.tmpl
var fileText string

// entry is a line of the file, and its comment.
type entry struct{ Name, Note string }

// File returns the configuration. It takes from cfg the data directory and how to connect.
func (s *Survey) File(cfg config.Config) ([]byte, error) {
	file := struct {
		config.Config
		Name                     string
		RegistryURLs             []string
		Topics, LeftOut, Renamed []entry
		MoreLeftOut              int
		// Keyless is a topic whose rows are appended, to show an override with.
		Keyless string
	}{Config: cfg, Name: pipelineName, RegistryURLs: cfg.Registry.URL.WithoutCredentials(), MoreLeftOut: max(len(s.LeftOut)-MostListed, 0)}
	for _, pattern := range s.patterns() {
		file.Topics = append(file.Topics, entry{pattern, s.describe(pattern)})
	}
	for _, t := range s.LeftOut[:len(s.LeftOut)-file.MoreLeftOut] {
		file.LeftOut = append(file.LeftOut, entry{t.Topic, t.LeftOut})
	}
	renamed := map[string]string{}
	for _, t := range s.Kept {
		if table, ok := s.renamed[t.Topic]; ok {
			renamed[t.Topic] = table
		} else if file.Keyless == "" && t.Kind == cdc.Plain {
			file.Keyless = t.Topic
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(renamed)) {
		file.Renamed = append(file.Renamed, entry{topic, renamed[topic]})
	}
	variable := func(name string) func() string { return func() string { return "${" + name + "}" } }
	var out strings.Builder
	err := template.Must(template.New("tarn.yaml").Funcs(template.FuncMap{
		"quoted": quoted, "list": list, "comment": comment,
		"kafkaPassword": variable(KafkaPassword), "kafkaToken": variable(KafkaToken),
		"registryUser": variable(RegistryUser), "registryPassword": variable(RegistryPassword),
	}).Parse(fileText)).Execute(&out, file)
	if err == nil {
		err = config.Check([]byte(out.String()), func(string) (string, bool) { return "secret", true })
	}
	return []byte(out.String()), err
}

// describe says what a name or a glob matches today.
func (s *Survey) describe(pattern string) string {
	var found []Topic
	for _, t := range s.Kept {
		if t.Topic == pattern || strings.ContainsAny(pattern, "*?") && matches(pattern, t.Topic) {
			found = append(found, t)
		}
	}
	if len(found) == 0 {
		return "no table yet"
	}
	t := found[0]
	switch {
	case slices.ContainsFunc(found, func(other Topic) bool { return other.Holds() != t.Holds() }):
		return fmt.Sprintf("%d topics", len(found))
	case len(found) > 1:
		return fmt.Sprintf("%d topics: %s", len(found), t.Holds())
	case len(t.Key) > 0:
		return fmt.Sprintf("%s, upserted by %s", t.Holds(), strings.Join(t.Key, ", "))
	case t.Writes != "":
		return t.Holds() + ", appended"
	}
	return t.Holds()
}

// quoted makes text stay that text, both to YAML and to tarn's variables. YAML's escapes include Go's.
func quoted(text any) string {
	return strconv.Quote(strings.ReplaceAll(fmt.Sprint(text), "$", "$$"))
}

func list(items []string) string {
	var all []string
	for _, item := range items {
		all = append(all, quoted(item))
	}
	return "[" + strings.Join(all, ", ") + "]"
}

// comment keeps text on its line.
func comment(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, fmt.Sprintf("%.200s", text))
}
