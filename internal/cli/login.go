package cli

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/secure"
	"github.com/tarnstream/tarn/internal/unit"
)

// login returns what the caller has to show a node. Secrets come from variables, because others can list a command's flags.
// dataDir is where the node was found, if it was: its owner needs nothing more, but may still act as a user.
func (g *globals) login(dataDir string) (login api.Login, err error) {
	login = api.Login{Token: strings.TrimSpace(os.Getenv("TARN_TOKEN")), User: os.Getenv("TARN_USER"), Password: os.Getenv("TARN_PASSWORD")}
	if login.Direct = dataDir != ""; login.Direct {
		owner := node.FindOwner(dataDir)
		if login.Token+login.User == "" {
			login.Token = owner.Token
		}
		if owner.Identity != "" {
			login.TLS, err = secure.OwnerConfig(owner.Identity)
			return login, err
		}
	}
	login.TLS, err = secure.TLS{
		CAFile:   unit.Path(cmp.Or(g.caFile, os.Getenv("TARN_CA_FILE"))),
		CertFile: unit.Path(os.Getenv("TARN_CERT_FILE")),
		KeyFile:  unit.Path(cmp.Or(os.Getenv("TARN_KEY_FILE"), os.Getenv("TARN_CERT_FILE"))),
	}.Config()
	if err != nil {
		return login, fmt.Errorf("--ca-file, TARN_CA_FILE, TARN_CERT_FILE or TARN_KEY_FILE: %w", err)
	}
	return login, nil
}
