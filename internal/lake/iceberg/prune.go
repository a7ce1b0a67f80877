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
	test := compileCondition(lake.Condition{Of: conditions})
	return func(f lake.File) bool { return test(&fileFacts{dataFile: f.Entry.(*dataFile)}) }
}

// fileFacts is a file, and the statistics of the column that was last asked for, as a long IN list does again and again.
type fileFacts struct {
	*dataFile
	values       map[int]any // Of its partition, once they are needed.
	id           int
	nulls, nans  int64 // Negative if unknown.
	lower, upper datum
}

func (f *fileFacts) turnTo(id int, t arrow.DataType) {
	if f.id == id {
		return
	}
	f.id = id
	f.nulls, f.nans = metricOf(f.from(nullsAt), id, (*avro).nextLong, -1), metricOf(f.from(nansAt), id, (*avro).nextLong, -1)
	f.lower = decodeBound(t, metricOf(f.from(lowerAt), id, (*avro).nextBytes, nil))
	f.upper = decodeBound(t, metricOf(f.from(upperAt), id, (*avro).nextBytes, nil))
	// Such bounds come from a writer that sorts in another way, or that took NaN for a number.
	if order, ok := f.lower.compare(f.upper); ok && order > 0 || !ok && arrow.IsFloating(t.ID()) {
		f.lower, f.upper = datum{}, datum{}
	}
}

func metricOf[V any](a *avro, id int, next func(*avro) V, missing V) V {
	found := missing
	a.items(func() {
		if key, v := a.nextLong(), next(a); key == int64(id) {
			found = v
		}
	})
	return found
}

func compileCondition(c lake.Condition) func(*fileFacts) bool {
	if c.Test == lake.All || c.Test == lake.Any {
		parts := make([]func(*fileFacts) bool, len(c.Of))
		for i, part := range c.Of {
			parts[i] = compileCondition(part)
		}
		decisive := c.Test == lake.Any
		return func(f *fileFacts) bool {
			return slices.ContainsFunc(parts, func(part func(*fileFacts) bool) bool { return part(f) == decisive }) == decisive
		}
	}
	test := &columnTest{test: c.Test, id: record.FieldID(c.Field), dataType: c.Field.Type, value: datumOf(c.Value), partitions: map[*spec][]partitionTest{}}
	return func(f *fileFacts) bool { return test.byPartition(f) && test.byStatistics(f) }
}

// columnTest is a condition on one column.
type columnTest struct {
	test       lake.Test
	id         int
	dataType   arrow.DataType
	value      datum
	partitions map[*spec][]partitionTest // Filled as files bring their specs.
}

// partitionTest is what a columnTest implies for a field of one spec. Its value is unknown if that is only not to be null.
type partitionTest struct {
	field int
	test  lake.Test
	value datum
	// calendar marks a count of years, months, days or hours. Old writers were
	// one off before 1970, and the hour of an "infinite" time overflows to there.
	calendar bool
}

func (c *columnTest) project(field ice.PartitionField) (_ partitionTest, ok bool) {
	p, value := partitionTest{field: field.FieldID, test: c.test}, c.value
	usable := c.test != lake.NotEqual
	switch field.Transform.(type) {
	case ice.IdentityTransform:
		p.value = value
		return p, true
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
		return p, false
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
	return p, true
}

func (c *columnTest) byPartition(f *fileFacts) bool {
	// A file may lack the column that its partition speaks of, and then reads as null.
	if c.test == lake.IsNull {
		return true
	}
	s := specOf(f.partition)
	tests, known := c.partitions[s]
	if !known {
		for _, field := range s.fields {
			if len(field.SourceIDs) != 1 || field.SourceID() != c.id {
				continue
			}
			if p, ok := c.project(field.PartitionField); ok {
				tests = append(tests, p)
			}
		}
		c.partitions[s] = tests
	}
	for _, p := range tests {
		if f.values == nil {
			f.values = f.Partition()
		}
		stored := f.values[p.field]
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
	switch f.turnTo(c.id, c.dataType); {
	case c.test == lake.IsNull:
		return f.nulls != 0
	case f.nulls == f.rows:
		return false
	case c.value.kind == floatKind && f.nans != 0 && (c.test == lake.Greater || c.test == lake.AtLeast || c.test == lake.NotEqual):
		return true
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
