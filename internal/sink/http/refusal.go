package http

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/sink"
)

// maxRetryAfter keeps one wrong header, or a wrong clock, from benching a sink for days.
const maxRetryAfter = time.Hour

// refusal classifies a status other than 2xx. The reply's own words are left out, since they may repeat a secret.
func refusal(about string, status int, header http.Header, now time.Time) error {
	said := strings.TrimSpace(fmt.Sprintf("%s: it answered %d %s", about, status, http.StatusText(status)))
	retriable := func(name, advice string) error {
		return &sink.Error{Name: name, RetryAfter: retryAfter(header.Get("Retry-After"), now), Err: failure.Retriablef("%s%s", said, advice)}
	}
	switch {
	case status == http.StatusRequestTimeout:
		return retriable(sink.Timeout, "")
	case status == http.StatusTooManyRequests:
		return retriable(sink.Throttled, "")
	case status == http.StatusNotFound:
		return retriable(sink.NotFound, "; if this lasts, check the path in http.url")
	case status >= http.StatusInternalServerError:
		return retriable("", "")
	case status == http.StatusRequestEntityTooLarge:
		return &sink.Error{Name: sink.TooLarge, Err: failure.Poisonf("%s; raise the server's limit", said)}
	case status == http.StatusBadRequest, status == http.StatusUnprocessableEntity:
		return &sink.Error{Name: sink.Rejected, Err: failure.Poisonf("%s; see the server's log for why", said)}
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusProxyAuthRequired:
		return failure.Fatalf("%s; check http.auth and http.headers", said)
	case status < http.StatusBadRequest:
		return failure.Fatalf("%s, and tarn follows no redirect; set http.url to the final address", said)
	}
	return failure.Fatalf("%s; check that http.url takes a POST of application/x-ndjson", said)
}

// retryAfter reads seconds or a date, and returns zero for anything else.
func retryAfter(text string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(text); err == nil {
		return min(max(date.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
