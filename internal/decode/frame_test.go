package decode

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/registry"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	guid              = "0123456789abcdef"
	guidPath          = "/schemas/guids/30313233-3435-3637-3839-616263646566"
	twoTypes          = `syntax = "proto3"; package shop; import "base/id.proto"; message Order { base.Id id = 1; } message Note { string text = 1; }`
	idType            = `syntax = "proto3"; package base; message Id { int64 n = 1; }`
	order, note       = "\x0a\x02\x08\x07", "\x0a\x02hi"
	gotOrder, gotNote = `id struct<n: long> [{"n":7}]`, `text string ["hi"]`
)

func registered(kind, text string, references ...registry.Reference) string {
	reply, _ := json.Marshal(map[string]any{"schemaType": kind, "schema": text, "references": references})
	return string(reply)
}

// serveRegistry answers those paths below base, and says that it has no other schema.
func serveRegistry(t testing.TB, base string, replies map[string]string) *registry.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, ok := replies[strings.TrimPrefix(r.URL.RequestURI(), base)]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
			reply = `{"error_code":40403,"name":"ContentNotFoundException"}`
		}
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	client, err := registry.New(registry.Settings{URL: registry.URLs{server.URL + base}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func confluent(t testing.TB) *registry.Client {
	proto := registered("PROTOBUF", twoTypes, registry.Reference{Name: "base/id.proto", Subject: "base/id.proto", Version: 1})
	return serveRegistry(t, "", map[string]string{
		"/schemas/ids/1":                       registered("", `"long"`),
		"/schemas/ids/1?subject=%3A.prod%3A":   registered("", `"boolean"`),
		"/schemas/ids/2":                       proto,
		guidPath:                               proto,
		"/schemas/ids/3":                       registered("", `["null","a.Id"]`, registry.Reference{Name: "a.Id", Subject: "id", Version: 2}),
		"/schemas/ids/4":                       registered("XSD", `<schema/>`),
		"/subjects/id/versions/2?deleted=true": registered("", `{"type":"record","name":"a.Id","fields":[{"name":"n","type":"int"}]}`),
		"/subjects/base%2Fid.proto/versions/1?deleted=true": registered("PROTOBUF", idType),
	})
}

// with returns a message whose key and value are data, with headers given as names and values in turn.
func with(data string, headers ...string) record.Message {
	m := messages(data)[0]
	for ; len(headers) > 0; headers = headers[2:] {
		m.Headers = append(m.Headers, record.Header{Key: headers[0], Value: []byte(headers[1])})
	}
	return m
}

func id(n byte) string { return "\x00\x00\x00\x00" + string(rune(n)) }

func TestConfluentFrames(t *testing.T) {
	const header = "__value_schema_id"
	reg := confluent(t)
	for _, c := range []struct {
		settings Settings
		in       []record.Message
		want     string
	}{
		{Settings{}, messages(id(2)+"\x00"+order, id(2)+"\x02\x02"+note, id(2)+"\x02\x00"+order), gotOrder + " | " + gotNote + " | " + gotOrder},
		{Settings{}, messages(id(2)+"\x02\x02"+note, null, id(2)+"\x02\x02"+note), `text string ["hi",null,"hi"]; null[1]`},
		{Settings{}, messages(id(2)+"\x02\x08", id(2), id(2)+"\x00\x0a"), `poison*no message* | poison* | poison*`},
		{Settings{}, messages("\x01"+guid+"\x02\x02"+note, "\x01"+strings.ToUpper(guid)), gotNote + " | poison*not found*"},
		{Settings{}, []record.Message{with(note, header, "x", header, "\x01"+guid+"\x02\x02"), with("", header, "\x01"+guid+"\x00"), with(null, header, "x")}, gotNote + ` | id struct<n: long> [null,null]; null[1]`},
		{Settings{}, []record.Message{with("\x02", header, id(1)), with(id(1)+"\x04", "__key_schema_id", id(9)), with("\x02", header, "\x01a")}, `value long [1,2] | poison*header*`},
		{Settings{}, messages(id(3)+"\x02\x0e", id(4)+"x"), `n int [7] | fatal*XSD*not supported*`},
		{Settings{Context: "prod"}, messages(id(1) + "\x01"), `value boolean [true]`},
		{Settings{Format: Protobuf}, messages(id(1)+"\x02", `{"a":1}`), `fatal*is Avro, but decode.format is protobuf* | poison*magic byte*Protobuf*`},
		{Settings{}, messages("\x00\x00\x00\x00" + id(1) + "\x02"), `poison*id_bytes is 8`},
		{Settings{Apicurio: Apicurio{IDBytes: 8}}, messages("\x00\x00\x00\x00" + id(1) + "\x02"), `value long [1]`},
		{Settings{}, messages(id(2)+"\x06\x0a\x04Note"+note, id(2)+"\x06\x0a\x04Nope"+note), gotNote + ` | poison*"Nope"`},
		{Settings{Apicurio: Apicurio{ID: "global"}}, messages(id(1) + "\x02"), `fatal*/apis/registry/v3*`},
	} {
		check(t, transcript(t, New(c.settings, Value, "t", reg, nil), c.in), c.want)
	}
	keys := New(Settings{Format: Raw}, Key, "t", reg, nil)
	check(t, transcript(t, keys, []record.Message{with("\x02", "__key_schema_id", id(1)), with("k")}), `key long [1] | key string ["k"]`)
}

func TestApicurioFrames(t *testing.T) {
	const one = "\x00\x00\x00\x00\x00\x00\x00\x01"
	for version, content := range map[string]string{"v2": "", "v3": "/content"} {
		reg := serveRegistry(t, "/apis/registry/"+version, map[string]string{
			"/ids/contentIds/1":                                         `{"type":"object","properties":{"a":{"type":"integer"}}}`,
			"/ids/contentIds/1/references":                              `[]`,
			"/ids/globalIds/1":                                          twoTypes,
			"/ids/globalIds/1/references":                               `[{"groupId":null,"artifactId":"base/id","version":"1","name":"base/id.proto"}]`,
			"/groups/default/artifacts/base%2Fid/versions/1" + content:  idType,
			"/groups/default/artifacts/base%2Fid/versions/1/references": `[]`,
		})
		for _, c := range []struct {
			settings Apicurio
			in       record.Message
			want     string
		}{
			{Apicurio{ID: "content"}, with(id(1) + `{"a":1}`), `a long [1]`},
			{Apicurio{ID: "content"}, with(id(2) + `{"a":1}`), `poison*content id 2*not found*`},
			{Apicurio{ID: "global", IDBytes: 8}, with("\x00" + one + "\x07\x0a\x05Order" + order), gotOrder},
			{Apicurio{}, with(id(1) + `{"a":1}`), `fatal*decode.apicurio.id*`},
			{Apicurio{}, with(`{"a":1}`, "apicurio.value.contentId", one), `a long [1]`},
			{Apicurio{}, with(note, "apicurio.value.globalId", one, "apicurio.value.msgType", "com.example.Shop$Note"), gotNote},
			{Apicurio{}, with(note, "apicurio.value.globalId", "1"), `poison*not the 8*`},
			{Apicurio{}, with("1", "apicurio.value.globalId", one, "apicurio.value.encoding", "JSON"), `fatal*BINARY`},
		} {
			check(t, transcript(t, New(Settings{Apicurio: c.settings}, Value, "t", reg, nil), []record.Message{c.in}), c.want)
		}
	}
}

func TestRaw(t *testing.T) {
	in := []record.Message{with(id(1), "h", "1", "h", ""), {Key: []byte("k")}, with(""), with("v", "\xff", "")}
	check(t, transcript(t, New(Settings{Format: Raw}, Value, "t", nil, nil), in),
		`value binary ["AAAAAAE=",null,""]; key binary ["AAAAAAE=","aw==",""]; `+
			`headers list<struct<key: string, value: binary>> [[{"key":"h","value":"MQ=="},{"key":"h","value":""}],[],[]] | poison*"headers"*UTF-8`)
}

func TestSchemaFiles(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"t.avsc": "\ufeff\"long\"\r\n", "shop/order.proto": twoTypes, "base/id.proto": idType, "bad.avsc": "{", "wide.json": "\xff\xfe{\x00",
		"row.json": `{"properties":{"d":{"$ref":"base/day.json"}}}`, "base/day.json": `{"type":"string","format":"date"}`,
	} {
		path := filepath.Join(folder, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	file := func(name, message string, framed bool) SchemaFile {
		return SchemaFile{File: unit.Path(filepath.Join(folder, name)), Message: message, Framed: framed}
	}
	for _, c := range []struct {
		file SchemaFile
		in   []string
		want string
	}{
		{file("{topic}.avsc", "", false), []string{"\x00", null}, `value long [0,null]; null[1]`},
		{file("{topic}.proto", "", false), []string{"\x00"}, `fatal*t.proto*`},
		{file("t.avsc", "", true), []string{id(9) + "\x02", "\x01" + guid + "\x04", "\x02"}, `value long [1,2] | poison*framed: true`},
		{file("shop/order.proto", "shop.Order", false), []string{order, id(1) + "\x00" + order}, gotOrder + " | poison*set framed: true*"},
		{file("base/id.proto", "", false), []string{"\x08\x07"}, `n long [7]`},
		{file("shop/order.proto", "", true), []string{id(9) + "\x02\x02" + note, id(9) + "\x00" + order}, gotNote + " | " + gotOrder},
		{file("shop/order.proto", "Note", true), []string{id(9) + "\x00" + note}, gotNote},
		{file("row.json", "", false), []string{"\ufeff" + `{"d":"2024-01-31"}`}, `d date ["2024-01-31"]`},
	} {
		s := Settings{Schema: c.file}
		if err := s.Validate(); err != nil {
			t.Error(err)
		}
		check(t, transcript(t, New(s, Value, "t", nil, nil), messages(c.in...)), c.want)
	}
	keys := New(Settings{Schema: file("row.json", "", false), KeySchema: file("t.avsc", "", false)}, Key, "t", nil, nil)
	check(t, transcript(t, keys, messages("\x02")), `key long [1]`)

	for want, s := range map[string]Settings{
		"not valid Avro":     {Schema: file("bad.avsc", "", false)},
		"key_schema: open":   {KeySchema: file("lost.avsc", "", false)},
		"UTF-16":             {Schema: file("wide.json", "", false)},
		"several messages":   {Schema: file("shop/order.proto", "", false)},
		`"Nope"`:             {Schema: file("shop/order.proto", "Nope", false)},
		"for Protobuf":       {Schema: file("t.avsc", "Order", false)},
		"format is protobuf": {Format: Protobuf, Schema: file("t.avsc", "", false)},
		"reads no schema":    {Format: Raw, Schema: file("t.avsc", "", false)},
		"file is not set":    {Schema: SchemaFile{Framed: true}},
		"use 4 or 8":         {Apicurio: Apicurio{IDBytes: 2}},
		"content or global":  {Apicurio: Apicurio{ID: "globalId"}},
		"without colons":     {Context: ":.a:"},
		"unknown format":     {Format: "xml"},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(id(2)+"\x02\x02"+note, "", uint8(0))
	f.Add(id(2)+"\x07\x0a\x05Order"+order, "", uint8(0))
	f.Add(order, "\x01"+guid+"\x00", uint8(1))
	f.Add(note, "\x00\x00\x00\x00\x00\x00\x00\x01", uint8(2))
	reg := anyQuery{oneSchema{Type: registry.Protobuf, Text: twoTypes, Imports: []registry.Import{{Name: "base/id.proto", Text: idType}}}}
	f.Fuzz(func(t *testing.T, data, header string, choice uint8) {
		name := []string{"other", "__value_schema_id", "apicurio.value.globalId"}[choice%3]
		m := with(data, name, header, "apicurio.value.msgType", "Note")
		for _, s := range []Settings{{}, {Apicurio: Apicurio{ID: "global", IDBytes: 8}}, {Format: Raw}} {
			transcript(t, New(s, Value, "t", reg, nil), []record.Message{m, with(header), m})
		}
	})
}

type anyQuery struct{ oneSchema }

func (s anyQuery) Find(ctx context.Context, _ registry.Query) (registry.Schema, error) {
	return s.Schema(ctx, 0)
}

func TestAKeysPreambleIsOnlyWhatItsBytesSayOfItsSchema(t *testing.T) {
	const connectSchema = `{"type":"int32"}`
	keys := New(Settings{}, Key, "t", confluent(t), nil)
	for _, c := range []struct {
		in   []record.Message
		rows int
		want string
	}{
		{[]record.Message{with(id(1) + "\x02"), with(id(1) + "\x04"), with(id(3) + "\x02\x0e")}, 2, id(1)},
		{[]record.Message{with("\x01" + guid + "\x02\x02" + note)}, 1, "\x01" + guid},
		{[]record.Message{with("\x00", "__key_schema_id", id(1)), with(id(1) + "\x02")}, 1, ""},
		{[]record.Message{with(`{"schema":` + connectSchema + `,"payload":1}`)}, 1, connectSchema},
		{[]record.Message{with(`{"id":1}`), with(`{"id":2}`)}, 2, ""},
	} {
		if run, err := keys.Decode(t.Context(), c.in); err != nil || run.Rows != c.rows || string(run.Preamble) != c.want {
			t.Errorf("%q: %d rows, preamble %q, %v", c.in[0].Key, run.Rows, run.Preamble, err)
		}
	}
}
