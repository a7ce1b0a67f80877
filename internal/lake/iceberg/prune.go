package iceberg

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Matcher implements lake.Files. iceberg-go's evaluators are not exported, and do not order NaN as SQL does.
func (t *table) Matcher(conditions []lake.Condition) func(lake.File) bool {
	var specs []ice.PartitionSpec
	if t.metadata != nil {
		specs = t.metadata.PartitionSpecs()
	}
	test := compileCondition(lake.Condition{Of: conditions}, specs)
	return func(f lake.File) bool {
		entry, ok := f.Entry.(ice.DataFile)
		return !ok || test(&fileFacts{entry: entry})
	}
}

// fileFacts asks an entry for each of its maps once at most, since it answers with a copy.
type fileFacts struct {
	entry              ice.DataFile
	partition          map[int]any
	nulls, nans        map[int]int64
	lowerRaw, upperRaw map[int][]byte
	// The bounds of the column that was last asked for, which a long IN list asks for again and again.
	id           int
	lower, upper datum
}

func once[V any](m *map[int]V, get func() map[int]V) map[int]V {
	if *m == nil {
		*m = get()
	}
	return *m
}

func compileCondition(c lake.Condition, specs []ice.PartitionSpec) func(*fileFacts) bool {
	if c.Test == lake.All || c.Test == lake.Any {
		parts := make([]func(*fileFacts) bool, len(c.Of))
		for i, part := range c.Of {
			parts[i] = compileCondition(part, specs)
		}
		decisive := c.Test == lake.Any
		return func(f *fileFacts) bool {
			return slices.ContainsFunc(parts, func(part func(*fileFacts) bool) bool { return part(f) == decisive }) == decisive
		}
	}
	test := &columnTest{test: c.Test, id: record.FieldID(c.Field), dataType: c.Field.Type, value: datumOf(c.Value)}
	for _, spec := range specs {
		for _, field := range spec.Fields() {
			if len(field.SourceIDs) == 1 && field.SourceID() == test.id {
				test.project(spec.ID(), field)
			}
		}
	}
	return func(f *fileFacts) bool { return test.byPartition(f) && test.byStatistics(f) }
}

// columnTest is a condition on one column.
type columnTest struct {
	test       lake.Test
	id         int
	dataType   arrow.DataType
	value      datum
	partitions []partitionTest
}

// partitionTest is what a columnTest implies for a field of one spec. Its value is unknown if that is only not to be null.
type partitionTest struct {
	spec, field int
	test        lake.Test
	value       datum
	// calendar marks a count of years, months, days or hours. Old writers were
	// one off before 1970, and the hour of an "infinite" time overflows to there.
	calendar bool
}

func (c *columnTest) project(spec int, field ice.PartitionField) {
	p, value := partitionTest{spec: spec, field: field.FieldID, test: c.test}, c.value
	usable := c.test != lake.NotEqual
	switch field.Transform.(type) {
	case ice.IdentityTransform:
		p.value = value
		c.partitions = append(c.partitions, p)
		return
	case ice.BucketTransform:
		usable = c.test == lake.Equal
	case ice.TruncateTransform: // The lowest integers wrap around.
		usable = usable && (value.kind != integerKind || c.test == lake.Equal && value.integer >= 0)
	case ice.YearTransform, ice.MonthTransform, ice.DayTransform, ice.HourTransform:
		p.calendar, usable = true, usable && 0 < value.integer && value.integer < 1<<60
		if c.test == lake.Less {
			value.integer--
		}
	default:
		return
	}
	switch c.test {
	case lake.Less:
		p.test = lake.AtMost
	case lake.Greater:
		p.test = lake.AtLeast
	}
	if literal := value.literal(c.dataType); usable && literal != nil {
		if result := field.Transform.Apply(ice.Optional[ice.Literal]{Val: literal, Valid: true}); result.Valid {
			p.value = datumOf(result.Val.Any())
		}
	}
	c.partitions = append(c.partitions, p)
}

func (c *columnTest) byPartition(f *fileFacts) bool {
	for _, p := range c.partitions {
		if p.spec != int(f.entry.SpecID()) {
			continue
		}
		stored, known := once(&f.partition, f.entry.Partition)[p.field]
		// A file may lack the column that its partition speaks of, and then reads as null.
		if !known || c.test == lake.IsNull {
			continue
		}
		if _, isDate := stored.(ice.Date); isDate && !p.calendar && c.dataType.ID() != arrow.DATE32 {
			continue // The column has become a timestamp.
		}
		if v := datumOf(stored); stored == nil || (!p.calendar || v.integer >= 0) && !mayHold(p.test, p.value, v, v) {
			return false
		}
	}
	return true
}

func (c *columnTest) byStatistics(f *fileFacts) bool {
	nulls, counted := once(&f.nulls, f.entry.NullValueCounts)[c.id]
	switch {
	case c.test == lake.IsNull:
		return !counted || nulls > 0
	case counted && nulls == f.entry.Count():
		return false
	case c.test == lake.NotNull:
		return true
	case c.value.kind == floatKind && (c.test == lake.Greater || c.test == lake.AtLeast || c.test == lake.NotEqual):
		if nans, counted := once(&f.nans, f.entry.NaNValueCounts)[c.id]; !counted || nans > 0 {
			return true
		}
	}
	if f.id != c.id {
		f.id = c.id
		f.lower = decodeBound(c.dataType, once(&f.lowerRaw, f.entry.LowerBoundValues)[c.id])
		f.upper = decodeBound(c.dataType, once(&f.upperRaw, f.entry.UpperBoundValues)[c.id])
		// Such bounds come from a writer that sorts in another way, or that took NaN for a number.
		if order, ok := f.lower.compare(f.upper); ok && order > 0 || !ok && c.value.kind == floatKind {
			f.lower, f.upper = datum{}, datum{}
		}
	}
	return mayHold(c.test, c.value, f.lower, f.upper)
}

// mayHold reports whether something between two bounds may pass a test against v.
func mayHold(test lake.Test, v, lower, upper datum) bool {
	low, hasLow := lower.compare(v)
	high, hasHigh := upper.compare(v)
	switch test {
	case lake.Equal:
		return (!hasLow || low <= 0) && (!hasHigh || high >= 0)
	case lake.NotEqual:
		return !hasLow || !hasHigh || low != 0 || high != 0
	case lake.Less:
		return !hasLow || low < 0
	case lake.AtMost:
		return !hasLow || low <= 0
	case lake.Greater:
		return !hasHigh || high > 0
	case lake.AtLeast:
		return !hasHigh || high >= 0
	}
	return true
}
