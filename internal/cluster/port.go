package cluster

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

const (
	tokenHeader = "tarn-token"
	// calleeHeader guards against an address that has passed to another node.
	calleeHeader = "tarn-callee"

	maxCallBytes = 1 << 30
	// pingAfter is how long a server lets a connection be quiet. gRPC allows no less.
	pingAfter = time.Second
)

// token proves the knowledge of both the cluster's name and its secret.
func (s Settings) token() string {
	mac := hmac.New(sha256.New, []byte(s.Secret))
	mac.Write([]byte("tarn cluster " + s.Name))
	return hex.EncodeToString(mac.Sum(nil))
}

// silence is how long either end of a connection may say nothing before the other hangs up.
func (s Settings) silence() time.Duration { return max(2*pingAfter, s.sessionTimeout()*2/5) }

func newServer(s Settings, log *slog.Logger) (*grpc.Server, error) {
	token, self := []byte(s.token()), s.NodeName()
	options := []grpc.ServerOption{
		// Unlike an interceptor, this comes before a stranger's message is read.
		grpc.InTapHandle(func(ctx context.Context, call *tap.Info) (context.Context, error) {
			if given := call.Header.Get(tokenHeader); len(given) != 1 || subtle.ConstantTimeCompare([]byte(given[0]), token) != 1 {
				return nil, status.Error(codes.Unauthenticated, "the call was refused; give every node the same cluster.name and cluster.secret")
			}
			if callee := call.Header.Get(calleeHeader); len(callee) != 1 || callee[0] != self {
				return nil, status.Errorf(codes.Unavailable, "its address leads to node %s; check cluster.advertise", self)
			}
			return ctx, nil
		}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: s.silence()}),
		grpc.ConnectionTimeout(s.silence()),
		grpc.MaxRecvMsgSize(maxCallBytes),
		grpc.WaitForHandlers(true),
	}
	config, err := s.TLS.server().Config(log, "h2")
	if err != nil {
		return nil, fmt.Errorf("cluster.%w", err)
	}
	if config != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	return grpc.NewServer(options...), nil
}
