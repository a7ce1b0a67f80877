package cli

import (
	"cmp"
	"context"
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
func (g *globals) login(dataDir string, owner node.Owner) (login api.Login, err error) {
	login = api.Login{Token: strings.TrimSpace(os.Getenv("TARN_TOKEN")), User: os.Getenv("TARN_USER"), Password: os.Getenv("TARN_PASSWORD")}
	if login.Direct = dataDir != ""; login.Direct {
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

// renewer returns what finds the next run of the node in dataDir: each has new secrets for its owner, and may have a new address.
func (g *globals) renewer(dataDir string, known node.Owner) func(context.Context) *api.Client {
	return func(ctx context.Context) *api.Client {
		owner := node.FindOwner(dataDir)
		if owner == known {
			return nil
		}
		// After any failure the request goes the old way, and says what is wrong.
		url, err := node.Find(ctx, dataDir)
		if err != nil || url == "" {
			return nil
		}
		owner = node.FindOwner(dataDir) // Find may have waited for it.
		login, err := g.login(dataDir, owner)
		if err != nil {
			return nil
		}
		client, err := api.NewClient(url, login)
		if err == nil {
			known = owner
		}
		return client
	}
}
