package ingest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/unit"
)

// reconfigure begins a change to these pipelines, and returns where its result will come.
func (s *site) reconfigure(ctx context.Context, p *process, kept []string, pipelines ...ingest.Settings) <-chan error {
	result := make(chan error, 1)
	plan := ingest.Plan{Pipelines: pipelines, Dial: func() (ingest.Source, error) { return s.memoryLog, nil }}
	go func() { result <- p.Reconfigure(ctx, plan, kept) }()
	pass(0)
	return result
}

func TestAChangeOfPlanWaitsOutTheCatalog(t *testing.T) {
	for name, hot := range map[string]bool{"with hot rows": true, "with all committed": false} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				var outage simOutages
				s.settings.Table.Commit.Interval = unit.Duration(time.Hour)
				s.sendNumbers(0, 5)
				p := s.start(outage.hook)
				if !hot {
					_, err := p.Commit(s.t.Context(), nil)
					s.must(err)
				}
				outage.catalog.Store(true)
				ctx, giveUp := context.WithCancel(s.t.Context())
				result := s.reconfigure(ctx, p, nil)
				pass(time.Minute)
				giveUp()
				if err := <-result; !errors.Is(err, context.Canceled) {
					s.t.Fatalf("got %v", err)
				}

				result = s.reconfigure(s.t.Context(), p, nil, s.settings)
				s.sendNumbers(5, 10)
				pass(5 * time.Minute)
				s.expect(p.Ingester, "n", numbersBelow(10)...)
				if len(result) > 0 {
					s.t.Fatalf("it did not wait: %v", <-result)
				}
				outage.catalog.Store(false)
				s.must(<-result)
				s.expect(s.committed(), "n", numbersBelow(10)...)
				s.sendNumbers(10, 15)
				pass(time.Second)
				s.must(p.stop())
				s.expect(s.committed(), "n", numbersBelow(15)...)
			})
		})
	}
}

// The catalog goes down between the commit that a change waits for and the pipeline's last.
func TestAChangeOfPlanWhoseLastCommitFails(t *testing.T) {
	for name, stops := range map[string]bool{"goes on": false, "meets a stop": true} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				var outage simOutages
				var onStep atomic.Pointer[func()]
				s.sendNumbers(0, 5)
				p := s.start(func(kind, name string) error {
					err := outage.hook(kind, name)
					if step := onStep.Swap(nil); step != nil {
						(*step)()
					}
					return err
				})
				_, err := p.Commit(s.t.Context(), nil)
				s.must(err)
				pass(time.Second)
				onStep.Store(new(func() {
					outage.catalog.Store(true)
					s.sendNumbers(5, 10)
					time.Sleep(time.Second)
				}))
				result, caughtUp := s.reconfigure(s.t.Context(), p, nil, s.settings), make(chan error, 1)
				pass(5 * time.Second)
				if stops {
					s.mentions(errors.Join(p.stop(), <-result).Error(), "read again", "canceled")
					return
				}
				s.sendNumbers(10, 11)
				go func() { caughtUp <- p.CatchUp(s.t.Context(), []string{topic}) }()
				s.must(<-result)
				outage.catalog.Store(false)
				s.must(<-caughtUp)
				s.expect(p.Ingester, "n", numbersBelow(11)...)
				s.must(p.stop())
			})
		})
	}
}

func TestATableKeepsItsNameThroughAChangeOfPlan(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 3)
		p, rival, renamed := s.start(nil), s.settings, s.settings
		rival.Name, renamed.Table.Name = "rival", "renamed"
		expect := func(main, other ingest.State) {
			t.Helper()
			pass(10 * time.Second)
			status, err := p.Status(s.t.Context())
			s.must(err)
			states := map[string]ingest.State{}
			for _, table := range status.Tables {
				states[table.Pipeline] = table.State
			}
			if states["main"] != main || states["rival"] != other || len(status.Tables) != 2 {
				t.Fatalf("%+v", status.Tables)
			}
			s.expect(p.Ingester, "n", numbersBelow(3)...)
		}
		s.must(<-s.reconfigure(s.t.Context(), p, []string{"main"}, s.settings, rival))
		expect(ingest.Running, ingest.Failed)
		s.must(<-s.reconfigure(s.t.Context(), p, []string{"rival"}, s.settings, rival))
		expect(ingest.Running, ingest.Failed)
		s.must(<-s.reconfigure(s.t.Context(), p, []string{"rival"}, renamed, rival))
		expect(ingest.Running, ingest.Running)
	})
}

func TestAPauseGoesWithItsTable(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 3)
		p, idle := s.start(nil), s.settings
		idle.Name, idle.Source.Kafka.Topics = "idle", []string{"absent"}
		_, err := p.Pause(s.t.Context(), nil)
		s.must(err)
		s.sendNumbers(3, 6)
		s.settings.Name = "renamed"
		s.must(<-s.reconfigure(s.t.Context(), p, nil, s.settings, idle))
		pass(time.Minute)
		s.expect(p.Ingester, "n", numbersBelow(3)...)

		_, err = p.Resume(s.t.Context(), nil)
		s.must(err)
		s.must(<-s.reconfigure(s.t.Context(), p, nil, s.settings, idle))
		s.sendNumbers(6, 9)
		pass(time.Minute)
		s.expect(p.Ingester, "n", numbersBelow(9)...)
	})
}

func TestAPauseAndAResumeReachTablesThatAreYetToBeListed(t *testing.T) {
	for _, names := range [][]string{nil, {"main"}} {
		atSite(t, 1, func(s *site) {
			s.sendNumbers(0, 3)
			p := s.start(nil)
			meanwhile := func(command func(context.Context, []string) ([]string, error)) {
				s.unlisted.Store(true)
				s.must(<-s.reconfigure(s.t.Context(), p, nil, s.settings))
				if done, err := command(s.t.Context(), names); err != nil || !slices.Equal(done, []string{"main"}) {
					s.t.Fatalf("given %q, it reached %q: %v", names, done, err)
				}
				s.must(<-s.reconfigure(s.t.Context(), p, nil, s.settings))
				s.unlisted.Store(false)
				pass(time.Minute)
			}
			meanwhile(p.Pause)
			s.sendNumbers(3, 6)
			pass(time.Minute)
			s.expect(p.Ingester, "n", numbersBelow(3)...)
			meanwhile(p.Resume)
			s.expect(p.Ingester, "n", numbersBelow(6)...)
		})
	}
}

func TestAResumeReachesAPausedTableThatNothingFeeds(t *testing.T) {
	for _, resumed := range []bool{false, true} {
		atSite(t, 1, func(s *site) {
			s.sendNumbers(0, 3)
			p := s.start(nil)
			_, err := p.Pause(s.t.Context(), []string{topic})
			s.must(err)
			s.sendNumbers(3, 6)
			s.hide(true)
			s.must(<-s.reconfigure(s.t.Context(), p, nil, s.settings))
			pass(time.Minute)
			want := numbersBelow(3)
			if resumed {
				_, err = p.Resume(s.t.Context(), nil)
				s.must(err)
				want = numbersBelow(6)
			}
			s.hide(false)
			pass(time.Minute)
			s.expect(p.Ingester, "n", want...)
		})
	}
}

func TestAnOldResumeLeavesANewerPause(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sendNumbers(0, 3)
		p, heir := s.start(nil), s.settings
		heir.Name = "heir"
		s.unlisted.Store(true)
		s.must(<-s.reconfigure(s.t.Context(), p, []string{"main"}, s.settings, heir))
		_, err := p.Pause(s.t.Context(), []string{topic})
		s.must(err)
		_, err = p.Resume(s.t.Context(), []string{heir.Name})
		s.must(err)
		pass(time.Second)
		_, err = p.Pause(s.t.Context(), []string{topic})
		s.must(err)
		s.sendNumbers(3, 6)
		s.must(<-s.reconfigure(s.t.Context(), p, nil, heir))
		s.unlisted.Store(false)
		pass(time.Minute)
		s.expect(p.Ingester, "n", numbersBelow(3)...)
	})
}

func TestCommandsThatAPipelineWithoutTablesCannotObey(t *testing.T) {
	atSite(t, 1, func(s *site) {
		p, ctx, names := s.start(nil), s.t.Context(), []string{"main"}
		mistake := errors.New("the password is wrong")
		s.must(p.Reconfigure(ctx, ingest.Plan{Pipelines: []ingest.Settings{s.settings}, Dial: func() (ingest.Source, error) { return nil, mistake }}, nil))
		pass(time.Second)
		if _, err := p.Compact(ctx, names); !errors.Is(err, ingest.ErrUnknown) {
			s.t.Errorf("compact: %v", err)
		}
		for _, named := range [][]string{names, nil} {
			if _, err := p.Resume(ctx, named); !errors.Is(err, ingest.ErrNotRunning) || !strings.Contains(err.Error(), mistake.Error()) {
				s.t.Errorf("resume %q: %v", named, err)
			}
		}
		s.must(<-s.reconfigure(ctx, p, nil, s.settings))
	})
}

func TestATopicThatAppearsDuringChangesOfPlanIsReadWhole(t *testing.T) {
	for changes := 1; changes <= 2; changes++ {
		atSite(t, 1, func(s *site) {
			s.must(s.settings.Source.Kafka.Start.UnmarshalText([]byte("latest")))
			s.hide(true)
			p := s.start(nil)
			s.unlisted.Store(true)
			s.hide(false)
			s.sendNumbers(0, 3)
			for range changes {
				s.must(<-s.reconfigure(s.t.Context(), p, nil, s.settings))
			}
			s.unlisted.Store(false)
			pass(time.Minute)
			s.expect(p.Ingester, "n", numbersBelow(3)...)
		})
	}
}
