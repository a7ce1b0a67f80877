package ingest_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/laketest"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/table"
	"github.com/tarnstream/tarn/internal/transform"
	"github.com/tarnstream/tarn/internal/unit"
)

// A site is a topic and a lake in memory, on synctest's clock, and the settings of the pipeline between them.
type site struct {
	*memoryLog
	t          *testing.T
	world      *laketest.World
	registry   decode.Registry
	settings   ingest.Settings
	transforms *transform.Engine
	hasHudi    bool
}

func atSite(t *testing.T, partitions int, test func(s *site)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &site{memoryLog: newLog(partitions), t: t, world: laketest.NewWorld(), settings: ingest.DefaultSettings()}
		s.settings.Name, s.settings.Source.Kafka.Topics = "main", []string{topic}
		test(s)
	})
}

func (s *site) transform(settings transform.Settings) {
	s.settings.Transform, s.transforms = settings, transform.NewEngine(64<<20)
	s.t.Cleanup(s.transforms.Close)
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) ingester(hook laketest.Hook, pipelines ...ingest.Settings) *ingest.Ingester {
	return ingest.New(pipelines, s.withHudi(ingest.Deps{
		Lake: s.world.Lake(hook), Dial: func() (ingest.Source, error) { return s.memoryLog, nil },
		Registry: s.registry, Transforms: s.transforms, MemoryBytes: 1 << 30, Log: slog.New(slog.DiscardHandler),
	}, hook))
}

// once runs a new process to the end of the topic.
func (s *site) once() error {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Hour)
	defer cancel()
	return s.ingester(nil, s.settings).Once(ctx)
}

// A process is a running ingester.
type process struct {
	*ingest.Ingester
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// start returns once the process has nothing more to do for now.
func (s *site) start(hook laketest.Hook) *process {
	p := s.launch(s.ingester(hook, s.settings))
	synctest.Wait()
	return p
}

func (s *site) launch(in *ingest.Ingester) *process {
	ctx, cancel := context.WithCancel(s.t.Context())
	p := &process{Ingester: in, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = p.Run(ctx)
	}()
	s.t.Cleanup(func() { _ = p.stop() })
	return p
}

func (p *process) stop() error {
	p.cancel()
	<-p.done
	return p.err
}

// pass lets time go by, and everything that it sets off finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *site) status(in *ingest.Ingester) ingest.TableStatus {
	s.t.Helper()
	status, err := in.Status(s.t.Context())
	s.must(err)
	i := slices.IndexFunc(status.Tables, func(t ingest.TableStatus) bool { return t.Table == topic })
	if i < 0 {
		s.t.Fatalf("no table in %+v", status)
	}
	return status.Tables[i]
}

// committed is a process that only reads the lake.
func (s *site) committed() *ingest.Ingester { return s.ingester(nil) }

// rows returns a table's live rows, sorted, each as the named columns' values.
func (s *site) rows(in *ingest.Ingester, name string, columns ...string) []string {
	s.t.Helper()
	return s.rowsOf(s.view(in, name), columns...)
}

func (s *site) rowsOf(view *table.View, columns ...string) []string {
	s.t.Helper()
	fields, rows := view.Schema.Fields(), []string{}
	collect := func(deleted record.RowSet, located func(*table.Found) []int) func([]arrow.Array) error {
		first := 0
		return func(arrays []arrow.Array) error {
			if view.Index != nil {
				s.must(s.checkIndex(view, arrays, first, deleted, located))
			}
			for i := range arrays[0].Len() {
				var cells []string
				for _, column := range columns {
					at := record.Named(fields, column)
					if at < 0 {
						return fmt.Errorf("no column %s in %s", column, view.Schema)
					}
					cells = append(cells, record.Text(arrays[at], i))
				}
				if !deleted.Has(first + i) {
					rows = append(rows, strings.Join(cells, " "))
				}
			}
			first += arrays[0].Len()
			return nil
		}
	}
	for _, f := range view.Files {
		file, err := s.world.Disk.Mount(nil).Open(f.Name())
		s.must(err)
		s.must(parquet.Read(s.t.Context(), file, fields, collect(f.Deleted, func(found *table.Found) []int { return found.Files[f.Location] })))
	}
	for i, h := range view.Hot {
		visit := collect(h.Deleted, func(found *table.Found) []int { return found.Hot[i] })
		for _, b := range h.Batches {
			s.must(visit(b.Columns()))
		}
	}
	slices.Sort(rows)
	return rows
}

// expect compares the columns, named with spaces between, with rows.
func (s *site) expect(in *ingest.Ingester, columns string, want ...string) {
	s.t.Helper()
	if got := s.rows(in, topic, strings.Fields(columns)...); !slices.Equal(got, want) {
		s.t.Fatalf("%s:\n got %q\nwant %q", columns, got, want)
	}
}

func (s *site) expectColumns(in *ingest.Ingester, want string) {
	s.t.Helper()
	var got []string
	for _, c := range s.status(in).Columns {
		if !strings.HasPrefix(c.Name, "_") && c.Name != "db_shard_source_partition" || strings.HasSuffix(c.Name, "_") {
			got = append(got, c.Name+" "+c.Type)
		}
	}
	if strings.Join(got, ", ") != want {
		s.t.Fatalf("columns:\n got %s\nwant %s", strings.Join(got, ", "), want)
	}
}

func (s *site) mentions(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Fatalf("%q is missing from: %s", part, text)
		}
	}
}

// A message is for a partition. "" is a null key or value.
type message struct {
	partition  int
	key, value string
	header     string // The name of one.
	headers    []record.Header
}

func (m message) on(partition int) message {
	m.partition = partition
	return m
}

// everyWay feeds messages all at once, one by one, with a commit after each, with a restart after each,
// with a compaction after each in a partitioned and sorted table, and with a commit or a restart after each in a Hudi table.
// The table must come out the same, hot and committed.
func everyWay(t *testing.T, configure func(*ingest.Settings), messages []message, check func(s *site, in *ingest.Ingester)) {
	for _, way := range []string{"together", "singly", "committing", "restarting", "compacting", "copying"} {
		t.Run(way, func(t *testing.T) {
			atSite(t, 3, func(s *site) {
				s.settings.Table.Commit.Interval = unit.Duration(time.Second)
				if configure != nil {
					configure(&s.settings)
				}
				if way == "compacting" {
					s.partitionBy("bucket(2, _source_offset)")
					s.sortBy("_source_offset desc")
				}
				if way == "copying" {
					s.settings.Table.Format = ingest.Hudi
				}
				var p *process
				if way != "together" {
					p = s.start(nil)
				}
				for i, m := range messages {
					s.post(m)
					switch synctest.Wait(); way {
					case "committing":
						pass(time.Second)
					case "restarting":
						s.must(p.stop())
						p = s.start(nil)
					case "copying":
						if pass(time.Second); i%3 == 2 {
							s.must(p.stop())
							p = s.start(nil)
						}
					case "compacting":
						if s.compact(p); i%2 == 1 {
							s.must(p.stop())
							p = s.start(nil)
						}
					}
				}
				if p == nil {
					p = s.start(nil)
				}
				pass(time.Second) // For what waits on other partitions.
				if status := s.status(p.Ingester); status.State != ingest.Running {
					t.Fatalf("%s: %s %v", status.State, status.Error, status.Waits)
				}
				check(s, p.Ingester)
				s.must(p.stop())
				check(s, s.committed())
			})
		})
	}
}

// switchable fails every step of a lake while it holds an error.
type switchable struct{ err atomic.Pointer[error] }

func (f *switchable) set(err error) { f.err.Store(&err) }

func (f *switchable) hook(string, string) error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	return nil
}
