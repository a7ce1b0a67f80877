package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
)

const (
	settingsFile = "settings.json"
	// settingsVersion is that of the file, and of the topic's records.
	settingsVersion = 1
)

type storedFile struct {
	Version  int                    `json:"version"`
	Settings map[string]storedEntry `json:"settings"`
}

// OpenLive returns the live settings of a node that is in no cluster, which it keeps in its data directory.
// Only one process at a time may change them.
func OpenLive(dataDir string) (*Live, error) {
	path := filepath.Join(dataDir, settingsFile)
	var saved storedFile
	text, err := os.ReadFile(path)
	if err == nil {
		err = decodeVersioned(text, &saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the live settings in %s (remove the file to forget them): %w", path, err)
	}
	var live *Live
	var writing sync.Mutex
	live = newLive(func(_ context.Context, key string, e storedEntry) error {
		writing.Lock()
		defer writing.Unlock()
		next := maps.Clone(*live.entries.Load())
		next[key] = e
		if err := writeSettings(path, storedFile{Version: settingsVersion, Settings: next}); err != nil {
			return fmt.Errorf("store setting %s: %w", key, err)
		}
		live.replace(next)
		return nil
	})
	live.replace(saved.Settings)
	return live, nil
}

// decodeVersioned looks at the version first, since a newer one may have any shape.
func decodeVersioned[T storedFile | storedRecord](text []byte, into *T) error {
	var head struct {
		Version int `json:"version"`
	}
	switch err := json.Unmarshal(text, &head); {
	case err != nil:
		return err
	case head.Version < 1:
		return errors.New("it has no version")
	case head.Version > settingsVersion:
		return newerError(head.Version, settingsVersion)
	}
	return json.Unmarshal(text, into)
}

// writeSettings renames a file into place, so that a power cut leaves the old settings or the new.
func writeSettings(path string, content storedFile) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(content), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
