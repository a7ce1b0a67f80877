package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
)

// reloadStatus tells of each node whose configuration is not, or not yet, the one in its file.
func (r *report) reloadStatus(reloads []ingest.ReloadStatus, now time.Time) {
	for _, reload := range reloads {
		which := "The reload"
		if reload.Node != "" {
			which += " of node " + reload.Node
		}
		switch which += " at " + reload.Time.UTC().Format(time.RFC3339); reload.State {
		case ingest.ReloadRefused:
			r.notef("%s was refused, and the pipelines run on as they were: %s", which, reload.Error)
		case ingest.ReloadApplying:
			if stops := slices.Concat(reload.Restarted, reload.Stopped); len(stops) > 0 {
				r.notef("%s has waited %s for the catalog to take the commits of: %s", which, roughly(now.Sub(reload.Time)), strings.Join(stops, ", "))
			}
		case ingest.ReloadApplied:
		}
		if len(reload.NeedsRestart) > 0 {
			r.notef("%s found changes that need a restart: %s", which, strings.Join(reload.NeedsRestart, ", "))
		}
	}
}
