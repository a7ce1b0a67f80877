package query

import (
	"fmt"
	"maps"
	"os"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/unit"
)

// watchMemory stops the queries during which the memory outside Go's grew far beyond DuckDB's limit, which does not
// cover all that it allocates. Nothing tells which query took it. Growth and not size, because malloc keeps what is freed.
func (e *Engine) watchMemory() {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-e.closing.Done():
			return
		case <-ticker.C:
			if e.idle() {
				continue
			}
			if size, ok := nativeBytes(); ok {
				e.checkGrowth(size)
			}
		}
	}
}

func (e *Engine) idle() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.slots)+len(e.stages) == 0
}

// slackBytes are for what DuckDB takes whatever its limit: buffers, syntax trees and the footers of files.
const slackBytes = 512 << 20

func (e *Engine) checkGrowth(sizeBytes int64) {
	limit := e.options.MemoryBytes + slackBytes
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, t := range slices.AppendSeq(slices.Collect(maps.Keys(e.tickets)), maps.Keys(e.stages)) {
		switch {
		case t.Queued:
		case !t.watched || sizeBytes < t.leastBytes:
			t.watched, t.leastBytes = true, sizeBytes
		case sizeBytes-t.leastBytes > limit:
			t.cancel(errorf(TooLarge, "the query was stopped: it and those that ran with it took more than %v of memory; make smaller values or raise memory.limit", unit.Bytes(limit)))
		}
	}
}

// nativeBytes returns the process's own resident memory, less Go's. Only Linux tells.
func nativeBytes() (int64, bool) {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, false
	}
	var mapped, resident, shared int64
	if _, err := fmt.Sscan(string(text), &mapped, &resident, &shared); err != nil {
		return 0, false
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	// Go's figure includes pages that it has not yet touched.
	return max(0, (resident-shared)*int64(os.Getpagesize())-int64(samples[0].Value.Uint64()-samples[1].Value.Uint64())), true
}
