package starter

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/tarnstream/tarn/internal/record"
)

const (
	ofConnect = "Kafka Connect's own settings, offsets or status"
	ofHistory = "Debezium's schema history"
)

// ownNames are what other programs call the topics that they keep for themselves.
var ownNames = []struct {
	name  *regexp.Regexp
	owner string
}{
	{regexp.MustCompile(`^__debezium-heartbeat\.`), "a connector's heartbeats"},
	{regexp.MustCompile(`(?i)(^|[-_.])connect([-_.].*)?[-_.](configs?|offsets?|status|statuses)$`), ofConnect},
	{regexp.MustCompile(`(?i)(^|[-_.])(schema|db)[-_.]?history($|[-_.])`), ofHistory},
	{regexp.MustCompile(`^mm2-.*\.internal$|\.checkpoints\.internal$`), "MirrorMaker's own"},
	{regexp.MustCompile(`-.+-(changelog|repartition)$`), "named like the state of a Kafka Streams application"},
	{regexp.MustCompile(`^_`), "internal, by its leading underscore"},
}

// ownerByName says whose a topic is, or returns "".
func ownerByName(topic string) string {
	for _, own := range ownNames {
		if own.name.MatchString(topic) {
			return own.owner
		}
	}
	return ""
}

// connectKey matches the keys of Connect's three topics, which may have any names. That of its settings holds passwords.
var connectKey = regexp.MustCompile(`^(status-(connector|task|topic)-|session-key$|(\{"schema":null,"payload":)?\["[^"]+",\{)`)

// connectSetting matches a key that other topics may have too.
var connectSetting = regexp.MustCompile(`^(connector|task)-`)

// ownerByRecords says whose a topic is, or returns "".
func ownerByRecords(sample []record.Message) string {
	if slices.ContainsFunc(sample, func(m record.Message) bool {
		return connectKey.Match(m.Key) || connectSetting.Match(m.Key) && hasFields(m.Value, "properties")
	}) {
		return ofConnect
	}
	if len(sample) > 0 && hasFields(sample[0].Value, "source", "position", "ddl") {
		return ofHistory
	}
	return ""
}

func hasFields(value []byte, names ...string) bool {
	var object map[string]json.RawMessage
	return json.Unmarshal(value, &object) == nil && !slices.ContainsFunc(names, func(name string) bool { return object[name] == nil })
}
