package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/verify"
)

// The number of differences that a report names.
const (
	DefaultDifferences = 20
	MaxDifferences     = 10_000
)

const progressInterval = 200 * time.Millisecond

// VerifyRequest is the body of POST /verify.
type VerifyRequest struct {
	// Table is empty for every table that a pipeline feeds.
	Table string `json:"table,omitempty"`
	// MaxDifferences is how many to name for each table. Nil means DefaultDifferences.
	MaxDifferences *int `json:"max_differences,omitempty"`
	Limit
}

// Verdict is the result of a verification.
type Verdict struct {
	// OK means that every table was verified, and that none differs.
	OK     bool             `json:"ok"`
	Tables []*verify.Report `json:"tables"`
	// Unanswered names the members that could not be asked to keep old files meanwhile. Their shards were verified all the same.
	Unanswered []string `json:"unanswered,omitempty"`
}

// verifyLine is a line of the answer to POST /verify: progress, and last either a result or an error.
type verifyLine struct {
	Progress *verify.Progress `json:"progress,omitempty"`
	Result   *Verdict         `json:"result,omitempty"`
	Error    string           `json:"error,omitempty"`
}

type verifyHandler struct {
	in Ingester
	// turn lets one verification run at a time, which bounds their memory.
	turn chan struct{}
}

func newVerifyHandler(in Ingester) *verifyHandler {
	return &verifyHandler{in, make(chan struct{}, 1)}
}

func (h *verifyHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := VerifyRequest{MaxDifferences: new(DefaultDifferences)}
	err := decodeBody(r, &request)
	if n := request.MaxDifferences; err == nil && (n == nil || *n < 0 || *n > MaxDifferences) {
		err = malformedf("max_differences must be from 0 to %d", MaxDifferences)
	}
	if err != nil {
		fail(r.Context(), w, err)
		return
	}
	ctx, cancel, err := request.bound(r.Context(), 0)
	if err != nil {
		fail(r.Context(), w, err)
		return
	}
	defer cancel()

	stream := &verifyStream{w: w}
	stop := stream.follow()
	verdict, err := h.verify(ctx, request, stream.note)
	switch stop(); {
	case err == nil:
		stream.send(verifyLine{Result: verdict})
	case stream.begun:
		stream.send(verifyLine{Error: err.Error()})
	default:
		fail(ctx, w, err)
	}
}

func (h *verifyHandler) verify(ctx context.Context, request VerifyRequest, note func(verify.Progress)) (*Verdict, error) {
	note(verify.Progress{Table: request.Table, Stage: verify.ReadingFiles, Waiting: "another verification is running"})
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("%w while another verification was running", context.Cause(ctx))
	}
	note(verify.Progress{Table: request.Table, Stage: verify.ReadingFiles})
	options := verify.Options{MaxDifferences: *request.MaxDifferences, Progress: note}
	if request.Table == "" {
		return h.verifyAll(ctx, options)
	}
	verdict := new(Verdict)
	report, err := h.verifyTable(ctx, request.Table, options, verdict)
	if err != nil {
		return nil, err
	}
	verdict.OK, verdict.Tables = report.OK, []*verify.Report{report}
	return verdict, nil
}

// verifyTable adds to the verdict only the members that did not answer.
func (h *verifyHandler) verifyTable(ctx context.Context, table string, options verify.Options, verdict *Verdict) (*verify.Report, error) {
	if members, ok := h.in.(Cluster); ok {
		release, unanswered := members.Spare(ctx, table)
		defer release()
		verdict.Unanswered = slices.Compact(slices.Sorted(slices.Values(append(verdict.Unanswered, unanswered...))))
	}
	return verify.Table(ctx, h.in, table, options)
}

func (h *verifyHandler) verifyAll(ctx context.Context, options verify.Options) (*Verdict, error) {
	tables, err := h.in.Offsets(ctx, nil)
	if err != nil {
		return nil, err
	}
	verdict := &Verdict{OK: true}
	for _, t := range tables {
		report, err := h.verifyTable(ctx, t.Table, options, verdict)
		switch {
		case errors.Is(err, ingest.ErrUnknown): // No pipeline feeds it any more.
			continue
		case errors.Is(err, ingest.ErrRefused):
			report = verify.Uncommitted(t.Table)
		case err != nil:
			report = verify.Failure(t.Table, err) // The other tables' verdicts are still worth having.
		}
		verdict.OK, verdict.Tables = verdict.OK && report.OK, append(verdict.Tables, report)
	}
	if len(verdict.Tables) == 0 {
		return nil, fmt.Errorf("%w: no pipeline feeds a table here, so there is nothing to verify; give the configuration with -c", ingest.ErrRefused)
	}
	return verdict, nil
}

// verifyStream writes JSON lines. Until the first, a failure can still have a status of its own.
type verifyStream struct {
	w     http.ResponseWriter
	begun bool

	mu     sync.Mutex
	latest verify.Progress
}

func (s *verifyStream) note(p verify.Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = p
}

// follow sends the latest progress at intervals, so that a slow client never slows the work.
func (s *verifyStream) follow() (stop func()) {
	done := make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() {
		for tick := time.Tick(progressInterval); ; {
			select {
			case <-done:
				return
			case <-tick:
			}
			s.mu.Lock()
			latest := s.latest
			s.mu.Unlock()
			s.send(verifyLine{Progress: &latest})
		}
	})
	return func() {
		close(done)
		sending.Wait()
	}
}

func (s *verifyStream) send(line verifyLine) {
	if !s.begun {
		s.begun = true
		s.w.Header().Set("Content-Type", "application/jsonl")
	}
	// These fail only if the client has gone, which ends the request's context.
	_ = json.NewEncoder(s.w).Encode(line)
	_ = http.NewResponseController(s.w).Flush()
}

// Verify compares tables with their source, and calls progress meanwhile.
func (c *Client) Verify(ctx context.Context, request VerifyRequest, progress func(verify.Progress)) (*Verdict, error) {
	ctx, cancel, err := request.bound(ctx, answerGrace)
	if err != nil {
		return nil, err
	}
	defer cancel()
	answer, err := c.open(ctx, http.MethodPost, "/verify", request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = answer.Close() }()
	for decoder := json.NewDecoder(answer); ; {
		var line verifyLine
		switch err := decoder.Decode(&line); {
		case err != nil && ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, fmt.Errorf("tarn at %s stopped answering before its verdict: %w; verify again", c.base, err)
		case line.Error != "":
			return nil, errors.New(line.Error)
		case line.Result != nil:
			return line.Result, nil
		case line.Progress != nil:
			progress(*line.Progress)
		}
	}
}
