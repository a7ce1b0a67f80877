package lake

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
)

// Copier is the part of a Table whose format cannot delete a row from a file, so that a change writes the file again.
//
// Such a table has no Deletes, and refuses WriteDeletes. Its files bear the name of the commit that will follow the
// version they were written on: they can be committed to that version, or to a later one with no commit in between,
// as often as it takes, but not after another commit. A file that is in no Add of that commit is cleared away.
// A file can be read only once it is committed.
type Copier interface {
	// Carried returns the fields that the format adds to each row, and that stay with a row when it is copied.
	// Table.Read reads them like any other. They are nullable strings, and in no State's schema.
	Carried() []arrow.Field
	// WriteCopy writes one data file, which needs a row. Each batch has the columns of the schema, and may have those of
	// Carried after them. A row for which those are null or missing is new. WriteData is WriteCopy with the table's present key.
	WriteCopy(ctx context.Context, c Copy, fill Fill) (File, error)
}

// Copy describes a data file that a Copier is to write.
type Copy struct {
	// Schema and Key are those of the Change.
	Schema *arrow.Schema
	Key    []string
	// Partition is from a Partitioner, or another file's. A hidden file has none.
	Partition Partition
	// Succeeds is the file of the same partition whose place this one takes, if its Location is not empty. The Change must
	// remove it, and give it no other successor. A file may also be removed without one, at the price of an empty file.
	Succeeds File
	// Hidden asks for a file that no other engine sees, to keep deleted rows in.
	Hidden bool
}
