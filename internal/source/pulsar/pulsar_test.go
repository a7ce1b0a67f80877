package pulsar

import (
	"net"
	"strings"
	"testing"

	client "github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source/pull"
)

func TestSettings(t *testing.T) {
	for topic, want := range map[string]string{
		"orders": "persistent://public/default/orders", "shop/eu/orders": "persistent://shop/eu/orders", "persistent://shop/eu/orders": "persistent://shop/eu/orders",
	} {
		s := Settings{URL: "pulsar://broker:6650", Topic: topic}
		if err := s.Validate(); err != nil || s.FullName() != want || s.Name() != "orders" {
			t.Errorf("topic %q is %q in %q: %v", topic, s.Name(), s.FullName(), err)
		}
	}
	for want, s := range map[string]Settings{
		"broker's address": {URL: "http://broker:8080", Topic: "a"},
		"in token":         {URL: "pulsar://me:hunter2@broker", Topic: "a"},
		"keeps no message": {URL: "pulsar://broker", Topic: "non-persistent://a/b/c"},
		"one topic":        {URL: "pulsar://broker", Topic: "shop.*"},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q", s, err, want)
		}
	}
}

func TestCursorInsideABatch(t *testing.T) {
	second := cursor{Version: cursorVersion, entry: entry{7, 3}, Read: 2, Left: 1}
	resumed, err := parseCursor(second.text())
	if err != nil || resumed != second || resumed.from() != second.entry || resumed.covers(second.entry) {
		t.Fatalf("resumed at %+v: %v", resumed, err)
	}
	for index, want := range []bool{false, false, true} {
		if got := resumed.precedes(after(client.NewMessageID(7, 3, int32(index), 0))); got != want {
			t.Errorf("message %d is new: %t", index, got)
		}
	}
	if latest := (cursor{entry: entry{7, 3}}); latest.from() != (entry{7, 4}) || latest.precedes(second) {
		t.Error("a reader that began at the latest entry reads it")
	}
}

func TestABrokerThatHangsUpIsAnOutage(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	s, err := Open(Settings{URL: "pulsar://" + listener.Addr().String(), Topic: "orders"}, pull.Role{Job: pull.Look})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if _, err := s.Topics(t.Context()); failure.ClassOf(err) != failure.Retriable || !strings.Contains(err.Error(), "handshake") {
		t.Errorf("got %v", err)
	}
	if err := classify("Failed to establish connection with broker: 'Failed to authenticate'"); failure.ClassOf(err) != failure.Fatal {
		t.Errorf("a refusal is %s", failure.ClassOf(err))
	}
}

func FuzzFirstChunk(f *testing.F) {
	f.Add([]byte{}, uint32(7), uint32(300))
	f.Add([]byte{0x3a, 0x80}, uint32(0), uint32(0))
	f.Fuzz(func(t *testing.T, noise []byte, ledger, number uint32) {
		firstChunk(noise)
		id := client.NewMessageID(int64(ledger), int64(number), -1, 0).Serialize()
		if got := firstChunk(id); got != nil {
			t.Fatalf("a plain message began at %v", got)
		}
		chunked := protowire.AppendBytes(append(client.NewMessageID(9, 9, -1, 0).Serialize(), 0x3a), id)
		if got := firstChunk(chunked); got == nil || *got != (entry{int64(ledger), int64(number)}) {
			t.Fatalf("got %v", got)
		}
	})
}
