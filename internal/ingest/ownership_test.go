package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/unit"
)

var numberColumn = []string{"n"}

// spread sends rows without a key to the partitions in turn, so a row that is read twice shows twice.
func (s *site) spread(from, to int) {
	for n := from; n < to; n++ {
		s.send(n%len(s.partitions), "", fmt.Sprintf(`{"n":%d}`, n))
	}
	synctest.Wait()
}

func upTo(end int) (rows []string) {
	for n := range end {
		rows = append(rows, fmt.Sprint(n))
	}
	slices.Sort(rows)
	return rows
}

func (s *site) expectShards(status ingest.TableStatus, state ingest.State, want string) {
	s.t.Helper()
	var got []string
	for _, shard := range status.Shards {
		got = append(got, fmt.Sprintf("%s %s %d/%d", shard.Node, shard.State, shard.HotRows, shard.Rows))
	}
	if status.State != state || strings.Join(got, ", ") != want {
		s.t.Fatalf("got %s (%s): %s\nwant %s: %s", status.State, status.Error, strings.Join(got, ", "), state, want)
	}
}

func inCluster(t *testing.T, test func(s *site, d *dealer)) {
	atSite(t, 4, func(s *site) {
		s.settings.Table.Shards = 2
		test(s, newDealer())
	})
}

func TestAHandOverCommitsFirst(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		a, b := s.join(d, "a", nil), s.join(d, "b", nil)
		d.deal("a", "a")
		s.spread(0, 8)
		s.expectAll(a.Ingester, numberColumn, upTo(8)...)
		// The table is in no catalog yet, and a query through b must find it all the same.
		if names, err := b.Names(s.t.Context()); err != nil || !slices.Equal(names, []string{topic}) {
			s.t.Fatalf("b names %v, %v", names, err)
		}
		s.expectAll(b.Ingester, numberColumn)
		s.expectShards(s.merged(a, b), ingest.Running, "a running 4/4, a running 4/4")

		d.deal("a", "b")
		s.expectShards(s.merged(a, b), ingest.Running, "a running 4/4, b running 0/4")
		if read := s.status(b.Ingester).ReadOffsets; read != 0 {
			s.t.Fatalf("b read %d offsets again", read)
		}
		s.spread(8, 12)
		for shard, rows := range []int{6, 4} {
			if view := s.shardView(a.Ingester, shard); view.Committed != (shard == 1) || int(view.Rows()) != rows {
				s.t.Errorf("shard %d on a: committed %t, %d rows", shard, view.Committed, view.Rows())
			}
		}
		status := s.merged(a, b)
		if status.Rows != 12 || status.HotRows != 8 || status.Outcomes.Applied != 12 || status.ReadOffsets != 12 || status.Lag != 0 || len(status.Partitions) != 4 {
			s.t.Errorf("%+v", status)
		}

		s.must(b.stop())
		status = s.merged(a)
		s.expectShards(status, ingest.Waiting, "a running 6/6,  unheld 0/6")
		if len(status.Waits) != 1 || status.Waits[0].For != "shard 1" || d.holder(table.Unit(topic, 1)) != "" {
			s.t.Errorf("waits for %+v", status.Waits)
		}
		d.deal("a", "a")
		s.spread(12, 16)
		s.must(a.stop())
		s.expectAll(s.committed(), numberColumn, upTo(16)...)
	})
}

func TestAHandOverGivesUpOnACatalogThatIsDown(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		var outage switchable
		a, b := s.join(d, "a", outage.hook), s.join(d, "b", nil)
		d.deal("a", "a")
		s.spread(0, 8)
		outage.set(failure.Retriablef("down"))
		d.deal("b", "b")
		if pass(9 * time.Second); d.holder(table.Unit(topic, 0)) != "a" {
			s.t.Fatal("a let go while it could still try")
		}
		pass(2 * time.Second)
		s.expectAll(b.Ingester, numberColumn, upTo(8)...)
		s.must(b.stop())

		outage.set(nil)
		s.expectShards(s.status(a.Ingester), ingest.Offline, " unheld 0/4,  unheld 0/4")
		s.must(a.stop())
		s.expectAll(s.committed(), numberColumn, upTo(8)...)
	})
}

func TestAZombieLosesAndRepeatsNothing(t *testing.T) {
	for _, told := range []time.Duration{0, 20 * time.Second} {
		t.Run(fmt.Sprint("told after ", told), func(t *testing.T) {
			inCluster(t, func(s *site, d *dealer) {
				s.settings.Table.Commit.Interval = unit.Duration(2 * time.Second)
				a, b := s.join(d, "a", nil), s.join(d, "b", nil)
				d.deal("a", "a")
				s.spread(0, 4)
				pass(2500 * time.Millisecond)
				s.spread(4, 8)
				tell := d.steal(table.Unit(topic, 1))
				sent := 8
				for began := time.Now(); time.Since(began) < told; sent += 4 {
					s.spread(sent, sent+4)
					pass(told / 5)
				}
				tell()
				s.spread(sent, sent+4)
				pass(30 * time.Second)

				status := s.merged(a, b)
				half := sent/2 + 2
				s.expectShards(status, ingest.Running, fmt.Sprintf("a running 0/%d, b running 0/%d", half, half))
				commits := s.status(a.Ingester).Counters.Commits
				s.send(1, "", fmt.Sprintf(`{"n":%d}`, sent+4))
				if pass(3 * time.Second); s.status(a.Ingester).Counters.Commits != commits {
					s.t.Error("a still commits")
				}
				s.expectAll(s.committed(), numberColumn, upTo(sent+5)...)
			})
		})
	}
}

func TestAFencedNodeStandsBackAndServesWhatIsCommitted(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		a, b := s.join(d, "a", nil), s.join(d, "b", nil)
		d.deal("a", "a")
		s.spread(0, 4)
		tell := d.steal(table.Unit(topic, 1))
		synctest.Wait()
		_, err := b.Commit(s.t.Context(), nil)
		s.must(err)
		if _, err = a.Commit(s.t.Context(), nil); !errors.Is(err, commit.ErrChanged) {
			s.t.Fatalf("the zombie's commit: %v", err)
		}
		read := s.status(a.Ingester).ReadOffsets
		s.send(1, "", `{"n":4}`)
		pass(500 * time.Millisecond)
		if view := s.shardView(a.Ingester, 1); !view.Committed || view.Rows() != 2 || s.status(a.Ingester).ReadOffsets != read {
			s.t.Errorf("committed %t, %d rows", view.Committed, view.Rows())
		}
		tell()
		synctest.Wait()
		s.expectShards(s.merged(a, b), ingest.Running, "a running 0/2, b running 1/3")
	})
}

func TestANewOwnerFencesTheLastAtOnce(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		s.spread(0, 4)
		s.must(s.once())
		a, b := s.join(d, "a", nil), s.join(d, "b", nil)
		d.deal("a", "a")
		s.spread(4, 8)
		tell := d.steal(table.Unit(topic, 1))
		synctest.Wait()
		if _, err := a.Commit(s.t.Context(), nil); !errors.Is(err, commit.ErrChanged) {
			s.t.Fatalf("the zombie's commit: %v", err)
		}
		tell()
		synctest.Wait()
		s.expectShards(s.merged(a), ingest.Waiting, "a running 0/4,  unheld 0/2")
		_, err := b.Commit(s.t.Context(), nil)
		s.must(err)
		s.expectShards(s.merged(a, b), ingest.Running, "a running 0/4, b running 0/4")
	})
}

func TestANewOwnerReadsWhileItsClaimIsUnderWay(t *testing.T) {
	for name, overtaken := range map[string]bool{"and lands": false, "and the last owner commits first": true} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(s *site, d *dealer) {
				s.spread(0, 4)
				s.must(s.once())
				var outage switchable
				outage.set(failure.Retriablef("busy"))
				a, b := s.join(d, "a", nil), s.join(d, "b", func(step, name string) error {
					if step != laketest.StepCommit {
						return nil
					}
					return outage.hook(step, name)
				})
				d.deal("a", "a")
				tell := d.steal(table.Unit(topic, 1))
				s.spread(4, 8)
				if view := s.shardView(b.Ingester, 1); view.Committed || view.Rows() != 4 {
					s.t.Fatalf("on b: committed %t, %d rows", view.Committed, view.Rows())
				}
				if overtaken {
					_, err := a.Commit(s.t.Context(), nil)
					s.must(err)
				}
				outage.set(nil)
				pass(3 * time.Second)
				s.spread(8, 12)
				if _, err := a.Commit(s.t.Context(), nil); !errors.Is(err, commit.ErrChanged) {
					s.t.Fatalf("the zombie's commit: %v", err)
				}
				tell()
				synctest.Wait()
				s.must(errors.Join(a.stop(), b.stop()))
				s.expectAll(s.committed(), numberColumn, upTo(12)...)
			})
		})
	}
}

func TestAShardWhoseColumnsClashDoesNotStandBack(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		s.spread(0, 4)
		s.must(s.once())
		a, b := s.join(d, "a", nil), s.join(d, "b", nil)
		d.deal("a", "b")
		pass(time.Second)
		s.send(0, "", `{"n":4,"x":1}`)
		s.send(1, "", `{"n":5,"y":"z"}`)
		synctest.Wait()
		_, err := a.Commit(s.t.Context(), nil)
		s.must(err)
		if _, err = b.Commit(s.t.Context(), nil); !errors.Is(err, commit.ErrClash) {
			s.t.Fatalf("the later commit: %v", err)
		}
		synctest.Wait()
		if view := s.shardView(b.Ingester, 1); view.Committed || view.Rows() != 3 {
			s.t.Errorf("on b: committed %t, %d rows", view.Committed, view.Rows())
		}
	})
}

func TestAShardWaitsFromWhenItsNodeLeft(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		a, b := s.join(d, "a", nil), s.join(d, "b", nil)
		d.deal("a", "b")
		pass(5 * time.Second)
		s.must(b.stop())
		left := time.Now()
		pass(time.Second)
		status, err := a.Status(s.t.Context())
		s.must(err)
		merged := ingest.MergeStatus([]ingest.Status{status}, left).Tables[0]
		if len(merged.Waits) != 1 || !merged.Waits[0].Since.Equal(left) || !merged.Shards[0].Since.Before(left) {
			s.t.Errorf("it left at %s: %+v", left, merged)
		}
	})
}

func TestALostShardIsLetGoWithoutACommit(t *testing.T) {
	for name, stuck := range map[string]bool{"with hot rows": false, "with a commit under way": true} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(s *site, d *dealer) {
				var outage switchable
				a, b := s.join(d, "a", outage.hook), s.join(d, "b", nil)
				d.deal("a", "a")
				s.spread(0, 4)
				if stuck {
					outage.set(failure.Retriablef("down"))
					pass(time.Duration(s.settings.Table.Commit.Interval) + time.Second)
				}
				tell := d.steal(table.Unit(topic, 1))
				synctest.Wait()
				tell()
				synctest.Wait()
				outage.set(nil)
				if shard := s.status(a.Ingester).Shards[1]; shard.State != ingest.Unheld || shard.Rows != 0 {
					s.t.Fatalf("on a: %+v", shard)
				}
				_, err := b.Commit(s.t.Context(), nil)
				s.must(err)
				s.must(a.stop())
				s.expectAll(s.committed(), numberColumn, upTo(4)...)
			})
		})
	}
}

func TestAPauseFollowsAShard(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		a, b := s.join(d, "a", nil), s.join(d, "b", nil)
		d.deal("a", "a")
		s.spread(0, 4)
		for _, p := range []*process{a, b} {
			_, err := p.Pause(s.t.Context(), []string{topic})
			s.must(err)
		}
		d.deal("a", "b")
		s.spread(4, 8)
		s.expectShards(s.merged(a, b), ingest.Paused, "a paused 0/2, b paused 0/2")
		s.staysBehind(b.Ingester, topic, 0, "shard 1 of table t is 2 offsets behind", "paused")

		// b waits for its own shard alone.
		_, err := b.Resume(s.t.Context(), nil)
		s.must(err)
		s.caughtUp(b.Ingester, topic)
		s.expectShards(s.merged(a, b), ingest.Paused, "a paused 0/2, b running 2/4")
	})
}

func TestAFailedShardKeepsItsUnit(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		a, b := s.join(d, "a", nil), s.join(d, "b", nil)
		d.deal("a", "b")
		s.spread(0, 4)
		s.change(3, func(p *logPartition) { p.Start, p.End = 5, 5 })
		pass(time.Minute)
		status := s.merged(a, b)
		s.expectShards(status, ingest.Failed, "a running 0/2, b failed 0/2")
		s.mentions(status.Error, "shard 1: ", "partition 3: offsets 1-4 were removed", "tarn offsets reset t --to 3:5")
		if d.holder(table.Unit(topic, 1)) != "b" {
			s.t.Fatal("the failed shard was released")
		}

		var resets []commit.Reset
		for _, p := range []*process{a, b} {
			reset, err := p.Reset(s.t.Context(), ingest.ResetRequest{Table: topic, To: "3:5"})
			s.must(err)
			resets = append(resets, reset)
		}
		if moves := ingest.MergeResets(resets).Moves; !slices.Equal(moves, []commit.Move{{Partition: 3, From: 1, To: 5}}) {
			s.t.Errorf("moves: %+v", moves)
		}
		s.spread(4, 8)
		s.expectShards(s.merged(a, b), ingest.Running, "a running 2/4, b running 2/4")
	})
}

func TestCommandsActOnTheShardsThatAreHeld(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		nodes := []*process{s.join(d, "a", nil), s.join(d, "b", nil), s.join(d, "idle", nil)}
		d.deal("a", "b")
		s.spread(0, 4)
		s.send(0, "", "torn")
		s.send(1, "", "torn")
		synctest.Wait()
		ctx := s.t.Context()

		offsets := ingest.MergeOffsets(onEach(s, nodes, func(p *process) ([]ingest.TableOffsets, error) { return p.Offsets(ctx, []string{topic}) }))
		if got := fmt.Sprint(offsets[0].Partitions); len(offsets) != 1 || got != "[{0 0 2 0 2 0 } {1 0 2 0 2 0 } {2 0 1 0 1 0 } {3 0 1 0 1 0 }]" {
			s.t.Errorf("offsets: %s", got)
		}
		names := ingest.MergeNames(onEach(s, nodes, func(p *process) ([]string, error) { return p.Commit(ctx, []string{"main"}) }))
		if s.expectAll(s.committed(), numberColumn, upTo(4)...); !slices.Equal(names, []string{topic}) {
			s.t.Errorf("committed %v", names)
		}
		replays := ingest.MergeReplays(onEach(s, nodes, func(p *process) ([]ingest.ReplayResult, error) { return p.Replay(ctx, ingest.ReplayRequest{}) }))
		if len(replays) != 1 || replays[0].Matched != 2 || replays[0].Failing != 2 {
			s.t.Errorf("replays: %+v", replays)
		}
		s.spread(4, 8)
		rounds := ingest.MergeCompactions(onEach(s, nodes, func(p *process) ([]ingest.CompactResult, error) { return p.Compact(ctx, nil) }))
		if len(rounds) != 1 || rounds[0].FilesBefore != 4 || rounds[0].Files != 2 {
			s.t.Errorf("compactions: %+v", rounds)
		}
		s.expectAll(nodes[2].Ingester, numberColumn, upTo(8)...)
	})
}

func onEach[T any](s *site, nodes []*process, command func(*process) (T, error)) (answers []T) {
	s.t.Helper()
	for _, p := range nodes {
		answer, err := command(p)
		s.must(err)
		answers = append(answers, answer)
	}
	return answers
}

func TestForwardingStaysOnItsNode(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		var nodes []*process
		for _, node := range []string{"a", "b"} {
			deps := s.memberDeps(d, node, nil)
			deps.Forwardings = []ingest.Forwarding{{Settings: s.settings, Node: "b", Open: func(bool) (forward.Plan, func() error, error) {
				return forward.Plan{}, nil, errors.New("opened on " + node)
			}}}
			nodes = append(nodes, s.launch(ingest.New(nil, deps)))
		}
		groupWith := func(owner string) forward.Status {
			d.give("forward:main", owner)
			synctest.Wait()
			return ingest.MergeStatus(onEach(s, nodes, func(p *process) (ingest.Status, error) { return p.Status(s.t.Context()) }), time.Time{}).Forwards[0]
		}
		if group := groupWith("a"); group.State != forward.Waiting || group.Node != "" {
			s.t.Errorf("%+v", group)
		}
		if group := groupWith("b"); group.State != forward.Failed || group.Node != "b" || !strings.HasSuffix(group.Error, "opened on b") || d.holder("forward:main") != "b" {
			s.t.Errorf("%+v", group)
		}
	})
}

func TestAMemberRefusesARunWithAnEnd(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
		defer cancel()
		if err := ingest.New([]ingest.Settings{s.settings}, s.memberDeps(d, "a", nil)).Once(ctx); !errors.Is(err, ingest.ErrRefused) {
			s.t.Fatal(err)
		}
	})
}

func TestANodeThatHasNotFoundTheTopicCountsItsShards(t *testing.T) {
	inCluster(t, func(s *site, d *dealer) {
		s.spread(0, 4)
		s.must(s.once())
		s.hide(true)
		for name, in := range map[string]*ingest.Ingester{
			"a member":                      s.join(d, "a", nil).Ingester,
			"a member without the pipeline": ingest.New(nil, s.memberDeps(d, "b", nil)),
			"a single node":                 s.start(nil).Ingester,
		} {
			if shards, err := in.Shards(s.t.Context(), topic); shards != 2 || err != nil {
				s.t.Errorf("%s counts %d, %v", name, shards, err)
			}
			s.expectAll(in, numberColumn, upTo(4)...)
			if _, err := in.View(s.t.Context(), topic, 2); err == nil {
				s.t.Errorf("%s has a third shard", name)
			}
		}
	})
}

func TestATableOfOneShardMovesWhole(t *testing.T) {
	atSite(t, 2, func(s *site) {
		d := newDealer()
		a, b := s.join(d, "a", nil), s.join(d, "b", nil)
		d.deal("a")
		s.spread(0, 4)
		s.expectAll(b.Ingester, numberColumn)
		s.caughtUp(b.Ingester, topic)
		d.deal("b")
		s.spread(4, 6)
		s.expectAll(a.Ingester, numberColumn, upTo(4)...)
		s.expectAll(b.Ingester, numberColumn, upTo(6)...)
		s.expectShards(s.merged(a, b), ingest.Running, "b running 2/6")
	})
}
