package duck

import "github.com/apache/arrow-go/v18/arrow"

// Describe returns the columns that a table of this schema has in SQL. It needs no database.
func Describe(schema *arrow.Schema) []Column {
	columns := make([]Column, schema.NumFields())
	for i, name := range ColumnNames(schema) {
		columns[i] = describe(name, logicalType(schema.Field(i).Type))
	}
	return columns
}
