package ingest

import (
	"context"
	"fmt"
	"strings"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/source"
)

// checkGaps returns an error that names the offsets which keep a log from continuing a ledger, and the command that resumes.
func (t *tableRun) checkGaps(ledger *commit.Ledger, log logState) error {
	if log.recreated {
		var read []string
		for i, p := range ledger.Partitions {
			if t.owns(i) {
				read = append(read, fmt.Sprintf("%d:%d", i, p.Next))
			}
		}
		return failure.Fatalf("topic %s was deleted and created again, so whatever the old one held from the offsets %s on is lost. To keep the rows and read the new topic, run: %s",
			t.topic, strings.Join(read, ","), t.resetCommand("earliest"))
	}
	var gaps, targets []string
	for i, p := range ledger.Partitions {
		if !t.owns(i) {
			continue
		}
		agreed, start := log.agreed[i], log.ranges[i].Start
		if agreed < p.Next {
			gaps = append(gaps, fmt.Sprintf("partition %d: offsets %d-%d were read, but the log has since been truncated and lost them", i, agreed, p.Next-1))
		}
		if agreed < start {
			gaps = append(gaps, fmt.Sprintf("partition %d: offsets %d-%d were removed from the log before they were read", i, agreed, start-1))
		}
		if agreed < p.Next || agreed < start {
			targets = append(targets, fmt.Sprintf("%d:%d", i, max(agreed, start)))
		}
	}
	if gaps == nil {
		return nil
	}
	return failure.Fatalf("topic %s %s. To accept that and go on, run: %s", t.topic, strings.Join(gaps, "; "), t.resetCommand(strings.Join(targets, ",")))
}

func (t *tableRun) resetCommand(to string) string {
	if t.replaces != nil {
		return "tarn reingest " + t.replaces.name + " --restart"
	}
	return fmt.Sprintf("tarn offsets reset %s --to %s", t.name, to)
}

// explainGone names what a partition has lost, if the source can still say.
func (t *tableRun) explainGone(ctx context.Context, w *writer, gone error) error {
	if t.pulled != nil {
		return fmt.Errorf("%w. To accept that and go on, run: %s", gone, t.resetCommand("earliest"))
	}
	t.relist(ctx)
	if log, err := t.survey(ctx, w); err == nil {
		if err := t.checkGaps(&w.ledger, log); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w. Once the topic is there again, run: %s", gone, t.resetCommand("earliest"))
}

// relist brings the topic's id up to date at once, if the source answers.
func (t *tableRun) relist(ctx context.Context) {
	topics, _ := t.pipeline.source.Topics(ctx)
	for _, topic := range topics {
		if topic.Name == t.topic {
			t.notice(topic)
		}
	}
}

// firstHole returns the first offsets of a chunk that compaction has removed, if it has removed any.
func firstHole(from int64, chunk source.Chunk) (hole source.Range, found bool) {
	if chunk.NextOffset-from == int64(len(chunk.Messages)+len(chunk.Markers))+chunk.Aborted {
		return hole, false
	}
	for messages, markers := chunk.Messages, chunk.Markers; ; from++ {
		next := chunk.NextOffset
		if len(messages) > 0 {
			next = messages[0].Offset
		}
		if len(markers) > 0 && markers[0] < next {
			next, markers = markers[0], markers[1:]
		} else if len(messages) > 0 {
			messages = messages[1:]
		}
		if next > from || from >= chunk.NextOffset {
			return source.Range{Start: from, End: next}, next > from
		}
	}
}
