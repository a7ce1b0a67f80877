package cluster

import (
	"bytes"
	"compress/gzip"
	"errors"
	"reflect"
	"slices"
	"testing"
)

const (
	applicationV1 = `{"name":"a","process":"P","address":"h:1","version":"1.2","digest":"shop=f0","reads":["proto"],"wants":["t/0","t/1"],
		"pins":["t/0"],"holds":["t/0"],"leaving":["t/1"],"generation":7,"expelled":true,"attempt":2,"added":{"later":[1]}}`
	assignmentV1 = `{"generation":8,"members":[{"name":"a","process":"P","address":"h:1","units":["t/0"],"leaving":{"t/1":"b"},
		"stale":true,"awaited":true,"added":1}],"refused":{"id":"why"},"added":null}`
)

func framed(t testing.TB, text string) []byte {
	out := bytes.NewBuffer([]byte{1})
	zipped := gzip.NewWriter(out)
	_, err := zipped.Write([]byte(text))
	must(t, errors.Join(err, zipped.Close()))
	return out.Bytes()
}

func TestVersion1IsReadDespiteAddedFields(t *testing.T) {
	applied, err := decode[application](framed(t, applicationV1))
	must(t, err)
	if want := (application{
		identity:   identity{Name: "a", Process: "P", Address: "h:1", Version: "1.2", Digest: "shop=f0", Reads: []string{"proto"}},
		claims:     claims{Wants: []string{"t/0", "t/1"}, Pins: []string{"t/0"}, Holds: []string{"t/0"}, Leaving: []string{"t/1"}},
		Generation: 7, Expelled: true, Attempt: 2,
	}); !reflect.DeepEqual(applied, want) {
		t.Errorf("got %+v", applied)
	}
	assigned, err := decode[assignment](framed(t, assignmentV1))
	must(t, err)
	if want := (assignment{Generation: 8, Refused: map[string]string{"id": "why"}, Seats: []seat{{
		identity: identity{Name: "a", Process: "P", Address: "h:1"},
		Units:    []string{"t/0"}, Leaving: map[string]string{"t/1": "b"}, Stale: true, Awaited: true,
	}}}); !reflect.DeepEqual(assigned, want) {
		t.Errorf("got %+v", assigned)
	}

	damaged := framed(t, assignmentV1)
	damaged[len(damaged)-5]++ // In the checksum.
	_, err = decode[assignment](damaged)
	wantError(t, err, "damaged")
}

// Whatever can be read is written back the same, and can be acted on.
func FuzzMessages(f *testing.F) {
	f.Add([]byte(applicationV1))
	f.Add([]byte(assignmentV1))
	f.Add(framed(f, applicationV1))
	f.Add([]byte(`{"pins":["x"],"holds":["y"],"leaving":["y"]}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, framed(t, string(input))} {
			self := identity{Name: "self", Process: "P"}
			last, err := decode[assignment](data)
			if err != nil {
				last = assignment{}
			}
			if !slices.ContainsFunc(newView(last, self).members, func(m Member) bool { return m.Name == self.Name }) {
				t.Fatal("the view leaves this node out")
			}
			applied, err := decode[application](data)
			if err != nil {
				continue
			}
			next := encode(assign([]application{applied}, last, nil))
			again, err := decode[assignment](next)
			if err != nil || !bytes.Equal(encode(again), next) {
				t.Fatalf("the assignment came back as %+v, %v", again, err)
			}
		}
	})
}
