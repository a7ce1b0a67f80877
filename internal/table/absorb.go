package table

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Reconcile returns the schema that holds both one shard's files and those of a table, which other shards may have
// given new or wider columns. It is nil if there is none: the two have given one id to different columns, or a
// column has been dropped, renamed or rewritten.
func Reconcile(own *arrow.Schema, stored *lake.State) *arrow.Schema {
	if stored.Schema == nil {
		return own
	}
	if own.Equal(stored.Schema) {
		return own
	}
	ownUser, ownMeta := splitMeta(own)
	storedUser, storedMeta := splitMeta(stored.Schema)
	user, userFits := reconcile(ownUser, storedUser, stored.LastFieldID)
	meta, metaFits := reconcile(ownMeta, storedMeta, stored.LastFieldID)
	if !userFits || !metaFits {
		return nil
	}
	if both := arrow.NewSchema(append(user, meta...), nil); !both.Equal(own) {
		return both
	}
	return own
}

func splitMeta(schema *arrow.Schema) (user, meta []arrow.Field) {
	for _, f := range schema.Fields() {
		if cdc.IsMetaField(f) {
			meta = append(meta, f)
		} else {
			user = append(user, f)
		}
	}
	return user, meta
}

// reconcile goes by place, since a shard adds columns only at the end, and a history without a key hashes their places.
func reconcile(own, stored []arrow.Field, lastStoredID int) (_ []arrow.Field, fits bool) {
	both := slices.Clone(own)
	for i, f := range own {
		if i >= len(stored) {
			if lowestID(f) <= lastStoredID {
				return nil, false
			}
			continue
		}
		other := stored[i]
		switch {
		case record.FieldID(f) != record.FieldID(other) || f.Name != other.Name || record.SourceName(f) != record.SourceName(other):
			return nil, false
		case arrow.IsNested(f.Type.ID()) && f.Type.ID() == other.Type.ID():
			children, fits := reconcile(record.Children(f.Type), record.Children(other.Type), lastStoredID)
			if !fits {
				return nil, false
			}
			both[i].Type = record.WithChildren(f.Type, children)
		case widensInPlace(f.Type, other.Type):
			both[i].Type = other.Type
		case !arrow.TypeEqual(f.Type, other.Type) && !widensInPlace(other.Type, f.Type):
			return nil, false
		}
	}
	return append(both, stored[min(len(own), len(stored)):]...), true
}

func lowestID(f arrow.Field) int {
	id := record.FieldID(f)
	for _, child := range record.Children(f.Type) {
		id = min(id, lowestID(child))
	}
	return id
}

// Absorb takes on the columns that other shards have added or widened. It reports false if the
// shard's own are at odds with them, and then none of its rows can be committed.
func (s *Shard) Absorb(stored *lake.State) bool {
	both := Reconcile(s.schema, stored)
	if both == nil {
		return false
	}
	if s.lastFieldID = max(s.lastFieldID, stored.LastFieldID); both != s.schema {
		s.view = nil
		s.adopt(both, s.lastFieldID)
	}
	return true
}
