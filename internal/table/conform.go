package table

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// conformed is a batch in the schema that the table will have once it takes it.
type conformed struct {
	cdc.Columns
	evolution
	schema *arrow.Schema
	keys   []arrow.Array
}

// conform changes nothing in the shard.
func (s *Shard) conform(b *cdc.Batch, key []string) (*conformed, error) {
	guessed := b.Spelling.Guessed()
	next := &conformed{schema: s.schema, evolution: evolution{
		lastFieldID: s.lastFieldID, declared: b.Declared && !guessed, guessed: guessed, keysOnly: b.Kind == cdc.Unknown, pinned: b.Pinned,
	}}
	var user, meta []arrow.Field
	for _, f := range s.schema.Fields() {
		if cdc.IsMetaField(f) {
			meta = append(meta, f)
		} else {
			// Another engine adds its columns last, and the source's must come before tarn's own.
			user, next.changed = append(user, f), next.changed || len(meta) > 0
		}
	}
	reserved := isReserved
	if s.copies {
		reserved = func(name string) bool { return isReserved(name) || cdc.IsHudiMeta(strings.ToLower(name)) }
	}
	user, err := next.mergeFields(user, b.Row, "", reserved)
	if err != nil {
		return nil, err
	}
	meta = next.addMeta(meta, b.Meta.Fields)
	for i := range user {
		// Only key columns are required, and a history has truncates, which have no key.
		if nullable := s.history || !slices.Contains(key, record.SourceName(user[i])); user[i].Nullable != nullable {
			user[i].Nullable, next.changed = nullable, true
		}
	}
	if next.changed {
		user = separatePaths(user, s.lastFieldID)
	}
	next.Fields = append(user, meta...)
	if next.changed {
		if countFields(next.Fields) > maxFields {
			return nil, next.refuse("the record would give the table more than %d columns", maxFields)
		}
		next.schema = arrow.NewSchema(next.Fields, nil)
	}

	rows := len(b.Ops)
	if next.Arrays, err = project(b.Row.Fields, spelled(b, user), rows, user, record.BySourceName); err != nil {
		return nil, next.refuse("%w", err)
	}
	metaArrays, err := project(b.Meta.Fields, b.Meta.Arrays, rows, meta, record.BySourceName)
	if err != nil {
		return nil, failure.Fatalf("%w; another engine has changed one of tarn's own columns", err)
	}
	if s.of.Several() {
		metaArrays[record.Named(meta, cdc.ShardColumn)] = record.FromValues(record.Int, slices.Repeat([]int32{int32(s.of.Index)}, rows))
	}
	next.Arrays = append(next.Arrays, metaArrays...)
	if b.Ops[0] == cdc.Truncate {
		return next, nil
	}
	return next, next.findKeys(key, b.Ops)
}

// spelled returns a batch's columns, with a file's own text where the table has text: a version 1.10 is not 1.1.
func spelled(b *cdc.Batch, user []arrow.Field) []arrow.Array {
	if !b.Spelling.Guessed() {
		return b.Row.Arrays
	}
	arrays := slices.Clone(b.Row.Arrays)
	for i, f := range b.Row.Fields {
		if f.Type.ID() == arrow.STRING {
			continue
		}
		if at := record.BySourceName(user, f); at >= 0 && user[at].Type.ID() == arrow.STRING {
			arrays[i] = b.Spelling.Of(arrays[i])
		}
	}
	return arrays
}

func (c *conformed) findKeys(key []string, ops []cdc.Op) error {
	for _, name := range key {
		at := slices.IndexFunc(c.Fields, func(f arrow.Field) bool { return !cdc.IsMetaField(f) && record.SourceName(f) == name })
		if at < 0 {
			return failure.Poisonf("the key column %q is null", name)
		}
		column := c.Arrays[at]
		for row := 0; column.NullN() > 0 && row < len(ops); row++ {
			if column.IsNull(row) && ops[row] != cdc.Control {
				return failure.Poisonf("the key column %q is null", name)
			}
		}
		c.keys = append(c.keys, column)
	}
	return nil
}

// project returns the columns that want names, cast to its types, and null where have lacks them.
func project(have []arrow.Field, arrays []arrow.Array, rows int, want []arrow.Field, match record.Match) ([]arrow.Array, error) {
	out := make([]arrow.Array, len(want))
	for i, f := range want {
		at := i // Usually.
		if i >= len(have) || match(have[i:i+1], f) < 0 {
			at = match(have, f)
		}
		if at < 0 {
			out[i] = record.Nulls(f.Type, rows)
			continue
		}
		var err error
		if out[i], err = record.Cast(arrays[at], f.Type, match); err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
	}
	return out, nil
}
