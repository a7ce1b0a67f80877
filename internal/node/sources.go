package node

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/forward"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/source/events"
	"github.com/tarnstream/tarn/internal/source/files"
	"github.com/tarnstream/tarn/internal/source/kafka"
	"github.com/tarnstream/tarn/internal/source/kinesis"
	"github.com/tarnstream/tarn/internal/source/pull"
	"github.com/tarnstream/tarn/internal/source/pulsar"
	"github.com/tarnstream/tarn/internal/source/sql"
)

// sources opens the pipelines' sources.
type sources struct {
	cfg config.Config
	log *slog.Logger
}

// planOf returns the pipelines, and the means to open what they read and write.
func planOf(cfg config.Config, log *slog.Logger) ingest.Plan {
	readAheadBytes := Split(cfg).ReadAhead
	return ingest.Plan{
		Pipelines: cfg.Pipelines.WithTables(), Forwardings: Forwardings(cfg, log),
		OpenStream: sources{cfg, log}.openStream, ReadAheadBytes: readAheadBytes,
		Dial: func() (ingest.Source, error) {
			client, err := kafka.Dial(cfg.Kafka, readAheadBytes, log)
			if err != nil {
				return nil, err
			}
			return client, nil
		},
	}
}

// openKind has a case for each kind in config.Source but Kafka.
func (s sources) openKind(from config.Source, role pull.Role) (pull.Stream, error) {
	switch {
	case from.SQL != nil:
		return sql.Open(*from.SQL)
	case from.Pulsar != nil:
		return pulsar.Open(*from.Pulsar, role)
	case from.Files != nil:
		return files.Open(*from.Files, s.cfg.DataDir, s.log.With("pipeline", role.Pipeline))
	case from.StorageEvents != nil:
		return events.Open(*from.StorageEvents, s.cfg.DataDir, s.log.With("pipeline", role.Pipeline))
	case from.Kinesis != nil:
		return kinesis.Open(*from.Kinesis), nil
	}
	return nil, fmt.Errorf("pipeline %s has no source with cursors", role.Pipeline)
}

// LookAt opens a pipeline's source, which is not Kafka, for a reader that leaves no trace there.
func LookAt(cfg config.Config, p config.Pipeline, log *slog.Logger) (pull.Stream, error) {
	return sources{cfg, log}.openKind(p.From, pull.Role{Pipeline: p.Name, Job: pull.Look})
}

// openStream is a pull.Opener.
func (s sources) openStream(role pull.Role) (pull.Stream, error) {
	p := s.cfg.Pipelines[slices.IndexFunc(s.cfg.Pipelines, func(p config.Pipeline) bool { return p.Name == role.Pipeline })]
	stream, err := s.openKind(p.From, role)
	if err == nil && pull.Consumes(stream) && p.Forward != nil && !p.NoTable {
		stream.Close()
		err = config.ErrSharedQueue
	}
	if err != nil {
		return nil, fmt.Errorf("source.%s: %w", p.Source.Pulled.Kind, err)
	}
	return stream, nil
}

// dialForward opens a pipeline's source for its forwarding.
func (s sources) dialForward(p config.Pipeline) (forward.Source, error) {
	readAheadBytes := Split(s.cfg).ReadAhead
	if p.Source.Pulled == nil {
		client, err := kafka.Dial(s.cfg.Kafka, readAheadBytes, s.log)
		if err != nil {
			return nil, err
		}
		return client, nil
	}
	pulled, err := pull.New(s.openStream, pull.Role{Pipeline: p.Name, Job: pull.Forward}, readAheadBytes, s.log)
	if err != nil {
		return nil, err
	}
	return pull.NewForwarded(pulled, p.Source.Pulled.Kind, memoryFile(filepath.Join(s.cfg.DataDir, "forward", p.Name+".cursors.json"))), nil
}
