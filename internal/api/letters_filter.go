package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/source"
)

// LetterFilter is an ingest.LetterFilter as a user writes it.
type LetterFilter struct {
	ingest.LetterMatch
	// Since is a time, a date, or how long ago.
	Since string `json:"since,omitempty"`
}

var filterParameters = []string{"table", "cause", "partition", "from_offset", "to_offset", "since", "all"}

// Validate refuses a filter that could match nothing by its own terms.
func (f LetterFilter) Validate() error {
	_, err := f.resolve()
	return err
}

func (f LetterFilter) resolve() (ingest.LetterFilter, error) {
	filter := ingest.LetterFilter{LetterMatch: f.LetterMatch}
	switch {
	case negative(f.Partition) || negative(f.FromOffset) || negative(f.ToOffset):
		return filter, malformedf("a partition or offset is negative; they count from 0")
	case f.FromOffset != nil && f.ToOffset != nil && *f.FromOffset > *f.ToOffset:
		return filter, malformedf("the offsets from %d to %d are none; put the lower one first", *f.FromOffset, *f.ToOffset)
	case f.Since == "":
		return filter, nil
	}
	var since source.Start
	if since.UnmarshalText([]byte(f.Since)) != nil || !since.Timed() {
		return filter, malformedf("since is %q; write a time with its zone (2026-01-31T09:00:00Z), a date (2026-01-31) or how long ago (36h, 7d)", f.Since)
	}
	filter.Since = since.Time(time.Now())
	return filter, nil
}

func negative[N int32 | int64](n *N) bool { return n != nil && *n < 0 }

func (f LetterFilter) parameters(all bool) url.Values {
	v := url.Values{}
	for name, text := range map[string]string{
		"table": f.Table, "cause": f.Cause, "since": f.Since, "all": strconv.FormatBool(all),
		"partition": formatNumber(f.Partition), "from_offset": formatNumber(f.FromOffset), "to_offset": formatNumber(f.ToOffset),
	} {
		if text != "" {
			v.Set(name, text)
		}
	}
	return v
}

func parseFilter(v url.Values) (ingest.LetterFilter, error) {
	f := LetterFilter{LetterMatch: ingest.LetterMatch{Table: v.Get("table"), Cause: v.Get("cause")}, Since: v.Get("since")}
	err := errors.Join(parseNumber(v, "partition", &f.Partition), parseNumber(v, "from_offset", &f.FromOffset), parseNumber(v, "to_offset", &f.ToOffset))
	if err != nil {
		return ingest.LetterFilter{}, malformed{err}
	}
	all, err := strconv.ParseBool(cmp.Or(v.Get("all"), "false"))
	if err != nil || v.Has("all") && v.Get("all") == "" {
		return ingest.LetterFilter{}, malformedf("all is %q; write all=true or all=false", v.Get("all"))
	}
	filter, err := f.resolve()
	filter.All = all
	return filter, err
}

func formatNumber[N int32 | int64](n *N) string {
	if n == nil {
		return ""
	}
	return strconv.FormatInt(int64(*n), 10)
}

func parseNumber[N int32 | int64](v url.Values, name string, into **N) error {
	if !v.Has(name) {
		return nil
	}
	n, err := strconv.ParseInt(v.Get(name), 10, 64)
	if err != nil || int64(N(n)) != n {
		return fmt.Errorf("%s is %q, not a whole number in range", name, v.Get(name))
	}
	*into = new(N(n))
	return nil
}
