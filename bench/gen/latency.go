package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	latencyTopic = "latency.public.orders"

	// warmUp records go first, unmeasured, so that the table exists.
	warmUp = 1000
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
}

// offsets holds one offset for each partition.
type offsets [partitions]int64

// A sighting is the highest offsets that queries had shown by a time since the start.
type sighting struct {
	at      time.Duration
	visible offsets
}

func (l latencyRun) run(ctx context.Context) error {
	measured := int(l.duration.Seconds() * float64(l.rate))
	if measured < 1 {
		return errors.New("-rate and -duration leave nothing to measure")
	}
	// A delete shows no row, so only a later record proves it: the load outlasts the measurement.
	scale := float64(warmUp+measured+l.rate) / 10e6
	var records []*kgo.Record
	values := 0
	expected := orders(inAvro{})(newFaker(l.seed), scale, func(key, value []byte) {
		records = append(records, &kgo.Record{Key: key, Value: value})
		values += int(bit(value != nil))
	})
	client, err := kgo.NewClient(kgo.SeedBrokers(l.broker), kgo.DefaultProduceTopic(latencyTopic),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerLinger(5*time.Millisecond)) // Java's default.
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, records[:warmUp]...).FirstErr(); err != nil {
		return err
	}
	if err := l.awaitTable(ctx); err != nil {
		return err
	}

	records = records[warmUp:]
	sightings, err := l.measure(ctx, client, records, measured)
	if err != nil {
		return err
	}
	latencies := l.latencies(records[:measured], sightings)
	ms := func(quantile float64) float64 {
		return float64(latencies[int(math.Ceil(quantile*float64(measured)))-1].Microseconds()/100) / 10
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{"records": values, "sums": expected, "latency": map[string]any{
		"rate": l.rate, "measured": measured, "queries": len(sightings), "p50_ms": ms(0.5), "p99_ms": ms(0.99), "max_ms": ms(1),
	}})
}

func (l latencyRun) due(index int) time.Duration {
	return time.Duration(index) * time.Second / time.Duration(l.rate)
}

func (l latencyRun) awaitTable(ctx context.Context) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		visible, err := l.query(ctx, offsets{})
		if err == nil && slices.Min(visible[:]) > 0 {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("tarn at %s does not show %s", l.server, latencyTopic), err)
		}
	}
}

// measure produces records, and polls until the first measured of them are visible.
func (l latencyRun) measure(ctx context.Context, client *kgo.Client, records []*kgo.Record, measured int) ([]sighting, error) {
	ctx, cancel := context.WithTimeout(ctx, l.due(len(records))+patience)
	defer cancel()
	start := time.Now()
	produced := make(chan error, 1)
	go func() { produced <- l.produce(ctx, client, records, start) }()

	var sightings []sighting
	var visible offsets
	var goal *offsets // Known once the broker has given every record its offset.
	for goal == nil || !visible.covers(*goal) {
		next := time.Now().Add(l.poll)
		var err error
		if visible, err = l.query(ctx, visible); err != nil {
			return nil, err
		}
		sightings = append(sightings, sighting{time.Since(start), visible})
		select {
		case err := <-produced:
			if err != nil {
				return nil, err
			}
			goal = new(offsets)
			for _, r := range records[:measured] {
				goal[r.Partition] = r.Offset
			}
		case <-time.After(time.Until(next)):
		}
	}
	return sightings, nil
}

func (o offsets) covers(other offsets) bool {
	for p := range o {
		if o[p] < other[p] {
			return false
		}
	}
	return true
}

func (l latencyRun) produce(ctx context.Context, client *kgo.Client, records []*kgo.Record, start time.Time) error {
	promise := kgo.AbortingFirstErrPromise(client)
	for i, r := range records {
		if early := l.due(i) - time.Since(start); early > 0 {
			time.Sleep(max(early, time.Millisecond)) // Waking for each record would take CPU from tarn.
		}
		client.Produce(ctx, r, promise.Promise())
	}
	return promise.Err()
}

// query returns seen, raised to the highest offsets that the table shows now.
func (l latencyRun) query(ctx context.Context, seen offsets) (offsets, error) {
	sql := fmt.Sprintf("SELECT _source_partition, max(_source_offset) FROM %s WHERE _source_offset >= %d GROUP BY 1",
		strings.ReplaceAll(latencyTopic, ".", "_"), slices.Min(seen[:]))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.server+"/query/sql", bytes.NewReader(fmt.Appendf(nil, `{"sql":%q}`, sql)))
	if err != nil {
		return seen, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return seen, err
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct {
		ResultTable struct{ Rows [][2]int64 }
		Exceptions  []struct{ Message string }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return seen, fmt.Errorf("%s: %s: %w", sql, response.Status, err)
	}
	if len(reply.Exceptions) > 0 {
		return seen, fmt.Errorf("%s: %s", sql, reply.Exceptions[0].Message)
	}
	for _, row := range reply.ResultTable.Rows {
		seen[row[0]] = max(seen[row[0]], row[1])
	}
	return seen, nil
}

// latencies returns the records' latencies, sorted. The last sighting must cover them all.
func (l latencyRun) latencies(records []*kgo.Record, sightings []sighting) []time.Duration {
	latencies := make([]time.Duration, len(records))
	for i, r := range records {
		first := sort.Search(len(sightings), func(s int) bool { return sightings[s].visible[r.Partition] >= r.Offset })
		latencies[i] = sightings[first].at - l.due(i)
	}
	slices.Sort(latencies)
	return latencies
}
