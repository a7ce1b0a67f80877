// Package streamer turns the settings of a Hudi Streamer job into tarn's configuration.
//
// Nothing is dropped in silence: each setting is either used or listed. No secret is copied, and a list names only keys.
package streamer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Result is a job as tarn would run it.
type Result struct {
	YAML []byte
	// variables stand for secrets, and notes say where tarn will act otherwise than the job did.
	variables, notes []string
	// unmapped has the keys for which tarn has nothing, some with advice. needless has those that only tune Spark or Hudi.
	unmapped, needless []string
}

// Report lists what is left for a person to do.
func (r Result) Report() string {
	var report strings.Builder
	for _, part := range []struct {
		title string
		lines []string
	}{{"Set these variables", r.variables}, {"Check", r.notes}, {"Not mapped", r.unmapped}, {"Not needed", r.needless}} {
		if len(part.lines) > 0 {
			fmt.Fprintf(&report, "%s:\n  %s\n", part.title, strings.Join(part.lines, "\n  "))
		}
	}
	return report.String()
}

// job is a conversion under way.
type job struct {
	Result
	// settings has the last property of each key, under its newest name, and keys has their order.
	settings map[string]Property
	keys     []string
	used     map[string]bool
	// advice is for keys that stay unmapped.
	advice map[string]string

	root, pipeline section
	// topic is what the source calls its records, if that is known.
	topic    string
	debezium bool
}

const (
	prefix    = "hoodie.streamer."
	oldPrefix = "hoodie.deltastreamer."
)

var newNames = strings.NewReplacer(oldPrefix+"keygen.", "hoodie.keygen.", prefix+"keygen.", "hoodie.keygen.", oldPrefix, prefix)

// Convert maps a job. Its command-line options are properties too, with keys such as --target-table.
// A later property replaces an earlier one, but as in Hudi an old name never replaces a new one.
func Convert(properties []Property) (Result, error) {
	j := &job{settings: map[string]Property{}, used: map[string]bool{}, advice: map[string]string{}, root: newSection(), pipeline: newSection()}
	for _, p := range properties {
		key := newNames.Replace(p.Key)
		earlier, had := j.settings[key]
		if !had {
			j.keys = append(j.keys, key)
		}
		if !had || p.Key == key || earlier.Key != key {
			j.settings[key] = p
		}
	}
	j.pipeline.text("name", "main")
	if err := j.mapSource(); err != nil {
		return Result{}, err
	}
	if err := j.mapTable(); err != nil {
		return Result{}, err
	}
	j.root.put("pipelines", &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{j.pipeline.Node}})
	j.listRest()
	var err error
	j.YAML, err = j.root.bytes()
	return j.Result, err
}

// peek returns the first value that one of the keys has.
func (j *job) peek(keys ...string) string {
	for _, key := range keys {
		if value := j.settings[key].Value; value != "" {
			return value
		}
	}
	return ""
}

// take is like peek, and counts the keys as mapped.
func (j *job) take(keys ...string) string {
	for _, key := range keys {
		j.used[key] = true
	}
	return j.peek(keys...)
}

// need is like take, for a setting that the source cannot do without.
func (j *job) need(key string) (string, error) {
	if value := j.take(key); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("%s is not set; if the job has it on its command line, pass --hoodie-conf %[1]s=VALUE", key)
}

// leave lists keys as unmapped after all.
func (j *job) leave(advice string, keys ...string) {
	for _, key := range keys {
		j.used[key], j.advice[key] = false, advice
	}
}

func (j *job) notef(format string, args ...any) {
	j.notes = append(j.notes, fmt.Sprintf(format, args...))
}

// secret puts a variable in a secret's place.
func (j *job) secret(s section, path, name, holds string) {
	s.put(path, quoted("${"+name+"}"))
	j.variables = append(j.variables, name+": "+holds)
}

func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

// simpleName returns a Java class's name without its package.
func simpleName(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }

var needless = regexp.MustCompile(`^(spark\.|hoodie\.(embed\.|memory\.|bloom\.|index\.|simple\.index\.|metadata\.|keep\.|archive\.|compact|filesystem\.)|` +
	`--(continuous|source-limit|schemaprovider-class)$|(key|value)\.deserializer$|(enable\.auto\.commit|max\.poll\.records|client\.id)$)|` +
	`(\.parallelism|\.maxEvents|\.max\.events|\.maxRecords|\.minPartitions|\.jdbc\.driver\.class|\.jdbc\.storage\.level|\.endpoint\.admin\.url)$`)

var generalAdvice = []struct {
	keys   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`transformer`), "write it as transform.where, transform.columns and transform.exclude"},
	{regexp.MustCompile(`sync`), "tarn registers a Hudi table in no catalog; run Hudi's sync tool, or point readers at the folder"},
	{regexp.MustCompile(`schemaprovider`), "columns follow the records; declare types under table.columns"},
	{regexp.MustCompile(`^hoodie\.errortable\.|^--commit-on-errors$`), "refused records always go to the pipeline's table of dead letters"},
	{regexp.MustCompile(`^hoodie\.metrics\.`), "tarn serves Prometheus metrics at /metrics"},
	{regexp.MustCompile(`^hoodie\.write\.(lock|concurrency)\.`), "tarn must be the table's only writer, and needs no lock service"},
	{regexp.MustCompile(`^hoodie\.clustering\.`), "small files are packed as they are written"},
	{regexp.MustCompile(`(?i)fail\.?on\.?data\.?loss`), "tarn always stops at a gap, and names it"},
	{regexp.MustCompile(`^group\.id$`), "tarn mirrors its offsets to the group tarn-PIPELINE"},
}

// listRest accounts for the settings that were not mapped.
func (j *job) listRest() {
	for _, key := range j.keys {
		p, advice := j.settings[key], j.advice[key]
		for _, general := range generalAdvice {
			if general.keys.MatchString(key) {
				advice = cmp.Or(advice, general.advice)
			}
		}
		switch {
		case j.used[key] && p.lostBackslash:
			j.notef(`%s had a backslash that escapes nothing, and has lost it; write \\ to keep it.`, p.Key)
		case j.used[key] && len(p.Value) > 2 && strings.HasPrefix(p.Value, `"`) && strings.HasSuffix(p.Value, `"`):
			j.notef("%s is in quotes, which in a properties file are part of the value; remove them if they are not.", p.Key)
		case j.used[key] || p.Value == "" && advice != "":
		case needless.MatchString(key):
			j.needless = append(j.needless, p.Key)
		case advice != "":
			j.unmapped = append(j.unmapped, p.Key+": "+advice)
		default:
			j.unmapped = append(j.unmapped, p.Key)
		}
	}
}
