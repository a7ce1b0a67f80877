package probe

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tarnstream/tarn/internal/config"
	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/node"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/registry"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/transform"
)

const tablesAtOnce = 64

// Sample is a topic, with some of its records unless it is in Kafka, whose topics are read as their turns come.
type Sample struct {
	Topic    source.Topic
	Messages []record.Message
	// unread says why a source that may have records gave none.
	unread string
}

// Table is the try of one topic against its table.
type Table struct {
	ingest.Preview
	// Format names how the values are encoded, if that is known.
	Format string `json:"format"`
	Verdict
	// Unread is true if the records could not be fetched, and NeedsRegistry if they are framed for one and none is set.
	Unread        bool `json:"-"`
	NeedsRegistry bool `json:"-"`
}

// Tables previews the table of each pipeline's topics, once for each Prober. see, unless it is nil, is shown the samples, several at once.
func (p *Prober) Tables(ctx context.Context, pipelines config.Pipelines, samples [][]Sample, see func(Sample)) []Table {
	transforms := transform.NewEngine(node.Split(p.cfg).Transform)
	defer transforms.Close()
	deps := ingest.Deps{Lake: p.lake, Hudi: p.hudi, Transforms: transforms, ReadOnly: true, Log: p.log, Forwardings: node.Forwardings(p.cfg, p.log)}
	if p.registryUp.Load() {
		p.registry, _ = registry.New(p.cfg.Registry) // Its checks have passed.
	}
	if p.registry != nil {
		deps.Registry = p.registry
	}
	in := ingest.New(pipelines.WithTables(), deps)

	count := 0
	for i, pipeline := range pipelines {
		if !pipeline.NoTable {
			count += len(samples[i])
		}
	}
	tables := make([]Table, 0, count)
	var trying errgroup.Group
	trying.SetLimit(tablesAtOnce)
	var outage streak
	for i, pipeline := range pipelines {
		if pipeline.NoTable {
			continue
		}
		for _, sample := range samples[i] {
			tables = append(tables, Table{})
			t, rehearsal := &tables[len(tables)-1], in.Rehearse(pipeline.Name, sample.Topic)
			trying.Go(func() error {
				var read Verdict
				if pipeline.Source.Pulled == nil {
					read = p.within(ctx, func(ctx context.Context) Verdict { return p.fetch(ctx, &sample, &outage) })
				}
				if see != nil {
					see(sample)
				}
				t.Verdict = p.within(ctx, func(ctx context.Context) Verdict {
					return p.preview(ctx, t, rehearsal, pipeline.For(sample.Topic.Name).Decode.Settings, sample)
				})
				if t.Unread = read.Result == Failed; t.Unread {
					t.Verdict = read
				}
				return nil
			})
		}
	}
	_ = trying.Wait() // No try returns an error.
	return tables
}

// streak counts the topics in a row that the brokers did not serve.
type streak struct{ atomic.Int32 }

func (p *Prober) fetch(ctx context.Context, s *Sample, outage *streak) Verdict {
	if outage.Load() >= tablesAtOnce { // Or thousands of topics would each take their time.
		return failed(errors.New("not read, after many other topics could not be"))
	}
	var err error
	if s.Messages, err = p.readTail(ctx, s.Topic); err == nil {
		outage.Store(0)
		return Verdict{Result: OK}
	}
	if failure.ClassOf(err) == failure.Retriable {
		outage.Add(1)
		err = fmt.Errorf("%w; check that this machine reaches each broker at its advertised address", err)
	}
	return failed(err)
}

func (p *Prober) preview(ctx context.Context, t *Table, rehearsal ingest.Rehearsal, settings decode.Settings, sample Sample) Verdict {
	var err error
	t.Preview, err = rehearsal.Try(ctx, sample.Messages)
	t.Format = p.formatOf(ctx, settings, sample)
	switch framed := errors.Is(err, decode.ErrNoRegistry); {
	case framed && len(p.cfg.Registry.URL) > 0:
		return warningf("its records were not decoded, for want of the registry")
	case err != nil:
		t.NeedsRegistry = framed
		return failed(err)
	case t.Ignored:
		return okf("the topic carries a connector's own records, so it gets no table")
	case t.Refused > 0 && t.Writes == "":
		return failed(fmt.Errorf("no sampled record can be read: %s", t.Refusal))
	case t.Refused > 0:
		return warningf("%d of %s would be dead-lettered: %s", t.Refused, counted(t.Sampled, "sampled record"), t.Refusal)
	case t.Filtered > 0 && t.Filtered == t.Sampled:
		return warningf("transform.where leaves out every sampled record; check it, and the names of its columns")
	case sample.unread != "":
		return warningf("no record was read, since %s", sample.unread)
	case t.Writes == "":
		return okf("no record shows its columns yet")
	}
	return Verdict{Result: OK}
}

var formatNames = map[string]string{registry.Avro: "avro", registry.Protobuf: "protobuf", registry.JSONSchema: "jsonschema"}

// formatOf returns the decode.format of a sample's first value that can be read, or "".
func (p *Prober) formatOf(ctx context.Context, settings decode.Settings, sample Sample) string {
	if settings.Format != "" && settings.Format != decode.Auto || settings.Schema.File != "" {
		return string(settings.Format)
	}
	for i := range sample.Messages {
		var schemas decode.Registry
		witness := &witness{Client: p.registry}
		if p.registry != nil {
			schemas = witness
		}
		run, err := decode.New(settings, decode.Value, sample.Topic.Name, schemas, nil).Decode(ctx, sample.Messages[i:i+1])
		switch {
		case err != nil && failure.ClassOf(err) != failure.Poison:
			return ""
		case err != nil || run.Shape == nil:
		case witness.schemaType != "":
			return formatNames[witness.schemaType]
		default:
			return string(decode.JSON)
		}
	}
	return ""
}

// witness notes the type of the schema that a decoder asks for.
type witness struct {
	*registry.Client
	schemaType string
}

func (w *witness) Find(ctx context.Context, q registry.Query) (registry.Schema, error) {
	s, err := w.Client.Find(ctx, q)
	w.schemaType = s.Type
	return s, err
}
