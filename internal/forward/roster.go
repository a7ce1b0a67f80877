package forward

import (
	"cmp"
	"slices"
	"time"
)

// maxRetryAfter bounds how long a sink may ask to be left alone.
const maxRetryAfter = time.Hour

// roster says which sink is next. It has no clock, and does no I/O.
type roster struct {
	balance Balance
	penalty Penalty
	seats   []seat // Best first.
	active  int    // The seat that took the last batch, or -1.
	next    int    // Where a round robin goes on.
}

type seat struct {
	Member
	sent, failures int64
	// While its last attempt has failed:
	penalty time.Duration
	until   time.Time
	err     error
}

func newRoster(s Settings, members []Member) roster {
	r := roster{balance: s.Balance, penalty: s.Penalty, active: -1}
	for _, m := range members {
		r.seats = append(r.seats, seat{Member: m})
	}
	slices.SortStableFunc(r.seats, func(a, b seat) int { return cmp.Compare(b.Priority, a.Priority) })
	return r
}

// pick returns a seat that is neither benched nor among those passed over, or -1.
func (r *roster) pick(now time.Time, passed []int) int {
	for i := range r.seats {
		if r.balance == RoundRobin {
			i = (r.next + i) % len(r.seats)
		}
		if !now.Before(r.seats[i].until) && !slices.Contains(passed, i) {
			return i
		}
	}
	return -1
}

// due returns when the first penalty ends.
func (r *roster) due() time.Time {
	return slices.MinFunc(r.seats, func(a, b seat) int { return a.until.Compare(b.until) }).until
}

// answered reports whether the sink had been failing.
func (r *roster) answered(i int) (recovered bool) {
	s := &r.seats[i]
	recovered = s.err != nil
	s.penalty, s.until, s.err = 0, time.Time{}, nil
	r.active, r.next = i, (i+1)%len(r.seats)
	return recovered
}

func (r *roster) bench(i int, err error, now time.Time, asked time.Duration) {
	s := &r.seats[i]
	limit := time.Duration(r.penalty.Max)
	s.penalty = min(max(2*min(s.penalty, limit/2+1), time.Duration(r.penalty.First)), limit)
	s.until, s.err = now.Add(max(s.penalty, min(asked, maxRetryAfter))), err
	if r.active == i {
		r.active = -1
	}
}

func (r *roster) status() (active string, sinks []SinkStatus) {
	for i, s := range r.seats {
		status := SinkStatus{Name: s.Name, Priority: s.Priority, Sent: s.sent, Failures: s.failures, PenaltySeconds: s.penalty.Seconds(), BenchedUntil: s.until}
		if s.err != nil {
			status.Error = s.err.Error()
		}
		if sinks = append(sinks, status); i == r.active {
			active = s.Name
		}
	}
	return active, sinks
}
