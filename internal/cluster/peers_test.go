package cluster

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tarnstream/tarn/internal/secure/securetest"
	"github.com/tarnstream/tarn/internal/unit"
)

// echo has a method that returns its request, and a stream that sends one message and then stays quiet.
var echo = grpc.ServiceDesc{
	ServiceName: "test.Echo",
	Methods: []grpc.MethodDesc{{MethodName: "Once", Handler: func(_ any, _ context.Context, read func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		message := new(wrapperspb.BytesValue)
		return message, read(message)
	}}},
	Streams: []grpc.StreamDesc{{StreamName: "Hang", ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
		err := stream.SendMsg(new(wrapperspb.BytesValue))
		<-stream.Context().Done()
		return err
	}}},
}

func (s *site) serve(name string, changes ...func(*Options)) *node {
	s.Helper()
	n := s.prepare(name, changes...)
	n.RegisterService(&echo, nil)
	must(s, n.Start(s.Context()))
	return n
}

func (n *node) call(member string, payload []byte) error {
	conn, err := n.Conn(member)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(n.site.Context(), patience)
	defer cancel()
	var reply wrapperspb.BytesValue
	if err := conn.Invoke(ctx, "/test.Echo/Once", wrapperspb.Bytes(payload), &reply); err != nil || bytes.Equal(reply.Value, payload) {
		return err
	}
	return errors.New("the reply differs")
}

// hang opens the stream, and returns a function that waits for its end.
func (n *node) hang(member string) (wait func() error, _ error) {
	conn, err := n.Conn(member)
	must(n.site, err)
	ctx, cancel := context.WithTimeout(n.site.Context(), patience)
	n.site.Cleanup(cancel)
	stream, err := conn.NewStream(ctx, &echo.Streams[0], "/test.Echo/Hang")
	if err != nil {
		return nil, err
	}
	wait = func() error { return stream.RecvMsg(new(wrapperspb.BytesValue)) }
	return wait, wait()
}

func wantStatus(t *testing.T, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want %s", err, code)
	}
	wantError(t, err, parts...)
}

func TestCallsReachEveryMemberAndNeedTheSecret(t *testing.T) {
	s := newSite(t)
	a, b := s.serve("a"), s.serve("b")
	c := s.serve("c", func(o *Options) { o.Settings.Secret = strings.ToUpper(testSecret) })
	s.settle(nil, a, b, c)
	must(t, a.call("a", nil))
	must(t, a.call("b", make([]byte, 9<<20))) // gRPC's own limit is 4 MiB, each way.
	wantStatus(t, a.call("d", nil), codes.Unavailable, "node d is not in the cluster")

	wantStatus(t, c.call("a", nil), codes.Unauthenticated, "node a at 127.0.0.1:", "cluster.secret")
	_, err := c.hang("a")
	wantStatus(t, err, codes.Unauthenticated, "cluster.secret")

	// The same secret opens no other cluster.
	outsider := s.serve("x", func(o *Options) { o.Settings.Name, o.Settings.Advertise = "other", a.Roster().Members[0].Address })
	wantStatus(t, outsider.call("x", nil), codes.Unauthenticated, "cluster.name")
	misled := s.serve("d", func(o *Options) { o.Settings.Advertise = a.Roster().Members[0].Address })
	wantStatus(t, misled.call("d", nil), codes.Unavailable, "leads to node a")
}

func TestTLS(t *testing.T) {
	s := newSite(t)
	cert, key := securetest.Certificate(t, t.TempDir(), "nodes.test")
	otherCert, otherKey := securetest.Certificate(t, t.TempDir(), "nodes.test")
	with := func(settings TLS) func(*Options) { return func(o *Options) { o.Settings.TLS = settings } }
	mutual := s.serve("mutual", with(TLS{CertFile: cert, KeyFile: key, ClientCAFile: cert, ServerName: "nodes.test"}))
	oneWay := s.serve("one-way", with(TLS{CertFile: cert, KeyFile: key, CAFile: cert, ServerName: "nodes.test"}))
	nameless := s.serve("nameless", with(TLS{CertFile: cert, KeyFile: key, CAFile: cert}))
	foreign := s.serve("foreign", with(TLS{CertFile: otherCert, KeyFile: otherKey, ClientCAFile: otherCert, CAFile: cert, ServerName: "nodes.test"}))
	plain := s.serve("plain")
	s.settle(nil, mutual, oneWay, nameless, foreign, plain)

	must(t, mutual.call("mutual", nil))
	must(t, mutual.call("one-way", nil))
	must(t, foreign.call("one-way", nil))
	wantStatus(t, mutual.call("foreign", nil), codes.Unavailable, "unknown authority", "cluster.tls.ca_file")
	wantStatus(t, nameless.call("one-way", nil), codes.Unavailable, "x509", "cluster.tls.server_name")
	wantStatus(t, oneWay.call("plain", nil), codes.Unavailable, "cluster.tls is alike")
	// Whether the caller sees the server's alert or only its hanging up is a race.
	wantStatus(t, oneWay.call("mutual", nil), codes.Unavailable)
	wantStatus(t, foreign.call("mutual", nil), codes.Unavailable)
	wantStatus(t, plain.call("one-way", nil), codes.Unavailable)
}

func TestCallsEndWithTheirMemberAndReachItsSuccessor(t *testing.T) {
	s := newSite(t)
	a, b := s.serve("a"), s.serve("b")
	s.settle(nil, a, b)
	wait, err := a.hang("b")
	must(t, err)
	b.stop() // It leaves the group, and its port stays open.
	wantStatus(t, wait(), codes.Unavailable, "node b has left the cluster")
	wantStatus(t, a.call("b", nil), codes.Unavailable, "not in the cluster")
	s.settle(nil, a, s.serve("b"))
	must(t, a.call("b", nil))
}

// relay passes connections on, and while frozen swallows what they carry, as a stopped process seems to.
type relay struct {
	io.Writer
	frozen *atomic.Bool
}

func (r relay) Write(p []byte) (int, error) {
	if r.frozen.Load() {
		return len(p), nil
	}
	return r.Writer.Write(p)
}

func startRelay(t *testing.T, front net.Listener, target string) *atomic.Bool {
	frozen := new(atomic.Bool)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			in, err := front.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", target)
			if err != nil {
				_ = in.Close()
				continue
			}
			context.AfterFunc(t.Context(), func() { _, _ = in.Close(), out.Close() })
			running.Go(func() { _, _ = io.Copy(relay{out, frozen}, in) })
			running.Go(func() { _, _ = io.Copy(relay{in, frozen}, out) })
		}
	})
	t.Cleanup(func() {
		_ = front.Close()
		running.Wait()
	})
	return frozen
}

func TestACallToAStoppedNodeFailsAndAQuietOneDoesNot(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for pings")
	}
	s := newSite(t)
	session := func(o *Options) { o.Settings.SessionTimeout = unit.Duration(6 * time.Second) }
	a, b := s.serve("a", session), s.serve("b", session)
	s.settle(nil, a, b)
	front := listen(t)
	frozen := startRelay(t, front, b.Roster().Members[1].Address)
	a.peers.keep([]identity{{Name: "b", Address: front.Addr().String()}})

	wait, err := b.hang("a")
	must(t, err)
	quiet := make(chan error, 1)
	go func() { quiet <- wait() }()
	stopped, err := a.hang("b")
	must(t, err)
	frozen.Store(true)
	wantStatus(t, stopped(), codes.Unavailable, "node b at", "timeout")

	frozen.Store(false)
	eventually(t, "b answers again", func() bool { return a.call("b", nil) == nil })
	if len(quiet) > 0 {
		t.Errorf("the call that had been quiet for longer ended with %v", <-quiet)
	}
}
