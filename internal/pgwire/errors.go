package pgwire

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tarnstream/tarn/internal/query"
)

// SQLSTATEs, by PostgreSQL's names for them.
const (
	warning                = "01000"
	protocolViolation      = "08P01"
	featureNotSupported    = "0A000"
	datetimeOverflow       = "22008"
	characterNotInEncoding = "22021"
	invalidParameterValue  = "22023"
	invalidText            = "22P02"
	invalidBinary          = "22P03"
	readOnlyTransaction    = "25006"
	noActiveTransaction    = "25P01"
	inFailedTransaction    = "25P02"
	invalidStatementName   = "26000"
	invalidAuthorization   = "28000"
	invalidPassword        = "28P01"
	invalidCursorName      = "34000"
	invalidSavepoint       = "3B001"
	syntaxError            = "42601"
	undefinedObject        = "42704"
	undefinedParameter     = "42P02"
	duplicateCursor        = "42P03"
	duplicateStatement     = "42P05"
	insufficientResources  = "53000"
	outOfMemory            = "53200"
	tooManyConnections     = "53300"
	programLimitExceeded   = "54000"
	cantChangeRuntimeParam = "55P02"
	adminShutdown          = "57P01"
	internalError          = "XX000"
)

// states maps a failed query to its SQLSTATE. The first that fits its reason and message wins.
var states = []struct {
	reason  query.Reason
	message *regexp.Regexp
	state   string
}{
	{query.Parse, nil, syntaxError},
	{query.NotAllowed, nil, "42501"},
	{query.UnknownTable, nil, "42P01"},
	{query.UnknownColumn, nil, "42703"},
	{query.Timeout, nil, "57014"},
	{query.Canceled, nil, "57014"},
	{query.Busy, nil, insufficientResources},
	{query.TooLarge, regexp.MustCompile(`^the query ran out of memory`), outOfMemory},
	{query.TooLarge, nil, programLimitExceeded},
	{query.Invalid, regexp.MustCompile(`^No function matches|Function with name|^Cannot compare`), "42883"},
	{query.Invalid, regexp.MustCompile(`^Type with name`), undefinedObject},
	{query.Invalid, regexp.MustCompile(`^Ambiguous reference`), "42702"},
	{query.Invalid, regexp.MustCompile(`must appear in the GROUP BY|cannot contain aggregates`), "42803"},
	{query.Invalid, regexp.MustCompile(`^Referenced table`), "42P01"},
	{query.Invalid, nil, "42000"},
	{query.Execution, regexp.MustCompile(`(?i)^division by zero`), "22012"},
	{query.Execution, regexp.MustCompile(`(?i)^(invalid )?(date|time|timestamp) field`), "22007"},
	{query.Execution, regexp.MustCompile(`^Overflow|out of range`), "22003"},
	{query.Execution, regexp.MustCompile(`^Could not convert|^Malformed JSON|can't be cast`), invalidText},
	{query.Execution, regexp.MustCompile(`^More than one row`), "21000"},
	{query.Execution, regexp.MustCompile(`^table "|^list the tables`), "58000"},
	{query.Execution, nil, "22000"},
}

// sqlError is an error for the client.
type sqlError struct {
	state, message string
	routine        string // pgJDBC reads it.
}

func (e *sqlError) Error() string { return e.message }

func errorf(state, format string, args ...any) *sqlError {
	return &sqlError{state: state, message: fmt.Sprintf(format, args...)}
}

func asSQLError(err error) *sqlError {
	if known, ok := errors.AsType[*sqlError](err); ok {
		return known
	}
	if failed, ok := errors.AsType[*query.Error](err); ok {
		for _, s := range states {
			if s.reason == failed.Reason && (s.message == nil || s.message.MatchString(failed.Message)) {
				return errorf(s.state, "%s", failed.Message)
			}
		}
	}
	return errorf(internalError, "%v", err)
}

func (e *sqlError) response(severity string) *pgproto3.ErrorResponse {
	return &pgproto3.ErrorResponse{Severity: severity, SeverityUnlocalized: severity, Code: e.state, Message: cString(e.message), Routine: e.routine}
}

// cString makes text fit for a field that a NUL ends.
func cString(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}
