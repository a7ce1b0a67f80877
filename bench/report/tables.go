package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

var names = map[string]string{
	"tarn-upsert": "tarn", "tarn-protobuf": "tarn, from Protobuf", "tarn-upsert-1core": "tarn, on one core", "flink": "Flink", "spark": "Spark",
	"tarn-append": "tarn", "tarn-append-1core": "tarn, on one core", "connect": "Kafka Connect",
}

// of returns the results of those steps that have one.
func (all results) of(steps ...string) (found []result) {
	for _, step := range steps {
		if r, ok := all[step]; ok {
			found = append(found, r)
		}
	}
	return found
}

func (all results) throughputTable() string {
	t := table{{"Workload", "Ingester", "Records per CPU-second", "CPU, s", "Wall, s", "Peak MB", "Table MB", "Spark's scan, s"}}
	for _, r := range all.of("tarn-upsert", "tarn-protobuf", "tarn-upsert-1core", "flink", "spark", "tarn-append", "tarn-append-1core", "connect") {
		t = append(t, []string{
			strings.Replace(r.Workload, "protobuf", "upsert", 1), names[r.Step], whole(r.perCPUSecond()),
			tenths(r.CPUSeconds), tenths(r.WallSeconds), whole(r.PeakMB), whole(r.TableMB), tenths(r.ScanSeconds),
		})
	}
	return t.String()
}

func (all results) floorTable() string {
	t := table{{"Workload", "Floor", "Fetch, CPU-s", "Write, CPU-s", "tarn ÷ floor"}}
	for _, r := range all.of("floor-upsert", "floor-append") {
		row := func(name string, fetch, write float64) []string {
			ratio := ""
			if tarn, ok := all["tarn-"+r.Workload]; ok {
				ratio = fmt.Sprintf("%.2f", tarn.CPUSeconds/(fetch+write))
			}
			return []string{r.Workload, name, tenths(fetch), tenths(write), ratio}
		}
		t = append(t, row("franz-go and arrow-go", r.Parts.Franz, r.Parts.Arrow), row("tarn's own fetcher and writer", r.Parts.Fetcher, r.Parts.Writer))
	}
	return t.String()
}

func (all results) latencyTable() string {
	t := table{{"Upserts a second", "Records", "Queries", "Produce to visible: p50, ms", "p99, ms", "Maximum, ms", "The broker's answer: p99, ms"}}
	for _, r := range all.of("tarn-latency", "tarn-latency-half") {
		t = append(t, []string{whole(r.Rate), whole(r.Measured), whole(r.Queries), tenths(r.P50Ms), tenths(r.P99Ms), tenths(r.MaxMs), tenths(r.AckP99Ms)})
	}
	return t.String()
}

// A table is a heading and rows. Without rows it prints nothing.
type table [][]string

func (t table) String() string {
	if len(t) == 1 {
		return ""
	}
	widths, rule := make([]int, len(t[0])), make([]string, len(t[0]))
	for _, row := range t {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
			rule[i] = strings.Repeat("-", widths[i])
		}
	}
	var out strings.Builder
	for _, row := range slices.Concat(t[:1], table{rule}, t[1:]) {
		for i, cell := range row {
			fmt.Fprintf(&out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
	}
	return out.String() + "\n"
}

func tenths(v float64) string { return fmt.Sprintf("%.1f", v) }

func whole(v float64) string {
	digits := fmt.Sprintf("%.0f", v)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
