package iceberg

import (
	"context"
	"slices"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake"
)

const lastAdded = -1 // As the id of a schema, spec or order in an update.

// Commit implements lake.Table.
func (t *table) Commit(ctx context.Context, change lake.Change) (lake.Table, error) {
	if err := t.place(ctx); err != nil {
		return nil, err
	}
	if err := t.checkPlaced(change); err != nil {
		return nil, err
	}
	schema, isNew := t.schemaFor(change)
	e, err := t.evolve(change.Schema, schema)
	if err == nil && isNew {
		err = e.checkNames()
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(change.Deletes, func(f lake.File) bool { return f.Entry.(*dataFile).vector != nil }) {
		e.version = 3 // They are from a table that was built beside this one.
	}
	snapshot, manifests, err := e.writeSnapshot(ctx, change)
	if err != nil {
		return nil, err
	}

	var updates []icetable.Update
	if t.metadata == nil {
		updates = t.creation(e.version)
	} else if e.version > t.metadata.Version() {
		updates = append(updates, icetable.NewUpgradeFormatVersionUpdate(e.version))
	}
	if isNew {
		// A copy, because a catalog in this process writes to it.
		added := ice.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, schema.Fields()...)
		updates = append(updates, icetable.NewAddSchemaUpdate(added), icetable.NewSetCurrentSchemaUpdate(lastAdded))
	} else if t.metadata != nil && schema.ID != t.metadata.CurrentSchema().ID {
		updates = append(updates, icetable.NewSetCurrentSchemaUpdate(schema.ID))
	}
	updates = append(append(updates, e.updates...),
		icetable.NewAddSnapshotUpdate(snapshot),
		t.advanceMain(snapshot.SnapshotID),
		icetable.NewSetPropertiesUpdate(t.changedProperties(change.Ledger)))
	fence := t.fence(snapshot.ParentSnapshotID)
	if m := t.metadata; m != nil && len(e.updates) > 0 {
		fence = append(fence, icetable.AssertDefaultSpecID(m.DefaultPartitionSpec()),
			icetable.AssertLastAssignedPartitionID(*m.LastPartitionSpecID()), icetable.AssertDefaultSortOrderID(m.DefaultSortOrder()))
	}

	// Knowing the manifests saves reading them back.
	knowing := *t
	knowing.list, knowing.manifests = snapshot.ManifestList, manifests
	knowing.swept = !knowing.hasSpanningDeletes()
	return asTable(knowing.update(ctx, fence, updates))
}

// creation makes the table in its first commit, which keeps our field ids, where CreateTable would renumber
// them. Some catalogs start from an empty schema, spec and order, and some from none; after this they agree on ids.
func (t *table) creation(version int) []icetable.Update {
	return []icetable.Update{
		icetable.NewAssignUUIDUpdate(uuid.New()),
		icetable.NewUpgradeFormatVersionUpdate(version),
		icetable.NewSetLocationUpdate(t.location()),
		icetable.NewAddSchemaUpdate(ice.NewSchema(0)), icetable.NewSetCurrentSchemaUpdate(lastAdded),
		icetable.NewAddPartitionSpecUpdate(new(ice.NewPartitionSpec()), false), icetable.NewSetDefaultSpecUpdate(lastAdded),
		icetable.NewAddSortOrderUpdate(new(icetable.UnsortedSortOrder)), icetable.NewSetDefaultSortOrderUpdate(lastAdded),
	}
}

// advanceMain keeps the retention that another engine gave to the branch.
func (t *table) advanceMain(id int64) icetable.Update {
	var ref icetable.SnapshotRef
	if t.metadata != nil {
		ref = t.metadata.Ref()
	}
	return icetable.NewSetSnapshotRefUpdate(icetable.MainBranch, id, icetable.BranchRef, orZero(ref.MaxRefAgeMs), orZero(ref.MaxSnapshotAgeMs), orZero(ref.MinSnapshotsToKeep))
}

func orZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func (t *table) changedProperties(ledger string) ice.Properties {
	var current ice.Properties
	changed := ice.Properties{ledgerKey: ledger}
	if t.metadata == nil {
		changed["write.parquet.compression-codec"] = "zstd"
	} else {
		current = t.metadata.Properties()
	}
	for key, value := range t.layout.Properties {
		if old, ok := current[key]; !ok || old != value {
			changed[key] = value
		}
	}
	return changed
}

// fence has the catalog refuse a commit unless the table is as t saw it.
func (t *table) fence(parent *int64) []icetable.Requirement {
	if t.metadata == nil {
		return []icetable.Requirement{icetable.AssertCreate()}
	}
	return []icetable.Requirement{
		icetable.AssertTableUUID(t.metadata.TableUUID()),
		icetable.AssertRefSnapshotID(icetable.MainBranch, parent),
		icetable.AssertCurrentSchemaID(t.metadata.CurrentSchema().ID),
		icetable.AssertLastAssignedFieldID(t.metadata.LastColumnID()),
	}
}

// schemaFor returns the schema after a change, under the id that the catalog will give it.
func (t *table) schemaFor(change lake.Change) (schema *ice.Schema, isNew bool) {
	var current *ice.Schema
	known := []*ice.Schema{ice.NewSchema(0)}
	if t.metadata != nil {
		current, known = t.metadata.CurrentSchema(), t.metadata.Schemas()
	}
	if schema = toIceberg(change.Schema, change.Key, current); current != nil && schema.Equals(current) {
		return current, false
	}
	for _, old := range known {
		if old.Equals(schema) {
			return old, false
		}
		schema.ID = max(schema.ID, old.ID+1)
	}
	return schema, true
}
