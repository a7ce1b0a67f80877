package cli

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// collectorPercent is how much the heap may grow between collections: by its own size or 64 MiB, but not by more than
// garbageBytes, unless that is under 30%. A large heap is mostly column buffers, which cost nothing to mark, so Go's doubling
// would waste gigabytes. A small one is mostly pointers, and at 30% ingest and queries would spend much of their time marking.
func collectorPercent(liveBytes, garbageBytes int64) int {
	liveBytes = max(liveBytes, 4<<20) // The runtime's least heap, which it also scales by the percentage.
	return max(30, int(100*min(max(liveBytes, 64<<20), garbageBytes)/liveBytes))
}

// paceCollector sets the next collection's goal, and does so again after each. A memory limit still comes first.
func paceCollector(garbageBytes int64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(collectorPercent(int64(live[0].Value.Uint64()), garbageBytes))
	runtime.AddCleanup(new(*byte), paceCollector, garbageBytes)
}
