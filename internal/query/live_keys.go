package query

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/failure"
)

// ProtoMode says whether a broker sends segment lists as protobuf fields, or else as JSON. Empty leaves that to the next in line.
type ProtoMode string

// ProtoAuto is ProtoOn while every member says that it reads the fields, and else ProtoOff.
const (
	ProtoAuto ProtoMode = "auto"
	ProtoOn   ProtoMode = "true"
	ProtoOff  ProtoMode = "false"
)

var errProtoMode = errors.New("true, false or auto")

// parseProtoMode takes an empty text as the empty mode.
func parseProtoMode(text string) (ProtoMode, error) {
	if text = duck.Fold(text); text == "" || text == string(ProtoAuto) {
		return ProtoMode(text), nil
	}
	on, err := parseSwitch(text)
	if err != nil {
		return "", errProtoMode
	}
	return ProtoMode(strconv.FormatBool(on)), nil
}

// UnmarshalText reads the file's value.
func (m *ProtoMode) UnmarshalText(text []byte) error {
	mode, err := parseProtoMode(string(text))
	if err != nil || mode == "" {
		return fmt.Errorf("%.80q is not %w", text, errProtoMode)
	}
	*m = mode
	return nil
}

// ErrLiveKey and ErrLiveValue are why a live setting is refused.
var (
	ErrLiveKey   = errors.New("there is no live setting")
	ErrLiveValue = errors.New("is refused")
)

// liveKey is a setting that can change while a node runs. Stores hold it under its name, never under its alias.
type liveKey struct {
	name, alias string
	takes       string
	// parse puts a value in s. format spells the one that s has.
	parse  func(s *Settings, text string) error
	format func(s Settings) string
}

const protoKey = "query.proto_segment_list"

var liveKeys = []liveKey{{
	name: "query.compile_threads", alias: "pinot.broker.mse.query.compile.executor.threads",
	takes: "a whole number, or 0 for half the cores",
	parse: func(s *Settings, text string) (err error) {
		s.CompileThreads, err = strconv.Atoi(text)
		return err
	},
	format: func(s Settings) string { return strconv.Itoa(s.CompileThreads) },
}, {
	name: protoKey, alias: "pinot.broker.mse.proto.segment.list",
	takes:  errProtoMode.Error(),
	parse:  func(s *Settings, text string) error { return s.ProtoSegmentList.UnmarshalText([]byte(text)) },
	format: func(s Settings) string { return string(s.ProtoSegmentList) },
}}

// LiveKeys names the live settings.
func LiveKeys() (names []string) {
	for _, key := range liveKeys {
		names = append(names, key.name)
	}
	return names
}

// findLiveKey takes a name or an alias.
func findLiveKey(name string) (liveKey, error) {
	var names []string
	for _, key := range liveKeys {
		if name == key.name || name == key.alias {
			return key, nil
		}
		names = append(names, key.name, key.alias)
	}
	word := strings.ToLower(name[:min(len(name), 80)])
	distance := func(to string) int { return failure.EditDistance(word, to) }
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= len(nearest)/3 {
		return liveKey{}, fmt.Errorf("%w %.80q; did you mean %s?", ErrLiveKey, name, nearest)
	}
	return liveKey{}, fmt.Errorf("%w %.80q; the live ones are %s, and any other is changed in the configuration file", ErrLiveKey, name, strings.Join(LiveKeys(), " and "))
}

// with returns s with the key at a value.
func (k liveKey) with(s Settings, value string) (Settings, error) {
	next := s
	if k.parse(&next, strings.TrimSpace(value)) != nil {
		return s, fmt.Errorf("%s: %.80q %w; it takes %s", k.name, value, ErrLiveValue, k.takes)
	}
	return next, nil
}
