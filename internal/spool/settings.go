package spool

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/unit"
)

// Settings says where a spool is and how large it may grow.
type Settings struct {
	Dir unit.Path `yaml:"dir"`
	// BatchSize is the most events in a block.
	BatchSize int        `yaml:"batch_size"`
	FileSize  unit.Bytes `yaml:"file_size"`
	MaxSize   unit.Bytes `yaml:"max_size"`
}

// DefaultSettings returns the settings of an empty section.
func DefaultSettings() Settings {
	return Settings{BatchSize: 1000, FileSize: 64 << 20, MaxSize: 10 << 30}
}

// Validate checks the limits.
func (s Settings) Validate() error {
	switch {
	case s.BatchSize < 1:
		return errors.New("batch_size must be at least 1")
	case s.FileSize < 1<<10:
		return errors.New("file_size must be at least 1KiB")
	case s.MaxSize < 1<<10:
		return errors.New("max_size must be at least 1KiB")
	}
	return nil
}

// CheckApart refuses spool directories, given by pipeline, of which one is another or lies inside it. They need not exist.
func CheckApart(dirs map[string]string) error {
	names, resolved := slices.Sorted(maps.Keys(dirs)), map[string]string{}
	for _, name := range names {
		dir, err := resolve(dirs[name])
		if err != nil {
			return fmt.Errorf("the spool directory %s of pipeline %q: %w", dirs[name], name, err)
		}
		resolved[name] = dir
	}
	for _, a := range names {
		for _, b := range names {
			switch {
			case a == b:
			case same(resolved[a], resolved[b]):
				return fmt.Errorf("pipelines %q and %q have the same spool directory, %s; give each its own", a, b, resolved[a])
			case inside(resolved[a], resolved[b]):
				return fmt.Errorf("the spool directory of pipeline %q, %s, is inside that of pipeline %q, %s; put them side by side",
					a, resolved[a], b, resolved[b])
			}
		}
	}
	return nil
}

// resolve follows every symlink in a path. Unlike filepath.EvalSymlinks, it goes on where nothing exists yet.
func resolve(path string) (string, error) {
	const maxLinks = 255
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	done, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(done, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			done = next
			continue
		}
		if links++; links > maxLinks {
			return "", errors.New("its symlinks form a loop")
		}
		if filepath.IsAbs(target) {
			done = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return done, nil
}

// same also sees through bind mounts, and through letter case where the file system ignores it.
func same(a, b string) bool {
	if a == b {
		return true
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func inside(inner, outer string) bool {
	parent := filepath.Dir(inner)
	return parent != inner && (same(parent, outer) || inside(parent, outer))
}
