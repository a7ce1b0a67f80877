package access

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/xdg-go/stringprep"
)

// Mechanism is the SASL name of what an Exchange speaks.
const Mechanism = "SCRAM-SHA-256"

const (
	// The defaults are PostgreSQL's. An unknown user is given them too, and so looks like any other.
	defaultIterations = 4096
	saltBytes         = 16
	maxIterations     = 1_000_000
)

var (
	encode = base64.StdEncoding.EncodeToString
	decode = base64.StdEncoding.DecodeString
)

// salting is how a password is stretched.
type salting struct {
	salt       []byte
	iterations int
}

// verifier can check a password, but not stand in for it (RFC 5802).
type verifier struct {
	salting
	storedKey, serverKey []byte
}

func (s salting) derive(password string) verifier {
	// As in PostgreSQL, a password that SASLprep refuses counts as it is.
	if prepared, err := stringprep.SASLprep.Prepare(password); err == nil && prepared != "" {
		password = prepared
	}
	salted, err := pbkdf2.Key(sha256.New, password, s.salt, s.iterations, sha256.Size)
	if err != nil {
		// Only FIPS mode refuses, a short salt. Keys that nobody knows match nothing.
		salted = []byte(rand.Text())
	}
	stored := sha256.Sum256(sign(salted, "Client Key"))
	return verifier{s, stored[:], sign(salted, "Server Key")}
}

func sign(key []byte, message string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

// NewVerifier returns what may stand in the configuration in place of a password, in PostgreSQL's form.
func NewVerifier(password string) (string, error) {
	if err := checkPassword(password); err != nil {
		return "", err
	}
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // It never fails.
	v := salting{salt, defaultIterations}.derive(password)
	return fmt.Sprintf("%s$%d:%s$%s:%s", Mechanism, v.iterations, encode(salt), encode(v.storedKey), encode(v.serverKey)), nil
}

// isVerifier does not ask for the $, which a shell may have eaten: the remains must not become the password.
func isVerifier(password string) bool {
	return strings.HasPrefix(strings.TrimSpace(password), Mechanism)
}

var verifierForm = regexp.MustCompile(`^` + Mechanism + `\$(\d+):([^$:\s]+)\$([^$:\s]+):([^$:\s]+)$`)

func parseVerifier(text string) (verifier, error) {
	damaged := errors.New("the password begins like a " + Mechanism + " verifier, but is not a whole one; paste all that `tarn password` prints, where no shell expands its $")
	parts := verifierForm.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return verifier{}, damaged
	}
	iterations, err := strconv.Atoi(parts[1])
	if err != nil || iterations < 1 || iterations > maxIterations {
		return verifier{}, fmt.Errorf("the password's verifier must have 1 to %d iterations; make another with `tarn password`", maxIterations)
	}
	salt, saltErr := decode(parts[2])
	stored, storedErr := decode(parts[3])
	server, serverErr := decode(parts[4])
	if errors.Join(saltErr, storedErr, serverErr) != nil || len(stored) != sha256.Size || len(server) != sha256.Size {
		return verifier{}, damaged
	}
	return verifier{salting{salt, iterations}, stored, server}, nil
}
