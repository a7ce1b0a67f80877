package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/unit"
)

func newSpoolCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "list [PIPELINE]", Short: "List the files of each spool, oldest first", Args: cobra.MaximumNArgs(1)}
	format := bindFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, cfg, err := g.find(cmd)
		if err != nil {
			return err
		}
		var listed ingest.Spools
		if name := strings.Join(args, ""); client == nil {
			listed, err = ingest.ListSpools(node.Forwardings(cfg, cfg.Log.Quiet().Logger(cmd.ErrOrStderr())), name)
		} else {
			defer client.Close()
			listed, err = client.Spools(cmd.Context(), name)
		}
		if err != nil {
			return err
		}
		err = format.print(cmd, listed, func(w io.Writer) error { return printSpools(w, listed.Spools, time.Now()) })
		for _, s := range listed.Spools {
			if s.Error != "" {
				err = errors.Join(err, fmt.Errorf("pipeline %s: %s", plainLine(s.Pipeline), plainLine(s.Error)))
			}
		}
		return err
	}
	return newGroupCommand("spool", "Show what waits on disk for a sink", cmd)
}

func printSpools(w io.Writer, spools []ingest.Spool, now time.Time) error {
	r := report{empty: "Nothing is spooled."}
	if len(spools) == 0 {
		r.empty = "No pipeline has a spool."
	}
	r.row("PIPELINE", "FILE", "SIZE", "AGE", "STATE")
	for _, s := range spools {
		var sizeBytes int64
		for _, f := range s.Files {
			state := "waiting"
			if sizeBytes += f.SizeBytes; f.Damaged {
				state = "damaged"
			}
			r.row(s.Pipeline, f.Name, unit.Bytes(f.SizeBytes).Rounded(), roughly(now.Sub(f.Time)), state)
		}
		if s.Error == "" {
			r.notef("Pipeline %s has %s, of %s, in %s.", s.Pipeline, counted(int64(len(s.Files)), "file"), unit.Bytes(sizeBytes).Rounded(), s.Dir)
		}
	}
	return r.print(w)
}
