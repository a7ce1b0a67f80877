package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tarnstream/tarn/internal/query/wire"
)

// maxPieceBytes keeps a message far below gRPC's limit, however large a batch is.
const maxPieceBytes = 512 << 10

// pieceWriter is the server's end of a long reply. It sends an empty piece now and then, by which
// the broker tells a slow stage from a frozen node. Sending waits for the broker to read.
type pieceWriter struct {
	mu     sync.Mutex
	stream grpc.ServerStreamingServer[wire.Piece]
	buffer []byte // Of Write, whose caller is one goroutine.
}

// reply runs work, and ends the stream with the piece that it returns. When the engine closes it
// returns at once, since only that frees a work that waits for its broker to read. Close waits for the work.
func (s *server) reply(stream grpc.ServerStreamingServer[wire.Piece], work func(*pieceWriter) *wire.Piece) error {
	sent := make(chan error, 1)
	s.mu.Lock()
	if s.closing.Err() == nil {
		s.running.Go(func() { sent <- sendPieces(stream, s.peers.patience, work) })
	}
	s.mu.Unlock()
	select {
	case err := <-sent:
		return err
	case <-s.closing.Done():
		return status.Error(codes.Unavailable, "it is shutting down")
	}
}

func sendPieces(stream grpc.ServerStreamingServer[wire.Piece], patience time.Duration, work func(*pieceWriter) *wire.Piece) error {
	w, done := &pieceWriter{stream: stream}, make(chan struct{})
	var pulse sync.WaitGroup
	pulse.Go(func() {
		ticker := time.NewTicker(patience / 6)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_ = w.send(&wire.Piece{}) // The work meets the same error.
			case <-done:
				return
			}
		}
	})
	last := work(w)
	close(done)
	pulse.Wait()
	return w.send(last)
}

func (w *pieceWriter) send(piece *wire.Piece) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stream.Send(piece)
}

// Write takes part of an Arrow stream.
func (w *pieceWriter) Write(data []byte) (int, error) {
	for part := range slices.Chunk(data, maxPieceBytes) {
		if len(w.buffer)+len(part) > maxPieceBytes {
			if err := w.flush(); err != nil {
				return 0, err
			}
		}
		w.buffer = append(w.buffer, part...)
	}
	return len(data), nil
}

func (w *pieceWriter) flush() error {
	if len(w.buffer) == 0 {
		return nil
	}
	err := w.send(&wire.Piece{Content: &wire.Piece_Arrow{Arrow: w.buffer}})
	w.buffer = w.buffer[:0] // Send has encoded it.
	return err
}

// pieceReader is the broker's end of a long reply.
type pieceReader struct {
	next    func() (*wire.Piece, error)
	onFound func(*wire.Found)
	rest    []byte
	plan    *wire.Plan
	end     *wire.End
	err     error // Why it has stopped short of its end.
}

type pieceStream = grpc.ServerStreamingClient[wire.Piece]

// follow makes a long call, has read take what it wants of the reply, and returns nil only if that had its end.
func (p *peers) follow(ctx context.Context, member string, call func(context.Context, wire.ServerClient) (pieceStream, error), read func(*pieceReader) error) (*pieceReader, error) {
	calling, cancel := context.WithCancel(ctx)
	defer cancel()
	// The timer runs only while this end waits, since a stream that is not read is silent too.
	silence := time.AfterFunc(p.patience, cancel)
	defer silence.Stop()
	judge := func(err error) error {
		switch {
		case calling.Err() != nil:
			err = fmt.Errorf("it was silent for %v", p.patience)
		case errors.Is(err, io.EOF):
			err = errors.New("its reply was cut short")
		}
		return p.judge(ctx, member, err)
	}
	var stream pieceStream
	client, err := p.client(member)
	if err == nil {
		stream, err = call(calling, client)
	}
	if err != nil {
		return nil, judge(err)
	}
	r := &pieceReader{next: func() (*wire.Piece, error) {
		silence.Reset(p.patience)
		piece, err := stream.Recv()
		if silence.Stop(); err != nil {
			return nil, judge(err)
		}
		return piece, errorOf(piece.GetFailure())
	}}
	if read != nil {
		err = read(r)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	if r.err != nil {
		return nil, r.err
	}
	return r, err
}

// Read returns the bytes of the Arrow stream, and notes the other pieces that it passes.
func (r *pieceReader) Read(into []byte) (int, error) {
	for len(r.rest) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		if r.end != nil {
			return 0, io.EOF
		}
		var piece *wire.Piece
		piece, r.err = r.next()
		switch content := piece.GetContent().(type) {
		case *wire.Piece_Arrow:
			r.rest = content.Arrow
		case *wire.Piece_Found:
			if r.onFound != nil {
				r.onFound(content.Found)
			}
		case *wire.Piece_Plan:
			r.plan = content.Plan
		case *wire.Piece_End:
			r.end = content.End
		}
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// readBatches gives emit each batch of an Arrow stream, for the length of the call.
func readBatches(from io.Reader, emit func(arrow.RecordBatch) error) error {
	batches, err := ipc.NewReader(from)
	if err != nil {
		return err
	}
	defer batches.Release()
	for batches.Next() {
		if err := emit(batches.RecordBatch()); err != nil {
			return err
		}
	}
	return batches.Err()
}
