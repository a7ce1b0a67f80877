package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/access"
	"github.com/tarnstream/tarn/internal/query"
)

// maxQueryBodyBytes leaves room for the longest query with every byte escaped.
const maxQueryBodyBytes = 8 * query.MaxSQLBytes

// queryRequest leaves out Pinot's other members, such as trace, so that any form of them is accepted.
type queryRequest struct {
	SQL     *string           `json:"sql" null:"never"`
	Options string            `json:"queryOptions,omitempty"`
	Params  []json.RawMessage `json:"params,omitempty"`
}

// queryFailure is why a query has no result.
type queryFailure struct {
	QueryException
	status int
	// early says that the request was no query. Only then is it not HTTP 200 in Pinot's API.
	early bool
}

func refusedQuery(status, code int, format string, args ...any) *queryFailure {
	return &queryFailure{QueryException{code, fmt.Sprintf(format, args...)}, status, true}
}

const pinotBadJSON = 100

// queryErrors gives each reason Pinot's code, the status that Pinot has for that code, and the status of a stream.
// Those differ where Pinot's would make a client or proxy retry a query that cannot work.
var queryErrors = map[query.Reason]struct{ code, pinotStatus, status int }{
	query.Parse:         {150, http.StatusBadRequest, http.StatusBadRequest},
	query.UnknownTable:  {190, http.StatusNotFound, http.StatusNotFound},
	query.Execution:     {200, http.StatusInternalServerError, http.StatusUnprocessableEntity},
	query.Busy:          {211, http.StatusServiceUnavailable, http.StatusServiceUnavailable},
	query.TooLarge:      {245, http.StatusServiceUnavailable, http.StatusUnprocessableEntity},
	query.Timeout:       {250, http.StatusRequestTimeout, http.StatusGatewayTimeout},
	query.Canceled:      {503, http.StatusServiceUnavailable, http.StatusServiceUnavailable},
	query.NotAllowed:    {700, http.StatusBadRequest, http.StatusBadRequest},
	query.UnknownColumn: {710, http.StatusBadRequest, http.StatusBadRequest},
	query.Invalid:       {720, http.StatusBadRequest, http.StatusBadRequest},
}

// failureOf words any error of a query. With pinot, the status is Pinot's.
func failureOf(err error, pinot bool) *queryFailure {
	if refused, ok := errors.AsType[*queryFailure](err); ok {
		return refused
	}
	kind := queryErrors[query.Execution]
	if failed, ok := errors.AsType[*query.Error](err); ok {
		kind = cmp.Or(queryErrors[failed.Reason], kind)
	}
	if pinot {
		kind.status = kind.pinotStatus
	}
	return &queryFailure{QueryException: QueryException{kind.code, err.Error()}, status: kind.status}
}

// startQuery starts the query of a GET or POST. The caller closes the cursor.
func startQuery(engine *query.Engine, w http.ResponseWriter, r *http.Request) (*query.Cursor, error) {
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin") // Or another site could put a GET in a <script> or <img>.
	asked, err := readQueryRequest(w, r)
	if err != nil {
		return nil, err
	}
	request := query.Request{SQL: *asked.SQL, User: access.From(r.Context())}
	if request.Params, err = queryParams(asked.Params); err != nil {
		return nil, err
	}
	if err := request.Variables.SetAll(asked.Options); err != nil {
		return nil, err
	}
	if name := r.Header.Get("Database"); name != "" && !strings.EqualFold(name, "default") && !strings.EqualFold(name, query.Namespace) {
		return nil, &query.Error{Reason: query.UnknownTable, Message: fmt.Sprintf("database %.100q does not exist; every table is in %q, also called \"default\"", name, query.Namespace)}
	}
	return engine.Start(r.Context(), request)
}

func readQueryRequest(w http.ResponseWriter, r *http.Request) (queryRequest, error) {
	var request queryRequest
	if r.Method != http.MethodPost {
		values, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			return request, refusedQuery(http.StatusBadRequest, pinotBadJSON, "the query string: %v; escape each value, and write a semicolon as %%3B", err)
		}
		if len(values["sql"]) != 1 {
			return request, refusedQuery(http.StatusBadRequest, pinotBadJSON, "give the query once, as in ?sql=SELECT+1")
		}
		if params := values.Get("params"); params != "" && json.Unmarshal([]byte(params), &request.Params) != nil {
			return request, refusedQuery(http.StatusBadRequest, pinotBadJSON, `params must be a JSON array such as [1, "a"]`)
		}
		request.SQL, request.Options = &values["sql"][0], strings.Join(values["queryOptions"], ";")
		return request, nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxQueryBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return request, refusedQuery(http.StatusRequestEntityTooLarge, queryErrors[query.TooLarge].code, "the request is too large; a query may be %d bytes long", query.MaxSQLBytes)
	}
	if err != nil || json.Unmarshal(body, &request) != nil || request.SQL == nil {
		return request, refusedQuery(http.StatusBadRequest, pinotBadJSON,
			`the body must be JSON such as {"sql": "SELECT $1"}, and may have "queryOptions": "timeoutMs=500" and "params": [1]`)
	}
	return request, nil
}

// queryParams types numbers as SQL types their literals. A string takes the type of its place.
func queryParams(values []json.RawMessage) ([]query.Param, error) {
	params := make([]query.Param, len(values))
	for i, value := range values {
		p := &params[i]
		switch text := string(value); value[0] {
		case 'n':
			p.Null = true
		case 't', 'f':
			p.Type, p.Text = "BOOLEAN", text
		case '"':
			_ = json.Unmarshal(value, &p.Text) // It has been parsed once.
		case '[', '{':
			return nil, refusedQuery(http.StatusBadRequest, pinotBadJSON, "parameter $%d is not a string, number, boolean or null; pass its text, and cast that", i+1)
		default:
			p.Type, p.Text = numberType(text), text
		}
	}
	return params, nil
}

func numberType(text string) string {
	const maxDecimalDigits = 38
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return "BIGINT"
	}
	if digits := len(whole) + len(fraction); digits <= maxDecimalDigits && !strings.ContainsAny(text, "eE") {
		return fmt.Sprintf("DECIMAL(%d,%d)", digits, len(fraction))
	}
	return "DOUBLE"
}
