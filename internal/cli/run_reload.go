package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/node"
)

// hangupSource keys a context value: a function that begins to take SIGHUP, which until then ends the process.
type hangupSource struct{}

// takeHangups returns nil if the process is not ours. One signal waits in the channel until it is read, and stands for any later ones.
func takeHangups(ctx context.Context) <-chan os.Signal {
	if take, ok := ctx.Value(hangupSource{}).(func() <-chan os.Signal); ok {
		return take()
	}
	return nil
}

var errSuperseded = errors.New("another SIGHUP has come")

// onHangup calls answer for each signal, one call at a time, until stop. A signal also cancels the call that is under way.
func onHangup(ctx context.Context, hangups <-chan os.Signal, answer func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var listening, answering sync.WaitGroup
	listening.Go(func() {
		supersede := func(error) {}
		for {
			select {
			case <-hangups:
			case <-ctx.Done():
			}
			supersede(errSuperseded)
			if answering.Wait(); ctx.Err() != nil {
				return
			}
			call, cancelCall := context.WithCancelCause(ctx)
			supersede = cancelCall
			answering.Go(func() { answer(call) })
		}
	})
	return func() {
		cancel()
		listening.Wait()
	}
}

// reloader returns what reads the configuration again, under the same flags. A file that is there now must be there then.
func (f runFlags) reloader(cmd *cobra.Command, g *globals, files []node.FileFlags) func() (config.Config, error) {
	_, absent := os.Stat(g.configPath)
	return func() (config.Config, error) {
		switch info, err := os.Stat(g.configPath); {
		case err != nil && absent == nil:
			return config.Config{}, fmt.Errorf("%w; put the file back, and reload again", err)
		case err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0:
			return config.Config{}, fmt.Errorf("%s is a pipe, which cannot be read again; restart tarn, with its configuration in a file", g.configPath)
		}
		cfg, err := g.load(cmd)
		if err == nil {
			err = f.apply(&cfg, g.configPath, files)
		}
		return cfg, err
	}
}
