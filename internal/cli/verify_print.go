package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/api"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/verify"
)

// printVerdict writes, for each table, its ledger, its differences and what they come to.
func printVerdict(w io.Writer, verdict *api.Verdict) error {
	var blocks []string
	for _, v := range verdict.Tables {
		if v.Error != "" || len(v.Partitions) == 0 && v.OK {
			blocks = append(blocks, plainLine(v.Table+": "+verdictLine(v))+"\n")
			continue
		}
		blocks = append(blocks, plainLine(fmt.Sprintf("Table %s, from topic %s, as committed at %s", v.Table, v.Topic, v.CommittedAt.UTC().Format(time.RFC3339)))+"\n")
		for _, r := range []report{ledgerReport(v), differenceReport(v)} {
			if len(r.rows) > 1 {
				var block strings.Builder
				_ = r.print(&block) // A Builder does not fail.
				blocks = append(blocks, block.String())
			}
		}
		var notes strings.Builder
		for _, note := range append(verifyNotes(v), v.Table+": "+verdictLine(v)) {
			notes.WriteString(plainLine(note) + "\n")
		}
		blocks = append(blocks, notes.String())
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

func ledgerReport(v *verify.Report) (r report) {
	row := func(partition, start, next string, o commit.Outcomes) {
		r.row(partition, start, next, grouped(o.Applied), grouped(o.Stale), grouped(o.Filtered), grouped(o.Control),
			grouped(o.DeadLettered), grouped(o.Absent), grouped(o.Skipped))
	}
	r.row("PARTITION", "START", "NEXT", "APPLIED", "STALE", "FILTERED", "CONTROL", "DEAD-LETTERED", "ABSENT", "SKIPPED")
	for _, p := range v.Partitions {
		row(strconv.Itoa(int(p.Partition)), strconv.FormatInt(p.StartOffset, 10), strconv.FormatInt(p.NextOffset, 10), p.Outcomes)
	}
	if len(v.Partitions) > 1 {
		row("all", "", "", v.Outcomes)
	}
	return r
}

func differenceReport(v *verify.Report) (r report) {
	place := func(p *verify.Place) string {
		if p == nil || p.Partition < 0 {
			return ""
		}
		return p.String()
	}
	r.row("DIFFERENCE", "KEY", "SOURCE AT", "ROW FROM", "DETAIL")
	for _, d := range v.Differences {
		if d.Kind == verify.Altered {
			d.Detail = fmt.Sprintf("%s is %s, and should be %s", d.Column, d.Found, d.Expected)
		}
		r.row(string(d.Kind), d.Key, place(d.Source), place(d.Row), d.Detail)
	}
	return r
}

var gapReasons = map[verify.GapReason]string{
	verify.AgedOut:    "the broker no longer holds",
	verify.Compacted:  "the broker no longer holds, or has aborted,",
	verify.Skipped:    "an operator skipped",
	verify.Rewound:    "a reset moved back over",
	verify.Replaced:   "the topic was deleted, recreated or truncated, and no longer holds",
	verify.Unnumbered: "no row was compared with the source, which is not Kafka and cannot give again",
}

func verifyNotes(v *verify.Report) (notes []string) {
	if more := v.Totals.Sum() - int64(len(v.Differences)); more > 0 {
		notes = append(notes, fmt.Sprintf("Differences not shown: %s; --max-differences shows more.", grouped(more)))
	}
	for _, p := range v.Partitions {
		if p.Earlier > 0 {
			notes = append(notes, fmt.Sprintf("Partition %d: %s of the outcomes are from before a reset.", p.Partition, grouped(p.Earlier)))
		}
	}
	for _, g := range v.Gaps {
		some := ""
		if g.Count <= g.LastOffset-g.FirstOffset {
			some = grouped(g.Count) + " of the "
		}
		notes = append(notes, fmt.Sprintf("Partition %d: %s %soffsets %d-%d.", g.Partition, cmp.Or(gapReasons[g.Reason], string(g.Reason)), some, g.FirstOffset, g.LastOffset))
	}
	if !v.ReplacedUntil.IsZero() {
		notes = append(notes, fmt.Sprintf("Rows stamped up to %s may come from a log that has been replaced.", v.ReplacedUntil.UTC().Format(time.RFC3339)))
	}
	if v.OpenLetters > 0 {
		notes = append(notes, fmt.Sprintf("Open dead letters, which the table lacks: %s; see tarn errors list.", grouped(v.OpenLetters)))
	}
	for _, problem := range v.Problems {
		notes = append(notes, "Problem: "+problem+".")
	}
	return notes
}

func verdictLine(v *verify.Report) string {
	switch {
	case v.Error != "":
		return "NOT VERIFIED: " + v.Error
	case v.OK && len(v.Partitions) == 0:
		return "OK. Nothing is committed yet."
	}
	line := fmt.Sprintf("OK. %s of %s rows verified", grouped(v.Verified), grouped(v.Rows))
	if !v.OK {
		line = "DIFFERS" + strings.TrimPrefix(line, "OK")
	}
	for _, count := range []struct {
		n    int64
		what verify.Kind
	}{
		{v.Unverifiable, "unverifiable"}, {v.Totals.Missing, verify.Missing}, {v.Totals.Unexpected, verify.Unexpected},
		{v.Totals.Duplicate, verify.Duplicate}, {v.Totals.Altered, verify.Altered}, {v.Totals.Undecodable, verify.Undecodable},
	} {
		if count.n > 0 {
			line += fmt.Sprintf(", %s %s", grouped(count.n), count.what)
		}
	}
	return line + "."
}
