package query

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tarnstream/tarn/internal/duck"
)

// Reason says why a query failed, for protocols that have error codes.
type Reason uint8

// The reasons.
const (
	Execution     Reason = iota // It failed while it ran.
	Parse                       // It is not SQL.
	NotAllowed                  // It is not one read-only statement over tarn's tables.
	UnknownTable                // It names a table that does not exist.
	UnknownColumn               // It names a column that does not exist.
	Invalid                     // It has another fault, such as a wrong type or function.
	Timeout                     // It ran out of time.
	Canceled                    // Its caller went away, or the engine closed.
	TooLarge                    // It, its result or its working memory passed a limit.
	Busy                        // There is no room for it now; it may work later.
)

// Error is a failed query. Its message is for the person who wrote the query.
type Error struct {
	Reason  Reason
	Message string
}

func (e *Error) Error() string { return e.Message }

func errorf(reason Reason, format string, args ...any) *Error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}

// DuckDB has no class for these.
var unknownColumn = regexp.MustCompile(`Referenced column|does not have a column|Could not find key|^Column .* (not found|does not exist)`)

func (e *Engine) classify(ctx context.Context, err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	cause, told := errors.AsType[*Error](context.Cause(ctx))
	switch {
	case e.closing.Err() != nil:
		return errorf(Canceled, "the query was canceled: tarn is shutting down")
	case told:
		return cause
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return errorf(Timeout, "the query did not finish before its request's deadline")
	case ctx.Err() != nil:
		return errorf(Canceled, "the query was canceled")
	}
	reason := Execution
	if cause, ok := errors.AsType[*duck.Error](err); ok {
		switch cause.Class {
		case "Out of Memory":
			if strings.Contains(cause.Message, "max_temp_directory_size") {
				return errorf(TooLarge, "the running queries spilled more than %v to disk; narrow this one, or raise memory.limit or query.max_spill_size", e.options.MaxSpillSize)
			}
			return errorf(TooLarge, "the query ran out of memory: %v; narrow it or raise memory.limit", err)
		case "Parser":
			reason = Parse
		case "Binder", "Catalog":
			reason = Invalid
			if unknownColumn.MatchString(cause.Message) {
				reason = UnknownColumn
			}
		}
	}
	return &Error{reason, err.Error()}
}
