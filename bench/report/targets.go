package main

import (
	"fmt"
	"strconv"
)

type bound string

const (
	atLeast bound = "at least"
	atMost  bound = "at most"
	under   bound = "under"
)

func (b bound) holds(figure, limit float64) bool {
	return b == atLeast && figure >= limit || b == atMost && figure <= limit || b == under && figure < limit
}

// A target bounds a figure that is made of the results of some steps, in their order.
type target struct {
	measure string
	steps   []string
	figure  func(r []result) float64
	bound   bound
	limit   float64
}

// lead is the first's rate over the best of the others'.
func lead(r []result) float64 {
	best := 0.0
	for _, other := range r[1:] {
		best = max(best, other.perCPUSecond())
	}
	return r[0].perCPUSecond() / best
}

func overFloor(r []result) float64 { return r[0].CPUSeconds / r[1].floor() }
func peakGB(r []result) float64    { return r[0].PeakMB / 1000 }
func scan(r []result) float64      { return r[0].ScanSeconds / min(r[1].ScanSeconds, r[2].ScanSeconds) }
func speedUp(r []result) float64   { return r[0].WallSeconds / r[1].WallSeconds }
func p99(r []result) float64       { return r[0].P99Ms }

var targets = []target{
	{"upsert: records per CPU-second ÷ the better of Flink's and Spark's", []string{"tarn-upsert", "flink", "spark"}, lead, atLeast, 5},
	{"append: records per CPU-second ÷ Kafka Connect's", []string{"tarn-append", "connect"}, lead, atLeast, 3},
	{"upsert: CPU ÷ the floor of franz-go and arrow-go", []string{"tarn-upsert", "floor-upsert"}, overFloor, atMost, 1.5},
	{"append: CPU ÷ the floor of franz-go and arrow-go", []string{"tarn-append", "floor-append"}, overFloor, atMost, 1.5},
	{"upsert: peak memory, GB", []string{"tarn-upsert"}, peakGB, atMost, 1},
	{"append: peak memory, GB", []string{"tarn-append"}, peakGB, atMost, 1},
	{"upsert: Spark's scan ÷ that of the best peer's table", []string{"tarn-upsert", "flink", "spark"}, scan, atMost, 1},
	{"upsert: wall time on one core ÷ on two", []string{"tarn-upsert-1core", "tarn-upsert"}, speedUp, atLeast, 1.6},
	{"append: wall time on one core ÷ on two", []string{"tarn-append-1core", "tarn-append"}, speedUp, atLeast, 1.6},
	{"produce to visible at half of the top upsert rate: p99, ms", []string{"tarn-latency-half"}, p99, under, 50},
	{"upsert: records per CPU-second from Protobuf ÷ from Avro", []string{"tarn-protobuf", "tarn-upsert"}, lead, atLeast, 0.8},
}

func (t target) judge(all results) (figure, verdict string) {
	found := all.of(t.steps...)
	if len(found) < len(t.steps) {
		return "", "not measured"
	}
	v := t.figure(found)
	if figure = fmt.Sprintf("%.2f", v); t.bound.holds(v, t.limit) {
		return figure, "met"
	}
	return figure, "missed"
}

func (all results) targetTable() string {
	rows := table{{"Measure", "Target", "Result", "Verdict"}}
	for _, t := range targets {
		figure, verdict := t.judge(all)
		rows = append(rows, []string{t.measure, string(t.bound) + " " + strconv.FormatFloat(t.limit, 'f', -1, 64), figure, verdict})
	}
	return rows.String()
}
