package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tarnstream/tarn/internal/registry"
)

const (
	flagsFile    = "run.json"
	flagsVersion = 1
)

// Flags is what a run was told on the command line, kept so that later commands need not be told again.
type Flags struct {
	Brokers  []string      `json:"brokers,omitempty"`
	Registry registry.URLs `json:"registry,omitempty"`
	Topics   []string      `json:"topics,omitempty"`
	Start    string        `json:"start,omitempty"`
	Files    []FileFlags   `json:"files,omitempty"`
}

// FileFlags is a table that --files has fed, and the absolute paths that it was given.
type FileFlags struct {
	Table string   `json:"table"`
	Paths []string `json:"paths"`
}

// after adds what is still of use in an earlier run's flags. Files are loaded a table at a time, beside what is there.
func (f Flags) after(last Flags) Flags {
	if len(f.Files) > 0 && len(f.Topics) == 0 && len(last.Topics) > 0 {
		f.Brokers, f.Registry, f.Topics, f.Start = last.Brokers, last.Registry, last.Topics, last.Start
	}
	given := f.Files
	f.Files = last.Files
	for _, g := range given {
		at := slices.IndexFunc(f.Files, func(earlier FileFlags) bool { return earlier.Table == g.Table })
		if at < 0 {
			at, f.Files = len(f.Files), append(f.Files, FileFlags{Table: g.Table})
		}
		f.Files[at].Paths = slices.Compact(slices.Sorted(slices.Values(append(f.Files[at].Paths, g.Paths...))))
	}
	return f
}

type savedFlags struct {
	Version int `json:"version"`
	Flags
}

// Remember replaces the flags of a started node's data directory. It leaves credentials out.
func (n *Node) Remember(flags Flags) error {
	path := filepath.Join(n.held.dir, flagsFile)
	if len(flags.Topics)+len(flags.Files) > 0 {
		last, _ := Recall(n.held.dir) // A file that cannot be read is replaced.
		flags = flags.after(last)
	}
	if len(flags.Brokers)+len(flags.Registry)+len(flags.Topics)+len(flags.Files) == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	flags.Registry = flags.Registry.WithoutCredentials()
	return replaceJSON(path, savedFlags{flagsVersion, flags})
}

// Recall returns the flags of the last run in a data directory, which are empty if it had none.
func Recall(dir string) (Flags, error) {
	path := filepath.Join(dir, flagsFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Flags{}, nil
	} else if err != nil {
		return Flags{}, err
	}
	var saved savedFlags
	if err := json.Unmarshal(data, &saved); err != nil {
		return Flags{}, fmt.Errorf("%s is damaged: %w; remove it, and tarn run will write it again", path, err)
	}
	if saved.Version != flagsVersion {
		return Flags{}, fmt.Errorf("%s has version %d, but this tarn reads version %d; upgrade tarn, or remove the file", path, saved.Version, flagsVersion)
	}
	return saved.Flags, nil
}

func replaceJSON(path string, content any) error {
	text, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return replaceFile(path, append(text, '\n'))
}

// replaceFile renames a file into place, so that no reader sees half of it, even after a power cut.
func replaceFile(path string, content []byte) error {
	file, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}
