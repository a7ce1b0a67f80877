package api

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/query"
)

const pinotCodeHeader = "X-Pinot-Error-Code"

// brokerReply is a Pinot broker's response, but for its resultTable. docs/pinot.md defines each figure.
type brokerReply struct {
	*brokerFigures
	Exceptions    []QueryException `json:"exceptions"`
	PartialResult bool             `json:"partialResult"`
	// Without both counts pinotdb reports a timeout and hides the real error.
	NumServersQueried   int               `json:"numServersQueried"`
	NumServersResponded int               `json:"numServersResponded"`
	TimeUsedMs          int64             `json:"timeUsedMs"`
	RequestID           string            `json:"requestId,omitempty"`
	BrokerID            string            `json:"brokerId"`
	TraceInfo           map[string]string `json:"traceInfo"`
}

// brokerFigures are those of a query that has a result.
type brokerFigures struct {
	NumRowsResultSet            int64    `json:"numRowsResultSet"`
	TotalDocs                   int64    `json:"totalDocs"`
	NumDocsScanned              int64    `json:"numDocsScanned"`
	NumEntriesScannedInFilter   int64    `json:"numEntriesScannedInFilter"`
	NumEntriesScannedPostFilter int64    `json:"numEntriesScannedPostFilter"`
	NumSegmentsQueried          int      `json:"numSegmentsQueried"`
	NumSegmentsProcessed        int      `json:"numSegmentsProcessed"`
	NumSegmentsMatched          int      `json:"numSegmentsMatched"`
	NumConsumingSegmentsQueried int      `json:"numConsumingSegmentsQueried"`
	NumSegmentsPrunedByBroker   int      `json:"numSegmentsPrunedByBroker"`
	NumSegmentsPrunedByServer   int      `json:"numSegmentsPrunedByServer"`
	MinConsumingFreshnessTimeMs int64    `json:"minConsumingFreshnessTimeMs"`
	NumGroupsLimitReached       bool     `json:"numGroupsLimitReached"`
	TablesQueried               []string `json:"tablesQueried"`
	TablesCommittedOnly         []string `json:"tablesCommittedOnly"`
	ShardsCommittedOnly         []string `json:"shardsCommittedOnly,omitempty"`
	// These are there only if other nodes scanned segments.
	Execution           string `json:"execution,omitempty"`
	SegmentListEncoding string `json:"segmentListEncoding,omitempty"`
}

func newBrokerFigures(s query.Stats, t *resultTable) *brokerFigures {
	f := &brokerFigures{
		NumRowsResultSet: t.rows, TotalDocs: s.TableRows,
		NumDocsScanned: s.RowsRead, NumEntriesScannedInFilter: s.RowsRead, NumEntriesScannedPostFilter: t.rows * int64(len(t.types)),
		NumSegmentsQueried: s.Segments, NumSegmentsProcessed: s.SegmentsRead, NumSegmentsMatched: s.SegmentsRead,
		NumConsumingSegmentsQueried: s.HotSegments, NumSegmentsPrunedByServer: s.Segments - s.SegmentsRead,
		TablesQueried: append([]string{}, s.Tables...), TablesCommittedOnly: append([]string{}, s.Committed...),
		ShardsCommittedOnly: s.CommittedShards, Execution: s.Execution, SegmentListEncoding: s.Lists,
	}
	if s.Execution != "" {
		f.NumSegmentsPrunedByBroker, f.NumSegmentsPrunedByServer = s.SegmentsPruned, max(f.NumSegmentsPrunedByServer-s.SegmentsPruned, 0)
	}
	if !s.FreshAsOf.IsZero() {
		f.MinConsumingFreshnessTimeMs = s.FreshAsOf.UnixMilli()
	}
	return f
}

func routeQueries(routes *router, engine *query.Engine) {
	for _, method := range []string{"GET ", "POST "} {
		routes.handle(method+"/query", anyUser, newQueryHandler(engine))
		routes.handle(method+"/query/sql", anyUser, newQueryHandler(engine))
		routes.handle(method+"/query/stream", anyUser, newStreamHandler(engine))
	}
	routes.handle("GET /queries", anyUser, newRunningHandler(engine))
	routes.handle("DELETE /query/{id}", anyUser, newCancelHandler(engine))
}

// newQueryHandler answers as a Pinot broker does.
func newQueryHandler(engine *query.Engine) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		started, reply := time.Now(), newBrokerReply(r)
		var table *resultTable
		cursor, err := startQuery(engine, w, r)
		if err == nil {
			defer cursor.Close() // Not before the table is sent: its memory is charged to the cursor.
			reply.RequestID = cursor.Stats().ID
			if table, err = readResultTable(cursor); err != nil {
				if cursor, err = cursor.StartOver(err); err == nil {
					defer cursor.Close()
					reply.RequestID = cursor.Stats().ID
					table, err = readResultTable(cursor)
				}
			}
		}
		reply.TimeUsedMs = time.Since(started).Milliseconds()
		if err != nil {
			reply.fail(w, r, failureOf(err, true))
			return
		}
		stats := cursor.Stats()
		reply.brokerFigures, reply.NumServersQueried, reply.NumServersResponded = newBrokerFigures(stats, table), stats.Servers, stats.Servers
		rest, _ := json.Marshal(reply) // Its types cannot fail.
		rest[0] = ','
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set(pinotCodeHeader, "-1")
		// Only a client that went away makes a write fail.
		_, _ = w.Write([]byte(`{"resultTable":`))
		table.write(w, engine.Settings().PinotColumnNames)
		_, _ = w.Write(rest)
	}
}

func newBrokerReply(r *http.Request) *brokerReply {
	return &brokerReply{
		Exceptions: []QueryException{}, NumServersQueried: 1, NumServersResponded: 1,
		BrokerID: brokerOf(r).InstanceName, TraceInfo: map[string]string{},
	}
}

// fail is HTTP 200 unless the client asks otherwise, because Pinot's clients drop the body of any other status.
func (b *brokerReply) fail(w http.ResponseWriter, r *http.Request, failure *queryFailure) {
	b.Exceptions, b.PartialResult = []QueryException{failure.QueryException}, true
	w.Header().Set(pinotCodeHeader, strconv.Itoa(failure.ErrorCode))
	status := http.StatusOK
	if failure.early || strings.EqualFold(r.Header.Get("Pinot-Use-Http-Status-For-Errors"), "true") {
		status = failure.status
	}
	respond(w, status, b)
}
