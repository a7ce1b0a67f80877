package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/ingest"
)

// fed returns the status of the table of a request's path, which need not have had a record yet.
func (c *controller) fed(r *http.Request) (ingest.TableStatus, error) {
	status, err := c.in.Status(r.Context())
	if err != nil {
		return ingest.TableStatus{}, err
	}
	return fedIn(status, r)
}

func fedIn(status ingest.Status, r *http.Request) (ingest.TableStatus, error) {
	asked := r.PathValue("table")
	for _, name := range []string{asked, strings.TrimSuffix(asked, realtimeSuffix)} {
		for _, t := range status.Tables {
			if !strings.EqualFold(t.Table, name) || t.State == ingest.Ignored {
				continue
			}
			if t.State == ingest.Offline {
				return t, malformedf("no topic of this node's pipelines feeds table %s; see tarn status", t.Table)
			}
			return t, nil
		}
	}
	return ingest.TableStatus{}, notFound{fmt.Errorf("no topic feeds a table called %q; see tarn status", asked)}
}

// act does something to a request's table, and returns its status before and after.
func (c *controller) act(r *http.Request, action func(context.Context, []string) ([]string, error)) (before, after ingest.TableStatus, err error) {
	if before, err = c.fed(r); err == nil {
		_, err = action(r.Context(), []string{ingest.OnlyTable(before.Table)})
	}
	if err == nil {
		after, err = c.fed(r)
	}
	return before, after, err
}

// segmentName stands for what a partition has read since its last commit, whose offset takes the place of Pinot's sequence number.
func segmentName(t *ingest.TableStatus, p *ingest.PartitionStatus) string {
	since := time.Unix(0, 0)
	if !t.LastCommit.IsZero() {
		since = t.LastCommit
	}
	return fmt.Sprintf("%s__%d__%d__%s", t.Table, p.Partition, p.CommittedOffset, since.UTC().Format("20060102T1504Z"))
}

// segmentNames names the consuming segments: those with something to commit, and the others if all is set.
func segmentNames(t *ingest.TableStatus, all bool) []string {
	names := []string{}
	for i, p := range t.Partitions {
		if all || p.NextOffset > p.CommittedOffset {
			names = append(names, segmentName(t, &t.Partitions[i]))
		}
	}
	return names
}

func consuming(t *ingest.TableStatus) bool {
	return !t.Paused && (t.State == ingest.Running || t.State == ingest.Waiting)
}

type pauseStatus struct {
	PauseFlag         bool     `json:"pauseFlag"`
	ConsumingSegments []string `json:"consumingSegments"`
	ReasonCode        string   `json:"reasonCode,omitempty"`
	Comment           string   `json:"comment,omitempty"`
	Timestamp         string   `json:"timestamp,omitempty"`
}

// pauseNotes has, by table, what was said of the last pause or resume through these routes.
type pauseNotes struct{ sync.Map }

const maxCommentBytes = 1024

func (c *controller) pause(r *http.Request) (pauseStatus, error) { return c.switchPause(r, c.in.Pause) }

func (c *controller) resume(r *http.Request) (pauseStatus, error) {
	if from := r.URL.Query().Get("consumeFrom"); from != "" && !strings.EqualFold(from, "lastConsumed") {
		return pauseStatus{}, malformedf("consumeFrom is %q, but a table resumes only from lastConsumed; to move its offsets, see: tarn offsets reset --help", from)
	}
	return c.switchPause(r, c.in.Resume)
}

func (c *controller) switchPause(r *http.Request, action func(context.Context, []string) ([]string, error)) (pauseStatus, error) {
	comment := r.URL.Query().Get("comment")
	if len(comment) > maxCommentBytes {
		return pauseStatus{}, malformedf("the comment is %d bytes long; the limit is %d", len(comment), maxCommentBytes)
	}
	_, t, err := c.act(r, action)
	if err != nil {
		return pauseStatus{}, err
	}
	c.notes.Store(t.Table, pauseNote{t.PauseChanged, comment})
	return c.describePause(&t), nil
}

type pauseNote struct {
	at      time.Time
	comment string
}

func (c *controller) pauseStatus(r *http.Request) (pauseStatus, error) {
	status, err := survey(r.Context(), c.in)
	if err != nil {
		return pauseStatus{}, err
	}
	if silent := status.Unanswered(); len(silent) > 0 {
		return pauseStatus{}, fmt.Errorf("node %s gave no status, so its shards may or may not be paused: %s", silent[0].Name, silent[0].Error)
	}
	t, err := fedIn(status.Status, r)
	return c.describePause(&t), err
}

func (c *controller) describePause(t *ingest.TableStatus) pauseStatus {
	status := pauseStatus{PauseFlag: t.Paused, ConsumingSegments: segmentNames(t, consuming(t))}
	if !t.PauseChanged.IsZero() {
		status.ReasonCode, status.Timestamp = "ADMINISTRATIVE", strconv.FormatInt(t.PauseChanged.UnixMilli(), 10)
	}
	if note, ok := c.notes.Load(t.Table); ok && note.(pauseNote).at.Equal(t.PauseChanged) {
		status.Comment = note.(pauseNote).comment
	}
	return status
}

// commitJob is a forced commit. It has landed by the time that it has an id, so nothing of it is ever pending.
type commitJob struct {
	ID        string `json:"jobId"`
	Type      string `json:"jobType"`
	Table     string `json:"tableName"`
	Submitted string `json:"submissionTimeMs"`
	// Segments is a JSON list in a string, as Pinot has it.
	Segments     string   `json:"segmentsForceCommitted"`
	Pending      []string `json:"segmentsYetToBeCommitted"`
	PendingCount int      `json:"numberOfSegmentsYetToBeCommitted"`
}

const maxCommitJobs = 1000

type commitJobs struct {
	mu   sync.Mutex
	last []commitJob
}

func (c *controller) forceCommit(r *http.Request) (map[string]string, error) {
	submitted := time.Now()
	t, _, err := c.act(r, c.in.Commit)
	if err != nil {
		return nil, err
	}
	segments, err := json.Marshal(segmentNames(&t, false))
	job := commitJob{
		ID: uuid.NewString(), Type: "FORCE_COMMIT", Table: t.Table + realtimeSuffix,
		Submitted: strconv.FormatInt(submitted.UnixMilli(), 10), Segments: string(segments), Pending: []string{},
	}
	c.jobs.mu.Lock()
	defer c.jobs.mu.Unlock()
	c.jobs.last = append(c.jobs.last[max(len(c.jobs.last)+1-maxCommitJobs, 0):], job)
	return map[string]string{"forceCommitStatus": "SUCCESS", "forceCommitJobId": job.ID, "jobMetaZKWriteStatus": "SUCCESS"}, err
}

func (c *controller) forceCommitStatus(r *http.Request) (commitJob, error) {
	if r.PathValue("table") != "forceCommitStatus" {
		return commitJob{}, notFound{errors.New("tarn does not have this route of Pinot's controller")}
	}
	c.jobs.mu.Lock()
	defer c.jobs.mu.Unlock()
	id := r.PathValue("id")
	if i := slices.IndexFunc(c.jobs.last, func(job commitJob) bool { return job.ID == id }); i >= 0 {
		return c.jobs.last[i], nil
	}
	return commitJob{}, notFound{fmt.Errorf("there is no job %.80q; a node remembers its last %d until it stops", id, maxCommitJobs)}
}

type consumingSegments struct {
	Failing    int                           `json:"serversFailingToRespond"`
	Unparsable int                           `json:"serversUnparsableRespond"`
	Segments   map[string][]consumingSegment `json:"_segmentToConsumingInfoMap"`
}

type consumingSegment struct {
	ServerName   string            `json:"serverName"`
	State        string            `json:"consumerState"`
	LastConsumed int64             `json:"lastConsumedTimestamp"`
	Offsets      map[string]string `json:"partitionToOffsetMap"`
	Info         struct {
		Current  map[string]string `json:"currentOffsetsMap"`
		Upstream map[string]string `json:"latestUpstreamOffsetMap"`
		Lag      map[string]string `json:"recordsLagMap"`
		DelayMs  map[string]string `json:"availabilityLagMsMap"`
	} `json:"partitionOffsetInfo"`
}

func (c *controller) consumingSegments(r *http.Request) (consumingSegments, error) {
	status, err := survey(r.Context(), c.in)
	if err != nil {
		return consumingSegments{}, err
	}
	t, err := fedIn(status.Status, r)
	reply := consumingSegments{Failing: len(status.Unanswered()), Segments: map[string][]consumingSegment{}}
	for i, p := range t.Partitions {
		figure := func(n int64, known bool) map[string]string {
			text := "UNKNOWN"
			if known {
				text = strconv.FormatInt(n, 10)
			}
			return map[string]string{strconv.Itoa(int(p.Partition)): text}
		}
		s := consumingSegment{ServerName: "Server" + strings.TrimPrefix(brokerOf(r).InstanceName, "Broker"), State: "NOT_CONSUMING", LastConsumed: -1}
		held := true
		if status.Cluster != nil && len(t.Shards) > 0 {
			node := t.Shards[int(p.Partition)%len(t.Shards)].Node
			s.ServerName, held = "Server_"+cmp.Or(node, "none"), node != ""
		}
		if held && consuming(&t) {
			s.State = "CONSUMING"
		}
		if !p.LastRead.IsZero() {
			s.LastConsumed = p.LastRead.UnixMilli()
		}
		s.Offsets = figure(p.NextOffset, true)
		// The end is as last seen, which may be before the last records were.
		s.Info.Current, s.Info.Upstream = s.Offsets, figure(max(p.EndOffset, p.NextOffset), p.Lag >= 0)
		s.Info.Lag, s.Info.DelayMs = figure(p.Lag, p.Lag >= 0), figure(int64(p.DelaySeconds*1000), p.Lag >= 0)
		reply.Segments[segmentName(&t, &t.Partitions[i])] = []consumingSegment{s}
	}
	return reply, err
}
