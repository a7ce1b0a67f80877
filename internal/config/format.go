package config

import (
	"reflect"
	"strings"

	"github.com/tarnstream/tarn/internal/ingest"
)

// noteGiven notes a decoded value. A table that names its format gets that format's defaults for whatever neither it nor its pipeline sets.
func (d *decoder) noteGiven(v reflect.Value, at place) {
	if d.given == nil {
		d.given = map[string]bool{}
	}
	d.given[at.path] = true
	table, ok := v.Addr().Interface().(*ingest.TableSettings)
	if !ok || !d.given[at.path+".format"] {
		return
	}
	pipeline, _, _ := strings.Cut(at.path, ".")
	given := func(key string) bool { return d.given[at.path+key] || d.given[pipeline+".table"+key] }
	defaults := table.Format.Defaults()
	if !given(".commit.interval") {
		table.Commit.Interval = defaults.Commit.Interval
	}
	if !given(".compact.file_size") {
		table.Compact.FileSize = defaults.Compact.FileSize
	}
	if !given(".retain.snapshots") {
		table.Retain.Snapshots = defaults.Retain.Snapshots
	}
}
