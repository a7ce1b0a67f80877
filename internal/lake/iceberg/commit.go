package iceberg

import (
	"context"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
)

const lastAdded = -1 // As a schema id in an update.

// Commit implements lake.Table.
func (t *table) Commit(ctx context.Context, change lake.Change) (lake.Table, error) {
	properties := ice.Properties{ledgerKey: change.Ledger}
	var updates []icetable.Update
	if t.metadata == nil {
		// Creating the table in its first commit keeps our field ids, which CreateTable would renumber.
		updates = append(updates,
			icetable.NewAssignUUIDUpdate(uuid.New()),
			icetable.NewUpgradeFormatVersionUpdate(formatVersion),
			icetable.NewSetLocationUpdate(t.location()))
		properties["write.parquet.compression-codec"] = "zstd"
	}
	schema, isNew := t.schemaFor(change)
	if isNew {
		updates = append(updates, icetable.NewAddSchemaUpdate(schema), icetable.NewSetCurrentSchemaUpdate(lastAdded))
	}
	snapshot, err := t.writeSnapshot(ctx, schema, change)
	if err != nil {
		return nil, err
	}
	if !isNew {
		snapshot.SchemaID = &schema.ID
	} else if snapshot.SchemaID, err = t.schemaIDAfter(updates); err != nil {
		return nil, failure.Fatalf("table %s cannot take its new schema: %w", t.name, err)
	}
	updates = append(updates,
		icetable.NewAddSnapshotUpdate(snapshot),
		icetable.NewSetSnapshotRefUpdate(icetable.MainBranch, snapshot.SnapshotID, icetable.BranchRef, 0, 0, 0),
		icetable.NewSetPropertiesUpdate(properties))

	return asTable(t.update(ctx, t.fence(snapshot.ParentSnapshotID), updates))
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

func (t *table) schemaFor(change lake.Change) (schema *ice.Schema, isNew bool) {
	if t.metadata == nil {
		return toIceberg(change.Schema, change.Key, nil), true
	}
	current := t.metadata.CurrentSchema()
	if schema = toIceberg(change.Schema, change.Key, current); schema.Equals(current) {
		return current, false
	}
	return schema, true
}

// schemaIDAfter predicts the id that the catalog gives to a new schema.
func (t *table) schemaIDAfter(updates []icetable.Update) (_ *int, err error) {
	base := t.metadata
	if base == nil {
		if base, err = icetable.NewMetadata(ice.NewSchema(0), nil, icetable.UnsortedSortOrder, "", nil); err != nil {
			return nil, err
		}
	}
	after, err := icetable.UpdateTableMetadata(base, updates, "")
	if err != nil {
		return nil, err
	}
	return &after.CurrentSchema().ID, nil
}
