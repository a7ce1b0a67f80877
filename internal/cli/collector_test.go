package cli

import "testing"

func TestTheCollectorRunsMoreOftenAsTheHeapGrows(t *testing.T) {
	for liveMiB, want := range map[int64]int{0: 1600, 32: 200, 300: 100, 600: 50, 1000: 30, 50_000: 30} {
		if got := collectorPercent(liveMiB<<20, 300<<20); got != want {
			t.Errorf("%d MiB live: %d%%, want %d%%", liveMiB, got, want)
		}
	}
}
