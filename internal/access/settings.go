package access

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
)

const (
	// MaxSecretBytes bounds a password or a token.
	MaxSecretBytes = 4096
	minTokenBytes  = 16
	maxNameBytes   = 63 // PostgreSQL's clients know no longer one.
)

// Account is a user as the configuration gives them. No error shows a secret.
type Account struct {
	Name string `yaml:"name"`
	// Role is Reader unless set.
	Role    Role     `yaml:"role"`
	Tables  []string `yaml:"tables"`
	Metrics bool     `yaml:"metrics"`
	// Password is the password itself, or its SCRAM-SHA-256 verifier.
	Password string   `yaml:"password"`
	Token    string   `yaml:"token"`
	Tokens   []string `yaml:"tokens"`
}

func (a Account) tokens() []string {
	if a.Token == "" {
		return a.Tokens
	}
	return append([]string{a.Token}, a.Tokens...)
}

// Validate refuses an account that nobody could use, or that may not do what it seems to.
func (a Account) Validate() error {
	switch {
	case a.Name == "":
		return errors.New("the user has no name; set name")
	case len(a.Name) > maxNameBytes || strings.Contains(a.Name, ":") || !isPrintable(a.Name) || a.Name != strings.TrimSpace(a.Name):
		return fmt.Errorf("name must be at most %d bytes, with no colon, control character or space at its ends", maxNameBytes)
	case a.Role != "" && a.Role != Reader && a.Role != Admin:
		return fmt.Errorf("role %q is unknown; write reader or admin", a.Role)
	case a.Role == Admin && a.Tables != nil:
		return fmt.Errorf("%s is an admin, and so sees every table; remove tables, or write role: reader", a.Name)
	case a.Role != Admin && len(a.Tables) == 0 && !a.Metrics:
		return fmt.Errorf(`%s is a reader without tables; list them, or write tables: ["*"] for all`, a.Name)
	case a.Password == "" && len(a.tokens()) == 0:
		return fmt.Errorf("%s has no password or token; set one, and if it comes from a variable, check that it is not empty", a.Name)
	}
	for _, pattern := range a.Tables {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.ContainsAny(pattern, ".,;% ") || !isPrintable(pattern) {
			return fmt.Errorf("tables: %q is not a table's name or a glob; write tables, not topics, such as orders or \"shop_*\"", pattern)
		}
	}
	for _, token := range a.tokens() {
		if len(token) < minTokenBytes || len(token) > MaxSecretBytes || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return fmt.Errorf("a token of %s is not %d to %d ASCII characters without spaces or line breaks; make one with `openssl rand -hex 24`", a.Name, minTokenBytes, MaxSecretBytes)
		}
	}
	if isVerifier(a.Password) {
		_, err := parseVerifier(a.Password)
		return err
	}
	if a.Password != "" {
		return checkPassword(a.Password)
	}
	return nil
}

func checkPassword(password string) error {
	switch {
	case password == "" || len(password) > MaxSecretBytes:
		return fmt.Errorf("a password must be 1 to %d bytes long", MaxSecretBytes)
	case !isPrintable(password):
		return errors.New("the password holds a line break, another control character, or bytes that are not UTF-8; remove them")
	}
	return nil
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar })
}

// Accounts is every user of a node. Having none leaves the node open.
type Accounts []Account

// Validate refuses a name or a token that would stand for two users.
func (as Accounts) Validate() error {
	owners := map[string]string{}
	for i, a := range as {
		if slices.ContainsFunc(as[:i], func(earlier Account) bool { return earlier.Name == a.Name }) {
			return fmt.Errorf("two users are named %q; rename one", a.Name)
		}
		for _, token := range a.tokens() {
			if owner, taken := owners[token]; taken && owner != a.Name {
				return fmt.Errorf("%s and %s have the same token; give each their own", owner, a.Name)
			}
			owners[token] = a.Name
		}
	}
	return nil
}
