package hudi

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// callsAtOnce keeps an object store's latency from being paid for each file in turn.
const callsAtOnce = 8

func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	calls, callCtx := errgroup.WithContext(ctx)
	calls.SetLimit(callsAtOnce)
	for i := 0; i < n && callCtx.Err() == nil; i++ {
		calls.Go(func() error { return do(callCtx, i) })
	}
	if err := calls.Wait(); err != nil || ctx.Err() == nil {
		return err
	}
	return failure.Retriablef("store: %w", ctx.Err())
}

func (f folder) overtaken() error {
	return failure.Retriablef("commit to table %s: another commit came first", f.name)
}

// current returns the table as it is now, ready for the next entry, unless anybody has committed since t.
func (t *table) current(ctx context.Context) (*table, error) {
	now, err := t.reload(ctx)
	if err == nil && now.pending != nil {
		if err = now.finish(ctx, now.pending); err == nil {
			now, err = now.reload(ctx)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case now.attempt != t.attempt || now.pending != nil:
		return nil, t.overtaken()
	case now.last.Number == 0:
		if err := now.checkVacant(ctx); err != nil {
			return nil, err
		}
	}
	return now, now.checkFence(ctx)
}

// checkFence claims a file that is there, to see that the store refuses. On a disk that also
// syncs the timeline, which a writer that died may have left visible but not durable.
func (t *table) checkFence(ctx context.Context) error {
	location, content := t.at(propertiesPath), properties(t.name, &t.last.Shape)
	if !t.last.exists() {
		name, _ := t.attempt.stagedName()
		location = t.at(stagedFolder, name)
	}
	err := t.files.Claim(ctx, location, content)
	if err == nil {
		err = t.files.Claim(ctx, location, content)
	}
	switch {
	case err == nil:
		// Another commit may have deleted the file between the two claims.
		if head, err := t.head(ctx); err != nil || head != t.last.Number {
			return cmp.Or(err, t.overtaken())
		}
		return failure.Fatalf("table %s: its store ignores conditional writes (If-None-Match), without which two writers would spoil it; upgrade the store, or use table.format iceberg", t.name)
	case errors.Is(err, fs.ErrExist):
		return nil
	}
	return t.stagingError(store.WriteError(location, err))
}

// claim puts an entry in the log, unless its number is taken.
func (f folder) claim(ctx context.Context, e *entry) (taken bool, _ error) {
	text, err := e.encode()
	if err != nil {
		return false, err
	}
	location := f.at(entryPath(e.Number))
	if err = f.files.Claim(ctx, location, text); err != nil && !errors.Is(err, fs.ErrExist) {
		return false, store.WriteError(location, err)
	}
	return err != nil, nil
}

// append makes an entry the next, and publishes it.
func (f folder) append(ctx context.Context, e *entry) error {
	taken, err := f.claim(ctx, e)
	if err != nil {
		return err
	}
	// A number that has been cleaned away can be claimed again, but is not the highest.
	if head, err := f.head(ctx); err != nil || head != e.Number {
		return cmp.Or(err, f.overtaken())
	}
	if taken {
		if winner, err := f.readEntry(ctx, e.Number); err != nil || winner.ID != e.ID {
			return cmp.Or(err, f.overtaken())
		}
	}
	return f.publish(ctx, e)
}

// finish publishes an entry that was found in the log. Claiming it again makes sure that it is durable.
func (f folder) finish(ctx context.Context, e *entry) error {
	if _, err := f.claim(ctx, e); err != nil {
		return err
	}
	return f.publish(ctx, e)
}

// publish carries out an entry of the log. Any number of processes may, at any time: once it is done the staged files
// are deleted, and one that comes late finds nothing to copy.
func (f folder) publish(ctx context.Context, e *entry) error {
	if e.Kind == kindDrop || e.Number > 1 && e.oldest().Number == e.Number && !e.Expired {
		if err := f.erase(ctx, e); err != nil || e.Kind == kindDrop {
			return err
		}
	}
	last := len(e.Publish) - 1
	own, dead, err := f.staged(ctx, e)
	if err == nil {
		err = f.unstage(ctx, dead)
	}
	if err == nil {
		err = inParallel(ctx, last, func(ctx context.Context, i int) error { return f.move(ctx, e.Publish[i]) })
	}
	if err == nil {
		err = f.move(ctx, e.Publish[last])
	}
	if errors.Is(err, fs.ErrNotExist) {
		return f.explainLoss(ctx, e)
	} else if err == nil {
		_ = f.unstage(ctx, own) // What is left goes with the next commit.
	}
	return err
}

func (f folder) move(ctx context.Context, m move) error {
	if err := f.files.Publish(ctx, f.at(stagedFolder, m.Staged), f.at(m.Path)); err != nil {
		return store.WriteError(f.at(m.Path), err)
	}
	return nil
}

// explainLoss returns nil if a staged file is gone because somebody else has published its entry.
func (f folder) explainLoss(ctx context.Context, e *entry) error {
	seen, err := f.look(ctx)
	if err != nil || seen.head != e.Number || seen.shows(e) {
		return err
	}
	return failure.Fatalf("table %s lacks %s, and the files to make it from, as if another program had rolled it back; restore it, or build the table again under another table.name",
		f.name, store.Name(f.at(e.Publish[len(e.Publish)-1].Path)))
}

// staged lists the files of an entry's own attempt, and those of attempts that it has put an end to.
func (f folder) staged(ctx context.Context, e *entry) (own, dead []string, _ error) {
	names, err := f.entries(ctx, stagedFolder)
	for _, name := range names {
		if attemptOf(name) == attemptOf(e.Publish[0].Staged) {
			own = append(own, name)
		} else if after, ok := numberOf(name); ok && after < e.newest().Number {
			dead = append(dead, name)
		}
	}
	return own, dead, err
}

func (f folder) unstage(ctx context.Context, names []string) error {
	return inParallel(ctx, len(names), func(ctx context.Context, i int) error { return remove(ctx, f.files, f.at(stagedFolder, names[i])) })
}

// erase deletes a dropped table, after the entry that drops it and again before the one that makes it anew.
func (f folder) erase(ctx context.Context, e *entry) error {
	var paths []string
	for object, err := range f.files.List(ctx, f.home) {
		if err != nil {
			return store.ReadError(f.home, err)
		}
		at, _ := f.pathOf(object.Location)
		_, isData := parseName(at)
		number, isNumbered := numberOf(path.Base(at))
		old := isData || path.Base(at) == partitionFile || at == propertiesPath ||
			isNumbered && number < e.Number-1 && (path.Dir(at) == logFolder || path.Dir(at) == stagedFolder)
		if old && !slices.ContainsFunc(e.Publish, func(m move) bool { return m.Path == at }) {
			paths = append(paths, at)
		}
	}
	// What was listed is old only if nothing has followed.
	if head, err := f.head(ctx); err != nil || head != e.Number {
		return err
	}
	before := instantAfter(e.Latest, time.Time{})
	if e.exists() {
		before = e.oldest().Instant
	}
	if err := f.archive(ctx, before); err != nil {
		return err
	}
	return inParallel(ctx, len(paths), func(ctx context.Context, i int) error { return remove(ctx, f.files, f.at(paths[i])) })
}
