package sql

import (
	"errors"
	"regexp"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

const serverTime = "2006-01-02 15:04:05.999999"

var (
	plainNumber = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	wholeNumber = regexp.MustCompile(`^-?\d+$`)
	timeLayouts = []string{time.DateOnly, time.DateTime, "2006-01-02T15:04:05", time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07"}
)

// parseTime reads a date or a time in ISO 8601, which is in UTC unless it has a zone.
func parseTime(text string) (time.Time, bool) {
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC(), true
		}
	}
	return time.Time{}, false
}

// serverLiteral checks a value for a server, since MySQL would take a wrong one for 0 or NULL.
func serverLiteral(c column, text string) ([]byte, error) {
	switch {
	case (c.typ.ID() == arrow.INT32 || c.typ.ID() == arrow.INT64) && !wholeNumber.MatchString(text):
		return nil, errors.New("it is not a whole number")
	case c.order == byNumber && !plainNumber.MatchString(text):
		return nil, errors.New("it is not a number")
	case c.order == byTime:
		at, ok := parseTime(text)
		if !ok {
			return nil, errors.New("it is not a date or a time such as 2026-01-31 09:00:00")
		}
		text = at.Format(serverTime)
	}
	return []byte(text), nil
}
