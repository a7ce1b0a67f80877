package iceberg

import (
	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/bounds"
	"github.com/tarnstream/tarn/internal/record"
)

// Matcher implements lake.Files. iceberg-go's evaluators are not exported, and do not order NaN as SQL does.
func (t *table) Matcher(conditions []lake.Condition) func(lake.File) bool {
	test := bounds.Compile(conditions, compileTest)
	return func(f lake.File) bool { return test(&fileFacts{dataFile: f.Entry.(*dataFile)}) }
}

// fileFacts is a file, and the statistics of the column that was last asked for, as a long IN list does again and again.
type fileFacts struct {
	*dataFile
	values map[int]any // Of its partition, once they are needed.
	id     int
	span   bounds.Span
}

func (f *fileFacts) turnTo(id int, t arrow.DataType) {
	if f.id == id {
		return
	}
	f.id, f.span = id, bounds.Column{
		Nulls: metricOf(f.from(nullsAt), id, (*avro).nextLong, -1), NaNs: metricOf(f.from(nansAt), id, (*avro).nextLong, -1),
		Lower: metricOf(f.from(lowerAt), id, (*avro).nextBytes, nil), Upper: metricOf(f.from(upperAt), id, (*avro).nextBytes, nil),
	}.Span(t, f.rows)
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

func compileTest(c lake.Condition) func(*fileFacts) bool {
	test := &columnTest{test: c.Test, id: record.FieldID(c.Field), dataType: c.Field.Type, value: datumOf(c.Value), partitions: map[*spec][]partitionTest{}}
	return func(f *fileFacts) bool { return test.byPartition(f) && test.byStatistics(f) }
}

// columnTest is a condition on one column.
type columnTest struct {
	test       lake.Test
	id         int
	dataType   arrow.DataType
	value      bounds.Value
	partitions map[*spec][]partitionTest // Filled as files bring their specs.
}

// partitionTest is what a columnTest implies for a field of one spec. Its value is unknown if that is only not to be null.
type partitionTest struct {
	field int
	test  lake.Test
	value bounds.Value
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
		usable = usable && (value.Kind != bounds.Integer || c.test == lake.Equal && value.Integer >= 0)
	case ice.YearTransform, ice.MonthTransform, ice.DayTransform, ice.HourTransform:
		p.calendar, usable = true, usable && 0 < value.Integer && value.Integer < 1<<60
		if c.test == lake.Less {
			value.Integer--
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
	if literal := literalOf(value, c.dataType); usable && literal != nil {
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
		if v := datumOf(stored); stored == nil || (!p.calendar || v.Integer >= 0) && !bounds.MayHold(p.test, p.value, v, v) {
			return false
		}
	}
	return true
}

func (c *columnTest) byStatistics(f *fileFacts) bool {
	f.turnTo(c.id, c.dataType)
	return f.span.MayHold(c.test, c.value)
}
