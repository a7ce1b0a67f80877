package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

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
}

type savedFlags struct {
	Version int `json:"version"`
	Flags
}

// Remember replaces the flags of a started node's data directory. It leaves credentials out.
func (n *Node) Remember(flags Flags) error {
	path := filepath.Join(n.held.dir, flagsFile)
	if len(flags.Brokers)+len(flags.Registry)+len(flags.Topics) == 0 {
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
