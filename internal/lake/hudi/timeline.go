package hudi

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// What follows the instant in the names of the timeline's files.
const (
	requestedSuffix = ".commit.requested"
	inflightSuffix  = ".inflight"
	commitSuffix    = ".commit"
	cleanSuffix     = ".clean"
)

const (
	instantLayout = "20060102150405.000"
	instantDigits = len(instantLayout) - 1
)

func isInstant(text string) bool {
	return len(text) == instantDigits && strings.Trim(text, "0123456789") == ""
}

func parseInstant(instant string) (time.Time, error) {
	if !isInstant(instant) {
		return time.Time{}, fmt.Errorf("%q is no instant", instant)
	}
	return time.Parse(instantLayout, instant[:instantDigits-3]+"."+instant[instantDigits-3:])
}

// instantAfter returns now, or the first instant after latest if that is later.
func instantAfter(latest string, now time.Time) string {
	if last, err := parseInstant(latest); err == nil && now.Before(last.Add(time.Millisecond)) {
		now = last.Add(time.Millisecond)
	}
	return strings.Replace(now.UTC().Format(instantLayout), ".", "", 1)
}

// splitInstant takes apart the name of a file in the timeline. Older Hudi has shorter instants.
func splitInstant(name string) (instant, suffix string, ok bool) {
	suffix = strings.TrimLeft(name, "0123456789")
	instant = name[:len(name)-len(suffix)]
	return instant, suffix, len(instant) >= instantDigits-3 && !strings.HasSuffix(name, "/")
}

// sight is a table's timeline, and the head of its log a moment later. So each instant of tarn's has its entry.
type sight struct {
	timeline []string
	head     int64
}

func (f folder) look(ctx context.Context) (s sight, err error) {
	if s.timeline, err = f.entries(ctx, timelineFolder); len(s.timeline) > 0 && err == nil {
		s.head, err = f.head(ctx)
	}
	return s, err
}

// shows reports whether an entry had been published.
func (s sight) shows(e *entry) bool {
	return len(e.Publish) == 0 || slices.Contains(s.timeline, path.Base(e.Publish[len(e.Publish)-1].Path))
}

// checkOwn refuses a timeline that has anything but what the log, up to head, has put there.
func (f folder) checkOwn(s sight, head *entry) error {
	for _, name := range s.timeline {
		instant, suffix, ok := splitInstant(name)
		// Hudi 1 moves the timeline to that folder when it upgrades a table.
		if name != "timeline/" && (!ok || head.made(instant, suffix)) {
			continue
		}
		found := store.Name(f.at(timelineFolder, name))
		if !head.exists() {
			return failure.Fatalf("table %s is a Hudi table that %w (it has %s), and tarn cannot continue it; choose another table.name, and point its readers there once that has caught up", f.name, lake.ErrNotTarns, found)
		}
		return failure.Fatalf("table %s was changed by another Hudi writer (it has %s), and tarn must be its only one; stop that writer and its table services, then build the table again under another table.name", f.name, found)
	}
	return nil
}

// made reports whether a file of the timeline can be from e or an earlier entry.
func (e *entry) made(instant, suffix string) bool {
	switch {
	case instant > e.Latest || !slices.Contains([]string{requestedSuffix, inflightSuffix, commitSuffix, cleanSuffix}, suffix):
		return false
	case suffix == cleanSuffix || !e.exists() || e.oldest().Number > 1 && instant < e.oldest().Instant:
		return true
	}
	_, found := slices.BinarySearchFunc(e.History, instant, func(s snapshot, instant string) int { return cmp.Compare(s.Instant, instant) })
	return found
}

// archive deletes the timeline before an instant. It goes oldest first and leaves no commit looking unfinished,
// because readers take a file for committed only if its instant is on the timeline or before all of it.
func (f folder) archive(ctx context.Context, before string) error {
	names, err := f.entries(ctx, timelineFolder)
	if err != nil {
		return err
	}
	// As text, a commit would come before its request.
	rank := strings.NewReplacer(requestedSuffix, ".1", inflightSuffix, ".2")
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(rank.Replace(a), rank.Replace(b)) })
	for _, name := range names {
		if instant, _, ok := splitInstant(name); ok && instant < before {
			if err := remove(ctx, f.files, f.at(timelineFolder, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
