package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/unit"
)

// Limit bounds an operation at the node, which then commits what it has and answers with the cause.
type Limit struct {
	// Timeout is a duration such as 90s. Empty means no limit.
	Timeout string `json:"timeout,omitempty"`
}

func (l Limit) limit() Limit { return l }

type limited interface{ limit() Limit }

var errTimeout = errors.New("timeout")

// bound ends a context once the timeout, and then grace, have passed.
func (l Limit) bound(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc, error) {
	if l.Timeout == "" {
		return ctx, func() {}, nil
	}
	var timeout unit.Duration
	if err := timeout.UnmarshalText([]byte(l.Timeout)); err != nil {
		return nil, nil, malformedf("timeout: %w", err)
	}
	if timeout <= 0 {
		return nil, nil, malformedf("timeout is zero; leave it out to wait without limit")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, max(time.Duration(timeout), time.Duration(timeout)+grace), fmt.Errorf("the %w of %s passed", errTimeout, timeout))
	return ctx, cancel, nil
}

// malformed is a request that could not be understood.
type malformed struct{ error }

func malformedf(format string, args ...any) error { return malformed{fmt.Errorf(format, args...)} }

// posted makes a route of an operation that takes a JSON body.
func posted[Request limited, Reply any](operate func(context.Context, Request) (Reply, error)) shaped {
	return shaped{shape{request: reflect.TypeFor[Request](), reply: reflect.TypeFor[Reply]()}, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := decodeBody(r, &request); err != nil {
			fail(r.Context(), w, err)
			return
		}
		ctx, cancel, err := request.limit().bound(r.Context(), 0)
		if err != nil {
			fail(r.Context(), w, err)
			return
		}
		defer cancel()
		if reply, err := operate(ctx, request); err != nil {
			fail(ctx, w, err)
		} else {
			respond(w, http.StatusOK, reply)
		}
	}}
}

// decodeBody ignores nothing: a misspelt "names" or "dry_run" would otherwise widen what the request does.
func decodeBody(r *http.Request, request any) error {
	if r.URL.RawQuery != "" {
		return malformedf("POST %s takes a JSON body, not query parameters", r.URL.Path)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return malformedf("read the request: %w", err)
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))); len(body) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(request); err != nil {
		return malformedf("the body is not a JSON object that POST %s takes: %w", r.URL.Path, err)
	}
	if decoder.InputOffset() < int64(len(body)) {
		return malformedf("the body goes on after its JSON object; send one request at a time")
	}
	return nil
}

// queried makes a route of a question that takes those query parameters.
func queried[Reply any](parameters []string, ask func(context.Context, url.Values) (Reply, error)) shaped {
	return shaped{shape{parameters: parameters, reply: reflect.TypeFor[Reply]()}, func(w http.ResponseWriter, r *http.Request) {
		values, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			fail(r.Context(), w, malformedf("the query string: %w", err))
			return
		}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			if !slices.Contains(parameters, name) {
				fail(r.Context(), w, malformedf("unknown parameter %q; GET %s takes %s", name, r.URL.Path, strings.Join(parameters, ", ")))
				return
			}
		}
		if reply, err := ask(r.Context(), values); err != nil {
			fail(r.Context(), w, err)
		} else {
			respond(w, http.StatusOK, reply)
		}
	}}
}

func fail(ctx context.Context, w http.ResponseWriter, err error) {
	status := statusOfError(err)
	if cause := context.Cause(ctx); status == http.StatusInternalServerError && cause != nil {
		if errors.Is(cause, errTimeout) {
			status = http.StatusGatewayTimeout
		}
		if !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w", cause, err)
		}
	}
	refuse(w, status, err.Error())
}

func statusOfError(err error) int {
	switch {
	case errors.As(err, new(malformed)):
		return http.StatusBadRequest
	case errors.Is(err, ingest.ErrUnknown):
		return http.StatusNotFound
	case errors.Is(err, ingest.ErrRefused):
		return http.StatusUnprocessableEntity
	case errors.Is(err, ingest.ErrNotRunning):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
