// Package failure holds the one failure model: every boundary classifies its
// error once, where it arises, and the pipeline loop acts on the class alone.
package failure

import (
	"errors"
	"fmt"
)

// Class says what can be done about an error.
type Class uint8

const (
	// Fatal means that nothing works until a person acts. It is also the class
	// of an unclassified error, because stopping loses nothing.
	Fatal Class = iota
	// Retriable means that the same call may work later.
	Retriable
	// Poison means that this record can never work.
	Poison
)

func (c Class) String() string {
	return [...]string{Fatal: "fatal", Retriable: "retriable", Poison: "poison"}[c]
}

type classified struct {
	error
	class Class
}

func (e classified) Unwrap() error { return e.error }

// Fatalf formats an error of class Fatal.
func Fatalf(format string, args ...any) error { return classified{fmt.Errorf(format, args...), Fatal} }

// Retriablef formats an error of class Retriable.
func Retriablef(format string, args ...any) error {
	return classified{fmt.Errorf(format, args...), Retriable}
}

// Poisonf formats an error of class Poison.
func Poisonf(format string, args ...any) error {
	return classified{fmt.Errorf(format, args...), Poison}
}

// ClassOf returns the outermost class in err's chain.
func ClassOf(err error) Class {
	c, _ := errors.AsType[classified](err)
	return c.class
}

// IsClassified reports whether a boundary has given err its class already.
func IsClassified(err error) bool {
	_, ok := errors.AsType[classified](err)
	return ok
}

// Cut is no failure. It asks for the same work again with only so many messages, one at least.
type Cut int

func (c Cut) Error() string {
	return fmt.Sprintf("only the first %d messages can be taken together", int(c))
}

// Yield is no failure. It says that a batch's first message must wait for other partitions.
type Yield struct {
	Reason string
	// Rank orders waiting messages of one timestamp: the lowest goes first.
	Rank uint64
	// ForRecord is true if it waits for one record, and not only for the others to catch up.
	ForRecord bool
}

func (y Yield) Error() string { return y.Reason }
