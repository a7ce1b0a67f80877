// Package access says who a caller is, and what they may do.
//
// It fails closed: a nil user sees no table and changes nothing.
package access

import (
	"context"
	"path"
	"slices"
	"strings"
)

// Role is what a user may do.
type Role string

// The roles.
const (
	Reader Role = "reader" // Queries the listed tables.
	Admin  Role = "admin"  // Does everything.
)

// User is a caller who has proved who they are.
type User struct {
	Name string
	Role Role
	// Tables are the names and globs that a reader may query.
	Tables []string
	// Metrics lets a reader scrape the metrics of the whole node.
	Metrics bool
}

// Anyone returns the caller of a node that has no users.
func Anyone() *User { return &User{Role: Admin} }

// IsAdmin reports whether u may do everything.
func (u *User) IsAdmin() bool { return u != nil && u.Role == Admin }

// lettersSuffix ends the name of a table of dead letters.
const lettersSuffix = "_errors"

// Sees reports whether u may query a table, and know that it exists. Dead letters hold
// the unmasked records of a whole pipeline, so only a pattern that spells out their suffix grants them.
func (u *User) Sees(table string) bool {
	table = strings.ToLower(table)
	return u.IsAdmin() || u != nil && slices.ContainsFunc(u.Tables, func(pattern string) bool {
		pattern = strings.ToLower(pattern)
		matched, _ := path.Match(pattern, table)
		return matched && (!strings.HasSuffix(table, lettersSuffix) || strings.HasSuffix(pattern, lettersSuffix))
	})
}

type userKey struct{}

// With returns a context that carries a request's user.
func With(ctx context.Context, u *User) context.Context { return context.WithValue(ctx, userKey{}, u) }

// From returns a request's user, or nil.
func From(ctx context.Context) *User {
	u, _ := ctx.Value(userKey{}).(*User)
	return u
}
