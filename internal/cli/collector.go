package cli

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// gcPercent is low because a large heap is mostly column buffers without pointers, so collecting often is cheap.
	gcPercent = 30
	// gcRoomBytes is the least garbage between collections. A small heap is mostly pointers, and at gcPercent
	// a light stream and its queries would spend much of their time helping to mark it.
	gcRoomBytes = 64 << 20
)

// paceCollector sets the next collection's goal, and does so again after each. A memory limit still comes first.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percentFor(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}

func percentFor(liveBytes uint64) int {
	const leastHeapBytes = 4 << 20 // The runtime's, which it also scales by the percentage.
	return max(gcPercent, int(100*gcRoomBytes/max(liveBytes, leastHeapBytes)))
}
