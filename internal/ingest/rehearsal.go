package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/pipeline"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/table"
)

// Preview is the table that a topic would feed, as far as a sample of its records shows.
type Preview struct {
	Table    string `json:"table"`
	Pipeline string `json:"pipeline"`
	Topic    string `json:"topic"`
	// Exists is nil if the catalog could not say.
	Exists *bool `json:"exists"`
	// Ignored is true if the topic carries a connector's own records, and so gets no table.
	Ignored bool     `json:"ignored"`
	Kind    cdc.Kind `json:"kind"`
	// Writes is upsert, append or history. Like Kind, Key and Columns, it is empty if no record has shown it.
	Writes  string   `json:"writes"`
	Key     []string `json:"key"`
	Columns []Column `json:"columns"`
	// Of the sampled records, Filtered are left out by the transform, and Refused would be dead letters. Refusal is the cause of the first.
	Sampled  int    `json:"sampled"`
	Filtered int    `json:"filtered"`
	Refused  int    `json:"refused"`
	Refusal  string `json:"refusal,omitempty"`
}

// Rehearsal tries a topic against its table, by the checks and the readers of a run, and writes nothing.
type Rehearsal struct {
	run   *tableRun
	clash error
}

// Rehearse gives a topic of a pipeline its table's name. The Ingester must never run. It may lack a Lake.
func (in *Ingester) Rehearse(pipelineName string, topic source.Topic) Rehearsal {
	pipelines := in.pipelines()
	p := pipelines[slices.IndexFunc(pipelines, func(p *pipelineRun) bool { return p.Name == pipelineName })]
	_, byName := p.Source.Subscription().Match(topic.Name)
	t := newTableRun(p, p.For(topic.Name).Table.TableName(topic.Name), topic, source.Start{}, byName, 0)
	return Rehearsal{t, in.register(t)}
}

// Try returns what is known of the table after a sample, which may be empty, and what would stop it.
func (r Rehearsal) Try(ctx context.Context, sample []record.Message) (Preview, error) {
	t := r.run
	p := Preview{Table: t.name, Pipeline: t.pipeline.Name, Topic: t.topic, Key: []string{}, Columns: []Column{}, Sampled: len(sample)}
	stored, ledger, loadErr := r.load(ctx, &p)
	state := new(lake.State)
	if stored != nil {
		state = stored.State()
	}
	settings := table.Settings{Order: t.Table.Order, History: t.Table.Mode == History, Shard: t.part()}
	sketch := table.NewSketch(state, ledger.Memo, settings, t.Table.Format == Hudi)
	readErr := r.read(ctx, sketch, sample, &p)
	if errors.Is(readErr, errBookkeeping) {
		p.Ignored = true
		return p, r.clash
	}
	if memo := sketch.Memo(); memo.Kind != cdc.Unknown {
		var status TableStatus
		status.setSchema(sketch.Schema(), memo.Key)
		p.Kind, p.Key, p.Columns = memo.Kind, append(p.Key, status.Key...), status.Columns
		switch {
		case settings.History:
			p.Writes = "history"
		case len(memo.Key) > 0:
			p.Writes = "upsert"
		default:
			p.Writes = "append"
		}
		if stored != nil && readErr == nil {
			_, readErr = stored.Arrange(sketch.Schema())
		}
	}
	return p, cmp.Or(r.clash, t.checkPartitions(int(t.listing().Partitions)), loadErr, readErr)
}

// load returns no table if there is no catalog, or if the topic may not feed it.
func (r Rehearsal) load(ctx context.Context, p *Preview) (_ lake.Table, none commit.Ledger, _ error) {
	t := r.run
	if t.pipeline.in.Lake == nil {
		return nil, none, nil
	}
	whole, err := t.loadTable(ctx)
	if err != nil {
		return nil, none, err
	}
	p.Exists = new(whole.State().Version != "")
	stored, err := t.shardOf(whole)
	if err != nil {
		return nil, none, err
	}
	ledger, err := commit.ReadLedger(whole.State())
	switch id := t.listing().ID; {
	case err != nil:
	case ledger.CommitID == "" && len(whole.State().Data) > 0:
		err = commit.ErrNotOurs
	case ledger.Source == "" && ledger.TopicID != "" && id != "" && ledger.TopicID != id:
		err = t.checkGaps(&ledger, logState{recreated: true})
	default:
		err = t.checkMadeWith(&ledger)
	}
	if err != nil {
		return nil, none, err
	}
	return stored, ledger, nil
}

func (r Rehearsal) read(ctx context.Context, sketch table.Sketch, sample []record.Message, p *Preview) error {
	t := r.run
	reader := t.NewReader(t.topic, 0, t.pipeline.in.Registry, t.pipeline.in.Transforms)
	reader.globbed = !t.byName
	// After a refusal the records go one by one, which finds the guilty ones.
	for most := len(sample); len(sample) > 0; {
		some, kind := sample[:min(most, len(sample))], sketch.Memo().Kind
		batch, err := reader.Read(ctx, some, kind)
		if err == nil && reader.leavesOut(batch, kind) {
			return errBookkeeping
		} else if err == nil {
			err = cmp.Or(t.checkKey(batch), sketch.Add(batch))
		}
		switch {
		case err == nil:
			sample = sample[len(batch.Ops):]
			for _, op := range batch.Ops {
				if op.IsFiltered() {
					p.Filtered++
				}
			}
		case failure.ClassOf(err) != failure.Poison:
			return err
		case len(some) > 1:
			most = 1
		case t.Decode.OnError.Poison != pipeline.Continue:
			return err
		default:
			sample, p.Refused, p.Refusal = sample[1:], p.Refused+1, cmp.Or(p.Refusal, err.Error())
		}
	}
	return nil
}
