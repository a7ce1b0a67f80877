package iceberg

import (
	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/lake/bounds"
)

// datumOf takes a partition's value.
func datumOf(value any) bounds.Value {
	switch v := value.(type) {
	case int:
		return bounds.OfInteger(v)
	case int32:
		return bounds.OfInteger(v)
	case ice.Date:
		return bounds.OfInteger(v)
	case ice.Time:
		return bounds.OfInteger(v)
	case ice.Timestamp:
		return bounds.OfInteger(v)
	case ice.Decimal:
		return bounds.Of(v.Val)
	case ice.DecimalLiteral:
		return bounds.Of(v.Val)
	case uuid.UUID:
		return bounds.Of(v[:])
	}
	return bounds.Of(value)
}

// literalOf returns s as a transform takes a value of a type, or nil if none does.
func literalOf(s bounds.Value, t arrow.DataType) ice.Literal {
	switch id := t.ID(); {
	case s.Kind == bounds.Integer && (id == arrow.INT32 || id == arrow.INT64 || id == arrow.TIME64):
		return ice.Int64Literal(s.Integer)
	case s.Kind == bounds.Integer && id == arrow.DATE32:
		return ice.DateLiteral(s.Integer)
	case s.Kind == bounds.Integer && id == arrow.TIMESTAMP:
		return ice.TimestampLiteral(s.Integer)
	case s.Kind == bounds.Decimal && id == arrow.DECIMAL128:
		return ice.DecimalLiteral{Val: s.Decimal, Scale: int(t.(*arrow.Decimal128Type).Scale)}
	case s.Kind == bounds.Bytes && id == arrow.STRING:
		return ice.StringLiteral(s.Bytes)
	case s.Kind == bounds.Bytes:
		return ice.BinaryLiteral(s.Bytes)
	}
	return nil
}
