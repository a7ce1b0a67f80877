package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/probe"
)

const defaultTryTimeout = 10 * time.Second

// bindTryTimeout adds a --timeout that bounds each try of a dependency.
func bindTryTimeout(cmd *cobra.Command) *timeoutFlag {
	t := &timeoutFlag{zero: "it is zero; leave it out for " + defaultTryTimeout.String()}
	cmd.Flags().Var(t, "timeout", "wait this `duration` for each server and each topic (default "+defaultTryTimeout.String()+")")
	return t
}

func (t *timeoutFlag) perTry() time.Duration {
	return cmp.Or(time.Duration(t.Duration), defaultTryTimeout)
}

func validateConnected(cmd *cobra.Command, cfg config.Config, format *outputFormat, timeout time.Duration) error {
	prober := probe.New(cfg, timeout, cfg.Log.Quiet().Logger(cmd.ErrOrStderr()))
	defer prober.Close()
	found, err := prober.All(cmd.Context())
	if err == nil {
		err = format.print(cmd, found, func(w io.Writer) error { return printProbe(w, found) })
	}
	if err == nil && found.Failures > 0 {
		return fmt.Errorf("the configuration is valid, but %s failed", counted(int64(found.Failures), "check"))
	}
	return err
}

func printProbe(w io.Writer, found probe.Report) error {
	var r report
	r.row("CHECK", "TARGET", "RESULT", "DETAIL")
	for _, c := range found.Checks {
		r.row(c.Kind, c.Target, string(c.Result), c.Detail)
	}
	if len(found.Tables) > 0 {
		r.section("TABLE", "TOPIC", "RESULT", "EXISTS", "WRITES", "KEY")
	}
	for _, t := range found.Tables {
		if t.Ignored {
			r.row("", t.Topic, string(t.Result), "", "", "")
			r.notef("Topic %s: %s", t.Topic, t.Detail)
			continue
		}
		exists := ""
		if t.Exists != nil {
			exists = map[bool]string{true: "yes", false: "no"}[*t.Exists]
		}
		r.row(t.Table, t.Topic, string(t.Result), exists, t.Writes, strings.Join(t.Key, ","))
		var columns []string
		for _, c := range t.Columns {
			if !cdc.IsMeta(c.Name) {
				columns = append(columns, c.Name+" "+c.Type)
			}
		}
		if len(columns) > 0 {
			r.notef("Table %s: %s", t.Table, strings.Join(columns, ", "))
		}
		if t.Detail != "" {
			r.notef("Table %s%s: %s", t.Table, map[probe.Result]string{probe.Failed: " failed", probe.Warning: " has a warning"}[t.Result], t.Detail)
		}
	}
	if found.Failures == 0 {
		r.notef("The configuration is valid, and no check failed. Nothing was changed.")
	}
	return r.print(w)
}
