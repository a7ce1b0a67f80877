package api

import (
	"bytes"
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/ingest"
)

const (
	// DefaultLetters is how many single letters are listed unless a limit is given.
	DefaultLetters = 100
	// MaxLetters is the highest limit. SQL reads any number.
	MaxLetters   = 10_000
	previewBytes = 256
)

// ReplayRequest is the body of POST /errors/replay.
type ReplayRequest struct {
	LetterFilter
	DryRun bool `json:"dry_run,omitempty"`
	Force  bool `json:"force,omitempty"`
	Limit
}

// Letters is the first dead letters by table, partition and offset, and how many matched.
type Letters struct {
	Matched int64    `json:"matched"`
	Letters []Letter `json:"letters"`
}

// Place is where a record is in its topic.
type Place struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Partition, other.Partition), cmp.Compare(p.Offset, other.Offset))
}

func placeOf(l *deadletter.Letter) Place { return Place{l.Topic, l.Partition, l.Offset} }

// Letter is a dead letter, with only the start of its key and value.
type Letter struct {
	Table string `json:"table"`
	Place
	Stage        string    `json:"stage"`
	Cause        string    `json:"cause"`
	Status       string    `json:"status"`
	Outcome      string    `json:"outcome,omitempty"`
	FailedAt     time.Time `json:"failed_at"`
	ClosedAt     time.Time `json:"closed_at,omitzero"`
	KeyPreview   []byte    `json:"key_preview"`
	ValuePreview []byte    `json:"value_preview"`
	KeyBytes     int       `json:"key_bytes"`
	ValueBytes   int       `json:"value_bytes"`
}

func routeLetters(routes *router, in Ingester) {
	routes.handle("GET /errors", admins, queried(filterParameters, func(ctx context.Context, v url.Values) (ErrorGroups, error) {
		filter, err := parseFilter(v)
		if err != nil {
			return ErrorGroups{}, err
		}
		groups := grouper{}
		err = in.Letters(ctx, filter, groups.add)
		return groups.sorted(), err
	}))
	routes.handle("GET /errors/letters", admins, queried(append([]string{"limit"}, filterParameters...), func(ctx context.Context, v url.Values) (Letters, error) {
		filter, err := parseFilter(v)
		if err != nil {
			return Letters{}, err
		}
		limit, err := strconv.Atoi(cmp.Or(v.Get("limit"), strconv.Itoa(DefaultLetters)))
		if err != nil || limit < 1 || limit > MaxLetters {
			return Letters{}, malformedf("limit must be from 1 to %d; to read more, query the errors table", MaxLetters)
		}
		return firstLetters(ctx, in, filter, limit)
	}))
	routes.handle("POST /errors/replay", admins, posted(func(ctx context.Context, r ReplayRequest) (Tables[ingest.ReplayResult], error) {
		filter, err := r.resolve()
		if err != nil {
			return Tables[ingest.ReplayResult]{}, err
		}
		return tablesOf(in.Replay(ctx, ingest.ReplayRequest{LetterFilter: filter, DryRun: r.DryRun, Force: r.Force}))
	}))
}

// firstLetters holds at most twice the limit, although letters come in no order.
func firstLetters(ctx context.Context, in Ingester, filter ingest.LetterFilter, limit int) (Letters, error) {
	found := Letters{Letters: []Letter{}}
	trim := func() {
		slices.SortStableFunc(found.Letters, func(a, b Letter) int { return cmp.Or(cmp.Compare(a.Table, b.Table), a.compare(b.Place)) })
		found.Letters = found.Letters[:min(len(found.Letters), limit)]
	}
	err := in.Letters(ctx, filter, func(l *deadletter.Letter) error {
		found.Matched++
		found.Letters = append(found.Letters, Letter{
			Table: l.Table, Place: placeOf(l), Stage: l.Stage, Cause: l.Cause, Status: string(l.Status), Outcome: l.Outcome,
			FailedAt: l.FailedAt, ClosedAt: l.ClosedAt,
			KeyPreview: preview(l.Key), ValuePreview: preview(l.Value), KeyBytes: len(l.Key), ValueBytes: len(l.Value),
		})
		if len(found.Letters) == 2*limit {
			trim()
		}
		return nil
	})
	trim()
	return found, err
}

func preview(data []byte) []byte { return bytes.Clone(data[:min(len(data), previewBytes)]) }

// Errors returns the dead letters, grouped by cause. With all, closed ones count too.
func (c *Client) Errors(ctx context.Context, filter LetterFilter, all bool) (ErrorGroups, error) {
	return get[ErrorGroups](ctx, c, "/errors", filter.parameters(all))
}

// Letters returns up to limit dead letters. With all, closed ones count too.
func (c *Client) Letters(ctx context.Context, filter LetterFilter, all bool, limit int) (Letters, error) {
	parameters := filter.parameters(all)
	parameters.Set("limit", strconv.Itoa(limit))
	return get[Letters](ctx, c, "/errors/letters", parameters)
}

// Replay tries open dead letters again.
func (c *Client) Replay(ctx context.Context, request ReplayRequest) (Tables[ingest.ReplayResult], error) {
	return post[Tables[ingest.ReplayResult]](ctx, c, "/errors/replay", request)
}
