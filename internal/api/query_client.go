package api

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// QueryResponse is the answer to POST /query/sql.
type QueryResponse struct {
	ResultTable *QueryResultTable `json:"resultTable"`
	Exceptions  []QueryException  `json:"exceptions"`
	TimeUsedMs  int64             `json:"timeUsedMs"`
	Freshness
}

// Freshness says how recent a result is.
type Freshness struct {
	// AsOfMs is a time by which the tables held all that their sources did, or 0.
	AsOfMs int64 `json:"minConsumingFreshnessTimeMs"`
	// CommittedOnly are the tables that no node feeds now.
	CommittedOnly []string `json:"tablesCommittedOnly"`
	// CommittedShards says which of their shards, in a cluster or if they have several.
	CommittedShards []string `json:"shardsCommittedOnly"`
}

// QueryResultTable holds the rows. Cells stay encoded, which keeps every digit and the order of fields.
type QueryResultTable struct {
	DataSchema QueryDataSchema     `json:"dataSchema"`
	Rows       [][]json.RawMessage `json:"rows"`
}

// QueryDataSchema describes the columns.
type QueryDataSchema struct {
	ColumnNames     []string `json:"columnNames"`
	ColumnDataTypes []string `json:"columnDataTypes"` // Pinot's, which decide how cells are written.
	ColumnSQLTypes  []string `json:"columnSqlTypes"`
}

// QueryException is why a query failed, with Pinot's code for it.
type QueryException struct {
	ErrorCode int    `json:"errorCode"`
	Message   string `json:"message"`
}

func (e *QueryException) Error() string { return e.Message }

// Query runs sql and returns a response that has a ResultTable. If the query
// itself fails, the error is a *QueryException.
func (c *Client) Query(ctx context.Context, sql string) (*QueryResponse, error) {
	return c.QueryWith(ctx, sql, "")
}

// QueryWith is Query with Pinot's queryOptions.
func (c *Client) QueryWith(ctx context.Context, sql, options string) (*QueryResponse, error) {
	var response QueryResponse
	if err := c.call(ctx, http.MethodPost, "/query/sql", queryRequest{SQL: &sql, Options: options}, &response); err != nil {
		return nil, err
	}
	if len(response.Exceptions) > 0 {
		return nil, &response.Exceptions[0]
	}
	if !response.ResultTable.wellFormed() {
		return nil, errors.New("the answer is not one of tarn's results; check the server's address")
	}
	return &response, nil
}

func (t *QueryResultTable) wellFormed() bool {
	if t == nil {
		return false
	}
	n := len(t.DataSchema.ColumnNames)
	for _, row := range t.Rows {
		if len(row) != n {
			return false
		}
	}
	return len(t.DataSchema.ColumnDataTypes) == n && len(t.DataSchema.ColumnSQLTypes) == n
}

// PlainCell returns a cell as compact JSON without Pinot's conventions:
// integers are numbers, timestamps ISO 8601, bytes base64, and nested values nested.
func (t *QueryResultTable) PlainCell(row, column int) (json.RawMessage, error) {
	cell := t.Rows[row][column]
	pinotType, sqlType := t.DataSchema.ColumnDataTypes[column], t.DataSchema.ColumnSQLTypes[column]
	switch {
	case string(cell) == "null":
		return cell, nil
	case pinotType == "MAP":
		return compactOr(cell, cell), nil
	case pinotType == "BIG_DECIMAL" && !strings.HasPrefix(sqlType, "DECIMAL"):
		return bytes.Trim(cell, `"`), nil
	case pinotType != "JSON" && pinotType != "BYTES" && pinotType != "TIMESTAMP":
		return cell, nil
	}
	var text string
	if err := json.Unmarshal(cell, &text); err != nil {
		return nil, fmt.Errorf("column %q: %w", t.DataSchema.ColumnNames[column], err)
	}
	switch pinotType {
	case "JSON":
		return compactOr([]byte(text), cell), nil
	case "BYTES":
		data, err := hex.DecodeString(text)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", t.DataSchema.ColumnNames[column], err)
		}
		return json.Marshal(data)
	default:
		return json.Marshal(isoTimestamp(text, sqlType == "TIMESTAMPTZ"))
	}
}

// compactOr returns text without white space, or fallback if it is not JSON.
func compactOr(text, fallback []byte) []byte {
	var compact bytes.Buffer
	if json.Compact(&compact, text) != nil {
		return fallback
	}
	return compact.Bytes()
}

// isoTimestamp undoes pinotTimestamp.
func isoTimestamp(pinot string, zoned bool) string {
	iso, fraction, finite := strings.Cut(strings.Replace(pinot, " ", "T", 1), ".")
	switch {
	case !finite:
		return pinot
	case len(fraction) > 6:
		iso += "." + (fraction + "00")[:9]
	case fraction != "0":
		iso += "." + (fraction + "000000")[:6]
	}
	if zoned {
		iso += "Z"
	}
	return iso
}
