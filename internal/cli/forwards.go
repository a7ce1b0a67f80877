package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/unit"
)

// forwardStatus adds a section about the groups, if there are any.
func (r *report) forwardStatus(groups []forward.Status, now time.Time) {
	if len(groups) == 0 {
		return
	}
	r.section("FORWARD", "STATE", "ACTIVE SINK", "SENT", "LAG", "SPOOL", "SPOOL AGE", "DEAD-LETTERED")
	for _, g := range groups {
		name, size, age := g.Pipeline+ingest.ForwardSuffix, "", ""
		if g.Spool != nil {
			if size = unit.Bytes(g.Spool.SizeBytes).Rounded(); !g.Spool.Oldest.IsZero() {
				age = roughly(now.Sub(g.Spool.Oldest))
			}
		}
		sent, lettered := grouped(g.Sent), grouped(g.DeadLettered)
		if g.State == ingest.ForwardOffline {
			sent, lettered = "", ""
		}
		r.row(name, string(g.State), g.Active, sent, countCell(g.Lag), size, age, lettered)
		r.noteWaits(name, g.Waits, now)
		if g.State == forward.Paused {
			r.notef("%s is paused until: tarn resume %s", name, name)
		}
		if g.Error != "" {
			r.notef("%s failed: %s", name, g.Error)
		}
		for _, s := range g.Sinks {
			if s.Error != "" {
				r.notef("Sink %s of %s has a penalty of %s, with %s to go: %s", s.Name, name,
					unit.Duration(s.PenaltySeconds*float64(time.Second)), roughly(s.BenchedUntil.Sub(now)), s.Error)
			}
		}
		r.noteLosses(&g)
	}
}

// forwardSummary adds what the groups did in this run, if there are any.
func (r *report) forwardSummary(groups []forward.Status) {
	if len(groups) == 0 {
		return
	}
	r.section("FORWARD", "STATE", "SENT", "SPOOLED", "DEAD-LETTERED", "LEFT IN SPOOL")
	for _, g := range groups {
		left := ""
		if g.Spool != nil {
			left = unit.Bytes(g.Spool.SizeBytes).Rounded()
		}
		r.row(g.Pipeline+ingest.ForwardSuffix, string(g.State), grouped(g.Sent), grouped(g.Spooled), grouped(g.DeadLettered), left)
		r.noteLosses(&g)
	}
}

func (r *report) noteLosses(g *forward.Status) {
	const shownGaps = 5
	name := g.Pipeline + ingest.ForwardSuffix
	hidden := max(len(g.Gaps)-shownGaps, 0)
	for _, gap := range g.Gaps[hidden:] {
		fate := "they were fetched again"
		if gap.Lost {
			fate = "they are LOST, since the source no longer had them"
		}
		r.notef("At %s the spool of %s lacked offsets %d-%d of topic %s partition %d; %s.",
			gap.Time.UTC().Format(time.RFC3339), name, gap.FirstOffset, gap.LastOffset, gap.Topic, gap.Partition, fate)
	}
	if hidden > 0 {
		r.notef("For %s of %s, run: tarn status --format json", counted(int64(hidden), "earlier gap"), name)
	}
	if g.DeadLettered > 0 {
		r.notef("To see why %s could not be forwarded, run: tarn errors list %s", counted(g.DeadLettered, "event"), name)
	}
}

func transforms(p config.Pipeline) bool {
	for _, override := range p.Overrides {
		if !override.Transform.IsZero() {
			return true
		}
	}
	return !p.Transform.IsZero()
}

// describeForward leaves addresses out, since one may hold a secret.
func describeForward(cfg config.Config, p config.Pipeline) string {
	var sinks []string
	for _, s := range p.Forward.Sinks {
		sinks = append(sinks, fmt.Sprintf("%s (%s, priority %d)", s.Called(), s.Kind(), s.Priority))
	}
	as, outage := "as raw bytes", "waits"
	if p.Forward.Format == config.JSON {
		as = "as JSON"
	} else if transforms(p) {
		as += ", which transform does not change,"
	}
	if dir := cfg.SpoolDir(p); dir != "" {
		outage = fmt.Sprintf("spools up to %s in %s", p.Forward.Spool.MaxSize, dir)
	}
	return fmt.Sprintf("Pipeline %s forwards %s %s by %s to %s. While every sink is down it %s.\n",
		p.Name, describeSource(p.Source), as, p.Forward.Balance, strings.Join(sinks, ", "), outage)
}
