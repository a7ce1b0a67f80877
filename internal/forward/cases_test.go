package forward_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/decode/typed"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/sink"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/source/rows"
)

func (s *site) takers() (names []string) {
	s.locked(func() {
		for _, d := range s.delivered {
			names = append(names, d.sink)
		}
	})
	return names
}

func (s *site) spoolFiles() []string {
	return slices.DeleteFunc(s.disk.Files(), func(path string) bool { return !strings.HasSuffix(path, ".avro") })
}

func (s *site) expectState(p *process, want forward.State) forward.Status {
	s.t.Helper()
	status := p.Status()
	if status.State != want {
		s.t.Fatalf("the group should be %s: %+v\n%s", want, status, s.text.String())
	}
	return status
}

func TestAFailedSinkIsBenchedForLongerAndLongerAndThenReturns(t *testing.T) {
	atSite(t, 1, func(s *site) {
		p, best := s.run(), s.sinks[0]
		best.be(down)
		for n := range 100 {
			s.produce(0, fmt.Sprint(n))
			s.pass(time.Second)
		}
		var gaps []time.Duration
		for i := 1; i < len(best.calls); i++ {
			gaps = append(gaps, best.calls[i].Sub(best.calls[i-1])/time.Second)
		}
		if status := s.expectState(p, forward.Running); !slices.Equal(gaps, []time.Duration{1, 2, 4, 8, 16, 30, 30}) || status.Active != "standby" || status.Sinks[0].PenaltySeconds != 30 {
			s.t.Fatalf("it was tried after %d seconds: %+v", gaps, status)
		}
		best.be(up)
		s.pass(30 * time.Second)
		s.produce(0, "100")
		s.expect(numbered(0, 101)...)
		if status := p.Status(); status.Active != "best" || status.Sinks[0].PenaltySeconds != 0 || status.Spooled != 0 || len(s.spoolFiles()) != 0 {
			s.t.Errorf("%+v", status)
		}
	})
}

func TestRetryAfterOutlastsThePenalty(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sinks = s.sinks[:1]
		s.run()
		s.sinks[0].refusal.Store(new(error(&sink.Error{Name: sink.Throttled, RetryAfter: time.Minute, Err: failure.Retriablef("429")})))
		s.produce(0, "a")
		s.sinks[0].refusal.Store(nil)
		s.pass(59 * time.Second)
		s.expect()
		s.pass(time.Second)
		s.expect("a")
	})
}

func TestRoundRobinPassesOverABenchedSink(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Balance = forward.RoundRobin
		s.run()
		for n := range 6 {
			if n == 4 {
				s.sinks[0].be(down)
			}
			s.produce(0, fmt.Sprint(n))
		}
		if got := strings.Join(s.takers(), " "); got != "best standby best standby standby standby" {
			s.t.Error(got)
		}
	})
}

func TestSingleEventsNeedNoFurtherInput(t *testing.T) {
	for name, spooled := range map[string]bool{"with a spool": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				outage := forward.Spooling
				if !spooled {
					s.spool, outage = nil, forward.Waiting
				}
				p := s.run()
				for n := range 3 {
					s.produce(0, fmt.Sprint(2*n))
					s.expect(numbered(0, 2*n+1)...)
					s.allSinks(down)
					s.produce(0, fmt.Sprint(2*n+1))
					s.pass(time.Minute)
					s.expectState(p, outage)
					// Without a spool, nothing has made the offset safe to store.
					if stored := s.groups["tarn-audit.forward"][0].Offset; stored == int64(2*n+2) != spooled {
						s.t.Fatalf("the stored offset is %d", stored)
					}
					s.allSinks(up)
					s.pass(time.Minute)
					s.expect(numbered(0, 2*n+2)...)
				}
				if status := s.expectState(p, forward.Running); status.Lag != 0 || len(s.spoolFiles()) != 0 || s.groups["tarn-audit"][0].Offset != 6 {
					s.t.Errorf("%+v, with the files %q", status, s.spoolFiles())
				}
			})
		})
	}
}

func TestSinksThatHangLeaveTimeToSpool(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.Penalty.Max = s.settings.Penalty.First * 2 // Each is due again before the other has timed out.
		p := s.run()
		s.allSinks(hanging)
		s.produce(0, numbered(0, 200)...)
		if s.pass(time.Minute); p.Status().Spooled != 200 {
			s.t.Fatalf("%+v", p.Status())
		}
		s.mentions(p.Status().Sinks[0].Error, "timeout of 5s")
		s.allSinks(up)
		s.pass(time.Minute)
		s.expect(numbered(0, 200)...)
	})
}

func TestAFullSpoolHoldsTheSourceBackAndDrains(t *testing.T) {
	for name, limit := range map[string]func(s *site){
		"max_size":   func(s *site) { s.spool.MaxSize = 4000 },
		"the volume": func(s *site) { s.disk.SetCapacity(4000) },
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				limit(s)
				p := s.run()
				s.allSinks(down)
				s.produce(0, numbered(0, 500)...)
				s.pass(time.Minute)
				status := s.expectState(p, forward.Waiting)
				if s.mentions(fmt.Sprint(status.Waits), "the spool", "connection refused"); status.Spooled == 0 || status.Lag != 500-status.Spooled || status.Lag == 0 {
					s.t.Fatalf("%+v", status)
				}
				p.stop()
				s.allSinks(up)
				s.run()
				s.pass(time.Minute)
				s.expect(numbered(0, 500)...)
			})
		})
	}
}

func TestWhatTheSpoolLosesIsFetchedAgainOrReported(t *testing.T) {
	for name, damage := range map[string]func(s *site, files []string){
		"a cut tail":            func(s *site, files []string) { s.disk.Cut(files[len(files)-1], 10) },
		"a flipped byte":        func(s *site, files []string) { s.disk.Flip(files[1], 1200) },
		"a removed file":        func(s *site, files []string) { s.disk.Delete(files[1]) },
		"the first file":        func(s *site, files []string) { s.disk.Delete(files[0]) },
		"a spool that is unset": func(s *site, _ []string) { s.spool = nil },
	} {
		for _, agedOut := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", aged out: ", agedOut), func(t *testing.T) {
				atSite(t, 1, func(s *site) {
					const events = 120
					p := s.run()
					s.allSinks(down)
					s.produce(0, numbered(0, events)...)
					s.pass(2 * time.Second)
					p.stop()
					if damage(s, s.spoolFiles()); agedOut {
						s.ranges[0].Start = events
					}
					s.allSinks(up)
					p = s.run()
					s.pass(time.Minute)

					status, want := s.expectState(p, forward.Running), numbered(0, events)
					if len(status.Gaps) != 1 || status.Gaps[0].Lost != agedOut {
						s.t.Fatalf("%+v\n%s", status, s.text.String())
					}
					if gap := status.Gaps[0]; agedOut {
						want = slices.Delete(want, int(gap.FirstOffset), int(gap.LastOffset)+1)
					}
					s.expect(want...)
					if p.stop(); len(s.run().Status().Gaps) != 1 {
						s.t.Error("the gap was forgotten in a restart")
					}
				})
			})
		}
	}
}

func TestTheHandlersAnswers(t *testing.T) {
	missing := &sink.Error{Name: sink.MissingTopic, Err: failure.Retriablef("no such topic")}
	type answers = map[string]pipeline.Action
	for name, c := range map[string]struct {
		handler            forward.Handler
		refusal            error
		state              forward.State
		message            string
		delivered, letters int
	}{
		"poison stops":           {state: forward.Failed, message: "offset 7: sink best: too large; forward.on_error.poison: continue", delivered: 7},
		"retry cannot help":      {handler: forward.Handler{Poison: pipeline.Retry}, state: forward.Failed, message: "is retry, but this error is not retriable", delivered: 7},
		"poison is passed over":  {handler: forward.Handler{Poison: pipeline.Continue}, state: forward.Running, delivered: 11, letters: 1},
		"by its name":            {handler: forward.Handler{Errors: answers{sink.TooLarge: pipeline.Continue}}, state: forward.Running, delivered: 11, letters: 1},
		"a missing topic waits":  {refusal: missing, state: forward.Spooling},
		"a missing topic stops":  {handler: forward.Handler{Errors: answers{sink.MissingTopic: pipeline.Fail}}, refusal: missing, state: forward.Failed, message: "errors.missing_topic"},
		"a missing topic skips":  {handler: forward.Handler{Errors: answers{sink.MissingTopic: pipeline.Continue}}, refusal: missing, state: forward.Running, letters: 12},
		"a refusal is not asked": {handler: forward.Handler{Retriable: pipeline.Continue, Poison: pipeline.Continue}, refusal: failure.Fatalf("401"), state: forward.Failed, message: "401"},
	} {
		t.Run(name, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				h := &s.settings.OnError
				h.Retriable, h.Poison, h.Errors = cmp.Or(c.handler.Retriable, h.Retriable), cmp.Or(c.handler.Poison, h.Poison), c.handler.Errors
				for i := 0; c.refusal != nil && i < len(s.sinks); i++ {
					s.sinks[i].refusal.Store(&c.refusal)
				}
				values := numbered(0, 12)
				values[7] = "huge"
				s.produce(0, values...)
				p := s.run()
				s.pass(time.Minute)
				status := s.expectState(p, c.state)
				s.mentions(status.Error, c.message)
				s.mentions(s.text.String(), c.message)
				if len(s.delivered) != c.delivered || len(s.letters) != c.letters || slices.Contains(s.takers(), "standby") {
					s.t.Fatalf("delivered %v, with %d letters", s.delivered, len(s.letters))
				}
				if c.refusal == nil && !status.Sinks[0].BenchedUntil.IsZero() {
					s.t.Errorf("a poison event benched its sink: %+v", status)
				}
			})
		})
	}
}

func TestResumeGoesOnWhereAFailureStopped(t *testing.T) {
	for _, spooled := range []bool{false, true} {
		t.Run(fmt.Sprint("spooled: ", spooled), func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				p := s.run()
				if s.produce(0, "0"); spooled {
					s.allSinks(down)
				} else {
					p.Pause()
					s.pass(time.Second)
				}
				s.produce(0, numbered(1, 30)...)
				s.sinks[0].refusal.Store(new(failure.Fatalf("403")))
				s.expect("0")
				p.Resume()
				s.pass(time.Minute)
				s.expectState(p, forward.Failed)
				s.sinks[0].refusal.Store(nil)
				s.allSinks(up)
				p.Resume()
				s.pass(time.Second)
				s.expect(numbered(0, 30)...)
				if status := s.expectState(p, forward.Running); len(status.Gaps) != 0 {
					s.t.Errorf("%+v", status.Gaps)
				}
			})
		})
	}
}

func TestAnOffsetWaitsForItsDeadLetter(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.OnError.Poison = pipeline.Continue
		s.render = func(_ context.Context, msgs []record.Message) (bodies [][]byte, _ error) {
			for _, m := range msgs {
				switch value := string(m.Value); value {
				case "garbage":
					return nil, failure.Poisonf("not JSON")
				case "filtered":
					bodies = append(bodies, nil)
				default:
					bodies = append(bodies, []byte(value+"!"))
				}
			}
			return bodies, nil
		}
		s.catalogDown.Store(true)
		s.produce(0, "huge", "a", "garbage", "filtered", "b")
		p := s.run()
		s.pass(time.Minute)
		if p.stop(); s.groups["tarn-audit.forward"][0].Offset != 0 {
			s.t.Fatalf("%+v", s.groups)
		}
		s.catalogDown.Store(false)
		s.delivered = nil
		s.must(s.once())
		s.expect("a!", "b!")
		huge, garbage := s.letters[place{0, 0}], s.letters[place{0, 2}]
		if string(huge.Value) != "huge!" || huge.Sink != "best" || string(garbage.Value) != "garbage" || garbage.Sink != "" {
			s.t.Fatalf("%+v", s.letters)
		}
		causes, err := s.run().Resend(s.t.Context(), []record.Event{huge.Event, garbage.Event})
		if s.expect("a!", "b!", "garbage"); err != nil || causes[0] == nil || causes[1] != nil {
			s.t.Errorf("%v, %v", causes, err)
		}
	})
}

func TestOnceEndsWithTheSpoolOrSaysWhyNot(t *testing.T) {
	atSite(t, 2, func(s *site) {
		s.sinks[0].linger = time.Hour
		s.allSinks(down)
		s.produce(0, numbered(0, 20)...)
		err := s.once()
		if s.mentions(fmt.Sprint(err), "connection refused"); !errors.Is(err, pipeline.ErrUnfinished) {
			s.t.Fatal(err)
		}
		s.allSinks(up)
		s.produce(0, "20", "")
		s.must(s.once())
		s.must(s.once())
		if s.expect(numbered(0, 21)...); len(s.spoolFiles()) != 0 || s.groups["tarn-audit"][0].Offset != 22 {
			s.t.Errorf("%q, %+v", s.spoolFiles(), s.groups)
		}
	})
}

func TestOffsetsOutlastTheirExpiryAndFollowAReset(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.must(s.start.UnmarshalText([]byte("latest")))
		s.produce(0, "old")
		s.must(s.once())
		s.produce(0, "a")
		clear(s.groups)
		s.must(s.once())
		s.expect("a")

		s.groups["tarn-audit.forward"][0] = source.Mark{Topic: topic}
		s.must(s.once())
		s.expect("a", "old", "a")

		s.groups["tarn-audit.forward"][0] = source.Mark{Topic: topic, Note: `{"tarn":2}`}
		s.mentions(fmt.Sprint(s.once()), "newer tarn")
	})
}

func TestALogThatDoesNotContinueStopsTheGroupButNotItsSpool(t *testing.T) {
	for want, change := range map[string]func(s *site){
		"offsets 2-3 were removed":      func(s *site) { s.ranges[0].Start = 4 },
		"was deleted and created again": func(s *site) { s.topicID = "second"; clear(s.groups) },
	} {
		t.Run(want, func(t *testing.T) {
			atSite(t, 1, func(s *site) {
				s.allSinks(down)
				s.produce(0, "0", "1")
				s.run().stop()
				s.produce(0, "2", "3", "4")
				change(s)
				s.allSinks(up)
				p := s.run()
				s.pass(time.Minute)
				s.mentions(s.expectState(p, forward.Failed).Error, want, "--group tarn-audit.forward")
				s.expect("0", "1")
				s.groups["tarn-audit.forward"] = map[int32]source.Mark{0: {Topic: topic, Position: source.Position{Offset: 4}}}
				p.Resume()
				s.pass(time.Minute)
				s.expect("0", "1", "4")
			})
		})
	}
}

func TestASpoolWithoutOffsetsIsSentAllTheSame(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.must(s.start.UnmarshalText([]byte("latest")))
		s.allSinks(down)
		p := s.run()
		s.produce(0, numbered(0, 60)...)
		p.stop()
		clear(s.groups)
		s.memory = nil
		s.run()
		s.pass(time.Minute)
		s.allSinks(up)
		s.pass(time.Minute)
		s.expect(numbered(0, 60)...)
	})
}

func TestATopicMadeWhileStoppedIsReadFromItsStart(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.must(s.start.UnmarshalText([]byte("latest")))
		s.memory = []byte(`{"version":1,"topics":["*"],"marks":[{"topic":"other","note":"{\"tarn\":1}"}]}`)
		s.produce(0, "a")
		s.must(s.once())
		if s.expect("a"); strings.Contains(string(s.memory), "other") {
			s.t.Errorf("a topic that is no longer read is still stored: %s", s.memory)
		}
	})
}

func TestASpoolOfSmallBlocksDrainsUnderSteadyInput(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.sinks = s.sinks[:1]
		s.sinks[0].latency = 300 * time.Millisecond // Three events arrive meanwhile, and it takes five.
		s.allSinks(down)
		p := s.run()
		for n := range 600 {
			if n == 100 {
				s.allSinks(up)
			}
			s.produce(0, fmt.Sprint(n))
			s.pass(100 * time.Millisecond)
		}
		if status := s.expectState(p, forward.Running); status.Spooled < 100 || status.Spool.Files != 0 {
			s.t.Errorf("%+v", status)
		}
	})
}

func TestAStopWaitsForOneBatchOfASlowSink(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.spool.BatchSize, s.spool.FileSize = 1000, 1<<20
		s.allSinks(down)
		p := s.run()
		s.produce(0, numbered(0, 40)...)
		p.stop()
		s.allSinks(up)
		s.sinks[0].latency = 2 * time.Second
		p = s.run()
		s.pass(time.Second)
		p.stop()
		s.expect(numbered(0, sinkBatch)...)
		s.must(s.once())
		s.expect(numbered(0, 40)...)
	})
}

func TestANewPartitionIsReadFromItsStart(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.must(s.start.UnmarshalText([]byte("latest")))
		s.run()
		s.locked(func() { s.log, s.ranges = append(s.log, nil), append(s.ranges, source.Range{}) })
		s.produce(1, "a")
		s.pass(3 * time.Second)
		s.expect("a")
	})
}

func TestWhatASourceCouldNotReadReachesNoSink(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.produce(0, "a", "1,2,3", "b")
		s.log[0][1].Headers = rows.Refused(nil, errors.New("a.csv, line 3: too wide")).Headers
		s.must(s.once())
		s.expect("a", "b")
		if l := s.letters[place{0, 1}]; string(l.Value) != "1,2,3" || l.Cause.Error() != "a.csv, line 3: too wide" {
			s.t.Errorf("%+v", s.letters)
		}
	})
}

func TestARenderedRowLosesTheHeadersOfItsOldValue(t *testing.T) {
	atSite(t, 1, func(s *site) {
		s.settings.OnError.Poison = pipeline.Continue
		s.render = func(context.Context, []record.Message) ([][]byte, error) { return [][]byte{[]byte("huge")}, nil }
		s.produce(0, "a")
		s.log[0][0].Headers = []record.Header{{Key: typed.ColumnsHeader}, {Key: typed.SpellingHeader, Value: []byte(`{"pay":"9,5"}`)}, {Key: "other"}}
		s.must(s.once())
		if sent := s.letters[place{0, 0}].Headers; len(sent) != 1 || sent[0].Key != "other" {
			s.t.Errorf("the sink was offered the headers %q", sent)
		}
	})
}
