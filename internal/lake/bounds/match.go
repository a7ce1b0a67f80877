package bounds

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
)

// Compile returns a test of a file for all of some conditions. leaf gives the test for one that has no parts.
func Compile[File any](conditions []lake.Condition, leaf func(lake.Condition) func(File) bool) func(File) bool {
	return compile(lake.Condition{Of: conditions}, leaf)
}

func compile[File any](c lake.Condition, leaf func(lake.Condition) func(File) bool) func(File) bool {
	if c.Test != lake.All && c.Test != lake.Any {
		return leaf(c)
	}
	parts := make([]func(File) bool, len(c.Of))
	for i, part := range c.Of {
		parts[i] = compile(part, leaf)
	}
	decisive := c.Test == lake.Any
	return func(f File) bool {
		return slices.ContainsFunc(parts, func(part func(File) bool) bool { return part(f) == decisive }) == decisive
	}
}

// Span is a Column made ready for tests.
type Span struct {
	rows, nulls, nans int64
	lower, upper      Value
}

// Span reads c as a type, in a file with so many rows.
func (c Column) Span(t arrow.DataType, rows int64) Span {
	s := Span{rows, c.Nulls, c.NaNs, decode(t, c.Lower), decode(t, c.Upper)}
	// Such bounds come from a writer that sorts in another way, or that took NaN for a number.
	if order, ok := s.lower.Compare(s.upper); ok && order > 0 || !ok && arrow.IsFloating(t.ID()) {
		s.lower, s.upper = Value{}, Value{}
	}
	return s
}

// MayHold reports whether a row may pass a test against v.
func (s *Span) MayHold(test lake.Test, v Value) bool {
	switch {
	case test == lake.IsNull:
		return s.nulls != 0
	case s.nulls == s.rows:
		return false
	case v.Kind == Float && s.nans != 0 && (test == lake.Greater || test == lake.AtLeast || test == lake.NotEqual):
		return true
	}
	return MayHold(test, v, s.lower, s.upper)
}

// MayHold reports whether something between two bounds may pass a test against v.
func MayHold(test lake.Test, v, lower, upper Value) bool {
	low, hasLow := lower.Compare(v)
	high, hasHigh := upper.Compare(v)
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
