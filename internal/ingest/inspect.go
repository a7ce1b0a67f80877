package ingest

import (
	"context"
	"slices"
	"strings"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/deadletter"
	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/transform"
)

// Inspection is one committed version of a table, and what it takes to read its source again.
type Inspection struct {
	Table      lake.Table
	Ledger     commit.Ledger
	Settings   TopicSettings
	Source     Source // Nil if it has cursors.
	Registry   decode.Registry
	Transforms *transform.Engine

	name   string
	lake   lake.Catalog
	spared []func()
}

// Inspect opens a table's last commit. It needs no running node.
func (in *Ingester) Inspect(ctx context.Context, table string) (*Inspection, error) {
	found, err := in.ledgers(ctx, []string{table})
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(found, func(t ledgered) bool { return strings.EqualFold(t.name, table) })
	if at < 0 {
		return nil, requestErrorf(ErrUnknown, "%q is a pipeline; name one of its tables", table)
	}
	t, p := found[at], in.pipelineOf(found[at])
	switch {
	case t.err != nil:
		return nil, t.err
	case t.table == nil:
		return nil, requestErrorf(ErrRefused, "table %s has not committed anything yet; run tarn commit first", t.name)
	case p == nil:
		return nil, requestErrorf(ErrUnknown, "no pipeline feeds table %s from topic %s; give the configuration that does with -c", t.name, t.ledger.Topic)
	}
	var source Source
	if p.Source.Pulled == nil {
		if source, err = in.Dial(); err != nil {
			return nil, err
		}
	}
	var spared []func()
	for _, live := range in.shardsOf(t.name) {
		spared = append(spared, live.keeper.Spare())
	}
	return &Inspection{
		Table: t.table, Ledger: t.ledger, Settings: p.For(t.ledger.Topic), Source: source, Registry: in.Registry, Transforms: in.Transforms,
		name: t.name, lake: in.Lake, spared: spared,
	}, nil
}

// Close disconnects from the source, and lets the version's files be deleted.
func (i *Inspection) Close() {
	if i.Source != nil {
		i.Source.Close()
	}
	for _, release := range i.spared {
		release()
	}
}

// OpenLetters visits the dead letters that were open at this version.
func (i *Inspection) OpenLetters(ctx context.Context, visit func(*deadletter.Letter) error) error {
	return LetterFilter{}.each(ctx, i.lake, i.name, i.Ledger.Letters, visit)
}
