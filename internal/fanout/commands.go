package fanout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/ingest"
)

var (
	pauseOp   = newCommand("Pause", (*ingest.Ingester).Pause)
	resumeOp  = newCommand("Resume", (*ingest.Ingester).Resume)
	commitOp  = newCommand("Commit", (*ingest.Ingester).Commit)
	compactOp = newCommand("Compact", (*ingest.Ingester).Compact)
	resetOp   = newCommand("Reset", (*ingest.Ingester).Reset)
	replayOp  = newCommand("Replay", (*ingest.Ingester).Replay)

	reloadOp   = ofIngester("Reload", commandPatience, (*ingest.Ingester).Reload)
	reingestOp = ofIngester("Reingest", commandPatience, (*ingest.Ingester).Reingest)
	offsetsOp  = ofIngester("Offsets", questionPatience, (*ingest.Ingester).Offsets)
	spoolsOp   = peerOp[string, ingest.Spools]{"Spools", questionPatience, func(_ context.Context, c *Cluster, name string) (ingest.Spools, error) {
		return c.local.Spools(name)
	}}
)

// Pause is ingest's, on every member.
func (c *Cluster) Pause(ctx context.Context, names []string) ([]string, error) {
	done, err := pauseOp.everywhere(ctx, c, scope{names, true}, names)
	return ingest.MergeNames(done), err
}

// Resume is ingest's, on every member.
func (c *Cluster) Resume(ctx context.Context, names []string) ([]string, error) {
	done, err := resumeOp.everywhere(ctx, c, scope{names, true}, names)
	return ingest.MergeNames(done), err
}

// Commit is ingest's, on every member.
func (c *Cluster) Commit(ctx context.Context, names []string) ([]string, error) {
	done, err := commitOp.everywhere(ctx, c, scope{Names: names}, names)
	return ingest.MergeNames(done), err
}

// Compact is ingest's, on every member.
func (c *Cluster) Compact(ctx context.Context, names []string) ([]ingest.CompactResult, error) {
	done, err := compactOp.everywhere(ctx, c, scope{Names: names}, names)
	return ingest.MergeCompactions(done), err
}

// Replay is ingest's, on every member.
func (c *Cluster) Replay(ctx context.Context, request ingest.ReplayRequest) ([]ingest.ReplayResult, error) {
	s := scope{Forwards: true}
	if request.Table != "" {
		s.Names = []string{request.Table}
	}
	done, err := replayOp.everywhere(ctx, c, s, request)
	return ingest.MergeReplays(done), err
}

// Reset moves no shard until a dry run has passed on all of them.
func (c *Cluster) Reset(ctx context.Context, request ingest.ResetRequest) (commit.Reset, error) {
	s, trial := scope{Names: []string{ingest.OnlyTable(request.Table)}}, request
	trial.DryRun = true
	done, err := resetOp.everywhere(ctx, c, s, trial)
	if err == nil && !request.DryRun {
		if done, err = resetOp.everywhere(ctx, c, s, request); err != nil {
			err = fmt.Errorf("%w\nother shards of table %s may have been reset; see tarn offsets show", err, request.Table)
		}
	}
	return ingest.MergeResets(done), err
}

// Reingest runs on the member that holds the table's first shard, so two cannot run at once through different members.
// The others then load the new table.
func (c *Cluster) Reingest(ctx context.Context, request ingest.ReingestRequest) (ingest.ReingestResult, error) {
	s := scope{Names: []string{ingest.OnlyTable(request.Table)}}
	statuses, builder := c.settle(ctx, s), c.members.Self()
	if err := s.missed(statuses); err != nil {
		return ingest.ReingestResult{}, err
	}
	for _, a := range statuses {
		if parts := s.partsIn(a.result.Status); len(parts) > 0 && parts[0].Held {
			builder = a.member
		}
	}
	a := reingestOp.on(ctx, c, builder, request)
	if _, err := gather([]answer[ingest.ReingestResult]{a}); err != nil {
		return a.result, err
	}
	others := slices.DeleteFunc(c.members.Names(), func(name string) bool { return name == builder })
	if _, err := gather(reloadOp.onEach(ctx, c, others, s.Names)); err != nil {
		return a.result, fmt.Errorf("table %s is rebuilt and swapped in, but some shards may answer from the old one until their next commit: %w", request.Table, err)
	}
	return a.result, nil
}

// Offsets says in each table's Error who did not answer. Their partitions are shown as committed.
func (c *Cluster) Offsets(ctx context.Context, names []string) ([]ingest.TableOffsets, error) {
	answers := offsetsOp.onAll(ctx, c, names)
	all, err := gather(answers)
	if !slices.ContainsFunc(answers, func(a answer[[]ingest.TableOffsets]) bool { return a.err == nil }) {
		return nil, err
	}
	merged := ingest.MergeOffsets(all)
	for i := 0; err != nil && i < len(merged); i++ {
		if t := &merged[i]; t.Error == "" {
			t.Error = err.Error()
		} else {
			t.Error += "; " + err.Error()
		}
	}
	return merged, nil
}

// Spools lists each spool from the member whose disk has it. One whose member is away has an Error.
func (c *Cluster) Spools(name string) (ingest.Spools, error) {
	answers := spoolsOp.onAll(context.Background(), c, name)
	all, err := gather(answers)
	if errors.Is(err, ingest.ErrUnknown) {
		return ingest.Spools{}, err
	}
	merged := ingest.MergeSpools(all)
	for _, f := range c.local.Forwarded() {
		wanted := f.SpoolDir != "" && (scope{Names: []string{name}}.has(f.Name+ingest.ForwardSuffix, f.Name) || name == "")
		if wanted && !slices.ContainsFunc(merged.Spools, func(s ingest.Spool) bool { return s.Pipeline == f.Name }) {
			cause := errors.Join(fmt.Errorf("its spool is on node %s, which is not running or does not answer", f.Node), err)
			merged.Spools = append(merged.Spools, ingest.Spool{Pipeline: f.Name, Files: []ingest.SpoolFile{}, Error: cause.Error()})
		}
	}
	return merged, nil
}

// Letters reads the catalog, which has those of every member.
func (c *Cluster) Letters(ctx context.Context, filter ingest.LetterFilter, visit func(*deadletter.Letter) error) error {
	return c.local.Letters(ctx, filter, visit)
}

// Inspect reads the catalog. Call Spare first.
func (c *Cluster) Inspect(ctx context.Context, table string) (*ingest.Inspection, error) {
	return c.local.Inspect(ctx, table)
}

// Storage describes a table from the catalog, which the members share.
func (c *Cluster) Storage(ctx context.Context, table string) (ingest.Storage, error) {
	return c.local.Storage(ctx, table)
}

const spareCall = "Spare"

// Spare keeps the other members from deleting a table's files until release is called, and names those that it did not reach.
func (c *Cluster) Spare(ctx context.Context, table string) (release func(), unanswered []string) {
	others := c.others()
	hangUps, errs := make([]func(), len(others)), make([]error, len(others))
	var asking sync.WaitGroup
	for i, member := range others {
		asking.Go(func() { _, hangUps[i], errs[i] = callPeer(ctx, c.members, member, spareCall, commandPatience, table) })
	}
	asking.Wait()
	for i, member := range others {
		if errs[i] != nil {
			unanswered = append(unanswered, member)
		}
	}
	return func() {
		for _, hangUp := range hangUps {
			hangUp()
		}
	}, unanswered
}

// serveSpare holds an inspection open for as long as the call lasts.
func (c *Cluster) serveSpare() grpc.StreamDesc {
	return servePeer(spareCall, func(stream grpc.ServerStream, table string) error {
		// The caller's own inspection reports what is wrong with the table.
		if inspection, err := c.local.Inspect(stream.Context(), table); err == nil {
			defer inspection.Close()
		}
		if err := sendJSON(stream, peerFrame{}); err != nil {
			return err
		}
		<-stream.Context().Done()
		return nil
	})
}
