package lake

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
)

// Files is the part of a Table that a query needs. It serves the files of the table's other versions too.
type Files interface {
	// Matcher returns a test that is false only for a data file in which no row meets all the conditions.
	// It is for one goroutine.
	Matcher(conditions []Condition) func(File) bool
	// Statistics returns what a Matcher knows of a data file, in a form that can be sent to another node.
	Statistics(file File) []byte
	// StatisticsMatcher is Matcher for a file's Statistics. It is true for those that it cannot read.
	StatisticsMatcher(conditions []Condition) func(statistics []byte) bool
	// Fetch returns the paths of files on the local file system, which stay until release is called.
	Fetch(ctx context.Context, files []File) (paths []string, release func(), _ error)
}

// Condition is a test of a row. Its zero value is met by every row.
//
// No comparison is met by a null. Text and bytes are ordered bytewise, and NaN lies above all numbers.
type Condition struct {
	Test Test
	// Field is a top-level scalar column, with its id.
	Field arrow.Field
	// Value is an int64 for an integer, a boolean, a date (days) or a time (microseconds); a float64 other
	// than NaN; a decimal128.Num at the field's scale; or a string for text, bytes and a UUID's 16 bytes.
	Value any
	// Of are the parts of All and Any.
	Of []Condition
}

// Test is the kind of a Condition.
type Test uint8

// The tests. Those from Equal on compare a field with a value.
const (
	All Test = iota
	Any
	IsNull
	NotNull
	Equal
	NotEqual
	Less
	AtMost
	Greater
	AtLeast
)
