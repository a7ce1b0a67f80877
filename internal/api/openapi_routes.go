package api

import (
	"encoding/json"

	"github.com/tarnstream/tarn/internal/fanout"
)

// routeDoc is what the OpenAPI document says of a route. One that is made by posted, queried or
// controlled knows its own types, and needs only a tag and a summary.
type routeDoc struct {
	tag, summary string
	// path replaces the pattern's.
	path string
	// parameters are keys of parameterDocs.
	parameters []string
	// takes, gives and fails hold values of the bodies' types. Any route may fail with an errorBody.
	takes        any
	gives, fails []any
	// media are the answer's types if it is not one JSON value, and answer describes it.
	media  []string
	answer string
}

// queryAnswer is a brokerReply with the table that is written before it.
type queryAnswer struct {
	ResultTable *QueryResultTable `json:"resultTable,omitempty"`
	brokerReply
}

func queryDoc(takes any, parameters ...string) routeDoc {
	return routeDoc{
		tag: "Queries", summary: "Run a query, as Apache Pinot's broker does",
		takes: takes, parameters: append(parameters, "Database:", "Pinot-Use-Http-Status-For-Errors:"),
		gives: []any{queryAnswer{}}, fails: []any{queryAnswer{}}, answer: "The result or, if the query failed, its exceptions.",
	}
}

func streamDoc(takes any, parameters ...string) routeDoc {
	return routeDoc{
		tag: "Queries", summary: "Run a query, and send its rows as they are computed",
		takes: takes, parameters: append(parameters, "format", "Database:"), fails: []any{streamRefusal{}},
		media:  []string{streamTypes["jsonl"], streamTypes["csv"], streamTypes["arrow"]},
		answer: "The rows. If the query fails after the first, the body is cut off, unless the request had TE: trailers.",
	}
}

// routeDocs has every route by its pattern. After a change, run: go test ./internal/api -run OpenAPI -update
var routeDocs = map[string]routeDoc{
	"GET /query":         queryDoc(nil, "sql", "queryOptions", "params"),
	"GET /query/sql":     queryDoc(nil, "sql", "queryOptions", "params"),
	"GET /query/stream":  streamDoc(nil, "sql", "queryOptions", "params"),
	"POST /query":        queryDoc(queryRequest{}),
	"POST /query/sql":    queryDoc(queryRequest{}),
	"POST /query/stream": streamDoc(queryRequest{}),
	"GET /queries": {
		tag: "Queries", summary: "List the queries that are running", parameters: []string{"verbose"},
		gives: []any{map[string]string{}, []runningQuery{}}, answer: "Each query's SQL by its id or, with verbose, a list.",
	},
	"DELETE /query/{id}": {tag: "Queries", summary: "Cancel a query", parameters: []string{"client"}, media: []string{"text/plain"}},

	"GET /{$}": {
		tag: "Console", summary: "Send a browser to the console", media: []string{"text/html"},
		answer: "The console, after a redirect. A request that does not accept text/html gets 404.",
	},
	"GET /console/{file...}": {tag: "Console", summary: "Get a file of the console", media: []string{"text/html", "text/css", "text/javascript", "image/svg+xml"}},
	"GET /whoami": {
		tag: "Console", summary: "Say whose credentials these are", gives: []any{Caller{}},
		answer: "The role is empty if the credentials are missing or wrong.",
	},
	"GET /demo":  {tag: "Console", summary: "Show what the demo's tour has broken"},
	"POST /demo": {tag: "Console", summary: "Break or mend something in the demo"},

	"GET /storage": {tag: "Operations", summary: "List the files and commits of the table that the parameter names"},
	"GET /status": {
		tag: "Operations", summary: "Show pipelines, tables, forwarding and members", gives: []any{fanout.Status{}},
		answer: "Those who are not admins get only their own tables, without the causes of trouble.",
	},
	"POST /pause":         {tag: "Operations", summary: "Stop reading"},
	"POST /resume":        {tag: "Operations", summary: "Go on after a pause or a failure"},
	"POST /commit":        {tag: "Operations", summary: "Commit what has been read"},
	"POST /compact":       {tag: "Operations", summary: "Commit, and force a round of upkeep"},
	"GET /offsets":        {tag: "Operations", summary: "Show each partition's offsets and lag, and past resets"},
	"POST /offsets/reset": {tag: "Operations", summary: "Move a table's offsets"},
	"POST /reingest":      {tag: "Operations", summary: "Rebuild a table, and swap it in"},
	"GET /spools":         {tag: "Operations", summary: "List the files of each spool"},
	"GET /settings":       {tag: "Operations", summary: "Show the live settings, and where each value comes from"},
	"POST /verify": {
		tag: "Operations", summary: "Compare tables with their sources", takes: VerifyRequest{}, gives: []any{verifyLine{}},
		media: []string{"application/jsonl"}, answer: "Lines of progress, and last a result or an error. The schema is that of one line.",
	},

	"GET /errors":         {tag: "Dead letters", summary: "List dead letters by cause"},
	"GET /errors/letters": {tag: "Dead letters", summary: "List single dead letters"},
	"POST /errors/replay": {tag: "Dead letters", summary: "Apply the dead letters that now decode", answer: "Done, also if some still fail."},

	"GET /metrics":      {tag: "Monitoring", summary: "Give this node's metrics to Prometheus", media: []string{"text/plain"}},
	"GET /health/live":  {tag: "Monitoring", summary: "Say that the process answers", gives: []any{healthBody{}}},
	"GET /health/ready": {tag: "Monitoring", summary: "Say that the node has started, or fail with 503", gives: []any{healthBody{}}},
	"GET /openapi.json": {tag: "Monitoring", summary: "Give this document", gives: []any{map[string]json.RawMessage{}}},

	"GET /health":                               {tag: pinotTag, summary: "Say OK if the node has started", media: []string{"text/plain"}},
	"GET /tables":                               {tag: pinotTag, summary: "List the tables", parameters: []string{"type"}},
	"GET /tables/{table}":                       {tag: pinotTag, summary: "Show a table's configuration", parameters: []string{"type"}},
	"GET /tables/{table}/schema":                {tag: pinotTag, summary: "Show a table's columns"},
	"GET /schemas":                              {tag: pinotTag, summary: "List the tables' names"},
	"GET /schemas/{table}":                      {tag: pinotTag, summary: "Show a table's columns"},
	"GET /brokers/tables":                       {tag: pinotTag, summary: "Name the nodes that answer for each table", parameters: []string{"state"}},
	"GET /v2/brokers/tables":                    {tag: pinotTag, summary: "Give the addresses that answer for each table", parameters: []string{"state"}},
	"POST /tables/{table}/pauseConsumption":     {tag: pinotTag, summary: "Pause a table", parameters: []string{"comment"}},
	"POST /tables/{table}/resumeConsumption":    {tag: pinotTag, summary: "Resume a table", parameters: []string{"comment", "consumeFrom"}},
	"GET /tables/{table}/pauseStatus":           {tag: pinotTag, summary: "Say whether a table is paused"},
	"POST /tables/{table}/forceCommit":          {tag: pinotTag, summary: "Commit a table"},
	"GET /tables/{table}/{id}":                  {tag: pinotTag, summary: "Show a forced commit", path: "/tables/forceCommitStatus/{id}"},
	"GET /tables/{table}/consumingSegmentsInfo": {tag: pinotTag, summary: "Show each partition's offset and lag"},
	"GET /cluster/configs":                      {tag: pinotTag, summary: "Show the live settings that are set"},
	"POST /cluster/configs":                     {tag: pinotTag, summary: "Set live settings; null gives one its default", takes: map[string]json.RawMessage{}},
	"DELETE /cluster/configs/{name}":            {tag: pinotTag, summary: "Give a live setting its default"},
}

const pinotTag = "Pinot's controller"

// parameterDocs has the parameters of a path as {name}, headers as Name:, and those of a query as they are.
var parameterDocs = map[string]struct {
	like any // A value of its type.
	text string
}{
	"{file}":  {"", "Its path, or nothing for the page."},
	"{table}": {"", "A table's name, with or without _REALTIME."},
	"{id}":    {"", "The id of the query or job."},
	"{name}":  {"", "A live setting's key."},

	"Database:":                         {"", "tarn or default, which are the same."},
	"Pinot-Use-Http-Status-For-Errors:": {false, "Gives a failed query a status other than 200."},

	"sql":          {"", "One read-only statement."},
	"queryOptions": {"", "Options such as timeoutMs=500, with semicolons between them."},
	"params":       {"", "A JSON array of the values of $1, $2 and so on."},
	"format":       {"", "jsonl, csv or arrow. Without it the Accept header decides, and else it is jsonl."},
	"verbose":      {false, "Adds each query's user and start."},
	"client":       {false, "Takes the id as a clientQueryId."},
	"name":         {[]string{}, "Tables and pipelines. None means all."},
	"key":          {[]string{}, "The keys of live settings. None means all."},
	"pipeline":     {"", "Only this pipeline."},
	"table":        {"", "Only this table."},
	"cause":        {"", "Only letters whose cause contains this text."},
	"partition":    {int32(0), "Only this partition."},
	"from_offset":  {0, "The lowest offset."},
	"to_offset":    {0, "The highest offset."},
	"since":        {"", "Only letters that failed since a time, a date, or how long ago, such as 36h."},
	"all":          {false, "Includes closed letters."},
	"limit":        {0, "How many letters to list, up to 10,000. The default is 100."},
	"type":         {"", "realtime or offline. Every table is realtime."},
	"state":        {"", "online or offline. No node is listed as offline."},
	"comment":      {"", "A note for pauseStatus to show."},
	"consumeFrom":  {"", "Only lastConsumed is accepted."},
}
