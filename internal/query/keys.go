package query

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// maxKeys bounds one lookup, which holds up the table's ingest.
const maxKeys = maxConstants

// partialKey has a lake.Condition's value for each column of a key, or nil if that may have any.
type partialKey []any

// keysOf returns the keys, column by column, of all rows that can meet a condition.
func keysOf(c lake.Condition, key []arrow.Field) ([]arrow.Array, bool) {
	keys := partialKeys(c, key)
	if len(key) == 0 || slices.ContainsFunc(keys, func(k partialKey) bool { return slices.Contains(k, nil) }) {
		return nil, false
	}
	arrays := make([]arrow.Array, len(key))
	for i, f := range key {
		column := record.NewColumn(f.Type)
		for _, k := range keys {
			appendValue(column, k[i])
		}
		arrays[i] = column.Finish()
	}
	return arrays, true
}

// appendValue cuts an integer down to its column. That finds a row too many at worst.
func appendValue(c *record.Column, value any) {
	switch v := value.(type) {
	case decimal128.Num:
		c.AppendDecimal(v)
	case string:
		if c.Type().ID() == arrow.EXTENSION {
			c.AppendUUID([16]byte([]byte(v)))
		} else {
			c.AppendString(v)
		}
	case int64:
		switch c.Type().ID() {
		case arrow.BOOL:
			c.AppendBool(v != 0)
		case arrow.INT32, arrow.DATE32:
			c.AppendInt32(int32(v))
		default:
			c.AppendInt64(v)
		}
	}
}

// partialKeys returns some, of which each row that meets a condition fits one.
func partialKeys(c lake.Condition, key []arrow.Field) []partialKey {
	all := []partialKey{make(partialKey, len(key))}
	switch c.Test {
	case lake.Equal:
		// Floats that are equal, as 0 and -0, need not hash alike.
		if i := record.ByID(key, c.Field); i >= 0 && !arrow.IsFloating(c.Field.Type.ID()) {
			all[0][i] = c.Value
		}
	case lake.Any:
		var either []partialKey
		for _, part := range c.Of {
			more := partialKeys(part, key)
			if either = append(either, more...); len(either) > maxKeys || len(more) == 1 && slices.Equal(more[0], all[0]) {
				return all
			}
		}
		return either
	case lake.All:
		for _, part := range c.Of {
			if more := partialKeys(part, key); len(all)*len(more) <= maxKeys {
				all = intersect(all, more)
			}
		}
	}
	return all
}

func intersect(these, those []partialKey) (both []partialKey) {
	for _, a := range these {
		for _, b := range those {
			merged, agree := slices.Clone(a), true
			for i, v := range b {
				if v != nil {
					agree, merged[i] = agree && (a[i] == nil || a[i] == v), v
				}
			}
			if agree {
				both = append(both, merged)
			}
		}
	}
	return both
}
