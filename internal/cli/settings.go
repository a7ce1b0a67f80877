package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/query"
)

func newSettingsCommand(g *globals) *cobra.Command {
	get := &cobra.Command{Use: "get [KEY...]", Short: "Show the values in effect, and where each comes from"}
	format := bindFormat(get)
	get.RunE = func(cmd *cobra.Command, keys []string) error {
		return g.withSettings(cmd, false, func(client *api.Client) error { return showSettings(cmd.Context(), cmd, client, format, keys...) })
	}
	return newGroupCommand("settings", "Show or change the settings that need no restart", get,
		changesSetting(g, &cobra.Command{
			Use: "set KEY VALUE", Short: "Give a setting a value on every node, whatever their files say", Args: cobra.ExactArgs(2),
			Example: "  tarn settings set query.compile_threads 4\n  tarn settings set query.proto_segment_list false",
		}),
		changesSetting(g, &cobra.Command{
			Use: "unset KEY", Short: "Give a setting its default on every node, whatever their files say", Args: cobra.ExactArgs(1),
		}))
}

// changesSetting makes a command set the key of its first argument to the second, or clear it if there is none.
func changesSetting(g *globals, cmd *cobra.Command) *cobra.Command {
	format, timeout := bindFormat(cmd), bindTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change := query.LiveChange{Key: args[0]}
		if len(args) > 1 {
			change.Value = &args[1]
		}
		ctx, cancel := timeout.bound(cmd.Context())
		defer cancel()
		return g.withSettings(cmd, true, func(client *api.Client) error {
			if err := client.ChangeSetting(ctx, change); err != nil {
				return err
			}
			return showSettings(ctx, cmd, client, format, change.Key)
		})
	}
	return cmd
}

// withSettings runs work against the running node or, if there is none, against the data directory's file.
func (g *globals) withSettings(cmd *cobra.Command, changes bool, work func(*api.Client) error) error {
	client, cfg, err := g.find(cmd)
	if err != nil {
		return err
	}
	if client != nil {
		defer client.Close()
		return work(client)
	}
	live, release, err := node.OpenSettings(cfg, changes)
	if err != nil {
		return err
	}
	cmd.PrintErrf("No node is running in %s, so this is what the next one will start with.\n", cfg.DataDir)
	return errors.Join(work(api.NewLocalClient(api.NewSettingsHandler(live))), release())
}

func showSettings(ctx context.Context, cmd *cobra.Command, client *api.Client, format *outputFormat, keys ...string) error {
	shown, err := client.Settings(ctx, keys...)
	if err != nil {
		return err
	}
	return format.print(cmd, shown, func(w io.Writer) error {
		var r report
		r.row("KEY", "VALUE", "SOURCE")
		for _, s := range shown.Settings {
			r.row(s.Key, s.Value, string(s.Source))
			if s.Source == query.FromCleared && s.File != s.Value {
				r.notef("%s was unset, so it has its default, and not the file's %s.", s.Key, s.File)
			}
			if s.Ignored != nil {
				r.notef("%s is stored as %.80q, which this node cannot read; set it again.", s.Key, *s.Ignored)
			}
			if s.Value == string(query.ProtoOn) {
				r.notef("While %s is true, every member must run a version that reads protobuf segment lists; auto checks that by itself.", s.Key)
			}
		}
		return r.print(w)
	})
}
