package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/ingest"
)

// applied is the configuration that a node follows. Only its pipelines ever change.
type applied struct {
	cfg      config.Config
	versions map[string]config.Version
	// needsRestart has the keys that differed in the last file that could be read.
	needsRestart []string
	// lacksHudi is true if the catalog was opened without the Hudi tables that it could have.
	lacksHudi bool
}

// Reload gives a running node the pipelines that load returns: all of them, or none. The log and the status tell how it went.
// Ending ctx gives up one that still waits for a commit. Make one call at a time.
func (n *Node) Reload(ctx context.Context, load func() (config.Config, error), log *slog.Logger) {
	status := ingest.ReloadStatus{State: ingest.ReloadApplying, Time: time.Now()}
	next, err := load()
	if err == nil {
		if status.NeedsRestart = n.applied.cfg.ChangedKeys(next); len(status.NeedsRestart) > 0 {
			log.Warn("these settings have changed in the file, and take effect only after a restart", "keys", strings.Join(status.NeedsRestart, ", "))
		}
		n.applied.needsRestart = status.NeedsRestart
		err = n.apply(ctx, next.Pipelines, &status, log)
	}
	switch {
	case err == nil:
		status.State = ingest.ReloadApplied
		log.Info("reloaded", "started", status.Started, "restarted", status.Restarted, "stopped", status.Stopped)
	case ctx.Err() != nil:
		log.Info("gave the reload up", "why", context.Cause(ctx))
		return
	default:
		status = ingest.ReloadStatus{State: ingest.ReloadRefused, Time: status.Time, Error: err.Error(), NeedsRestart: n.applied.needsRestart}
		log.Error("not reloaded; the pipelines run on as they were", "error", err)
	}
	n.Ingester.NoteReload(status)
}

func (n *Node) apply(ctx context.Context, pipelines config.Pipelines, status *ingest.ReloadStatus, log *slog.Logger) error {
	cfg, versions := n.applied.cfg, pipelines.Versions()
	cfg.Pipelines = pipelines
	kept, edited := n.compare(versions, status)
	if len(status.Started)+len(status.Restarted)+len(status.Stopped) == 0 {
		return nil
	}
	if under := slices.DeleteFunc(slices.Clone(status.NeedsRestart), func(key string) bool { return !config.Underlies(key) }); edited && len(under) > 0 {
		return fmt.Errorf("the pipelines have changed along with %s, which they may count on; restart tarn, or undo that change and reload again", strings.Join(under, ", "))
	}
	plan := planOf(cfg, log)
	if err := errors.Join(cfg.CheckRunnable(), n.checkPlan(plan)); err != nil {
		return err
	}
	n.Ingester.NoteReload(*status)
	log.Info("reloading", "starts", status.Started, "restarts", status.Restarted, "stops", status.Stopped)
	if err := n.Ingester.Reconfigure(ctx, plan, kept); err != nil {
		return err
	}
	n.applied.cfg, n.applied.versions = cfg, versions
	if n.group != nil {
		n.group.SetDigest(pipelines.Digest(cfg.Cluster.Secret))
	}
	return nil
}

// compare lists in status what becomes of each pipeline, and returns the jobs that run on. A pipeline
// that no longer looks for topics starts again although it is not edited, since nothing else mends that.
func (n *Node) compare(versions map[string]config.Version, status *ingest.ReloadStatus) (kept []string, edited bool) {
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		before, known := n.applied.versions[name]
		same, blind := before.Same(versions[name]), n.Ingester.Blind(name)
		if edited = edited || !same; !known {
			status.Started = append(status.Started, name)
		} else if !same || blind {
			status.Restarted = append(status.Restarted, name)
		}
		if same {
			kept = append(kept, name+ingest.ForwardSuffix)
		}
		if before.SameTables(versions[name]) && !blind {
			kept = append(kept, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(n.applied.versions)) {
		if _, stays := versions[name]; !stays {
			status.Stopped = append(status.Stopped, name)
		}
	}
	return kept, edited
}

// checkPlan refuses what this process cannot do, or what would leave spooled events behind.
func (n *Node) checkPlan(plan ingest.Plan) error {
	if n.applied.lacksHudi && slices.ContainsFunc(plan.Pipelines, ingest.Settings.UsesHudi) {
		return errors.New("a pipeline has table.format: hudi, and none did when this node opened its warehouse; restart tarn")
	}
	for _, old := range n.Ingester.Forwarded() {
		moves := func(f ingest.Forwarding) bool {
			return f.Name == old.Name && (f.SpoolDir != old.SpoolDir || f.Node != old.Node && n.group != nil)
		}
		if slices.ContainsFunc(plan.Forwardings, moves) && old.HasSpooled() {
			return fmt.Errorf("pipeline %s would go on without its spool in %s, whose events have not been sent; let that drain, and reload again", old.Name, old.SpoolDir)
		}
	}
	return nil
}
