package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/node"
)

// ownsProcess keys a context value that lets a command change the Go runtime.
type ownsProcess struct{}

// Process is Main for a whole process: it also handles signals and tunes the runtime.
func Process() int {
	ctx, cancel := context.WithCancelCause(context.WithValue(context.Background(), ownsProcess{}, true))
	defer cancel(nil)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel(errors.New("interrupted"))
		// One request may come as two signals, as it does through timeout(1).
		for first := time.Now(); time.Since(first) < time.Second; {
			<-signals
		}
		_, _ = fmt.Fprintln(os.Stderr, "tarn: stopped at once; what was not committed will be read again")
		os.Exit(exitFailed)
	}()
	ctx = context.WithValue(ctx, hangupSource{}, func() <-chan os.Signal {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP) // For good, so that one during the last commits does not end them.
		return hangups
	})
	return Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// tuneRuntime fits the runtime to a node, if the process is ours, and returns what ends the profile.
func tuneRuntime(ctx context.Context, cfg config.Config) (stop func() error, err error) {
	stop = func() error { return nil }
	if ctx.Value(ownsProcess{}) == nil {
		return stop, nil
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(node.Split(cfg).GoHeap)
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(node.Split(cfg).Garbage)
	}
	path := os.Getenv("TARN_CPU_PROFILE")
	if path == "" {
		return stop, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, usageError(fmt.Errorf("TARN_CPU_PROFILE: %w", err))
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
