package pgwire

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tarnstream/tarn/internal/access"
)

func FuzzStatements(f *testing.F) {
	for _, seed := range []string{
		"SELECT E'\\'', $a$;$a$, \"a\"\"\" /* /* */ */ -- x", "SET LOCAL a.b TO 1, 'x'; SHOW ALL; RESET TIME ZONE", "DECLARE c CURSOR FOR SELECT $2; FETCH 1 c",
		"SELECT CAST(x AS pg_catalog.regclass)::text, '{1}'::oid[], format_type(a, b) FROM pg_class WHERE a = ANY('{1}') COLLATE default", "::oid (]", "-c a=b\\ c",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		_, _ = parseOptions(sql)
		_, _ = new(Server).parseStatements(sql)
		tokens, err := lex(sql)
		if err != nil {
			return
		}
		text := render(tokens)
		if rest, ok := strings.CutPrefix(sql, text); !ok || spaceLength(rest) != len(rest) {
			t.Errorf("the tokens spell %q", text)
		}
		if translated := new(conn).translate(tokens); len(translated) > 200*len(sql) {
			t.Errorf("the translation is %d bytes long", len(translated))
		}
	})
}

func FuzzParams(f *testing.F) {
	f.Add(uint16(1700), true, []byte("\x00\x02\x00\x00\x40\x00\x00\x02\x00\x0c\x13\x88"))
	f.Add(uint16(1009), false, []byte(`{a,"b\"",NULL}`))
	f.Add(uint16(1007), true, []byte("\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x17\x00\x00\x00\x01\x00\x00\x00\x01\xff\xff\xff\xff"))
	f.Add(uint16(17), false, []byte(`\001\\`))
	f.Add(uint16(1184), false, []byte("0001-01-01 00:00+01 BC"))
	f.Fuzz(func(t *testing.T, oid uint16, binary bool, data []byte) {
		p, err := decodeParam(uint32(oid), true, binary, data, unpaid)
		if err != nil && asSQLError(err).state == internalError || err == nil && p.Null != (data == nil) {
			t.Errorf("got %+v and %v", p, err)
		}
	})
}

// FuzzConnection sends any bytes after a startup message. The server must answer with whole messages, and hang up.
func FuzzConnection(f *testing.F) {
	var seed []byte
	for _, m := range []pgproto3.FrontendMessage{
		&simple{String: "BEGIN; SHOW ALL"}, &parse{Query: "SELECT $1", ParameterOIDs: []uint32{23}}, &describe{ObjectType: 'S'},
		&bind{Parameters: [][]byte{{'1'}}, ResultFormatCodes: []int16{1}}, &execute{MaxRows: 1}, &pgproto3.Close{ObjectType: 'P'}, syncUp,
	} {
		seed, _ = m.Encode(seed)
	}
	f.Add(seed)
	server := newFixture(f, Options{}).server
	f.Fuzz(func(t *testing.T, sent []byte) {
		for out := play(server, sent); len(out) > 0; out = out[1+be.Uint32(out[1:]):] {
			if out[0] == 'E' && bytes.Contains(out, []byte("C"+internalError+"\x00")) {
				t.Fatalf("the answer is %q", out)
			}
			if len(out) < 5 || int(be.Uint32(out[1:])) >= len(out) {
				t.Fatalf("the answer ends in %q", out)
			}
		}
		if running := server.Engine.Running(access.Anyone()); len(running) > 0 {
			t.Errorf("still running: %v", running)
		}
	})
}

// play serves a client that logs in, sends that and hangs up. It returns the answer.
func play(server *Server, sent []byte) []byte {
	ours, theirs := net.Pipe()
	defer func() { _ = theirs.Close() }()
	socket := &script{Conn: ours, in: bytes.NewReader(append([]byte("\x00\x00\x00\x10\x00\x03\x00\x00user\x00a\x00\x00"), sent...))}
	server.starting <- struct{}{}
	server.serve(socket)
	return socket.out
}

type script struct {
	net.Conn
	in  io.Reader
	out []byte
}

func (s *script) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s *script) Write(p []byte) (int, error) {
	s.out = append(s.out, p...)
	return len(p), nil
}
