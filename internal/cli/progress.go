package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
)

const eraseLine = "\r\x1b[K"

// progressBar keeps one line at the foot of a terminal. Logs written through it appear above that line.
type progressBar struct {
	mu   sync.Mutex
	out  io.Writer
	line string
}

func (b *progressBar) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.line == "" {
		return b.out.Write(data)
	}
	_, err := io.WriteString(b.out, eraseLine+string(data)+b.line)
	return len(data), err
}

func (b *progressBar) show(line string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.line = line
	_, _ = io.WriteString(b.out, eraseLine+line)
}

// follow redraws the line until stop is called. Off a terminal it does nothing.
func (b *progressBar) follow(ctx context.Context, status func(context.Context) (ingest.Status, error)) (stop func()) {
	file, ok := b.out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer b.show("")
		for began := time.Now(); ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(200 * time.Millisecond):
			}
			if s, err := status(ctx); err == nil {
				line := progressLine(s, time.Since(began))
				// A line that wraps could not be erased.
				if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
					line = line[:min(len(line), width-1)]
				}
				b.show(line)
			}
		}
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}

// unread counts the offsets left to read, in the partitions whose end is known.
func unread(t ingest.TableStatus) (offsets int64) {
	if t.State == ingest.Offline || t.State == ingest.Ignored {
		return 0
	}
	for _, p := range t.Partitions {
		offsets += max(p.EndOffset-p.NextOffset, 0)
	}
	return offsets
}

func progressLine(status ingest.Status, elapsed time.Duration) string {
	const width = 20
	var read, left int64
	waiting, endless := false, false
	for _, t := range status.Tables {
		read, left = read+t.ReadOffsets, left+unread(t)
		waiting = waiting || len(t.Waits) > 0
		endless = endless || t.Lag < 0 && (t.State == ingest.Running || t.State == ingest.Waiting)
	}
	for _, f := range status.Forwards {
		read, left = read+f.Sent+f.DeadLettered, left+max(f.Lag, 0)
		waiting = waiting || len(f.Waits) > 0 || f.State == forward.Spooling
		endless = endless || f.Lag < 0 && f.State != forward.Done && f.State != forward.Starting
	}
	if read+left == 0 {
		return fmt.Sprintf("Looking for records (%s)", elapsed.Round(time.Second))
	}
	if endless { // The source cannot say how much is left.
		line := fmt.Sprintf("%s read", grouped(read))
		if waiting {
			return line + "  waiting"
		}
		return fmt.Sprintf("%s  %s/s", line, grouped(int64(float64(read)/elapsed.Seconds())))
	}
	done := float64(read) / float64(read+left)
	line := fmt.Sprintf("[%-*s] %3d%%  %s of %s", width, strings.Repeat("=", int(done*width)), int(done*100), grouped(read), grouped(read+left))
	switch rate := float64(read) / elapsed.Seconds(); {
	case waiting:
		return line + "  waiting"
	case left == 0:
		return line + "  committing"
	case read > 0:
		return fmt.Sprintf("%s  %s/s  %s left", line, grouped(int64(rate)), time.Duration(float64(left)/rate+1)*time.Second)
	}
	return line
}
