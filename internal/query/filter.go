package query

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/duck"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

var operators = map[lake.Test]string{
	lake.Equal: "=", lake.NotEqual: "<>", lake.Less: "<", lake.AtMost: "<=", lake.Greater: ">", lake.AtLeast: ">=",
}

// scanSQL reads some columns of a source, in the rows that meet its condition.
func (s *source) scanSQL(columns []int) string {
	names := duck.ColumnNames(s.schema)
	selected := make([]string, len(columns))
	for i, c := range columns {
		selected[i] = duck.QuoteName(names[c])
	}
	fields := s.schema.Fields()
	filter := conditionSQL(s.condition, func(f arrow.Field) string { return duck.QuoteName(names[record.ByID(fields, f)]) })
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(selected, ", "), duck.QuoteName(s.name), filter)
}

func conditionSQL(c lake.Condition, column func(arrow.Field) string) string {
	switch c.Test {
	case lake.IsNull:
		return column(c.Field) + " IS NULL"
	case lake.NotNull:
		return column(c.Field) + " IS NOT NULL"
	case lake.All, lake.Any:
	default:
		return column(c.Field) + " " + operators[c.Test] + " " + valueSQL(c)
	}
	switch len(c.Of) {
	case 0:
		return strconv.FormatBool(c.Test == lake.All)
	case 1:
		return conditionSQL(c.Of[0], column)
	}
	parts := make([]string, len(c.Of))
	if c.Test == lake.Any && !slices.ContainsFunc(c.Of, func(part lake.Condition) bool {
		return part.Test != lake.Equal || record.FieldID(part.Field) != record.FieldID(c.Of[0].Field)
	}) {
		for i, part := range c.Of {
			parts[i] = valueSQL(part)
		}
		return column(c.Of[0].Field) + " IN (" + strings.Join(parts, ", ") + ")"
	}
	for i, part := range c.Of {
		parts[i] = conditionSQL(part, column)
	}
	return "(" + strings.Join(parts, map[lake.Test]string{lake.All: " AND ", lake.Any: " OR "}[c.Test]) + ")"
}

// valueSQL spells a condition's value exactly, in a type that holds every value of its column.
func valueSQL(c lake.Condition) string {
	switch v := c.Value.(type) {
	case float64:
		return "'" + strconv.FormatFloat(v, 'g', -1, 64) + "'::DOUBLE"
	case decimal128.Num:
		_, scale, _ := digitsOf(c.Field.Type)
		exact := new(big.Rat).SetFrac(v.BigInt(), decimal128.GetScaleMultiplier(scale).BigInt())
		return fmt.Sprintf("'%s'::DECIMAL(%d,%d)", exact.FloatString(scale), record.MaxPrecision, scale)
	case string:
		switch c.Field.Type.ID() {
		case arrow.EXTENSION:
			return "'" + uuid.UUID([]byte(v)).String() + "'::UUID"
		case arrow.BINARY:
			return fmt.Sprintf("unhex('%x')", v)
		}
		if duck.CheckText(v) != nil {
			return fmt.Sprintf("decode(unhex('%x'))", v)
		}
		return "'" + strings.ReplaceAll(v, "'", "''") + "'"
	}
	switch n, _ := c.Value.(int64); c.Field.Type.ID() {
	case arrow.BOOL:
		return strconv.FormatBool(n != 0)
	case arrow.DATE32:
		return fmt.Sprintf("('1970-01-01'::DATE + %d)", n)
	case arrow.TIME64:
		return time.UnixMicro(n).UTC().Format("'15:04:05.000000'::TIME")
	case arrow.TIMESTAMP:
		if arrow.TypeEqual(c.Field.Type, record.TimestampTZ) {
			return fmt.Sprintf("make_timestamptz(%d)", n)
		}
		return fmt.Sprintf("make_timestamp(%d)", n)
	default:
		return fmt.Sprintf("'%d'::BIGINT", n)
	}
}
