package main

import (
	"encoding/xml"
	"slices"
	"testing"
)

func TestTargetsAreJudgedAgainstTheBestPeerAndOnlyWhenMeasured(t *testing.T) {
	floor := result{}
	floor.Parts.Franz, floor.Parts.Arrow = 8, 4
	all := results{
		"tarn-upsert":       {Step: "tarn-upsert", Records: 1000, CPUSeconds: 18, WallSeconds: 10, PeakMB: 1001, ScanSeconds: 5},
		"tarn-upsert-1core": {WallSeconds: 17},
		"tarn-protobuf":     {Records: 1000, CPUSeconds: 24},
		"tarn-latency-half": {P99Ms: 50},
		"floor-upsert":      floor,
		"flink":             {Step: "flink", Records: 1000, CPUSeconds: 81, ScanSeconds: 30},
		"spark":             {Step: "spark", Records: 1000, CPUSeconds: 200, ScanSeconds: 4},
	}
	var got []string
	for _, target := range targets {
		figure, verdict := target.judge(all)
		got = append(got, figure+" "+verdict)
	}
	const none = " not measured"
	want := []string{"4.50 missed", none, "1.50 met", none, "1.00 missed", none, "1.25 missed", "1.70 met", none, "50.00 missed", "0.75 missed"}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}

	var svg struct {
		Rects []struct{} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(all.chart()), &svg); err != nil || len(svg.Rects) != 1+3*len(panels) {
		t.Errorf("the chart has %d rectangles, not a page and three ingesters' bars: %v", len(svg.Rects), err)
	}
}
