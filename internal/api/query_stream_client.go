package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Stream runs sql with Pinot's queryOptions, and returns its result as jsonl, csv or arrow. The caller closes it.
// If the query fails, the error is a *QueryException: this call's before the first row, and Read's after it.
func (c *Client) Stream(ctx context.Context, sql, options, format string) (*StreamReader, error) {
	path, request := "/query/stream?format="+url.QueryEscape(format), queryRequest{SQL: &sql, Options: options}
	response, err := c.send(ctx, http.MethodPost, path, request, http.Header{"Te": {"trailers"}})
	if err != nil {
		return nil, err
	}
	if response.Header.Get("Content-Type") != streamTypes[format] {
		_ = response.Body.Close()
		return nil, errors.New("the answer is not one of tarn's results; check the server's address")
	}
	return &StreamReader{response.Body, ctx, response}, nil
}

// StreamReader ends in io.EOF only if the result is whole.
type StreamReader struct {
	io.ReadCloser
	ctx      context.Context
	response *http.Response
}

func (s *StreamReader) Read(data []byte) (int, error) {
	n, err := s.ReadCloser.Read(data)
	switch {
	case err == nil:
		return n, nil
	case !errors.Is(err, io.EOF) && s.ctx.Err() != nil:
		return n, context.Cause(s.ctx)
	case !errors.Is(err, io.EOF):
		return n, fmt.Errorf("the result is incomplete: the query or its connection failed: %w", err)
	case s.response.Header.Get(streamEndHeader) == "":
		return n, io.EOF
	}
	var failure QueryException
	if failure.ErrorCode, err = strconv.Atoi(s.response.Trailer.Get(pinotCodeHeader)); failure.ErrorCode == -1 {
		return n, io.EOF
	}
	if err != nil || json.Unmarshal([]byte(s.response.Trailer.Get(streamErrorTrailer)), &failure.Message) != nil {
		return n, errors.New("the result may be incomplete: its HTTP trailer is missing; let the proxy pass trailers on, or drop the header TE")
	}
	return n, &failure
}

// Freshness returns what the headers say, which may be nothing.
func (s *StreamReader) Freshness() (f Freshness) {
	if t, err := time.Parse(time.RFC3339, s.response.Header.Get("X-Tarn-Fresh-As-Of")); err == nil {
		f.AsOfMs = t.UnixMilli()
	}
	_ = json.Unmarshal([]byte(s.response.Header.Get("X-Tarn-Committed-Only")), &f.CommittedOnly)
	_ = json.Unmarshal([]byte(s.response.Header.Get("X-Tarn-Committed-Shards")), &f.CommittedShards)
	return f
}
