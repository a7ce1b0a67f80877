package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/source/kafka"
	"github.com/tarnstream/tarn/internal/starter"
	"github.com/tarnstream/tarn/internal/unit"
)

// loginFlags say how init connects to the brokers. Secrets come from variables, because others can list a command's flags.
type loginFlags struct {
	tls                       bool
	caFile, certFile, keyFile string
	mechanism, user           string
}

func bindLogin(cmd *cobra.Command) *loginFlags {
	f, flags := new(loginFlags), cmd.Flags()
	flags.BoolVar(&f.tls, "tls", false, "connect to the brokers with TLS")
	flags.StringVar(&f.caFile, "tls-ca-file", "", "`file` of the authority that signed the brokers' certificates")
	flags.StringVar(&f.certFile, "tls-cert-file", "", "`file` of a certificate to show the brokers")
	flags.StringVar(&f.keyFile, "tls-key-file", "", "`file` of that certificate's key")
	flags.StringVar(&f.mechanism, "sasl", "", "SASL `mechanism`: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM")
	flags.StringVar(&f.user, "sasl-user", "", "`name` to log in to the brokers with; the password is $"+starter.KafkaPassword)
	return f
}

// configure returns a configuration without pipelines, and the variables that its file will need and the environment lacks.
func (f *loginFlags) configure(g *globals) (cfg config.Config, unset []string, err error) {
	cfg = config.Default()
	switch {
	case len(g.brokers) == 0:
		return cfg, nil, errors.New("name the brokers to look at, as in: tarn init --brokers localhost:9092")
	case g.server != "" || g.caFile != "":
		return cfg, nil, errors.New("--server and --ca-file are for asking a node; for the brokers' authority, use --tls-ca-file")
	}
	// The file's paths start at its own folder, and those of flags here.
	absolute := func(path string) string {
		if path != "" && err == nil {
			path, err = filepath.Abs(path)
		}
		return path
	}
	cfg.DataDir = cmp.Or(absolute(g.dataDir), "./"+cfg.DataDir)
	tls := &cfg.Kafka.TLS
	tls.CAFile, tls.CertFile, tls.KeyFile = unit.Path(absolute(f.caFile)), unit.Path(absolute(f.certFile)), unit.Path(absolute(f.keyFile))
	tls.Enabled = f.tls || f.caFile+f.certFile+f.keyFile != ""
	if err = cmp.Or(err, f.setSASL(&cfg.Kafka.SASL)); err != nil {
		return cfg, nil, err
	}
	if err := g.override(&cfg); err != nil {
		return cfg, nil, err
	}
	if _, err := tls.Config(); err != nil {
		return cfg, nil, fmt.Errorf("kafka.%w", err)
	}
	auth := &cfg.Registry.Auth
	for _, address := range cfg.Registry.URL {
		if u, _ := url.Parse(strings.TrimSpace(address)); u.User != nil { // It is valid.
			auth.User = u.User.Username()
			auth.Password, _ = u.User.Password()
		}
	}
	if cfg.Registry.URL = cfg.Registry.URL.WithoutCredentials(); auth.User == "" && len(cfg.Registry.URL) > 0 {
		auth.User, auth.Password = os.Getenv(starter.RegistryUser), os.Getenv(starter.RegistryPassword)
	}
	for _, v := range [][2]string{{starter.RegistryUser, auth.User}, {starter.RegistryPassword, auth.Password}} {
		if value, set := os.LookupEnv(v[0]); auth.User != "" && (!set || value != v[1]) {
			unset = append(unset, v[0])
		}
	}
	return cfg, unset, auth.Validate()
}

func (f *loginFlags) setSASL(s *kafka.SASL) error {
	if err := s.Mechanism.UnmarshalText([]byte(f.mechanism)); err != nil {
		return fmt.Errorf("--sasl: %w", err)
	}
	switch s.Mechanism {
	case kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512:
		if s.User, s.Password = f.user, os.Getenv(starter.KafkaPassword); s.User == "" || s.Password == "" {
			return fmt.Errorf("--sasl %s needs --sasl-user, and the password in the environment variable %s", s.Mechanism, starter.KafkaPassword)
		}
	case kafka.OAuthBearer:
		if s.Token = os.Getenv(starter.KafkaToken); s.Token == "" {
			return fmt.Errorf("--sasl %s needs a token in the environment variable %s", s.Mechanism, starter.KafkaToken)
		}
	}
	if f.user != s.User {
		return errors.New("--sasl-user goes with --sasl PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
	return nil
}
