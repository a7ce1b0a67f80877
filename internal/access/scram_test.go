package access

import (
	"context"
	"errors"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// The exchange of RFC 7677.
const (
	rfcNonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	rfcFirst = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO"
	rfcFinal = "c=biws,r=rOprNGfwEbeRWgbNEkqO" + rfcNonce + ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="
)

func rfcExchange(d *Directory, first, final string) (string, *User, error) {
	e := d.Challenge("ana")
	e.nonce = rfcNonce
	if _, u, err := e.Step([]byte(first)); err != nil || u != nil {
		return "", u, err
	}
	out, u, err := e.Step([]byte(final))
	if _, again, err := e.Step([]byte(rfcFinal)); err == nil {
		return "a third step", again, nil
	}
	return string(out), u, err
}

func TestTheExampleOfTheRFC(t *testing.T) {
	d := testDirectory(t)
	if out, u, err := rfcExchange(d, rfcFirst, rfcFinal); err != nil || u.Name != "ana" || out != "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=" {
		t.Errorf("got %q, %+v, %v", out, u, err)
	}
	for _, messages := range [][2]string{
		{"p=tls-server-end-point" + rfcFirst[1:], rfcFinal},
		{"n,a=ben" + rfcFirst[2:], rfcFinal},
		{"y" + rfcFirst[1:], rfcFinal},
		{rfcFirst + "x", rfcFinal},
		{rfcFirst + strings.Repeat("x", maxMessageBytes), rfcFinal},
		{rfcFirst, rfcFinal[:len(rfcFinal)-4]},
		{rfcFinal, rfcFinal},
	} {
		if _, u, err := rfcExchange(d, messages[0], messages[1]); u != nil || !errors.Is(err, ErrMalformed) {
			t.Errorf("%.80q: got %+v, %v", messages, u, err)
		}
	}
}

func TestAnUnknownUserIsChallengedLikeAnyOther(t *testing.T) {
	d := testDirectory(t)
	form := regexp.MustCompile(`^r=x(\w{26}),s=(.{24}),i=4096$`)
	salts := map[string]bool{}
	for _, name := range []string{"ana", "ben", "cleo", "nobody", "nobody else"} {
		one, _, _ := d.Challenge(name).Step([]byte("n,,n=,r=x"))
		two, _, _ := d.Challenge(name).Step([]byte("y,,n=,r=x"))
		a, b := form.FindStringSubmatch(string(one)), form.FindStringSubmatch(string(two))
		if a == nil || b == nil || a[1] == b[1] || a[2] != b[2] || salts[a[2]] {
			t.Fatalf("%s: got %s and %s, want new nonces and one salt of its own", name, one, two)
		}
		salts[a[2]] = true
	}
}

// admit is as much of a PostgreSQL server as a login needs.
func admit(d *Directory, conn net.Conn) (*User, error) {
	defer func() { _ = conn.Close() }()
	backend := pgproto3.NewBackend(conn, conn)
	startup, err := backend.ReceiveStartupMessage()
	if err != nil {
		return nil, err
	}
	e := d.Challenge(startup.(*pgproto3.StartupMessage).Parameters["user"])
	ask := func(question pgproto3.BackendMessage, kind uint32) pgproto3.FrontendMessage {
		backend.Send(question)
		_ = errors.Join(backend.Flush(), backend.SetAuthType(kind)) // Then there is no answer.
		answer, _ := backend.Receive()
		return answer
	}
	out, _, err := e.Step(ask(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{Mechanism}}, pgproto3.AuthTypeSASL).(*pgproto3.SASLInitialResponse).Data)
	if err != nil {
		return nil, err
	}
	out, u, err := e.Step(ask(&pgproto3.AuthenticationSASLContinue{Data: out}, pgproto3.AuthTypeSASLContinue).(*pgproto3.SASLResponse).Data)
	if err != nil {
		return nil, err
	}
	backend.Send(&pgproto3.AuthenticationSASLFinal{Data: out})
	backend.Send(&pgproto3.AuthenticationOk{})
	ask(&pgproto3.ReadyForQuery{TxStatus: 'I'}, pgproto3.AuthTypeOk)
	return u, nil
}

func TestLoginsOfPgx(t *testing.T) {
	d := testDirectory(t)
	for _, c := range logins {
		config, err := pgconn.ParseConfig("host=127.0.0.1 sslmode=disable")
		if err != nil {
			t.Fatal(err)
		}
		near, far := net.Pipe()
		config.User, config.Password = c.name, c.secret
		config.DialFunc = func(context.Context, string, string) (net.Conn, error) { return near, nil }
		connected := make(chan error)
		go func() {
			conn, err := pgconn.ConnectConfig(t.Context(), config)
			if err == nil {
				_ = conn.Close(t.Context())
			}
			connected <- err
		}()
		u, err := admit(d, far)
		if clientErr := <-connected; (clientErr == nil) != c.right || c.right && u.Name != c.name || !c.right && !errors.Is(err, ErrDenied) {
			t.Errorf("%+v: the server has %+v, %v, and the client %v", c, u, err, clientErr)
		}
	}
}

func FuzzExchange(f *testing.F) {
	d := testDirectory(f)
	f.Add(rfcFirst, rfcFinal)
	f.Add("y,,n=,r=x,e=1", "c=eSws,r=x,e=,p=")
	f.Fuzz(func(t *testing.T, first, final string) {
		// Base64 has several spellings of one proof, so only what precedes it must be the same.
		signed, _, _ := strings.Cut(rfcFinal, ",p=")
		if _, u, err := rfcExchange(d, first, final); (u == nil) == (err == nil) || u != nil && (first != rfcFirst || !strings.HasPrefix(final, signed+",p=")) {
			t.Errorf("got %+v, %v", u, err)
		}
	})
}
