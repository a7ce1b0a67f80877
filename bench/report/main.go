// Report reads the results of run.sh, prints them and the targets as Markdown tables, and draws a chart.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
)

// A result is the JSON line of one step.
type result struct {
	Step        string  `json:"peer"`
	Workload    string  `json:"workload"`
	Correct     bool    `json:"correct"`
	Records     float64 `json:"records"`
	CPUSeconds  float64 `json:"cpu_s"`
	WallSeconds float64 `json:"wall_s"`
	PeakMB      float64 `json:"peak_rss_mb"`
	TableMB     float64 `json:"table_mb"`
	ScanSeconds float64 `json:"scan_s"`

	// Of a floor.
	Parts struct {
		Franz   float64 `json:"franz-go"`
		Arrow   float64 `json:"arrow-go"`
		Fetcher float64 `json:"tarn-fetcher"`
		Writer  float64 `json:"tarn-writer"`
	} `json:"parts_cpu_s"`

	// Of a latency run.
	Rate     float64 `json:"rate"`
	Measured float64 `json:"measured"`
	Queries  float64 `json:"queries"`
	P50Ms    float64 `json:"p50_ms"`
	P99Ms    float64 `json:"p99_ms"`
	AckP99Ms float64 `json:"ack_p99_ms"`
	MaxMs    float64 `json:"max_ms"`
}

func (r result) perCPUSecond() float64 { return r.Records / r.CPUSeconds }
func (r result) floor() float64        { return r.Parts.Franz + r.Parts.Arrow }

// results holds, by step, those that were correct.
type results map[string]result

func main() {
	log.SetFlags(0)
	chartFile := flag.String("chart", "performance.svg", "file to draw the chart in")
	flag.Parse()
	all := results{}
	for _, name := range flag.Args() {
		var r result
		text, err := os.ReadFile(name)
		if err == nil {
			err = json.Unmarshal(text, &r)
		}
		switch {
		case err != nil:
			log.Fatalf("read %s: %v", name, err)
		case r.Correct:
			all[r.Step] = r
		default:
			log.Printf("%s does not count: its result was wrong", r.Step)
		}
	}
	fmt.Print(all.throughputTable(), all.floorTable(), all.latencyTable(), all.targetTable())
	if err := os.WriteFile(*chartFile, []byte(all.chart()), 0o644); err != nil {
		log.Fatal(err)
	}
}
