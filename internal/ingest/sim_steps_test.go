package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
)

// simSteps is what can happen next, and how likely each is.
var simSteps = []struct {
	name   string
	weight int
	run    func(*simulation) error
}{
	{"work", 5, (*simulation).work},
	{"wait", 2, func(s *simulation) error { pass(simInterval); return s.checkHot() }},
	{"crash", 5, (*simulation).crash},
	{"zombie", 2, (*simulation).zombie},
	{"restart", 1, func(s *simulation) error { s.node.stop(); s.boot(); return nil }},
	{"lose a reply", 2, func(s *simulation) error { s.outages.loseReply.Store(true); s.provoke(); return nil }},
	{"fail one step", 2, func(s *simulation) error { s.outages.failStep.Store(int64(s.someStep())); s.provoke(); return nil }},
	{"outage", 3, (*simulation).outage},
	{"pause", 1, (*simulation).pause},
	{"commit", 1, (*simulation).commit},
	{"replay", 1, func(s *simulation) error { s.replay(); return nil }},
	{"reingest", 1, func(s *simulation) error { s.reingest(); return nil }},
	{"compact", 2, (*simulation).compactSlowly},
	{"roll back", 1, (*simulation).rollBackAtRandom},
	{"another engine compacts", 1, (*simulation).foreignCompaction},
	{"another engine expires", 1, (*simulation).foreignExpiry},
	{"another engine adds a column", 1, (*simulation).foreignColumn},
}

func (s *simulation) step() error {
	var choices []int
	for i, step := range simSteps {
		if s.hasHudi && (step.name == "roll back" || strings.HasPrefix(step.name, "another engine")) {
			continue // A Hudi table has one writer.
		}
		choices = append(choices, slices.Repeat([]int{i}, step.weight)...)
	}
	step := simSteps[choices[s.random.IntN(len(choices))]]
	s.note("step: %s", step.name)
	if s.random.IntN(2) == 0 {
		s.heal()
	}
	if s.peer != nil && s.random.IntN(2) == 0 {
		s.node, s.peer = s.peer, s.node
	}
	if err := step.run(s); err != nil {
		return err
	}
	synctest.Wait()
	return s.checkRunning()
}

func (s *simulation) checkRunning() error {
	for _, n := range s.nodes() {
		if _, err := n.table(); err != nil {
			return err
		}
	}
	return nil
}

func (s *simulation) work() error {
	s.db.work()
	synctest.Wait()
	return s.checkHot()
}

// someStep picks among the steps of a commit, and less often those of the ones after it.
func (s *simulation) someStep() int { return 1 + s.random.IntN(40<<s.random.IntN(3)) }

// provoke sets off writes, for a fault to land in.
func (s *simulation) provoke() {
	s.db.work()
	switch s.random.IntN(8) {
	case 0, 1:
		s.replay()
	case 2:
		s.reingest()
	case 3, 4, 5:
		s.forceUpkeep()
	}
	pass(simInterval)
}

// crash kills the process at some step, and most often cuts the power too.
func (s *simulation) crash() error {
	s.node.arm(s.someStep(), nil)
	s.provoke()
	s.note("killed at %s", s.node.trip())
	s.node.stop()
	if s.random.IntN(4) > 0 && (s.peer == nil || s.random.IntN(2) == 0) {
		s.note("power cut")
		if s.peer != nil { // It has the same disk.
			s.peer.trip()
			s.peer.stop()
			defer func() { s.peer = s.launch(s.peer.holds) }()
		}
		s.world.Disk.PowerCut(s.fork())
	}
	_, err := s.checkCommitted()
	s.boot()
	return err
}

// zombie freezes the process at some step, lets another take over, and has both run for a while.
func (s *simulation) zombie() error {
	old, thaw := s.node, make(chan struct{})
	old.arm(s.someStep(), thaw)
	s.provoke()
	s.note("frozen at %s", old.trip())
	s.boot()
	s.provoke()
	close(thaw)
	synctest.Wait()
	_, err := s.checkCommitted()
	s.db.work()
	old.stop()
	return err
}

func (s *simulation) switches() []*atomic.Bool {
	return []*atomic.Bool{&s.outages.catalog, &s.outages.disk, &s.outages.source, &s.db.registry.down}
}

func (s *simulation) outage() error {
	i := s.random.IntN(len(s.switches()))
	s.note("down: %s", []string{"catalog", "disk", "source", "registry"}[i])
	s.switches()[i].Store(true)
	s.provoke()
	return nil
}

func (s *simulation) heal() {
	for _, down := range s.switches() {
		down.Store(false)
	}
	s.change(0, func(*logPartition) {}) // Wakes the feeds.
	synctest.Wait()
}

func (s *simulation) pause() error {
	ctx, cancel := context.WithTimeout(s.ctx, simInterval)
	defer cancel()
	_, pauseErr := s.node.Pause(ctx, []string{topic})
	before, _ := s.node.table()
	s.db.work()
	synctest.Wait()
	after, err := s.node.table()
	if pauseErr == nil && after.ReadOffsets != before.ReadOffsets {
		return fmt.Errorf("a paused table read %d offsets", after.ReadOffsets-before.ReadOffsets)
	}
	s.command("resume", func(ctx context.Context, in *ingest.Ingester) error {
		_, err := in.Resume(ctx, nil)
		return err
	})
	return err
}

// commit holds the command to its word: what had been read is in the lake when it returns.
func (s *simulation) commit() error {
	ctx, cancel := context.WithTimeout(s.ctx, simInterval)
	defer cancel()
	before, _ := s.node.table()
	_, commitErr := s.node.Commit(ctx, []string{topic})
	synctest.Wait()
	next, err := s.checkCommitted()
	if err != nil || commitErr != nil || s.rolledBack {
		return err
	}
	for _, p := range before.Partitions {
		if i := int(p.Partition); s.feeds(i) && p.NextOffset > 0 && (next == nil || next[i] < p.NextOffset) {
			return fmt.Errorf("commit returned with the offsets %v, though partition %d was read up to %d", next, i, p.NextOffset)
		}
	}
	return nil
}

// feeds reports whether the node holds a partition's shard.
func (s *simulation) feeds(partition int) bool {
	return s.node.holds == nil || s.node.holds(partition%s.settings.Table.Shards)
}

func (s *simulation) replay() {
	if s.random.IntN(4) > 0 {
		s.db.registry.restore()
	}
	s.command("replay", func(ctx context.Context, in *ingest.Ingester) error {
		_, err := in.Replay(ctx, ingest.ReplayRequest{})
		return err
	})
}

func (s *simulation) reingest() {
	request := ingest.ReingestRequest{Table: topic, Restart: s.random.IntN(4) == 0}
	s.command("reingest", func(ctx context.Context, in *ingest.Ingester) error {
		_, err := in.Reingest(ctx, request)
		return err
	})
}

func (s *simulation) forceUpkeep() {
	s.command("compact", func(ctx context.Context, in *ingest.Ingester) error {
		_, err := in.Compact(ctx, nil)
		return err
	})
}

// compactSlowly holds a compaction up at one of its reads, while rows change and are perhaps committed.
func (s *simulation) compactSlowly() error {
	s.db.work()
	synctest.Wait()
	held := &simHold{release: make(chan struct{})}
	held.left.Store(int64(1 + s.random.IntN(6)))
	s.outages.hold.Store(held)
	s.forceUpkeep()
	for range 2 {
		s.db.work()
		pass(time.Duration(s.random.IntN(2)) * simInterval)
	}
	close(held.release)
	synctest.Wait()
	if _, err := s.checkCommitted(); err != nil {
		return err
	}
	return s.work()
}

// finish ends the faults. The process that is running must then catch up unaided, and a replay leave only the garbage.
func (s *simulation) finish() error {
	s.note("finish")
	s.outages.failStep.Store(0)
	s.outages.loseReply.Store(false)
	s.db.registry.restore()
	s.heal()
	if pass(30 * time.Second); s.peer != nil {
		pass(30 * time.Second) // A node that was fenced stands back.
	}
	if err := s.checkRunning(); err != nil {
		return err
	}
	for _, n := range s.nodes() {
		if s.db.lateSchemas {
			if err := s.replayAll(n); err != nil {
				return fmt.Errorf("the last replay: %w", err)
			}
		}
	}
	for _, n := range s.nodes() {
		n.trip() // Nothing may depend on a clean stop.
		n.stop()
	}
	s.world.Disk.PowerCut(s.fork())
	next, err := s.checkCommitted()
	if err != nil {
		return err
	}
	for i, records := range s.db.records {
		if len(records) > 0 && (next == nil || next[i] != int64(len(records))) {
			return fmt.Errorf("no progress: the offsets are %v, and partition %d ends at %d", next, i, len(records))
		}
	}
	return errors.Join(s.checkErrorsTable(), s.checkSnapshots())
}

func (s *simulation) replayAll(n *simNode) error {
	ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
	defer cancel()
	_, err := n.Replay(ctx, ingest.ReplayRequest{})
	if pass(2 * simInterval); err == nil && s.peer != nil {
		pass(4 * simInterval) // A rewrite has the other node load its shards again.
	}
	return err
}
