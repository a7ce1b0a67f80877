package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-faster/jx"

	"github.com/tarnstream/tarn/internal/query"
)

// maxQueryBodyBytes leaves room for the longest query with every byte escaped.
const maxQueryBodyBytes = 8 * query.MaxSQLBytes

const pinotBadJSON = 100

var pinotErrorCodes = map[query.Reason]int{
	query.Parse: 150, query.UnknownTable: 190, query.Execution: 200, query.TooLarge: 245, query.Timeout: 250,
	query.Canceled: 503, query.NotAllowed: 700, query.UnknownColumn: 710, query.Invalid: 720,
}

// queryRequest leaves out Pinot's other members, so that any form of them is accepted.
type queryRequest struct {
	SQL *string `json:"sql"`
}

// newQueryHandler answers POST /query/sql as a Pinot broker does: a query that
// fails is still HTTP 200, because Pinot's clients drop the body of any other.
func newQueryHandler(engine *query.Engine) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := queryReply{started: time.Now(), status: http.StatusOK}
		var request queryRequest
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxQueryBodyBytes))
		if err == nil {
			err = json.Unmarshal(body, &request)
		}
		switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
		case tooLarge:
			reply.status = http.StatusRequestEntityTooLarge
			reply.failure = &QueryException{pinotErrorCodes[query.TooLarge], "the request is too large; a query may be " + strconv.Itoa(query.MaxSQLBytes) + " bytes long"}
		case err != nil || request.SQL == nil:
			reply.status = http.StatusBadRequest
			reply.failure = &QueryException{pinotBadJSON, `the body must be JSON such as {"sql": "SELECT 1"}`}
		default:
			reply.result, err = engine.Query(r.Context(), *request.SQL)
			if failed, ok := errors.AsType[*query.Error](err); ok {
				reply.failure = &QueryException{pinotErrorCodes[failed.Reason], failed.Message}
			}
		}
		reply.write(w)
	})
}

// queryReply has a result or a failure.
type queryReply struct {
	started time.Time
	status  int
	result  *query.Result
	failure *QueryException
}

func (q queryReply) write(w http.ResponseWriter) {
	code := -1
	if q.failure != nil {
		code = q.failure.ErrorCode
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Pinot-Error-Code", strconv.Itoa(code))
	w.WriteHeader(q.status)

	e := jx.NewStreamingEncoder(w, 32<<10)
	e.ObjStart()
	if q.result != nil {
		e.FieldStart("resultTable")
		encodeResultTable(e, q.result)
		e.FieldStart("numRowsResultSet")
		e.Int(len(q.result.Rows))
		e.FieldStart("totalDocs")
		e.Int64(q.result.TableRows)
		e.FieldStart("numSegmentsQueried")
		e.Int(q.result.FilesRead + q.result.FilesSkipped)
		e.FieldStart("numSegmentsProcessed")
		e.Int(q.result.FilesRead)
		e.FieldStart("numSegmentsPrunedByServer")
		e.Int(q.result.FilesSkipped)
		encodeStrings(e, "tablesQueried", q.result.Tables)
	}
	e.FieldStart("exceptions")
	e.ArrStart()
	if q.failure != nil {
		e.ObjStart()
		e.FieldStart("errorCode")
		e.Int(code)
		e.FieldStart("message")
		e.Str(q.failure.Message)
		e.ObjEnd()
	}
	e.ArrEnd()
	e.FieldStart("partialResult")
	e.Bool(q.failure != nil)
	// Without both counts pinotdb reports a timeout and hides the real error.
	e.FieldStart("numServersQueried")
	e.Int(1)
	e.FieldStart("numServersResponded")
	e.Int(1)
	e.FieldStart("timeUsedMs")
	e.Int64(time.Since(q.started).Milliseconds())
	e.ObjEnd()
	_ = e.Close() // Only a client that went away makes it fail.
}

func encodeResultTable(e *jx.Encoder, result *query.Result) {
	var names, pinotTypes, sqlTypes []string
	for i, c := range result.Columns {
		names, sqlTypes = append(names, c.Name), append(sqlTypes, c.SQLType)
		pinotTypes = append(pinotTypes, pinotType(result, i))
	}
	e.ObjStart()
	e.FieldStart("dataSchema")
	e.ObjStart()
	encodeStrings(e, "columnNames", names)
	encodeStrings(e, "columnDataTypes", pinotTypes)
	encodeStrings(e, "columnSqlTypes", sqlTypes)
	e.ObjEnd()
	e.FieldStart("rows")
	e.ArrStart()
	for _, row := range result.Rows {
		e.ArrStart()
		for i, value := range row {
			encodeCell(e, pinotTypes[i], &result.Columns[i], value)
		}
		e.ArrEnd()
	}
	e.ArrEnd()
	e.ObjEnd()
}

func encodeStrings(e *jx.Encoder, field string, texts []string) {
	e.FieldStart(field)
	e.ArrStart()
	for _, text := range texts {
		e.Str(text)
	}
	e.ArrEnd()
}
