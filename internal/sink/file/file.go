// Package file writes events as JSON lines, in files on a disk or in an object store.
//
// A file whose name ends in .jsonl holds whole lines and never changes again, whatever fails or crashes.
package file

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/lake/store"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/unit"
)

const (
	defaultInterval    = unit.Duration(time.Minute)
	defaultDiskBytes   = 128 << 20
	defaultObjectBytes = 8 << 20

	finishedSuffix = ".jsonl"
	openSuffix     = ".open" // Follows the other.
)

// Settings says where the files go. Zero values mean the defaults.
type Settings struct {
	// Dir is a folder, or a location such as s3://BUCKET/PREFIX.
	Dir  unit.Path `yaml:"dir"`
	Roll Roll      `yaml:"roll"`
}

// Roll says when a file is finished: whichever comes first.
type Roll struct {
	Size     unit.Bytes    `yaml:"size"`
	Interval unit.Duration `yaml:"interval"`
}

// InStore reports whether Dir is in an object store, so that New needs one.
func (s Settings) InStore() bool {
	return strings.Contains(string(s.Dir), "://") && !store.IsLocal(string(s.Dir))
}

// Validate leaves it to the store to say which locations it knows.
func (s Settings) Validate() error {
	if s.Dir == "" {
		return errors.New("dir is empty; name a folder, or a location such as s3://BUCKET/PREFIX")
	}
	return nil
}

var unsafeInName = regexp.MustCompile(`[^\pL\pN._-]`)

// New returns a sink whose files start with name. json says that the events' values are JSON.
// files may be nil unless the settings are InStore.
func New(s Settings, name string, json bool, files store.Store) (sink.Sink, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	names := namer{prefix: unsafeInName.ReplaceAllString(name, "_") + "-"}
	interval := time.Duration(cmp.Or(s.Roll.Interval, defaultInterval))
	if !s.InStore() {
		return newDisk(store.Path(string(s.Dir)), names, json, int64(cmp.Or(s.Roll.Size, defaultDiskBytes)), interval), nil
	}
	if files == nil {
		return nil, errors.New("dir is in an object store, and none is set up")
	}
	return &objects{
		files: files, folder: strings.TrimRight(string(s.Dir), "/") + "/", names: names, json: json,
		sizeBytes: int(cmp.Or(s.Roll.Size, defaultObjectBytes)), interval: interval,
	}, nil
}

// namer makes names that sort as they were made, even if the clock steps back. The random part tells processes apart.
type namer struct {
	prefix string
	lastUs int64
}

func (n *namer) next(now time.Time) string {
	n.lastUs = max(now.UnixMicro(), n.lastUs+1)
	return fmt.Sprintf("%s%s-%08x%s", n.prefix, time.UnixMicro(n.lastUs).UTC().Format("20060102T150405.000000Z"), rand.Uint32(), finishedSuffix)
}
