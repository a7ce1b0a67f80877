package cdc

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// isEnvelope recognises Debezium's envelope by its fields, because its name varies with the topic.
func isEnvelope(fields []arrow.Field) bool {
	source := record.Named(fields, "source")
	return source >= 0 && has(fields, "op") && has(record.Children(fields[source].Type), "connector") && !has(fields, "message")
}

// isBookkeeping recognises heartbeats, transaction boundaries, schema changes and logical messages.
func isBookkeeping(topic string, shape *decode.Shape) bool {
	if strings.HasPrefix(shape.Name, "io.debezium.connector.") || strings.HasPrefix(topic, "__debezium-heartbeat.") {
		return true
	}
	f := shape.Fields
	return !shape.Declared && (has(f, "source", "ddl", "tableChanges") || has(f, "source", "op", "message") && strings.HasSuffix(topic, ".message") ||
		has(f, "status", "id", "event_count", "data_collections"))
}

func has(fields []arrow.Field, names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return record.Named(fields, name) < 0 })
}

// skipUnused has the decoder step over what no table needs of an envelope.
func skipUnused(keepBefore, hudi bool) decode.Skip {
	return func(full *decode.Shape) (paths [][]string) {
		if !isEnvelope(full.Fields) {
			return nil
		}
		for _, f := range full.Fields {
			switch {
			case f.Name == "source":
				for _, part := range record.Children(f.Type) {
					if part.Name != "connector" && part.Name != "ts_ms" && !isPositionField(part.Name) && (!hudi || !isHudiField(part.Name, false)) {
						paths = append(paths, []string{f.Name, part.Name})
					}
				}
			case hudi && isHudiField(f.Name, true):
			case f.Name != "op" && f.Name != "after" && (f.Name != "before" || !keepBefore):
				paths = append(paths, []string{f.Name})
			}
		}
		return paths
	}
}

// parts returns the fields of a struct column. A schemaless one that was always null has none.
func parts(a arrow.Array) Columns {
	if a == nil || a.DataType().ID() != arrow.STRUCT {
		return Columns{}
	}
	return Columns{record.Children(a.DataType()), record.ChildArrays(a)}
}

// readOps fills ops, except where it already says Tombstone.
func readOps(envelope Columns, ops []Op) error {
	letters, ok := envelope.Get("op").(*array.String)
	if !ok {
		return failure.Poisonf("the change event's op is not text")
	}
	after := envelope.Get("after")
	if after != nil && after.DataType().ID() == arrow.STRING {
		return failure.Fatalf("the change event holds its row as text, as MongoDB's do; have the connector flatten it with ExtractNewDocumentState")
	}
	noRows := after == nil || after.DataType().ID() != arrow.STRUCT
	for i := range ops {
		if ops[i] == Tombstone {
			continue
		}
		switch letter := letters.Value(i); letter {
		case "c", "u", "r":
			if noRows || after.IsNull(i) {
				return failure.Poisonf("the change event has op %q but no row in after", letter)
			}
			fallthrough
		case "d", "t":
			ops[i] = Op(letter[0])
		default:
			return failure.Poisonf("the change event has op %.20q, which is none of c, u, r, d and t", letter)
		}
	}
	return nil
}

// addChangeColumns adds a change stream's meta columns, from the envelope's source block.
func (b *Batch) addChangeColumns(source Columns) error {
	b.Meta.Add(OpColumn, opLetters(b.Ops))

	add := func(name, from string, t arrow.DataType) error {
		a := source.Get(from)
		if a == nil {
			a = record.Nulls(t, len(b.Ops))
		}
		a, err := record.Cast(a, t, nil)
		if err != nil {
			return failure.Poisonf("the change event's source.%s: %w", from, err)
		}
		b.Meta.Add(name, a)
		return nil
	}
	if err := add(CommitTimeColumn, "ts_ms", record.Long); err != nil {
		return err
	}
	i := slices.IndexFunc(dialects, func(d dialect) bool { return has(source.Fields, d.columns[0].source) })
	if i < 0 {
		return nil
	}
	for _, c := range dialects[i].columns {
		if c.derive != nil {
			b.Meta.Add(c.name, c.derive(b.Meta))
		} else if err := add(c.name, c.source, c.dataType); err != nil {
			return err
		}
	}
	return nil
}
