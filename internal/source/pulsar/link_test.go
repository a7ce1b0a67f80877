package pulsar

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/pull"
)

func number(message []byte, n protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, n, protowire.VarintType), value)
}

func nested(message []byte, n protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, n, protowire.BytesType), value)
}

// unloadOnce is a broker of one empty topic, which it takes away from the first consumer that asks for messages.
func unloadOnce(conn net.Conn) {
	const connect, connected, subscribe, flow, success, closeConsumer, metadata, lookup, lastID = 2, 3, 4, 11, 13, 16, 21, 23, 29
	defer func() { _ = conn.Close() }()
	send := func(kind protowire.Number, body []byte) {
		command := nested(number(nil, 1, uint64(kind)), kind, body)
		sizes := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(command)+4)), uint32(len(command)))
		_, _ = conn.Write(append(sizes, command...))
	}
	var once sync.Once
	for {
		var size uint32
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		kind, _ := protowire.ConsumeVarint(field(frame[4:], 1))
		body, _ := protowire.ConsumeBytes(field(frame[4:], protowire.Number(kind)))
		given := func(n protowire.Number) uint64 { value, _ := protowire.ConsumeVarint(field(body, n)); return value }
		switch kind {
		case connect:
			send(connected, number(nested(nil, 1, []byte("test")), 2, 18))
		case metadata:
			send(metadata+1, number(number(number(nil, 1, 0), 2, given(2)), 3, 0))
		case lookup:
			send(lookup+1, number(number(nested(nil, 1, []byte("pulsar://"+conn.LocalAddr().String())), 3, 1), 4, given(2)))
		case subscribe:
			send(success, number(nil, 1, given(5)))
		case closeConsumer:
			send(success, number(nil, 1, given(2)))
		case lastID:
			send(lastID+1, number(nested(nil, 1, number(number(nil, 1, 1), 2, ^uint64(0))), 2, given(2)))
		case flow:
			once.Do(func() { send(closeConsumer, number(number(nil, 1, given(1)), 2, 0)) })
		}
	}
}

func TestAReaderEndsBeforeTheLibraryReconnects(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go unloadOnce(conn)
		}
	}()
	s, err := Open(Settings{URL: "pulsar://" + listener.Addr().String(), Topic: "orders"}, pull.Role{Job: pull.Look})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	r, err := s.Open(ctx, source.Topic{}, 0, cursor{Version: cursorVersion, entry: beginning}.text(), source.Start{})
	if err == nil {
		defer r.Close()
	}
	for err == nil {
		_, err = r.Next(ctx)
	}
	if failure.ClassOf(err) != failure.Retriable || !strings.Contains(err.Error(), "topic has moved") {
		t.Errorf("got %v", err)
	}
}
