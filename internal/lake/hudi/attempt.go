package hudi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// attempt is a writer's work towards the next commit. All its versions of a table share one, until anybody commits.
type attempt struct {
	// prefix starts the names of its staged files: the entry that it follows, and something random.
	prefix string
	staged atomic.Int64

	mu      sync.Mutex
	instant string
	// reused are the ended groups that a new file has taken up.
	reused map[group]bool
	// unoffered has the staged names of data files that no Commit has seen, by path.
	unoffered map[string]string
}

func newAttempt(after int64) *attempt {
	return &attempt{prefix: padded(after) + "-" + uuid.NewString(), reused: map[group]bool{}, unoffered: map[string]string{}}
}

// stagedName returns a name that is new, and its number within the attempt.
func (a *attempt) stagedName() (string, int64) {
	n := a.staged.Add(1) - 1
	return fmt.Sprint(a.prefix, ".", n), n
}

// attemptOf returns the prefix of a staged file's name.
func attemptOf(staged string) string {
	prefix, _, _ := strings.Cut(staged, ".")
	return prefix
}

// stage writes a small file that is to go to some paths.
func (t *table) stage(ctx context.Context, a *attempt, content []byte, paths ...string) (moves []move, _ error) {
	if len(paths) == 0 {
		return nil, nil
	}
	name, _ := a.stagedName()
	if err := store.WriteFile(ctx, t.files, t.at(stagedFolder, name), content); err != nil {
		return nil, t.stagingError(store.WriteError(t.at(stagedFolder, name), err))
	}
	for _, path := range paths {
		moves = append(moves, move{name, path})
	}
	return moves, nil
}

// stagingError explains a file that went while it was being written: a winner deletes what other attempts have staged.
func (t *table) stagingError(err error) error {
	if errors.Is(err, fs.ErrNotExist) && failure.ClassOf(err) == failure.Retriable {
		return failure.Retriablef("table %s: another writer may have committed first, and removed this one's files: %w", t.name, err)
	}
	return err
}

// instant returns that of the next commit, which is fixed when it is first asked for.
func (t *table) instant() string {
	a := t.attempt
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.instant == "" {
		a.instant = instantAfter(t.last.Latest, t.lake.Now())
	}
	return a.instant
}

// newGroup takes up an ended group if it can, whose empty file would otherwise stay for ever.
func (t *table) newGroup(partition string) group {
	a := t.attempt
	a.mu.Lock()
	defer a.mu.Unlock()
	at := slices.IndexFunc(t.groups, func(f *file) bool { return f.Rows == 0 && f.name().partition == partition && !a.reused[f.name().group] })
	if at < 0 {
		return group{partition, uuid.NewString() + "-0"}
	}
	a.reused[t.groups[at].name().group] = true
	return t.groups[at].name().group
}

// writeToken is random in the middle, so that two writers with one instant still give their files different names.
func writeToken(task int64) string { return fmt.Sprintf("%d-%d-0", task, rand.Int32()) }

func (a *attempt) wrote(m move) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unoffered[m.Path] = m.Staged
}

// withdraw returns the staged name of a data file, if no entry can name it. It does so once.
func (a *attempt) withdraw(path string) (staged string, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	staged, ok = a.unoffered[path]
	delete(a.unoffered, path)
	return staged, ok
}
