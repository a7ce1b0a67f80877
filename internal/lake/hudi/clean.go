package hudi

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// publishLag allows for the time between the stamping of a commit and its publication.
const publishLag = time.Minute

// spentSince returns a time by which the oldest snapshot had replaced all before it. It is
// not that of the clean, or a process that ends before the grace does would never delete a file.
func (t *table) spentSince() time.Time {
	since := time.UnixMilli(t.last.oldest().TimeMs).Add(publishLag)
	if history := t.last.History; len(history) > 1 { // The next is stamped only once this is published, however late.
		since = time.UnixMilli(history[1].TimeMs + 1)
	}
	if now := t.lake.Now(); now.Before(since) {
		return now
	}
	return since
}

// expired returns what only the snapshots from one on, and before the oldest that is left, needed.
func (t *table) expired(ctx context.Context, from snapshot) (lake.Garbage, error) {
	garbage, oldest := lake.Garbage{Since: t.spentSince()}, t.last.oldest()
	for number := from.Number + 1; number <= oldest.Number; number++ {
		e, err := t.readEntry(ctx, number)
		if err != nil {
			return lake.Garbage{}, err
		}
		for _, path := range e.Removed {
			garbage.Locations = append(garbage.Locations, t.at(path))
		}
	}
	for number := from.Base; number < oldest.Base; number++ {
		garbage.Locations = append(garbage.Locations, t.at(entryPath(number)))
	}
	names, err := t.entries(ctx, timelineFolder)
	for _, name := range names {
		if instant, _, ok := splitInstant(name); ok && from.Instant <= instant && instant < oldest.Instant {
			garbage.Locations = append(garbage.Locations, t.at(timelineFolder, name))
		}
	}
	return garbage, err
}

// isSpent reports whether a path can be of a file that t has no use for. A data file must also be none of the oldest snapshot's.
func (t *table) isSpent(at string) bool {
	if !t.last.exists() {
		return false
	}
	oldest, name := t.last.oldest(), path.Base(at)
	number, isNumbered := numberOf(name)
	switch path.Dir(at) {
	case stagedFolder:
		return isNumbered && number < t.last.newest().Number
	case logFolder:
		return isNumbered && (number < oldest.Base || number <= t.last.Number && strings.HasSuffix(name, store.ScratchSuffix))
	case timelineFolder:
		instant, _, ok := splitInstant(name)
		return ok && instant < oldest.Instant || strings.HasPrefix(at, propertiesPath+".") && strings.HasSuffix(name, store.ScratchSuffix)
	}
	data, ok := parseName(at)
	return ok && data.instant < oldest.Instant
}

// Orphans implements lake.History. It lists before it loads. No other table has files in this one's folder.
func (t *table) Orphans(ctx context.Context, before time.Time, _ ...string) (lake.Garbage, error) {
	var suspects []string
	for object, err := range t.files.List(ctx, t.home) {
		if err != nil {
			return lake.Garbage{}, store.ReadError(t.home, err)
		}
		if at, inside := t.pathOf(object.Location); inside && !object.Modified.IsZero() && object.Modified.Before(before) {
			suspects = append(suspects, at)
		}
	}
	now, err := t.reload(ctx)
	if err != nil || !now.last.exists() {
		return lake.Garbage{}, err
	}
	oldest, err := now.past(ctx, now.last.oldest())
	if err != nil {
		return lake.Garbage{}, err
	}
	garbage, needed := lake.Garbage{Since: now.spentSince()}, oldest.paths()
	for _, at := range suspects {
		if now.isSpent(at) && !needed[at] {
			garbage.Locations = append(garbage.Locations, t.at(at))
		}
	}
	return garbage, nil
}

func (t *table) paths() map[string]bool {
	paths := make(map[string]bool, len(t.groups))
	for _, f := range t.groups {
		paths[f.Path] = true
	}
	return paths
}

// Discard implements lake.History. It spares what t needs, whoever asks.
func (t *table) Discard(ctx context.Context, locations []string) error {
	var paths []string
	var archived string
	needed := t.paths()
	for _, location := range locations {
		at, inside := t.pathOf(location)
		if !inside || needed[at] || t.attempt == nil {
			continue
		}
		instant, _, isInstant := splitInstant(path.Base(at))
		switch staged, unoffered := t.attempt.withdraw(at); {
		case unoffered:
			paths = append(paths, stagedFolder+"/"+staged)
		case !t.isSpent(at):
		case isInstant && path.Dir(at) == timelineFolder:
			archived = max(archived, instant)
		default:
			paths = append(paths, at)
		}
	}
	err := inParallel(ctx, len(paths), func(ctx context.Context, i int) error { return remove(ctx, t.files, t.at(paths[i])) })
	if err != nil || archived == "" {
		return err
	}
	return t.archive(ctx, instantAfter(archived, time.Time{}))
}
