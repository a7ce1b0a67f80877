package fanout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tarnstream/tarn/internal/cluster"
	"github.com/tarnstream/tarn/internal/ingest"
)

// Members run commands on each other through a gRPC service whose messages are JSON, in the shapes that the
// HTTP routes have. A call is one request, then an empty frame at each pulse, and last a frame with the result.
// So a command may take hours, and a member that has frozen is still told from one that works within seconds.
const (
	peerService   = "tarn.admin.v1.Admin"
	pulseEvery    = 500 * time.Millisecond
	maxFrameBytes = 256 << 20
)

type peerFrame struct {
	Result json.RawMessage `json:"result"`
	Error  string          `json:"error,omitempty"`
	Kinds  []string        `json:"kinds,omitempty"`
}

// errorKinds are the errors that callers branch on, by their names on the wire.
var errorKinds = map[string]error{"unknown": ingest.ErrUnknown, "refused": ingest.ErrRefused, "not_running": ingest.ErrNotRunning}

// kindedError has a text of its own, and is each of its kinds.
type kindedError struct {
	text  string
	kinds []error
}

func (e kindedError) Error() string { return e.text }

func (e kindedError) Unwrap() []error { return e.kinds }

func kindedErrorf(kind error, format string, args ...any) error {
	return kindedError{fmt.Sprintf(format, args...), []error{kind}}
}

// silence is why a member did not answer. Whether it acted is unknown.
type silence struct{ error }

func isSilence(err error) bool { return errors.As(err, new(silence)) }

// peerOp is something that one member asks another to do with what that one holds.
type peerOp[Args, Result any] struct {
	name string
	// patience is how long the member may send nothing.
	patience time.Duration
	run      func(context.Context, *Cluster, Args) (Result, error)
}

func (op peerOp[Args, Result]) serve(c *Cluster) grpc.StreamDesc {
	return servePeer(op.name, func(stream grpc.ServerStream, args Args) error {
		ctx, cancel := context.WithCancel(stream.Context())
		var pulsing sync.WaitGroup
		pulsing.Go(func() { pulse(ctx, stream) })
		result, err := op.run(ctx, c, args)
		cancel()
		pulsing.Wait()

		var frame peerFrame
		if err != nil {
			frame.Error = err.Error()
		}
		for name, kind := range errorKinds {
			if errors.Is(err, kind) {
				frame.Kinds = append(frame.Kinds, name)
			}
		}
		if frame.Result, err = json.Marshal(result); err != nil {
			return err
		}
		return sendJSON(stream, frame)
	})
}

func servePeer[Args any](name string, answer func(grpc.ServerStream, Args) error) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: name, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
		var request wrapperspb.BytesValue
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		var args Args
		if err := json.Unmarshal(request.Value, &args); err != nil {
			return fmt.Errorf("read the request: %w", err)
		}
		return answer(stream, args)
	}}
}

// pulse sends empty frames until ctx ends.
func pulse(ctx context.Context, stream grpc.ServerStream) {
	for tick := time.Tick(pulseEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			_ = stream.SendMsg(new(wrapperspb.BytesValue)) // A failure ends ctx.
		}
	}
}

func sendJSON(stream interface{ SendMsg(any) error }, message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return stream.SendMsg(wrapperspb.Bytes(data))
}

// call runs the operation on another member. Its result counts also beside an error that is no silence.
func (op peerOp[Args, Result]) call(ctx context.Context, members *cluster.Group, member string, args Args) (result Result, _ error) {
	frame, hangUp, err := callPeer(ctx, members, member, op.name, op.patience, args)
	if hangUp(); err != nil {
		return result, err
	}
	if err := json.Unmarshal(frame.Result, &result); err != nil {
		return result, fmt.Errorf("read its answer: %w", err)
	}
	if frame.Error == "" {
		return result, nil
	}
	failed := kindedError{text: frame.Error}
	for _, name := range frame.Kinds {
		if kind, known := errorKinds[name]; known {
			failed.kinds = append(failed.kinds, kind)
		}
	}
	return result, failed
}

// callPeer returns a call's first frame that is no pulse. The call lasts until hangUp, which is never nil.
func callPeer(caller context.Context, members *cluster.Group, member, name string, patience time.Duration, args any) (frame peerFrame, hangUp func(), _ error) {
	ctx, cancel := context.WithCancelCause(caller)
	hangUp = func() { cancel(nil) }
	watch := time.AfterFunc(patience, func() { cancel(fmt.Errorf("it was silent for %s", patience)) })
	defer watch.Stop()

	var stream grpc.ClientStream
	conn, err := members.Conn(member)
	if err == nil {
		stream, err = conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+peerService+"/"+name, grpc.MaxCallRecvMsgSize(maxFrameBytes))
	}
	if err == nil {
		_, _ = sendJSON(stream, args), stream.CloseSend() // RecvMsg has the cause of a failure.
	}
	var message wrapperspb.BytesValue
	for err == nil && len(message.Value) == 0 {
		err = stream.RecvMsg(&message)
		watch.Reset(patience)
	}
	switch {
	case err == nil:
		return frame, hangUp, json.Unmarshal(message.Value, &frame)
	case caller.Err() != nil:
		return frame, hangUp, context.Cause(caller)
	case ctx.Err() != nil:
		return frame, hangUp, silence{context.Cause(ctx)}
	case status.Code(err) == codes.Unimplemented:
		return frame, hangUp, errors.New("its version of tarn does not have this command; upgrade it")
	}
	return frame, hangUp, silence{errors.New(status.Convert(err).Message())}
}
