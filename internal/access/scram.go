package access

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"regexp"
)

const maxMessageBytes = 4096

var (
	// ErrDenied is the answer to a wrong password, and to an unknown user.
	ErrDenied = errors.New("the user name or the password is wrong")
	// ErrMalformed is the answer to a message that is not SCRAM, or that asks for channel binding.
	ErrMalformed = errors.New("the message is not " + Mechanism + " without channel binding")
)

// A client that could bind the channel says y, which is right for a server that does not offer to.
// The name in the message is ignored, as in PostgreSQL, whose clients leave it empty.
var (
	clientFirst = regexp.MustCompile(`^([ny],,)(n=[^,]*,r=([!-+\--~]+)(?:,[A-Za-z]=[^,]*)*)$`)
	clientFinal = regexp.MustCompile(`^(c=([^,]+),r=([^,]+)(?:,[A-Za-z]=[^,]*)*),p=([^,]+)$`)
)

// Exchange is the server's side of one SCRAM-SHA-256 login (RFC 7677). It stretches no password: the client does.
type Exchange struct {
	member  *member // Nil for an unknown user.
	salting salting
	// nonce is the server's part, and after the first step the whole.
	nonce string
	// header and transcript are set by the first step.
	header, transcript string
	over               bool
}

// Challenge begins a login as the named user, who may give their password or one of their tokens.
func (d *Directory) Challenge(name string) *Exchange {
	e := &Exchange{member: d.members[name], salting: d.saltingOf(name), nonce: rand.Text()}
	if e.member != nil {
		e.salting = e.member.verifiers[0].salting
	}
	return e
}

// Step takes the client's first message, and then its final one, and returns the server's.
// The second step also returns the user. An error is ErrDenied or ErrMalformed, and ends the exchange.
func (e *Exchange) Step(in []byte) (out []byte, user *User, err error) {
	switch {
	case e.over || len(in) > maxMessageBytes:
		err = ErrMalformed
	case e.header == "":
		out, err = e.first(string(in))
	default:
		out, user, err = e.final(string(in))
	}
	e.over = err != nil || user != nil
	return out, user, err
}

func (e *Exchange) first(in string) ([]byte, error) {
	parts := clientFirst.FindStringSubmatch(in)
	if parts == nil {
		return nil, ErrMalformed
	}
	e.header, e.nonce = parts[1], parts[3]+e.nonce
	out := fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, encode(e.salting.salt), e.salting.iterations)
	e.transcript = parts[2] + "," + out
	return []byte(out), nil
}

func (e *Exchange) final(in string) ([]byte, *User, error) {
	parts := clientFinal.FindStringSubmatch(in)
	if parts == nil || parts[2] != encode([]byte(e.header)) || parts[3] != e.nonce {
		return nil, nil, ErrMalformed
	}
	proof, err := decode(parts[4])
	if err != nil || len(proof) != sha256.Size {
		return nil, nil, ErrMalformed
	}
	verifiers := []verifier{{storedKey: proof}} // An unknown user costs the same, and is refused below.
	if e.member != nil {
		verifiers = e.member.verifiers
	}
	transcript := e.transcript + "," + parts[1]
	for _, v := range verifiers {
		clientKey := sign(v.storedKey, transcript)
		subtle.XORBytes(clientKey, clientKey, proof)
		if stored := sha256.Sum256(clientKey); hmac.Equal(stored[:], v.storedKey) && e.member != nil {
			return []byte("v=" + encode(sign(v.serverKey, transcript))), e.member.user, nil
		}
	}
	return nil, nil, ErrDenied
}
