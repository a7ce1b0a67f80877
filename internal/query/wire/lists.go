// Package wire is what brokers and servers say to each other.
//
// A server scans exactly the segments that it is sent. A list that is absent, unreadable or given
// twice is therefore an error, never an empty list: that would answer a query with rows missing.
package wire

//go:generate go run ./protogen

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tarnstream/tarn/internal/query/plan"
)

// ReadsProto is the word by which a member says that it reads segment lists from protobuf fields.
const ReadsProto = "proto_segment_list"

// The properties that hold the maps as JSON, under Pinot's names.
const (
	tableKey   = "tableSegmentsMap"
	logicalKey = "logicalTableSegmentsMap"
)

// ErrNoList is what a server makes of a list in an encoding that it does not know.
var ErrNoList = errors.New("the request holds no segment list that this node can read; " +
	"if the cluster runs several versions of tarn, set query.proto_segment_list to auto")

// Encode puts a worker's maps in protobuf fields, or else in JSON properties. The result shares w's lists.
// A name that is not UTF-8 is never altered: in either encoding it makes a message that protobuf refuses to marshal.
func Encode(w plan.Worker, proto bool) *WorkerMetadata {
	m := &WorkerMetadata{Member: w.Member}
	if proto {
		m.TableSegmentsMap, m.LogicalTableSegmentsMap = toFields(w.TableSegments), toFields(w.LogicalTableSegments)
		return m
	}
	m.CustomProperty = map[string]string{}
	if w.TableSegments != nil {
		m.CustomProperty[tableKey] = toJSON(w.TableSegments)
	}
	if w.LogicalTableSegments != nil {
		m.CustomProperty[logicalKey] = toJSON(w.LogicalTableSegments)
	}
	return m
}

func toFields(lists map[string][]string) *SegmentsMap {
	if lists == nil {
		return nil
	}
	m := &SegmentsMap{Lists: make([]*SegmentList, 0, len(lists))}
	for table, names := range lists {
		m.Lists = append(m.Lists, &SegmentList{Table: table, Names: names})
	}
	return m
}

func toJSON(lists map[string][]string) string {
	present := make(map[string][]string, len(lists))
	for table, names := range lists {
		present[table] = orEmpty(names)
	}
	var written strings.Builder
	encoder := json.NewEncoder(&written)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(present) // Strings cannot fail.
	text := strings.TrimSuffix(written.String(), "\n")
	// That escape is what encoding/json puts for a byte that is not UTF-8, which would name another segment.
	if strings.Contains(text, `\ufffd`) {
		return text + firstNotUTF8(lists)
	}
	return text
}

func firstNotUTF8(lists map[string][]string) string {
	for table, names := range lists {
		for _, name := range slices.Concat([]string{table}, names) {
			if !utf8.ValidString(name) {
				return name
			}
		}
	}
	return ""
}

func orEmpty(names []string) []string {
	if names == nil {
		return []string{}
	}
	return names
}

// Decode reads both encodings. At least one of the worker's maps is present, and no list in them is nil.
func Decode(m *WorkerMetadata) (w plan.Worker, err error) {
	w.Member = m.GetMember()
	if w.TableSegments, err = decodeMap(m, tableKey, m.GetTableSegmentsMap()); err != nil {
		return plan.Worker{}, fmt.Errorf("segment list %s: %w", tableKey, err)
	}
	if w.LogicalTableSegments, err = decodeMap(m, logicalKey, m.GetLogicalTableSegmentsMap()); err != nil {
		return plan.Worker{}, fmt.Errorf("segment list %s: %w", logicalKey, err)
	}
	if w.TableSegments == nil && w.LogicalTableSegments == nil {
		return plan.Worker{}, ErrNoList
	}
	return w, nil
}

// DecodeJSONOnly is Decode in a build whose WorkerMetadata lacks the maps' fields. Tests of upgrades play one with it.
func DecodeJSONOnly(m *WorkerMetadata) (plan.Worker, error) {
	return Decode(&WorkerMetadata{Member: m.GetMember(), CustomProperty: m.GetCustomProperty()})
}

func decodeMap(m *WorkerMetadata, key string, fields *SegmentsMap) (_ map[string][]string, err error) {
	text, asJSON := m.GetCustomProperty()[key]
	switch {
	case asJSON && fields != nil:
		return nil, errors.New("it is given both as a field and as JSON")
	case asJSON:
		if fields, err = fromJSON(text); err != nil {
			return nil, err
		}
	case fields == nil:
		return nil, nil
	case len(fields.unknownFields) > 0:
		return nil, ErrNoList
	}
	lists := make(map[string][]string, len(fields.Lists))
	for _, list := range fields.Lists {
		table := list.GetTable()
		switch {
		case table == "":
			return nil, errors.New("a list names no table")
		case len(list.unknownFields) > 0:
			// Protobuf would skip names that a later build sends in another form, and so shorten the list.
			return nil, ErrNoList
		case lists[table] != nil:
			return nil, fmt.Errorf("table %.80q is given twice", table)
		case slices.Contains(list.Names, ""):
			return nil, fmt.Errorf("a segment of table %.80q has no name", table)
		}
		lists[table] = orEmpty(list.Names)
	}
	return lists, nil
}

// jsonKey equals no other, so that a key that comes twice does not overwrite its first list.
type jsonKey struct{ table *string }

func (k *jsonKey) UnmarshalText(text []byte) error {
	k.table = new(string(text))
	return nil
}

func fromJSON(text string) (*SegmentsMap, error) {
	var lists map[jsonKey][]string
	if err := json.Unmarshal([]byte(text), &lists); err != nil {
		return nil, fmt.Errorf("it is not a JSON object of lists of names: %w", err)
	}
	if lists == nil {
		return nil, errors.New("it is null")
	}
	m := &SegmentsMap{}
	for key, names := range lists {
		if names == nil {
			return nil, fmt.Errorf("the list of table %.80q is null", *key.table)
		}
		m.Lists = append(m.Lists, &SegmentList{Table: *key.table, Names: names})
	}
	return m, nil
}
