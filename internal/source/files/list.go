package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"

	"github.com/tarnstream/tarn/internal/failure"
)

// file is a match, as a listing shows it.
type file struct {
	path     string // Absolute, or a location.
	modified time.Time
	// changed is, on disk, the last change of any kind. A program that copies may have set modified back.
	changed time.Time
	stamp   uint32
}

func (f file) id() uint64 { return xxh3.HashString(f.path) }

// listing is all that matches. One that fails in part is not used at all.
type listing struct {
	files map[uint64]file
	// barren has the paths that matched nothing, as a folder does that is not mounted.
	barren []string
}

// Unmatched returns those of the paths that match no file.
func (s *Stream) Unmatched(ctx context.Context) ([]string, error) {
	found, err := s.list(ctx)
	if errors.Is(err, errNoFolder) {
		return s.settings.paths(), nil
	}
	return found.barren, err
}

var errNoFolder = errors.New("its folder does not exist")

func (s *Stream) list(ctx context.Context) (listing, error) {
	found, reached := listing{files: map[uint64]file{}}, false
	for _, glob := range s.settings.paths() {
		matched := false
		add := func(f file) { found.files[f.id()], matched = f, true }
		if InStore(glob) {
			if err := s.listStore(ctx, glob, add); err != nil {
				return listing{}, err
			}
			reached = true
		} else {
			w := walker{dataDir: s.dataDir, add: add}
			if err := w.start(ctx, onDisk(glob)); err != nil {
				return listing{}, err
			}
			reached = reached || w.reached
		}
		if !matched {
			found.barren = append(found.barren, glob)
		}
	}
	if !reached {
		return listing{}, failure.Retriablef("list %s: %w; create or mount it, or correct the path", s.settings.Paths[0], errNoFolder)
	}
	return found, nil
}

func (s *Stream) listStore(ctx context.Context, glob string, add func(file)) error {
	root, keys := splitRoot(glob)
	fixed := keys
	if at := strings.IndexAny(keys, metaCharacters); at >= 0 {
		fixed = keys[:at]
	}
	for o, err := range s.inbox.List(ctx, root+fixed) {
		if err != nil {
			return err
		}
		if MatchKey(keys, o.Location[len(root):]) {
			add(file{path: o.Location, modified: o.Modified, stamp: uint32(xxh3.Hash(fmt.Append(nil, o.SizeBytes, o.Modified.UnixNano(), o.MD5)))})
		}
	}
	return nil
}

// stampOf has the time of the last change of any kind, which a copy that keeps times cannot set back.
func stampOf(info *unix.Stat_t) uint32 {
	return uint32(xxh3.Hash(fmt.Append(nil, info.Size, info.Mtim.Nano(), info.Ctim.Nano())))
}

// Inside reports whether a path that exists is a folder, or is in it, by way of any links.
func Inside(path, folder string) bool {
	want, err := os.Stat(folder)
	if err != nil {
		return false
	}
	if path, err = filepath.Abs(path); err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	for ; err == nil && path != "/"; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, want) {
			return true
		}
	}
	return false
}

// walker finds one glob's files on disk.
type walker struct {
	dataDir string
	add     func(file)
	// reached says that the folder exists in which the glob begins.
	reached bool
}

// start goes down the part of the glob that is a real path, even if it looks like a glob: a shell may have expanded it.
func (w *walker) start(ctx context.Context, glob string) error {
	whole, err := filepath.Abs(glob)
	if err != nil {
		return diskError("list", glob, err)
	}
	base, parts := "/", splitGlob(whole[1:])
	for ; len(parts) > 0; parts = parts[1:] {
		next := filepath.Join(base, parts[0])
		if _, err := os.Stat(next); absent(err) || err != nil && hasMeta(parts[0]) {
			break
		} else if err != nil {
			return diskError("list", next, err)
		}
		base = next
	}
	if Inside(base, w.dataDir) {
		return failure.Fatalf("%s is in tarn's data directory, %s, which is never read; move the files, or choose another data directory", glob, w.dataDir)
	}
	w.reached = len(parts) <= 1 || hasMeta(parts[0])
	if info, err := os.Stat(base); err == nil && info.IsDir() && len(parts) == 0 {
		parts = everything
	}
	return w.walk(ctx, base, parts)
}

func (w *walker) walk(ctx context.Context, path string, parts []string) error {
	if len(parts) == 0 {
		return w.visit(path)
	}
	if !hasMeta(parts[0]) {
		return w.walk(ctx, filepath.Join(path, parts[0]), parts[1:])
	}
	if Inside(path, w.dataDir) {
		return nil
	}
	entries, err := os.ReadDir(path)
	if absent(err) {
		return nil
	} else if err = errors.Join(err, ctx.Err()); err != nil {
		return diskError("list", path, err)
	}
	deep := parts[0] == "**"
	if deep {
		err = w.walk(ctx, path, parts[1:])
	}
	for _, e := range entries {
		switch next := filepath.Join(path, e.Name()); {
		case err != nil:
			return err
		case deep && e.IsDir() && !Temporary(e.Name()): // It follows no link, which could lead in a circle.
			err = w.walk(ctx, next, parts)
		case deep || !matchPart(parts[0], e.Name()) || !e.Type().IsRegular() && Inside(next, w.dataDir):
		default:
			err = w.walk(ctx, next, parts[1:])
		}
	}
	return err
}

func (w *walker) visit(path string) error {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); absent(err) {
		return nil
	} else if err != nil {
		return diskError("list", path, err)
	}
	if info.Mode&unix.S_IFMT == unix.S_IFREG {
		w.add(file{path: path, modified: time.Unix(info.Mtim.Unix()), changed: time.Unix(info.Ctim.Unix()), stamp: stampOf(&info)})
	}
	return nil
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

func diskError(verb, path string, err error) error {
	if failure.IsClassified(err) {
		return err
	}
	if named, ok := errors.AsType[*fs.PathError](err); ok {
		err = named.Err
	}
	if errors.Is(err, fs.ErrPermission) {
		return failure.Fatalf("%s %s: %w; let tarn's user read it, or narrow the glob", verb, path, err)
	}
	return failure.Retriablef("%s %s: %w", verb, path, err)
}
