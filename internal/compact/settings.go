package compact

import (
	"errors"
	"time"

	"github.com/tarnstream/tarn/internal/unit"
)

// Settings says how a table is looked after.
type Settings struct {
	Compact Files  `yaml:"compact"`
	Retain  Retain `yaml:"retain"`
	// Retention is how long a table without a key keeps a row. Zero means for ever.
	Retention unit.Duration `yaml:"retention"`
	// TombstoneTTL is how long a delete is remembered, at least, from its commit.
	TombstoneTTL unit.Duration `yaml:"tombstone_ttl"`
}

// Files says whether data files are merged unasked, and up to what size.
type Files struct {
	Enabled  bool       `yaml:"enabled"`
	FileSize unit.Bytes `yaml:"file_size"`
}

// Retain says how much of its past a table keeps.
type Retain struct {
	// A snapshot expires at the first of these two limits.
	Age       unit.Duration `yaml:"age"`
	Snapshots int           `yaml:"snapshots"`
	// Grace is how long a file outlives its last version, for readers that have begun.
	Grace unit.Duration `yaml:"grace"`
	// Orphans is the age at which a file that no version names is deleted.
	Orphans unit.Duration `yaml:"orphans"`
}

const day = 24 * time.Hour

// DefaultSettings returns the settings of an empty configuration.
func DefaultSettings() Settings {
	return Settings{
		Compact:      Files{Enabled: true, FileSize: 128 << 20},
		Retain:       Retain{Age: unit.Duration(day), Snapshots: 100, Grace: unit.Duration(10 * time.Minute), Orphans: unit.Duration(3 * day)},
		TombstoneTTL: unit.Duration(7 * day),
	}
}

// Validate checks the size.
func (f Files) Validate() error {
	if f.FileSize < 1<<20 {
		return errors.New("file_size must be at least 1MiB")
	}
	return nil
}

// Validate checks the limits.
func (r Retain) Validate() error {
	switch {
	case r.Snapshots < 1:
		return errors.New("snapshots must be at least 1")
	case r.Orphans < unit.Duration(time.Hour):
		return errors.New("orphans must be at least 1h, since a file that some engine is about to commit looks like an orphan")
	}
	return nil
}
