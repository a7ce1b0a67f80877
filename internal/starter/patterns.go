package starter

import (
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/cdc"
)

// MostListed is how many topics are named one by one, in the file and on the terminal.
const MostListed = 100

// patterns returns names and globs that match each topic that is kept, and none that is avoided.
// Globs are better where they are safe, since they pick up the tables to come.
func (s *Survey) patterns() (patterns []string) {
	wishes := s.asked
	if len(wishes) == 0 {
		wishes = s.schemaGlobs()
	}
	for _, wish := range wishes {
		if !slices.Contains(patterns, wish) && !slices.ContainsFunc(s.avoided, func(topic string) bool { return matches(wish, topic) }) &&
			!slices.ContainsFunc(s.LeftOut, func(t Topic) bool { return t.Topic == wish }) {
			patterns = append(patterns, wish)
		}
	}
	var rest []string
	for _, t := range s.Kept {
		if !slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, t.Topic) }) {
			rest = append(rest, t.Topic)
		}
	}
	if len(rest) > MostListed {
		rest = cover(rest, s.avoided)
	}
	return append(patterns, rest...)
}

// schemaGlobs returns a glob for each database schema that Debezium has topics of.
func (s *Survey) schemaGlobs() (globs []string) {
	for _, t := range s.Kept {
		if t.Kind == cdc.Changes && strings.Count(t.Topic, ".") >= 2 {
			globs = append(globs, t.Topic[:strings.LastIndexByte(t.Topic, '.')+1]+"*")
		}
	}
	if globs = slices.Compact(globs); len(globs) > MostListed {
		return nil
	}
	return globs
}

// cover matches sorted topics by their longest shared prefixes that no avoided topic has.
func cover(topics, avoided []string) (patterns []string) {
	first, last := topics[0], topics[len(topics)-1]
	if len(topics) == 1 {
		return []string{first}
	}
	shared := 0
	for shared < len(first) && first[shared] == last[shared] {
		shared++
	}
	avoided = slices.DeleteFunc(slices.Clone(avoided), func(topic string) bool { return !strings.HasPrefix(topic, first[:shared]) })
	if len(avoided) == 0 && shared > 0 {
		return []string{first[:shared] + "*"}
	}
	for len(topics) > 0 {
		n := 1
		for len(topics[0]) > shared && n < len(topics) && topics[n][shared] == topics[0][shared] {
			n++
		}
		patterns, topics = append(patterns, cover(topics[:n], avoided)...), topics[n:]
	}
	return patterns
}
