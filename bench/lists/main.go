// Lists measures a worker's segment list in both encodings and both ways, and planning. See ../README.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"runtime"
	"slices"
	"syscall"
	"time"
)

const (
	// maxRatio is the most that protobuf may take of JSON's time.
	maxRatio = 1.0 / 3
	// maxGrowth is the most that planning may take for a segment of the largest plan, over one of the smallest.
	// Were it quadratic, that would be 60.
	maxGrowth = 2.0
)

func main() {
	log.SetFlags(0)
	rounds := flag.Int("rounds", 9, "samples of each figure, of which the median is shown")
	sample := flag.Duration("sample", 200*time.Millisecond, "the least CPU time of a sample")
	flag.Parse()
	if err := run(max(*rounds, 1), *sample); err != nil {
		log.Fatal(err)
	}
}

func run(rounds int, sample time.Duration) (missed error) {
	fmt.Println("| Names | Encode JSON, ms | Protobuf, ms | Ratio | Decode JSON, ms | Protobuf, ms | Ratio | Plan, ms | For a segment, ns |")
	fmt.Println("|---|---|---|---|---|---|---|---|---|")
	var perSegment []float64
	for _, count := range sizes {
		works, err := workOn(count)
		if err != nil {
			return err
		}
		ms, err := medians(works, rounds, sample)
		if err != nil {
			return err
		}
		fmt.Printf("| %d,%03d |", count/1000, count%1000)
		for _, way := range []string{"encode", "decode"} {
			json, protobuf := ms[way+"/json"], ms[way+"/protobuf"]
			fmt.Printf(" %.3f | %.3f | %.2f |", json, protobuf, protobuf/json)
			if protobuf/json > maxRatio {
				missed = errors.Join(missed, fmt.Errorf("protobuf takes more than a third of JSON's time to %s %d names", way, count))
			}
		}
		perSegment = append(perSegment, ms["plan"]*1e6/float64(count))
		fmt.Printf(" %.3f | %.0f |\n", ms["plan"], perSegment[len(perSegment)-1])
	}
	if growth := perSegment[len(perSegment)-1] / perSegment[0]; growth > maxGrowth {
		missed = errors.Join(missed, fmt.Errorf("planning is not linear: a segment of the largest plan takes %.1f times as long as one of the smallest", growth))
	}
	return missed
}

// medians returns milliseconds by name. The works take turns, so that a busy moment of the machine falls on all.
func medians(works []work, rounds int, sample time.Duration) (map[string]float64, error) {
	samples := map[string][]time.Duration{}
	for range rounds {
		for _, w := range works {
			took, err := measure(w, sample)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", w.name, err)
			}
			samples[w.name] = append(samples[w.name], took)
		}
	}
	ms := map[string]float64{}
	for name, took := range samples {
		slices.Sort(took)
		ms[name] = took[len(took)/2].Seconds() * 1e3
	}
	return ms, nil
}

// measure returns the process's CPU time for one operation, which counts the collection of its garbage.
func measure(w work, sample time.Duration) (time.Duration, error) {
	runtime.GC()
	start := cpuTime()
	for done := time.Duration(1); ; done++ {
		if err := w.do(); err != nil {
			return 0, err
		}
		if took := cpuTime() - start; took >= sample {
			return took / done, nil
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
