package main

import (
	"fmt"
	"strings"
)

// The chart has a band for each workload, and in each a panel of bars for each measure.
const (
	chartWidth = 880
	margin     = 24
	rowHeight  = 28
	barHeight  = 18
)

// The background is opaque, because a page's theme need not be the one that the browser reports.
const chartStyle = `
text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.page { fill: #fff; stroke: #d1d9e0 } .rule { stroke: #d1d9e0 } .note { fill: #59636e }
.title { font-size: 15px } .title, text.tarn { font-weight: 600 }
rect.tarn { fill: #0b7a85 } rect.peer { fill: #a5aeb8 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117; stroke: #3d444d } .rule { stroke: #3d444d } .note { fill: #9ba5b0 }
  rect.tarn { fill: #3cc5d2 } rect.peer { fill: #5d6672 }
}
`

var bands = []struct {
	workload, about string
	steps           []string
}{
	{"upsert", "Debezium changes in Avro", []string{"tarn-upsert", "flink", "spark"}},
	{"append", "JSON events of 1.2 KB", []string{"tarn-append", "connect"}},
}

var panels = []struct {
	title, better string
	x, longestBar float64
	figure        func(result) float64
	format        func(float64) string
}{
	{"Records per CPU-second", "more", 132, 240, result.perCPUSecond, whole},
	{"Peak memory, MB", "less", 464, 130, func(r result) float64 { return r.PeakMB }, whole},
	{"Spark's scan, s", "less", 672, 140, func(r result) float64 { return r.ScanSeconds }, tenths},
}

func (all results) chart() string {
	var body, summary strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&body, format+"\n", args...) }
	y := margin + 10
	for _, p := range panels {
		draw(`<text class="title" x="%g" y="%d">%s</text>`, p.x, y, p.title)
		draw(`<text class="note" x="%g" y="%d">%s is better</text>`, p.x, y+18, p.better)
	}
	y += 32
	for _, band := range bands {
		found := all.of(band.steps...)
		if len(found) == 0 {
			continue
		}
		draw(`<path class="rule" d="M%d %d.5H%d"/>`, margin, y, chartWidth-margin)
		draw(`<text class="title" x="%d" y="%d">%s</text>`, margin, y+26, band.workload)
		draw(`<text class="note" x="%g" y="%d">%s %s</text>`, panels[0].x, y+26, whole(found[0].Records), band.about)
		y += 40
		for _, r := range found {
			class := "peer"
			if strings.HasPrefix(r.Step, "tarn") {
				class = "tarn"
			}
			fmt.Fprintf(&summary, " %s, %s: %s.", band.workload, names[r.Step], whole(r.perCPUSecond()))
			draw(`<text class="%s" x="%d" y="%d">%s</text>`, class, margin, y+14, names[r.Step])
			for _, p := range panels {
				largest := 0.0
				for _, other := range found {
					largest = max(largest, p.figure(other))
				}
				width := p.longestBar * p.figure(r) / largest
				draw(`<rect class="%s" x="%g" y="%d" width="%.1f" height="%d" rx="2"/>`, class, p.x, y, width, barHeight)
				draw(`<text class="%s" x="%.1f" y="%d">%s</text>`, class, p.x+width+6, y+14, p.format(p.figure(r)))
			}
			y += rowHeight
		}
		y += 8
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>tarn beside its peers</title>
<desc>Records per CPU-second.%[5]s</desc>
<style>%[6]s</style>
<rect class="page" x="0.5" y="0.5" width="%[3]d" height="%[4]d" rx="8"/>
%[7]s</svg>
`, chartWidth, y+4, chartWidth-1, y+3, &summary, chartStyle, &body)
}
