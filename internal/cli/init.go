package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/probe"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/starter"
)

const initSecurityHelp = `For brokers with TLS, pass --tls or --tls-ca-file. For SASL, pass --sasl and --sasl-user, and set ` + starter.KafkaPassword + `.`

func newInitCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Look at the brokers' topics, and write a configuration file for them",
		Long: `Look at the latest records of each topic, and write a commented ./tarn.yaml, or the file of -c.
Internal topics and those that a connector keeps for itself are left out, unless --topic names them exactly.

` + initSecurityHelp + `
OAUTHBEARER takes ` + starter.KafkaToken + `, and a registry ` + starter.RegistryUser + ` and ` + starter.RegistryPassword + `.
The file names these variables, and holds no secret.`,
		Example: `  tarn init --brokers localhost:9092 --registry http://localhost:8081
  tarn init --brokers kafka:9093 --tls --sasl SCRAM-SHA-512 --sasl-user tarn --topic 'shop.*'`,
		Args: cobra.NoArgs,
	}
	topics := cmd.Flags().StringSlice("topic", nil, "topic `name` or quoted glob; may be repeated (default: all)")
	force := cmd.Flags().Bool("force", false, "replace the file if it exists")
	login, timeout := bindLogin(cmd), bindTryTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, unset, err := login.configure(g)
		if err == nil && len(*topics) > 0 {
			err = source.Subscription{Topics: *topics}.Validate()
		}
		if err == nil {
			err = checkNewFile(g.configPath, *force)
		}
		if err != nil {
			return usageError(err)
		}
		survey, err := starter.Look(cmd.Context(), cfg, *topics, timeout.perTry(), cfg.Log.Quiet().Logger(cmd.ErrOrStderr()), func(count int) {
			if count > starter.MostListed {
				cmd.PrintErrf("Reading the latest records of %s.\n", counted(int64(count), "topic"))
			}
		})
		if errors.Is(err, probe.ErrBrokers) {
			return fmt.Errorf("nothing was written: %w\n%s", err, initSecurityHelp)
		} else if err != nil {
			return fmt.Errorf("nothing was written: %w", err)
		}
		r := surveyReport(survey)
		if err = checkSurvey(survey, len(*topics) > 0); err == nil {
			err = writeConfiguration(g.configPath, survey, cfg, *force)
		}
		if err == nil {
			r.noteNextSteps(cmd, g.configPath, unset)
		}
		return errors.Join(err, r.print(cmd.OutOrStdout()))
	}
	return cmd
}

func checkNewFile(path string, force bool) error {
	if _, err := os.Lstat(path); err == nil && !force {
		return fmt.Errorf("%s exists; pass --force to replace it, or -c FILE to write another", path)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%w; create the folder, or name another file with -c", err)
	}
	return nil
}

// checkSurvey refuses to write a file that would read nothing, unless it waits for topics that were asked for.
func checkSurvey(s *starter.Survey, asked bool) error {
	switch {
	case len(s.Kept) > 0 || len(s.Unmatched) > 0:
		return nil
	case slices.ContainsFunc(s.LeftOut, func(t starter.Topic) bool { return t.NeedsRegistry }):
		return errors.New("nothing was written, since the topics need a schema registry; pass --registry URL")
	case asked || slices.ContainsFunc(s.LeftOut, func(t starter.Topic) bool { return t.Result == probe.Failed }):
		return errors.New("nothing was written, since every topic was left out")
	}
	return errors.New("nothing was written, since the brokers show no topic to make a table of; create one, or name those to come, as in --topic 'shop.*'")
}

func writeConfiguration(path string, s *starter.Survey, cfg config.Config, force bool) error {
	text, err := s.File(cfg)
	if err != nil {
		return fmt.Errorf("nothing was written, since the file would not be valid: %w", err)
	}
	mode := os.O_EXCL
	if force {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return checkNewFile(path, false)
	} else if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

func surveyReport(s *starter.Survey) *report {
	r := &report{empty: "No topic has records for a table yet."}
	r.row("TOPIC", "TABLE", "HOLDS", "WRITES", "KEY")
	for _, t := range s.Kept[:min(len(s.Kept), starter.MostListed)] {
		r.row(t.Topic, t.Table.Table, t.Holds(), t.Writes, strings.Join(t.Key, ","))
		if t.Result == probe.Warning {
			r.notef("Topic %s: %s", t.Topic, t.Detail)
		}
	}
	if more := len(s.Kept) - starter.MostListed; more > 0 {
		r.notef("%s more are kept and not listed here.", grouped(int64(more)))
	}
	if len(s.LeftOut) > 0 {
		r.section("LEFT OUT", "WHY")
	}
	framed, undecoded := 0, 0
	for i, t := range s.LeftOut {
		why := t.LeftOut
		if t.NeedsRegistry {
			framed++
		} else if t.Result == probe.Failed && !t.Foreign {
			if why += ": " + t.Detail; !t.Unread {
				undecoded++
			}
		}
		if i < starter.MostListed {
			r.row(t.Topic, why)
		}
	}
	if more := len(s.LeftOut) - starter.MostListed; more > 0 {
		r.notef("%s more are left out and not listed here.", grouped(int64(more)))
	}
	if framed > 0 {
		r.notef("To read the %s framed for a schema registry, run this again with --registry URL --force.", counted(int64(framed), "topic"))
	}
	if undecoded > 0 {
		r.notef("Records in another format need decode.schema, or decode.format raw, in the file.")
	}
	for _, pattern := range s.Unmatched {
		r.notef("No topic matches %s yet; tarn run will wait for one.", pattern)
	}
	return r
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func (r *report) noteNextSteps(cmd *cobra.Command, path string, unset []string) {
	flag := ""
	if cmd.Flags().Changed("config") {
		if flag = " -c " + path; !plainWord.MatchString(path) {
			flag = " -c '" + strings.ReplaceAll(path, "'", `'\''`) + "'"
		}
	}
	r.notef("Wrote %s. Next:", path)
	for _, name := range unset {
		r.notef("  export %s=...", name)
	}
	r.notef("  tarn validate --connect%s   # shows each table's columns", flag)
	r.notef("  tarn run%s", flag)
}
