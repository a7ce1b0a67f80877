package hudi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
)

const (
	logVersion = 1
	// wholeEvery is how often an entry lists all files, and so the most entries that loading a table reads.
	wholeEvery = 16
)

// The kinds of entries.
const (
	kindCommit = "commit"
	kindClean  = "clean"
	kindDrop   = "drop"
)

// entry is a step in a table's log, and never changes. Its zero value comes before the first.
type entry struct {
	Number int64  `json:"number"`
	Kind   string `json:"kind"`
	// ID is random. Parent is that of the entry before, and Commit that of the last which was no clean.
	ID     string `json:"id"`
	Parent string `json:"parent"`
	Commit string `json:"commit"`
	// Latest is the highest instant so far.
	Latest string `json:"latest"`
	// Publish is what makes it visible. The last goes last.
	Publish []move `json:"publish"`

	// Base numbers the last entry that has Kept: all the files before it.
	Base    int64    `json:"base"`
	Kept    []*file  `json:"kept,omitempty"`
	Added   []*file  `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`

	Shape      shape  `json:"shape"`
	Ledger     string `json:"ledger"`
	Checkpoint string `json:"checkpoint,omitempty"`
	// History has the commits that can still be read, oldest first.
	History []snapshot `json:"history"`
	Expired bool       `json:"expired,omitempty"`
}

// move takes a staged file to its path in the table.
type move struct {
	Staged string `json:"staged"`
	Path   string `json:"path"`
}

// snapshot is a commit.
type snapshot struct {
	Number  int64  `json:"number"`
	Base    int64  `json:"base"`
	Instant string `json:"instant"`
	TimeMs  int64  `json:"time_ms"`
}

// exists reports whether there is a table after e.
func (e *entry) exists() bool { return len(e.History) > 0 }

func (e *entry) oldest() snapshot { return e.History[0] }

func (e *entry) newest() snapshot { return e.History[len(e.History)-1] }

// sealed is an entry as it is stored.
type sealed struct {
	Version int             `json:"version"`
	CRC32   uint32          `json:"crc32"`
	Entry   json.RawMessage `json:"entry"`
}

func (e *entry) encode() ([]byte, error) {
	text, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	return json.Marshal(sealed{logVersion, crc32.ChecksumIEEE(text), text})
}

func decodeEntry(text []byte) (*entry, error) {
	var s sealed
	switch err := json.Unmarshal(text, &s); {
	case s.Version > logVersion:
		return nil, failure.Fatalf("it has version %d, and this tarn knows %d; upgrade tarn", s.Version, logVersion)
	case err != nil:
		return nil, err
	case s.CRC32 != crc32.ChecksumIEEE(s.Entry):
		return nil, errors.New("its checksum is wrong")
	}
	e := new(entry)
	if err := json.Unmarshal(s.Entry, e); err != nil {
		return nil, err
	}
	_, timeErr := parseInstant(e.Latest)
	if dropped := e.Kind == kindDrop; timeErr != nil || e.Base < 1 || e.Base > e.Number || e.exists() == dropped || (len(e.Publish) == 0) != dropped ||
		slices.ContainsFunc(e.Publish, func(m move) bool { return !fs.ValidPath(m.Staged) || !fs.ValidPath(m.Path) }) ||
		slices.ContainsFunc(slices.Concat(e.Kept, e.Added), func(f *file) bool { return f == nil || !f.isNamedWell() }) {
		return nil, errors.New("its parts do not fit together")
	}
	return e, nil
}

const numberDigits = 20

func padded(number int64) string { return fmt.Sprintf("%0*d", numberDigits, number) }

// numberOf reads the number that starts the name of an entry or a staged file.
func numberOf(name string) (int64, bool) {
	number, err := strconv.ParseInt(name[:min(len(name), numberDigits)], 10, 64)
	return number, err == nil && len(name) > numberDigits
}

func entryPath(number int64) string { return logFolder + "/" + padded(number) + ".json" }

// head returns the highest number in the log, or 0. That entry is never deleted.
func (f folder) head(ctx context.Context) (head int64, _ error) {
	names, err := f.entries(ctx, logFolder)
	for _, name := range names {
		if number, ok := numberOf(name); ok && name == path.Base(entryPath(number)) {
			head = max(head, number)
		}
	}
	return head, err
}

// readEntry passes the cache by, since a table that is deleted by hand and made again repeats its numbers.
func (f folder) readEntry(ctx context.Context, number int64) (*entry, error) {
	location := f.at(entryPath(number))
	text, err := store.ReadFile(store.Direct(ctx), f.files, location)
	if err != nil {
		return nil, store.ReadError(location, err)
	}
	e, err := decodeEntry(text)
	if failure.IsClassified(err) {
		return nil, fmt.Errorf("table %s: its log entry %s: %w", f.name, store.Name(location), err)
	} else if err == nil && e.Number != number {
		err = errors.New("it has another number")
	}
	if err != nil {
		return nil, failure.Fatalf("table %s: its log entry %s is damaged (%w); restore it", f.name, store.Name(location), err)
	}
	return e, nil
}

// filesAt returns the files after an entry, in the order of their commits. It reads back no further than known, which had some.
func (f folder) filesAt(ctx context.Context, e, known *entry, had []*file) ([]*file, error) {
	steps := []*entry{e}
	for e.Base != e.Number && e.Parent != known.ID {
		parent, err := f.readEntry(ctx, e.Number-1)
		if err != nil {
			return nil, err
		}
		if parent.ID != e.Parent {
			return nil, failure.Fatalf("table %s: its log entry %s is not the one that the next follows; restore it", f.name, store.Name(f.at(entryPath(parent.Number))))
		}
		e, steps = parent, append(steps, parent)
	}
	if e.Base == e.Number {
		had = e.Kept
	}
	files, removed := slices.Clone(had), map[string]bool{}
	for _, step := range slices.Backward(steps) {
		files = append(files, step.Added...)
		for _, path := range step.Removed {
			removed[path] = true
		}
	}
	return slices.DeleteFunc(files, func(f *file) bool { return removed[f.Path] }), nil
}

// file is the newest file of a group. One without rows ends its group, until a new file takes that up.
type file struct {
	Path       string `json:"path"`
	Rows       int    `json:"rows"`
	SizeBytes  int64  `json:"size_bytes"`
	Statistics []byte `json:"statistics,omitempty"`
}

func (f *file) hidden() bool { return strings.HasPrefix(f.Path, hiddenFolder+"/") }

func (f *file) isNamedWell() bool {
	_, ok := parseName(f.Path)
	return ok && fs.ValidPath(f.Path)
}

func (f *file) name() baseName {
	name, _ := parseName(f.Path)
	return name
}

// group is a file group: the versions of one file.
type group struct{ partition, fileID string }

// baseName is a base file's path, taken apart.
type baseName struct {
	group
	token, instant string
}

func (n baseName) file() string { return n.fileID + "_" + n.token + "_" + n.instant + ".parquet" }

func (n baseName) path() string { return path.Join(n.partition, n.file()) }

func parseName(filePath string) (_ baseName, ok bool) {
	dir, name := path.Split(filePath)
	name, ok = strings.CutSuffix(name, ".parquet")
	parts := strings.Split(name, "_")
	if !ok || len(parts) != 3 || !isInstant(parts[2]) {
		return baseName{}, false
	}
	return baseName{group{strings.TrimSuffix(dir, "/"), parts[0]}, parts[1], parts[2]}, true
}
