package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	latencyTopic = "latency.public.orders"

	// A delete shows no row, so only a later record proves it: the load outlasts the measurement by coolDown.
	coolDown = 500 * time.Millisecond
	// patience is how long a record may stay invisible before the run fails.
	patience = time.Minute
)

// A latencyRun produces the upsert workload on a fixed schedule while it polls tarn.
//
// A record's latency runs from the time that it was due, whenever it was sent, to the return of
// the first query that shows a row from its partition at its offset or later. Partitions are
// applied in order, so that is a proof; and a stall anywhere counts against every record due in it.
type latencyRun struct {
	broker, server string
	seed           uint64
	rate           int
	duration, poll time.Duration
	// warmUp is at the full rate and not measured: the broker compiles its code, and tarn learns the schema.
	warmUp time.Duration
}

// offsets holds one offset for each partition.
type offsets [partitions]int64

// A sighting is the highest offsets that queries had shown by a time since the start.
type sighting struct {
	at      time.Duration
	visible offsets
}

func (l latencyRun) run(ctx context.Context) error {
	if l.rate < 1000 || l.duration < time.Second {
		return errors.New("-rate and -duration leave too little to measure")
	}
	s, err := newSchedule(l.rate, func(emit func(key, value []byte)) sums {
		return orders(inAvro{})(newFaker(l.seed), (l.warmUp+l.duration+coolDown).Seconds()*float64(l.rate)/10e6, emit)
	})
	if err != nil {
		return err
	}
	runtime.GC() // Now, so that none falls due during the run.
	sightings, acks, err := l.measure(ctx, s)
	if err != nil {
		return err
	}
	latencies := latencies(&s.due, l.warmUp, l.warmUp+l.duration, sightings)
	slices.Sort(acks)
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"records": s.values, "sums": s.sums, "latency": map[string]any{
		"rate": l.rate, "measured": len(latencies), "queries": len(sightings), "ack_p99_ms": quantileMs(acks, 0.99),
		"p50_ms": quantileMs(latencies, 0.5), "p99_ms": quantileMs(latencies, 0.99), "max_ms": quantileMs(latencies, 1),
	}})
}

func quantileMs(sorted []time.Duration, quantile float64) float64 {
	return float64(sorted[int(math.Ceil(quantile*float64(len(sorted))))-1].Microseconds()/100) / 10
}

func (l latencyRun) awaitTable(ctx context.Context) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		err := l.query(ctx, new(progress))
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("tarn at %s does not show %s: %w", l.server, latencyTopic, err)
		}
	}
}

// measure sends the schedule, and polls until all that is measured is visible.
// acks has how long after it was due to be sent the broker answered each request that is measured.
func (l latencyRun) measure(ctx context.Context, s *schedule) (sightings []sighting, acks []time.Duration, _ error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.broker)
	if err != nil {
		return nil, nil, err
	}
	sender := &sender{Conn: conn}
	defer func() { _ = sender.Close() }()
	if err := errors.Join(sender.send(&s.requests[0]), sender.confirm(&s.requests[0])); err != nil {
		return nil, nil, err
	}
	if err := l.awaitTable(ctx); err != nil {
		return nil, nil, err
	}
	var goal offsets
	for p, due := range s.due {
		after, _ := slices.BinarySearch(due, l.warmUp+l.duration)
		goal[p] = int64(after - 1)
	}

	ctx, cancel := context.WithTimeout(ctx, l.warmUp+l.duration+patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = sender.Close() })
	start := time.Now()
	group.Go(func() (err error) {
		for i := 1; i < len(s.requests) && err == nil; i++ {
			time.Sleep(sentAt(i) - time.Since(start))
			err = sender.send(&s.requests[i])
		}
		return err
	})
	group.Go(func() (err error) {
		for i := 1; i < len(s.requests) && err == nil; i++ {
			if err = sender.confirm(&s.requests[i]); l.warmUp < sentAt(i) && sentAt(i) <= l.warmUp+l.duration {
				acks = append(acks, time.Since(start)-sentAt(i))
			}
		}
		return err
	})
	group.Go(func() (err error) {
		for seen := new(progress); err == nil && !seen.offsets.covers(goal); {
			next := time.Now().Add(l.poll)
			err = l.query(ctx, seen)
			sightings = append(sightings, sighting{time.Since(start), seen.offsets})
			time.Sleep(time.Until(next))
		}
		return err
	})
	err = group.Wait()
	return sightings, acks, err
}

func (o offsets) covers(other offsets) bool {
	for p := range o {
		if o[p] < other[p] {
			return false
		}
	}
	return true
}

// progress is the latest row that queries have shown of each partition.
type progress struct {
	offsets offsets
	lsns    [partitions]int64
}

// query raises seen to what the table shows now. It asks by LSN, which unlike the offsets keeps in step across partitions.
func (l latencyRun) query(ctx context.Context, seen *progress) error {
	sql := fmt.Sprintf("SELECT _source_partition, max(_source_offset), max(_event_lsn) FROM %s WHERE _event_lsn >= $1 GROUP BY 1", strings.ReplaceAll(latencyTopic, ".", "_"))
	body := fmt.Appendf(nil, `{"sql":%q,"params":[%d]}`, sql, slices.Min(seen.lsns[:]))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.server+"/query/sql", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct {
		ResultTable struct{ Rows [][3]int64 }
		Exceptions  []struct{ Message string }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return fmt.Errorf("%s: %s: %w", sql, response.Status, err)
	}
	if len(reply.Exceptions) > 0 {
		return fmt.Errorf("%s: %s", sql, reply.Exceptions[0].Message)
	}
	for _, row := range reply.ResultTable.Rows {
		p := row[0]
		seen.offsets[p], seen.lsns[p] = max(seen.offsets[p], row[1]), max(seen.lsns[p], row[2])
	}
	return nil
}

// latencies returns, sorted, those of the records that were due in a span of time. The last sighting must cover them all.
func latencies(due *[partitions][]time.Duration, from, until time.Duration, sightings []sighting) []time.Duration {
	var latencies []time.Duration
	for p := range due {
		later := sightings
		for offset, at := range due[p] {
			if at < from || at >= until {
				continue
			}
			for later[0].visible[p] < int64(offset) {
				later = later[1:]
			}
			latencies = append(latencies, later[0].at-at)
		}
	}
	slices.Sort(latencies)
	return latencies
}
