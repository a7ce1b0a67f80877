package access

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"sync"
	"time"
)

const (
	// refusalDelay is the least that a wrong password takes, which hides whether any work was done for it.
	refusalDelay = 100 * time.Millisecond
	// restFactor times the work of a wrong password passes before the next one for that name is tried.
	restFactor = 20
	// turnPatience is how long a password waits to be tried, before it counts as wrong.
	turnPatience = 5 * time.Second
)

// digest stands for a secret. It is keyed, so the time that a map takes to find one tells nothing.
type digest [sha256.Size]byte

// Directory knows the users of a node, and is safe for concurrent use.
type Directory struct {
	key        []byte
	members    map[string]*member
	tokens     map[digest]*User
	ownerToken string
	// known holds the *User of each name and secret that is known to be right. Only the first use of a verifier adds one.
	known sync.Map
	// turns let one unknown password at a time be tried for a name, whether or not it is a user's.
	turns [64]chan struct{}
}

type member struct {
	user *User
	// verifiers share a salting, since a challenge has only one. The password's is first.
	verifiers []verifier
	// hashed means that the password is known only by its verifier.
	hashed bool
}

// NewDirectory returns the directory of the accounts.
func NewDirectory(accounts Accounts) (*Directory, error) {
	d := &Directory{key: []byte(rand.Text()), members: map[string]*member{}, tokens: map[digest]*User{}}
	for i := range d.turns {
		d.turns[i] = make(chan struct{}, 1)
	}
	for _, a := range accounts {
		if err := errors.Join(a.Validate(), d.add(a)); err != nil {
			return nil, err
		}
	}
	if !d.Open() {
		d.ownerToken = rand.Text()
		d.tokens[d.digest("token", d.ownerToken)] = &User{Name: "tarn:owner", Role: Admin} // No account may have a colon in its name.
	}
	return d, accounts.Validate()
}

func (d *Directory) add(a Account) error {
	m := &member{user: &User{Name: a.Name, Role: cmp.Or(a.Role, Reader), Tables: a.Tables, Metrics: a.Metrics}}
	salting, secrets := d.saltingOf(a.Name), a.tokens()
	for _, token := range secrets {
		d.tokens[d.digest("token", token)] = m.user
	}
	if m.hashed = isVerifier(a.Password); m.hashed {
		v, err := parseVerifier(a.Password)
		if err != nil {
			return err
		}
		salting, m.verifiers = v.salting, []verifier{v}
	} else if a.Password != "" {
		secrets = append([]string{a.Password}, secrets...)
	}
	for _, secret := range secrets {
		m.verifiers = append(m.verifiers, salting.derive(secret))
		d.known.Store(d.pair(a.Name, secret), m.user)
	}
	d.members[a.Name] = m
	return nil
}

func (d *Directory) digest(purpose, text string) digest {
	return digest(sign(d.key, purpose+":"+text))
}

// pair digests the name first, so that no other cut of the same text gives the same result.
func (d *Directory) pair(name, secret string) digest {
	named := d.digest("name", name)
	return d.digest("password", string(named[:])+secret)
}

func (d *Directory) saltingOf(name string) salting {
	salt := d.digest("salt", name)
	return salting{salt[:saltBytes], defaultIterations}
}

// Open reports whether there are no users, so that every caller is Anyone.
func (d *Directory) Open() bool { return len(d.members) == 0 }

// OwnerToken returns an admin's token that lasts as long as the directory, or "" if that is open.
func (d *Directory) OwnerToken() string { return d.ownerToken }

// ByToken returns the user who has a token, or nil.
func (d *Directory) ByToken(token string) *User { return d.tokens[d.digest("token", token)] }

// ByPassword returns the named user if secret is their password or one of their tokens.
// Otherwise it returns nil, after a delay.
func (d *Directory) ByPassword(name, secret string) *User {
	pair := d.pair(name, secret)
	if u := d.recall(pair); u != nil || len(secret) > MaxSecretBytes {
		return u
	}
	turn := d.turns[int(d.digest("turn", name)[0])%len(d.turns)]
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-time.After(turnPatience):
		return nil
	}
	if u := d.recall(pair); u != nil { // Whoever had the turn may have had the same password.
		return u
	}
	began := time.Now()
	if m := d.members[name]; m != nil && m.hashed && hmac.Equal(m.verifiers[0].derive(secret).storedKey, m.verifiers[0].storedKey) {
		d.known.Store(pair, m.user)
		return m.user
	}
	worked := time.Since(began)
	time.Sleep(max(refusalDelay, restFactor*worked) - worked)
	return nil
}

func (d *Directory) recall(pair digest) *User {
	found, _ := d.known.Load(pair)
	u, _ := found.(*User)
	return u
}
