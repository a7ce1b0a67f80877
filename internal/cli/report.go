package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/tarnstream/tarn/internal/fanout"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/unit"
)

const absentCell = "-"

// report is aligned columns, followed by notes.
type report struct {
	rows  [][]string
	notes []string
	empty string // Stands in for a heading without rows.
}

func (r *report) row(cells ...string) { r.rows = append(r.rows, cells) }

// section begins other columns, in place of those that have only a heading.
func (r *report) section(heading ...string) {
	if len(r.rows) == 1 {
		r.rows = nil
	} else {
		r.row() // A line without cells ends the alignment.
	}
	r.row(heading...)
}

func (r *report) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *report) print(w io.Writer) error {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, cells := range r.rows {
		for i, cell := range cells {
			cells[i] = cmp.Or(plainLine(cell), absentCell)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush()
	if len(r.rows) == 1 {
		out.Reset()
		out.WriteString(cmp.Or(r.empty, "There are no tables yet.") + "\n")
	}
	if len(r.notes) > 0 {
		out.WriteString("\n")
	}
	for _, note := range r.notes {
		out.WriteString(plainLine(note) + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// plainLine keeps names and causes, which come from the data, from steering the terminal.
func plainLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func printTables(w io.Writer, status fanout.Status, now time.Time) error {
	var r report
	r.row("TABLE", "TOPIC", "KEY", "COLUMNS", "ROWS", "FILES", "SIZE", "LAST COMMIT")
	for _, t := range withTables(status.Tables) {
		r.row(t.Table, t.Topic, strings.Join(t.Key, ","), strconv.Itoa(len(t.Columns)), grouped(t.Rows),
			strconv.Itoa(t.Files), unit.Bytes(t.SizeBytes).Rounded(), ago(t.LastCommit, now))
	}
	return r.print(w)
}

// withTables leaves out the topics that have no table.
func withTables(all []ingest.TableStatus) []ingest.TableStatus {
	tables := []ingest.TableStatus{}
	for _, t := range all {
		if t.State != ingest.Ignored {
			tables = append(tables, t)
		}
	}
	return tables
}

func printStatus(w io.Writer, status fanout.Status, now time.Time) error {
	var r report
	r.row("TABLE", "PIPELINE", "STATE", "ROWS", "HOT ROWS", "LAG", "DELAY", "DEAD LETTERS", "LAST COMMIT")
	var letters int64
	r.reloadStatus(status.Reloads, now)
	for _, p := range status.Pipelines {
		r.noteWaits("Pipeline "+p.Name, p.Waits, now)
		if p.Error != "" {
			r.notef("No longer looking for topics: %s", p.Error)
		}
	}
	for _, t := range status.Tables {
		name, behind, delay := cmp.Or(t.Table, t.Topic), "", ""
		if t.State != ingest.Offline && t.State != ingest.Ignored {
			behind, delay = countCell(t.Lag), roughly(time.Duration(t.DelaySeconds*float64(time.Second)))
		}
		r.row(name, t.Pipeline, string(t.State), grouped(t.Rows), grouped(t.HotRows), behind, delay, grouped(t.Outcomes.DeadLettered), ago(t.LastCommit, now))
		r.noteWaits("Table "+name, t.Waits, now)
		if t.State == ingest.Paused {
			r.notef("Table %s is paused until: tarn resume %s", name, name)
		}
		if t.Error != "" {
			r.notef("Table %s failed: %s", name, t.Error)
		}
		if t.Upkeep.Error != "" {
			r.notef("The upkeep of table %s is failing: %s", name, t.Upkeep.Error)
		}
		letters += t.Outcomes.DeadLettered
	}
	r.noteLetters(letters)
	r.shardStatus(status.Tables)
	r.forwardStatus(status.Forwards, now)
	r.memberStatus(status)
	return r.print(w)
}

func (r *report) noteLetters(open int64) {
	if open > 0 {
		r.notef("To see why %s could not be ingested, run: tarn errors list", counted(open, "record"))
	}
}

func (r *report) noteWaits(who string, waits []ingest.Wait, now time.Time) {
	for _, wait := range waits {
		r.notef("%s has waited %s (since %s) for %s: %s", who, roughly(now.Sub(wait.Since)), wait.Since.UTC().Format(time.RFC3339), wait.For, wait.Cause)
	}
}

var outcomeHeadings = []string{"APPLIED", "STALE", "FILTERED", "CONTROL", "DEAD-LETTERED", "ABSENT", "SKIPPED"}

func outcomeCells(o ingest.Outcomes) (cells []string) {
	for _, n := range []int64{o.Applied, o.Stale, o.Filtered, o.Control, o.DeadLettered, o.Absent, o.Skipped} {
		cells = append(cells, grouped(n))
	}
	return cells
}

func printSummary(w io.Writer, status ingest.Status, elapsed time.Duration) error {
	var r report
	var read, letters int64
	r.row(append([]string{"TABLE", "STATE", "READ", "ROWS"}, outcomeHeadings...)...)
	for _, t := range status.Tables {
		if t.State == ingest.Offline {
			continue
		}
		r.row(append([]string{cmp.Or(t.Table, t.Topic), string(t.State), grouped(t.ReadOffsets), grouped(t.Rows)}, outcomeCells(t.Outcomes)...)...)
		read, letters = read+t.ReadOffsets, letters+t.Outcomes.DeadLettered
	}
	if elapsed = elapsed.Round(10 * time.Millisecond); len(r.rows) > 1 || len(status.Forwards) == 0 {
		r.notef("Read %s in %s. Outcomes count from each table's beginning.", counted(read, "offset"), elapsed)
	} else {
		r.notef("The run took %s.", elapsed)
	}
	r.noteLetters(letters)
	r.forwardSummary(status.Forwards)
	return r.print(w)
}

func ago(then, now time.Time) string {
	if then.IsZero() {
		return "never"
	}
	return roughly(now.Sub(then)) + " ago"
}

func roughly(d time.Duration) string {
	d = max(d, 0)
	for _, precision := range []time.Duration{24 * time.Hour, time.Hour, time.Minute} {
		if d >= 2*precision {
			return unit.Duration(d.Truncate(precision)).String()
		}
	}
	return unit.Duration(d.Truncate(time.Second)).String()
}

// countCell leaves a negative count, which is an unknown one, blank.
func countCell(n int64) string {
	if n < 0 {
		return absentCell
	}
	return grouped(n)
}

// counted writes a count and its noun.
func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

// grouped writes a count with commas between the thousands.
func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
