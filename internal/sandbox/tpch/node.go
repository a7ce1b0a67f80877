package tpch

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tarnstream/tarn/internal/sandbox"
)

// Node is the URL of a running tarn.
type Node string

// TableStatus is the part of a node's status that tells how a table is stored.
type TableStatus struct {
	Table, State, Error string
	ReadOffsets         int64 `json:"read_offsets"`
	Rows                int64
	HotRows             int64 `json:"hot_rows"`
	Files               int
	DeleteFiles         int `json:"delete_files"`
}

// Load sends the whole stream to a node that runs Pipeline, and has it commit each part but the last.
func (s *Stream) Load(ctx context.Context, node Node) error {
	for part := range Parts {
		err := s.Send(ctx, part)
		if err == nil {
			err = node.await(ctx, s.Records)
		}
		if err == nil && part < Parts-1 {
			err = node.call(ctx, http.MethodPost, "/commit", struct{}{}, new(struct{}))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n Node) await(ctx context.Context, records map[string]int64) error {
	for tick := time.Tick(50 * time.Millisecond); ; <-tick {
		tables, err := n.Status(ctx)
		if err != nil {
			return fmt.Errorf("wait for the node to read %v: %w", records, err)
		}
		read := 0
		for _, t := range tables {
			if t.State == "failed" {
				return fmt.Errorf("table %s failed: %s", t.Table, t.Error)
			}
			if t.ReadOffsets == records[t.Table] {
				read++
			}
		}
		if read == len(records) {
			return nil
		}
	}
}

// Status returns the node's tables.
func (n Node) Status(ctx context.Context) ([]TableStatus, error) {
	var status struct{ Tables []TableStatus }
	err := n.call(ctx, http.MethodGet, "/status", nil, &status)
	return status.Tables, err
}

// Query returns the rows of an answer, with numbers as json.Number. It asks again if a member was too slow to give its rows in memory.
func (n Node) Query(ctx context.Context, sql string) ([][]any, error) {
	for retries := 3; ; retries-- {
		var reply struct {
			ResultTable         struct{ Rows [][]any }
			Exceptions          []struct{ Message string }
			ShardsCommittedOnly []string
		}
		switch err := n.call(ctx, http.MethodPost, "/query/sql", map[string]string{"sql": sql}, &reply); {
		case err != nil:
			return nil, err
		case len(reply.Exceptions) > 0:
			return nil, fmt.Errorf("the query failed: %s", reply.Exceptions[0].Message)
		case len(reply.ShardsCommittedOnly) == 0:
			return reply.ResultTable.Rows, nil
		case retries == 0:
			return nil, fmt.Errorf("the answer has only the committed rows of %v", reply.ShardsCommittedOnly)
		}
	}
}

func (n Node) call(ctx context.Context, method, path string, request, reply any) error {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, string(n)+path, &body)
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, data)
	}
	return sandbox.ParseJSON(data, reply)
}

// sortedBy has the columns of ORDER BY, for the queries in which rows can tie on them.
var sortedBy = map[int][]int{3: {1, 2}, 10: {2}, 11: {1}, 18: {3, 4}}

// Check compares a node's answer to query number q, from 1, with the reference's, which must not be empty.
func (r *Reference) Check(ctx context.Context, node Node, q int) error {
	want, err := r.Texts(r.Queries[q-1])
	if err != nil {
		return fmt.Errorf("query %d on the reference: %w", q, err)
	}
	if len(want) == 0 || slices.Contains(want[0], "NULL") {
		return fmt.Errorf("query %d has no answer to compare; raise the scale factor", q)
	}
	got, err := node.Query(ctx, r.Queries[q-1])
	if err != nil {
		return fmt.Errorf("query %d: %w", q, err)
	}
	if len(got) != len(want) {
		return fmt.Errorf("query %d has %d rows, and should have %d", q, len(got), len(want))
	}
	for i, row := range got {
		match := i
		for !slices.EqualFunc(row, want[match], sameValue) {
			if match++; match == len(want) || !tie(want[i], want[match], sortedBy[q]) {
				return fmt.Errorf("query %d, row %d:\n got %v\nwant %v", q, i+1, row, want[i])
			}
		}
		want[i], want[match] = want[match], want[i]
	}
	return nil
}

func tie(a, b []string, columns []int) bool {
	return len(columns) > 0 && !slices.ContainsFunc(columns, func(c int) bool { return a[c] != b[c] })
}

// sameValue allows a double, whose last digits follow the order of addition, a
// relative error of 1e-12. Decimals come as strings, and must be exact.
func sameValue(got any, want string) bool {
	if number, ok := got.(json.Number); ok {
		g, gotErr := number.Float64()
		w, wantErr := strconv.ParseFloat(want, 64)
		return gotErr == nil && wantErr == nil && math.Abs(g-w) <= 1e-12*math.Abs(w)
	}
	return got == want
}
