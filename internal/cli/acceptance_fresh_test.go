package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnstream/tarn/internal/sandbox"
)

type freshReply struct {
	ResultTable struct{ Rows json.RawMessage }
	Exceptions  []struct{ Message string }
	FreshMs     int64    `json:"minConsumingFreshnessTimeMs"`
	Committed   []string `json:"tablesCommittedOnly"`
}

// ask requires rows, or else an error that has the text.
func (s *site) ask(sql, want string) (reply freshReply) {
	s.t.Helper()
	body, err := json.Marshal(map[string]string{"sql": sql})
	s.must(err)
	_, answer := s.request(http.MethodPost, "/query/sql", string(body))
	s.must(json.Unmarshal([]byte(answer), &reply))
	if string(reply.ResultTable.Rows) != want && (len(reply.Exceptions) == 0 || !strings.Contains(reply.Exceptions[0].Message, want)) {
		s.t.Fatalf("%s: want %s in %s", sql, want, answer)
	}
	return reply
}

func TestReadYourWritesAndThePast(t *testing.T) {
	const latest = "SET waitForLatest=true; SELECT count(*) FROM "
	s := newSite(t, `source: {kafka: {topics: ["ev*"]}}, table: {commit: {interval: 1h}}`)
	stop := s.start()
	s.ask(latest+"events", "does not exist")
	s.createTopic("events", 1)
	for n := 1; n <= 20; n++ {
		s.send("events", 0, `{"n":1}`)
		if sent := time.Now(); s.ask(latest+"events", fmt.Sprintf("[[%d]]", n)).FreshMs < sent.UnixMilli() {
			t.Fatal("the answer claims to be older than its query")
		}
	}
	s.succeeds("commit")
	then := time.Now().UTC().Format(time.RFC3339Nano)

	s.must(s.broker.GrowTopic(t.Context(), "events", 2))
	producer, err := sandbox.NewProducer(s.broker.Addr(), kgo.TransactionalID("writer"))
	s.must(err)
	defer producer.Close()
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		s.must(producer.Transact(t.Context(), end, &kgo.Record{Topic: "events", Partition: 1, Value: []byte(`{"n":2,"later":true}`)}))
		s.ask(latest+"events", "[[21]]")
	}
	s.send("events", 0, "not JSON")
	s.ask(latest+"main_errors", "[[1]]")

	past := "SET asOf='" + then + "'; "
	if reply := s.ask(past+"SELECT sum(n) FROM events WHERE n < 5", "[[20]]"); len(reply.Committed) != 1 || reply.FreshMs == 0 {
		t.Errorf("the past is %+v", reply)
	}
	s.ask(past+"SELECT later FROM events", "not found")
	s.ask("SET asOf='2001-01-01T00:00:00Z'; FROM events", "before its first commit; the earliest time possible is 2")

	s.succeeds("pause")
	s.send("events", 0, `{"n":1}`, `{"n":1}`)
	s.ask(latest+"events", "is 2 offsets behind topic events")
	stop()
	s.mentions(s.fails("sql", latest+"events"), "no node is running", "fresh as of")
	s.must(s.answers(past+"SELECT count(*) AS n FROM events", `[{"n":20}]`))
}

func TestPinotsControllerSteersATable(t *testing.T) {
	// The table has the pipeline's name, which must not bring in the other table.
	s := newSite(t, `source: {kafka: {topics: [main, other]}}, table: {commit: {interval: 1h}}`)
	s.createTopic("main", 1)
	s.createTopic("other", 1)
	s.start()
	call := func(method, path string, want int, parts ...string) string {
		t.Helper()
		status, answer := s.request(method, "/tables/"+path, "")
		if status != want {
			t.Fatalf("%s %s: %d %s", method, path, status, answer)
		}
		s.mentions(answer, parts...)
		return answer
	}
	s.send("main", 0, `{"n":1}`, `{"n":2}`)
	s.send("other", 0, `{"n":1}`)
	s.ask("SET waitForLatest=true; SELECT count(*) FROM main, other", "[[2]]")
	call("GET", "main/pauseStatus", 200, `{"pauseFlag":false,"consumingSegments":["main__0__0__19700101T0000Z"]}`)

	var job struct{ ForceCommitJobID string }
	s.must(json.Unmarshal([]byte(call("POST", "main_REALTIME/forceCommit", 200, `"forceCommitStatus":"SUCCESS"`)), &job))
	call("GET", "forceCommitStatus/"+job.ForceCommitJobID, 200, `"numberOfSegmentsYetToBeCommitted":0`, `"tableName":"main_REALTIME"`, "main__0__0__")
	call("GET", "forceCommitStatus/none", 404, `"code":404`)
	call("GET", "main/consumingSegmentsInfo", 200, `"_segmentToConsumingInfoMap":{"main__0__2__`, `"consumerState":"CONSUMING"`, `"recordsLagMap":{"0":"0"}`)
	call("GET", "other/consumingSegmentsInfo", 200, `"other__0__0__`)

	call("POST", "main/pauseConsumption?comment=repairs", 200, `"pauseFlag":true,"consumingSegments":[]`)
	call("GET", "main/pauseStatus", 200, `"pauseFlag":true`, `"reasonCode":"ADMINISTRATIVE","comment":"repairs","timestamp":"`)
	call("GET", "other/pauseStatus", 200, `"pauseFlag":false`)
	s.send("main", 0, `{"n":3}`)
	s.ask("SET waitForLatest=true; FROM main", "is 1 offset behind")
	call("GET", "main/consumingSegmentsInfo", 200, `"consumerState":"NOT_CONSUMING"`,
		`"currentOffsetsMap":{"0":"2"},"latestUpstreamOffsetMap":{"0":"3"},"recordsLagMap":{"0":"1"}`)

	call("POST", "main/resumeConsumption?consumeFrom=smallest", 400, "tarn offsets reset")
	call("POST", "absent/pauseConsumption", 404, `"code":404`)
	call("POST", "main/resumeConsumption?consumeFrom=lastConsumed", 200, `"pauseFlag":false`)
	s.ask("SET waitForLatest=true; SELECT count(*) FROM main", "[[3]]")
}
