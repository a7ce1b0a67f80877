package main

import (
	"slices"
	"testing"
	"time"
)

func TestAStallCountsAgainstEveryRecordDueInIt(t *testing.T) {
	const ms = time.Millisecond
	due := [partitions][]time.Duration{{0, 1 * ms, 10 * ms, 20 * ms, 40 * ms}, {0, 30 * ms}}
	sightings := []sighting{{5 * ms, offsets{1}}, {15 * ms, offsets{1}}, {500 * ms, offsets{3}}, {900 * ms, offsets{3, 2}}}
	got := latencies(&due, 1*ms, 40*ms, sightings)
	if want := []time.Duration{4 * ms, 480 * ms, 490 * ms, 870 * ms}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoRecordIsSentBeforeItIsDue(t *testing.T) {
	s, err := newSchedule(1500, func(emit func(key, value []byte)) sums { return orders(inAvro{})(newFaker(1), 1e-4, emit) })
	if err != nil {
		t.Fatal(err)
	}
	for p, due := range s.due {
		for i, request := range s.requests {
			for _, at := range due[:request[p].NumRecords] {
				if wait := sentAt(i) - at; wait <= 0 || wait > linger {
					t.Fatalf("a record that is due at %v is sent %v later", at, wait)
				}
			}
			due = due[request[p].NumRecords:]
		}
		if len(due) > 0 || len(s.due[p]) == 0 {
			t.Errorf("partition %d: %d of %d records are never sent", p, len(due), len(s.due[p]))
		}
	}
}
