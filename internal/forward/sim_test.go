package forward_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/pipeline"
)

// The simulation runs the real forwarder and spool through random events and faults, and compares what
// the sinks got with the log. A seed fixes those; the Go scheduler still decides how goroutines interleave.

var (
	simFirst = flag.Uint64("sim.first", 1, "the simulation's first seed")
	simSeeds = flag.Uint64("sim.seeds", 200, "how many seeds the simulation runs")
)

type simulation struct {
	*site
	random  *rand.Rand
	process *process
	// repeatable counts the deliveries that a crash or a stop has left outside the stored offsets.
	repeatable int
	damaged    bool
}

func (s *simulation) note(format string, args ...any) {
	_, _ = fmt.Fprintf(s.site, format+"\n", args...)
}

func (s *simulation) work() {
	for range 1 + s.random.IntN(3) {
		partition := s.random.IntN(len(s.ranges))
		var values []string
		for range 1 + s.random.IntN(20) {
			value := fmt.Sprint(s.random.IntN(1000), strings.Repeat("x", s.random.IntN(60)))
			values = append(values, []string{"", "huge", value}[min(s.random.IntN(40), 2)])
		}
		s.produce(partition, values...)
	}
}

// restart ends the process, and counts what the next may send again: whatever was delivered beyond the stored offsets.
func (s *simulation) restart(meanwhile func()) {
	s.process.stop()
	seen := map[place]bool{}
	for _, d := range s.delivered {
		var note struct{ Sent int64 }
		_ = json.Unmarshal([]byte(s.groups["tarn-audit.forward"][d.partition].Note), &note)
		if d.offset >= note.Sent {
			seen[d.place] = true
		}
	}
	s.repeatable += len(seen)
	meanwhile()
	s.process = s.run()
}

func (s *simulation) damage() {
	files := s.spoolFiles()
	if len(files) == 0 {
		return
	}
	file, at := files[s.random.IntN(len(files))], s.random.IntN(1500)
	s.damaged = true
	switch s.random.IntN(3) {
	case 0:
		s.note("flip %s at %d", file, at)
		s.disk.Flip(file, at)
	case 1:
		s.note("cut %s to %d", file, at)
		s.disk.Cut(file, at)
	default:
		s.note("delete %s", file)
		s.disk.Delete(file)
	}
}

func (s *simulation) step() {
	switch n := s.random.IntN(20); {
	case n < 5:
		for _, k := range s.sinks {
			m := []mood{up, down, down, down, hanging, deaf, choking}[s.random.IntN(7)]
			s.note("sink %s: mood %d", k.name, m)
			k.be(m)
		}
	case n < 7:
		s.note("sinks up")
		s.allSinks(up)
	case n < 11:
		steps := 1 + s.random.IntN(10<<s.random.IntN(3))
		s.note("crash after %d steps", steps)
		s.process.stepsLeft.Store(int64(steps))
		s.work()
		s.pass(time.Duration(s.random.IntN(40)) * time.Second)
		s.process.dead.Store(true)
		s.restart(func() { s.disk.PowerCut(s.random) })
	case n < 12:
		s.note("restart")
		s.restart(s.damage)
	case n < 13:
		s.damage()
	case n < 14:
		capacity := []int64{0, 500, 3000, 1 << 30}[s.random.IntN(4)]
		s.note("capacity %d", capacity)
		s.disk.SetCapacity(capacity)
	case n < 15:
		s.note("a disk call fails")
		s.process.failAt.Store(int64(1 + s.random.IntN(10)))
	case n < 17:
		brokers, catalog := s.random.IntN(3) == 0, s.random.IntN(3) == 0
		s.note("brokers down %t, catalog down %t", brokers, catalog)
		s.brokersDown.Store(brokers)
		s.catalogDown.Store(catalog)
	}
	s.work()
	s.pass([]time.Duration{0, 300 * time.Millisecond, 3 * time.Second, 40 * time.Second}[s.random.IntN(4)])
}

// finish ends the faults. The process that is running must then catch up unaided.
func (s *simulation) finish() error {
	s.note("finish")
	s.allSinks(up)
	s.brokersDown.Store(false)
	s.catalogDown.Store(false)
	s.wake()
	s.pass(2 * time.Minute)
	status := s.process.Status()
	if status.State != forward.Running || status.Lag != 0 || status.Lost != 0 || !s.damaged && !s.torn.Load() && len(status.Gaps)+len(s.spoolFiles()) != 0 {
		return fmt.Errorf("it has not caught up, or reports what did not happen: %+v, with the files %q", status, s.spoolFiles())
	}
	return s.check()
}

func (s *simulation) check() error {
	next, first, duplicates := make([]int, len(s.log)), map[place]string{}, 0
	for _, d := range s.delivered {
		if value, again := first[d.place]; again && value == d.value {
			duplicates++
			continue
		}
		log, at := s.log[d.partition], &next[d.partition]
		for *at < len(log) && string(log[*at].Value) == "huge" {
			*at++
		}
		if *at == len(log) || log[*at].Offset != d.offset || string(log[*at].Value) != d.value {
			return fmt.Errorf("%+v was delivered out of order, or altered", d)
		}
		first[d.place] = d.value
		*at++
	}
	for partition, log := range s.log {
		for _, m := range log {
			at := place{int32(partition), m.Offset}
			_, delivered := first[at]
			if _, lettered := s.letters[at]; delivered == lettered || lettered != (string(m.Value) == "huge") {
				return fmt.Errorf("%+v: delivered %t, dead-lettered %t", at, delivered, lettered)
			}
		}
	}
	if bound := s.repeatable + s.sinks[0].doubtful + s.sinks[1].doubtful; duplicates > bound {
		return fmt.Errorf("%d duplicates, where unanswered batches and offsets that were not stored explain %d", duplicates, bound)
	}
	return nil
}

func TestSimulation(t *testing.T) {
	seeds := *simSeeds
	if testing.Short() {
		seeds = min(seeds, 30)
	}
	for seed := *simFirst; seed < *simFirst+seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			atSite(t, 1+random.IntN(3), func(site *site) {
				s := &simulation{site: site, random: random}
				if s.settings.OnError.Poison = pipeline.Continue; random.IntN(4) == 0 {
					s.settings.Balance = forward.RoundRobin
				}
				s.process = s.run()
				for range 25 {
					s.step()
				}
				if err := s.finish(); err != nil {
					s.t.Errorf("seed %d: %v\n%s", seed, err, s.text.String())
				}
			})
		})
	}
}

// One outage, from the first event that is spooled to the last that is drained, is cut short at each of its steps in turn.
func TestACrashAtEachStep(t *testing.T) {
	for step, died := int64(1), true; died; step++ {
		atSite(t, 2, func(site *site) {
			s := &simulation{site: site, random: rand.New(rand.NewPCG(uint64(step), 0))}
			s.process = s.run()
			s.process.stepsLeft.Store(step)
			s.allSinks(down)
			s.produce(0, numbered(0, 40)...)
			s.produce(1, numbered(0, 10)...)
			s.pass(2 * time.Second)
			s.allSinks(up)
			s.pass(5 * time.Second)
			died = s.process.dead.Swap(true)
			s.restart(func() { s.disk.PowerCut(s.random) })
			if err := s.finish(); err != nil {
				s.t.Errorf("a crash at step %d: %v\n%s", step, err, s.text.String())
			}
		})
	}
}

func TestACrashRepeatsOnlyTheLastSecond(t *testing.T) {
	atSite(t, 1, func(s *site) {
		p := s.run()
		for n := range 35 {
			s.pass(99 * time.Millisecond)
			s.produce(0, fmt.Sprint(n))
		}
		p.dead.Store(true)
		p.stop()
		s.must(s.once())
		s.expect(append(numbered(0, 35), numbered(30, 35)...)...)
	})
}
