package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

// peers keeps a connection to each member, which is opened when first used.
type peers struct {
	options []grpc.DialOption
	token   string

	mu    sync.Mutex
	known map[string]*peer
}

func newPeers(s Settings) (*peers, error) {
	config, err := s.TLS.client().Config()
	if err != nil {
		return nil, fmt.Errorf("cluster.%w", err)
	}
	transport := insecure.NewCredentials()
	if config != nil {
		transport = credentials.NewTLS(config)
	}
	silence := s.silence()
	return &peers{token: s.token(), known: map[string]*peer{}, options: []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn, silence}, nil
		}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: silence,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxCallBytes)),
	}}, nil
}

// watchedConn fails when even the server's pings stop. A gRPC client's own pings cannot be less than ten seconds apart.
type watchedConn struct {
	net.Conn
	silence time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// keep makes those the members, and fails the calls to all others.
func (p *peers) keep(members []identity) {
	p.mu.Lock()
	var gone []*peer
	for name, known := range p.known {
		if !slices.ContainsFunc(members, func(m identity) bool { return m.Name == name && m.Process == known.process }) {
			gone = append(gone, known)
			delete(p.known, name)
		}
	}
	for _, m := range members {
		if p.known[m.Name] == nil {
			p.known[m.Name] = &peer{name: m.Name, process: m.Process, address: m.Address}
		}
	}
	p.mu.Unlock()
	for _, known := range gone {
		known.gone.Store(true)
		if known.conn != nil {
			_ = known.conn.Close() // It fails only if it is closed already.
		}
	}
}

func (p *peers) find(name string) (*peer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	known := p.known[name]
	if known == nil {
		return nil, status.Errorf(codes.Unavailable, "node %s is not in the cluster", name)
	}
	if known.conn == nil {
		// With passthrough, the name is resolved anew for each connection.
		conn, err := grpc.NewClient("passthrough:///"+known.address,
			append(slices.Clone(p.options), grpc.WithPerRPCCredentials(headers{tokenHeader: p.token, calleeHeader: name}))...)
		if err != nil {
			return nil, status.Errorf(codes.Unavailable, "node %s at %s: %v; check its cluster.advertise", name, known.address, err)
		}
		known.conn = conn
	}
	return known, nil
}

// headers go with every call.
type headers map[string]string

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h, nil
}

func (headers) RequireTransportSecurity() bool { return false }

// peer is one process of a member.
type peer struct {
	name, process, address string
	conn                   *grpc.ClientConn
	gone                   atomic.Bool
}

func (p *peer) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return p.explain(p.conn.Invoke(ctx, method, request, reply, options...))
}

func (p *peer) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := p.conn.NewStream(ctx, desc, method, options...)
	if err != nil {
		return nil, p.explain(err)
	}
	return peerStream{stream, p}, nil
}

type peerStream struct {
	grpc.ClientStream
	peer *peer
}

func (s peerStream) RecvMsg(m any) error { return s.peer.explain(s.ClientStream.RecvMsg(m)) }

// explain names the node in an error of the connection, and leaves a method's own errors as they are.
func (p *peer) explain(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	switch cause := status.Convert(err); {
	case p.gone.Load() && (cause.Code() == codes.Canceled || cause.Code() == codes.Unavailable):
		return status.Errorf(codes.Unavailable, "node %s has left the cluster", p.name)
	case len(cause.Details()) == 0 && (cause.Code() == codes.Unavailable || cause.Code() == codes.Unauthenticated):
		return status.Errorf(cause.Code(), "node %s at %s: %s%s", p.name, p.address, cause.Message(), hint(cause.Message()))
	}
	return err
}

// hint goes by the text, which is all that gRPC keeps of a failed handshake.
func hint(message string) string {
	switch {
	case strings.Contains(message, "x509: "):
		return "; set cluster.tls.ca_file to the authority that signed its certificate, and cluster.tls.server_name if that is for another name"
	case strings.Contains(message, "tls: "), strings.Contains(message, "server preface") && !strings.Contains(message, "timeout"):
		return "; if it is running, check that cluster.tls is alike on both nodes"
	}
	return ""
}
