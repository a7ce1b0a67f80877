package lake

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
)

// Files is the part of a Table that a query needs. It serves the files of the table's other versions too.
type Files interface {
	// Matcher returns a test that is false only for a data file in which no row meets all the conditions.
	Matcher(conditions []Condition) func(File) bool
	// Fetch returns the paths of files on the local file system, which stay until release is called.
	Fetch(ctx context.Context, files []File) (paths []string, release func(), _ error)
}

// Condition is a test of one column.
type Condition struct {
	Field arrow.Field
}
