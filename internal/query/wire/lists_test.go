package wire

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tarnstream/tarn/internal/query/plan"
)

type byTable = map[string][]string

// received is a message as the other end has it.
func received(t testing.TB, m *WorkerMetadata) *WorkerMetadata {
	t.Helper()
	data, err := proto.Marshal(m)
	got := new(WorkerMetadata)
	if err = errors.Join(err, proto.Unmarshal(data, got)); err != nil {
		t.Fatal(err)
	}
	return got
}

func checkRoundTrips(t *testing.T, w plan.Worker) {
	t.Helper()
	for _, asProto := range []bool{false, true} {
		if got, err := Decode(received(t, Encode(w, asProto))); err != nil || !reflect.DeepEqual(got, w) {
			t.Errorf("protobuf %t: got %#v, %v; want %#v", asProto, got, err, w)
		}
	}
}

var sampleWorkers = []plan.Worker{
	{Member: "a", TableSegments: byTable{"t": {"2", "1"}, "u": {"3"}}},
	{Member: "a", LogicalTableSegments: byTable{"t": {"1"}}},
	{Member: "a", TableSegments: byTable{"t": {"1"}}, LogicalTableSegments: byTable{"t": {"2"}}},
	{TableSegments: byTable{}},
	{TableSegments: byTable{"t": {}}, LogicalTableSegments: byTable{}},
	{TableSegments: byTable{`"é"`: {"a,b", `\`, "\x00\n<&>", "\u2028😀", "\ufffd", `\ufffd`, strings.Repeat("x", 300)}}},
}

func TestListsRoundTripInBothEncodings(t *testing.T) {
	for _, w := range sampleWorkers {
		checkRoundTrips(t, w)
	}
	for _, asProto := range []bool{false, true} {
		got, err := Decode(received(t, Encode(plan.Worker{TableSegments: byTable{"t": nil}}, asProto)))
		if err != nil || !reflect.DeepEqual(got.TableSegments, byTable{"t": {}}) {
			t.Errorf("protobuf %t: a nil list came back as %#v, %v", asProto, got, err)
		}
	}
}

func TestAListIsEncodedOneWayOnly(t *testing.T) {
	w := sampleWorkers[2]
	want := &WorkerMetadata{Member: "a", CustomProperty: map[string]string{"tableSegmentsMap": `{"t":["1"]}`, "logicalTableSegmentsMap": `{"t":["2"]}`}}
	if got := Encode(w, false); !proto.Equal(got, want) {
		t.Errorf("as JSON: got %v, want %v", got, want)
	}
	if got := Encode(w, true); len(got.CustomProperty) > 0 {
		t.Errorf("as protobuf, there are properties too: %v", got)
	}
}

func TestAnOlderServerFailsOnProtobufLists(t *testing.T) {
	for _, w := range sampleWorkers {
		if got, err := DecodeJSONOnly(received(t, Encode(w, true))); !errors.Is(err, ErrNoList) {
			t.Errorf("it made %#v, %v of protobuf", got, err)
		}
		if got, err := DecodeJSONOnly(received(t, Encode(w, false))); err != nil || !reflect.DeepEqual(got, w) {
			t.Errorf("it made %#v, %v of JSON", got, err)
		}
	}
}

func TestANameThatIsNotUTF8IsNeverSent(t *testing.T) {
	for _, lists := range []byTable{{"t": {"1", "caf\xe9"}}, {"t\xff": {"1"}}} {
		for _, asProto := range []bool{false, true} {
			m := Encode(plan.Worker{TableSegments: lists}, asProto)
			if _, err := proto.Marshal(m); err == nil || !strings.Contains(err.Error(), "UTF-8") {
				t.Errorf("protobuf %t: %q: got %v", asProto, lists, err)
			}
			if got, err := Decode(m); err == nil && !reflect.DeepEqual(got.TableSegments, lists) {
				t.Errorf("protobuf %t: %q became %q", asProto, lists, got.TableSegments)
			}
		}
	}
}

// withLaterField adds one that this build does not know.
func withLaterField[M proto.Message](m M) M {
	m.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 99, protowire.BytesType), "more"))
	return m
}

func TestAnUnreadableListIsAnError(t *testing.T) {
	asJSON := func(text string) *WorkerMetadata {
		return &WorkerMetadata{CustomProperty: map[string]string{tableKey: `{"u":["1"]}`, logicalKey: text}}
	}
	asFields := func(m *SegmentsMap) *WorkerMetadata { return &WorkerMetadata{TableSegmentsMap: m} }
	fields := func() *SegmentsMap { return toFields(byTable{"t": {"1"}}) }
	both := asJSON(`{}`)
	both.TableSegmentsMap = fields()
	for name, c := range map[string]struct {
		m    *WorkerMetadata
		want string
	}{
		"no message":            {nil, "no segment list"},
		"no map, as JSON":       {Encode(plan.Worker{Member: "a"}, false), "no segment list"},
		"no map, as fields":     {Encode(plan.Worker{Member: "a"}, true), "no segment list"},
		"both encodings":        {both, "both as a field and as JSON"},
		"an empty text":         {asJSON(``), "not a JSON object"},
		"a cut text":            {asJSON(`{"t":["1"`), "not a JSON object"},
		"two texts":             {asJSON(`{}{"t":["1"]}`), "not a JSON object"},
		"a number":              {asJSON(`{"t":[1]}`), "not a JSON object"},
		"null":                  {asJSON(`null`), "it is null"},
		"a null list":           {asJSON(`{"t":null}`), "is null"},
		"a null name":           {asJSON(`{"t":["1",null]}`), "has no name"},
		"no table":              {asJSON(`{"":["1"]}`), "names no table"},
		"a key twice":           {asJSON(`{"t":["1"],"t":[]}`), "given twice"},
		"a list twice":          {asFields(&SegmentsMap{Lists: append(fields().Lists, fields().Lists...)}), "given twice"},
		"an empty name":         {asFields(toFields(byTable{"t": {""}})), "has no name"},
		"a later form of map":   {asFields(withLaterField(fields())), "no segment list"},
		"a later form of names": {asFields(&SegmentsMap{Lists: []*SegmentList{withLaterField(fields().Lists[0])}}), "no segment list"},
	} {
		if c.m != nil {
			c.m = received(t, c.m)
		}
		if got, err := Decode(c.m); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %#v, %v; want %q", name, got, err, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, w := range sampleWorkers {
		for _, asProto := range []bool{false, true} {
			data, err := proto.Marshal(Encode(w, asProto))
			if err != nil {
				f.Fatal(err)
			}
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var m WorkerMetadata
		if proto.Unmarshal(data, &m) != nil {
			return
		}
		// A worker without any map would not come back.
		if w, err := Decode(&m); err == nil {
			checkRoundTrips(t, w)
		}
	})
}
