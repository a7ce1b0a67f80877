package node

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake/store/cloud"
	"github.com/tarnstream/tarn/internal/sink"
	sinkfile "github.com/tarnstream/tarn/internal/sink/file"
	sinkhttp "github.com/tarnstream/tarn/internal/sink/http"
	sinkkafka "github.com/tarnstream/tarn/internal/sink/kafka"
	"github.com/tarnstream/tarn/internal/spool"
	"github.com/tarnstream/tarn/internal/unit"
)

// Forwardings describes the pipelines that forward. Nothing is opened until one is run or replayed.
func Forwardings(cfg config.Config, log *slog.Logger) (all []ingest.Forwarding) {
	for _, p := range cfg.Pipelines.WithForward() {
		f := ingest.Forwarding{Settings: p.Settings, JSON: p.Forward.Format == config.JSON, SpoolDir: cfg.SpoolDir(p), Node: p.Forward.Node}
		for _, s := range p.Forward.Sinks {
			f.Sinks = append(f.Sinks, forward.SinkStatus{Name: s.Called(), Priority: s.Priority})
		}
		f.Open = func(spooled bool) (forward.Plan, func() error, error) {
			g := &group{cfg: cfg, Pipeline: p, log: log}
			plan, err := g.open(spooled)
			if err != nil {
				return plan, nil, errors.Join(err, g.Close())
			}
			return plan, g.Close, nil
		}
		all = append(all, f)
	}
	return all
}

// group holds what one pipeline's forwarding has open.
type group struct {
	config.Pipeline
	closers
	cfg config.Config
	log *slog.Logger
}

func (g *group) open(spooled bool) (forward.Plan, error) {
	shares := Split(g.cfg)
	plan := forward.Plan{
		Settings: g.Forward.Settings, Name: g.Name, Subscription: g.Source.Subscription(), QueueBytes: int(shares.Queue), Log: g.log,
		Memory: memoryFile(filepath.Join(g.cfg.DataDir, "forward", g.Name+".json")),
		Dial:   func() (forward.Source, error) { return sources{g.cfg, g.log}.dialForward(g.Pipeline) },
	}
	if g.NoTable && g.Source.Pulled == nil {
		plan.Mirror = "tarn-" + g.Name
	}
	for _, s := range g.Forward.Sinks {
		opened, err := g.openSink(s)
		if err != nil {
			return plan, fmt.Errorf("sink %s: %w", s.Called(), err)
		}
		g.onClose(opened.Close)
		plan.Sinks = append(plan.Sinks, forward.Member{Name: s.Called(), Priority: s.Priority, Timeout: time.Duration(s.Timeout), Sink: opened})
	}
	if g.Forward.Spool == nil || !spooled {
		return plan, nil
	}
	settings := *g.Forward.Spool
	settings.Dir = unit.Path(g.cfg.SpoolDir(g.Pipeline))
	opened, err := spool.Open(spool.OS, settings)
	if err != nil {
		return plan, err
	}
	g.onClose(opened.Close)
	plan.Spool = opened
	return plan, nil
}

func (g *group) openSink(s config.Sink) (sink.Sink, error) {
	json := g.Forward.Format == config.JSON
	switch {
	case s.Kafka != nil:
		return sinkkafka.New(*s.Kafka, g.cfg.Kafka, g.log)
	case s.HTTP != nil:
		return sinkhttp.New(*s.HTTP, json)
	}
	// Two groups may write to one directory.
	name := g.Name + "." + s.Called()
	if !s.File.InStore() {
		return sinkfile.New(*s.File, name, json, nil)
	}
	// A cache of no size keeps nothing, and only lends its directory to uploads.
	scratch, err := cloud.OpenCache(filepath.Join(g.cfg.DataDir, "tmp", "sinks", name), "", cloud.CacheSettings{})
	if err != nil {
		return nil, err
	}
	files, err := cloud.New(g.cfg.Catalog.Stores, time.Duration(g.cfg.Catalog.Timeout), scratch, nil)
	if err != nil {
		return nil, err
	}
	g.onClose(always(files.Close))
	return sinkfile.New(*s.File, name, json, files)
}

// memoryFile is a path, as a forward.Memory or a pull.File.
type memoryFile string

func (m memoryFile) String() string { return string(m) }

func (m memoryFile) Load() ([]byte, error) {
	content, err := os.ReadFile(string(m))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func (m memoryFile) Store(content []byte) error {
	if err := os.MkdirAll(filepath.Dir(string(m)), 0o755); err != nil {
		return err
	}
	if err := replaceFile(string(m), content); err != nil {
		return err
	}
	// The folder may be new too.
	return errors.Join(syncDir(filepath.Dir(string(m))), syncDir(filepath.Dir(filepath.Dir(string(m)))))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
