package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tarnstream/tarn/internal/access"
)

func newPasswordCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "password",
		Short: "Print a password's verifier, to put in the configuration in its place",
		Long: `Print a password's SCRAM-SHA-256 verifier, to put in the configuration in its place.
It asks for the password at a terminal, and otherwise reads one line of standard input.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("password takes no argument, since others can list those; type the password when asked, or pipe it in")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			password, err := readPassword(cmd)
			if err != nil {
				return err
			}
			verifier, err := access.NewVerifier(password)
			if err != nil {
				return usageError(err)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), verifier)
			return err
		},
	}
}

func readPassword(cmd *cobra.Command) (string, error) {
	in, isFile := cmd.InOrStdin().(*os.File)
	if !isFile || !term.IsTerminal(int(in.Fd())) {
		text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), 2*access.MaxSecretBytes))
		return strings.TrimRight(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n"), err
	}
	password, err := askHidden(cmd, int(in.Fd()), "Password: ")
	if err != nil {
		return "", err
	}
	again, err := askHidden(cmd, int(in.Fd()), "Again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ; try again")
	}
	return password, err
}

// askHidden reads in raw mode, where Ctrl-C is a key: as a signal it would leave the terminal without its echo.
func askHidden(cmd *cobra.Command, fd int, prompt string) (_ string, err error) {
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, term.Restore(fd, before)) }()
	password, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{cmd.InOrStdin(), cmd.ErrOrStderr()}, "").ReadPassword(prompt)
	if errors.Is(err, io.EOF) {
		err = errors.New("no password was given")
	}
	return password, err
}
