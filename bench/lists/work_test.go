package main

import (
	"fmt"
	"testing"
)

func TestNamesHaveSixtyCharacters(t *testing.T) {
	for _, name := range segmentNames(sizes[len(sizes)-1]) {
		if len(name) != 60 {
			t.Fatalf("%s has %d", name, len(name))
		}
	}
}

func BenchmarkLists(b *testing.B) {
	for _, count := range sizes {
		works, err := workOn(count)
		if err != nil {
			b.Fatal(err)
		}
		for _, w := range works {
			b.Run(fmt.Sprintf("%s/%d", w.name, count), func(b *testing.B) {
				b.ReportAllocs()
				start := cpuTime()
				for b.Loop() {
					if err := w.do(); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(cpuTime()-start)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}
