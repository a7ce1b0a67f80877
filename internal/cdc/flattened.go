package cdc

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
)

// The fields that Debezium's ExtractNewRecordState transform adds to a row.
const (
	flatOp      = "__op"
	flatDeleted = "__deleted"
)

// readFlattened reads rows that were taken out of their envelopes, and reports
// false if these are not such. They show by the added fields, or by Debezium's names for a row and its key.
func (r *Reader) readFlattened(ctx context.Context, b *Batch, msgs []record.Message, shape *decode.Shape, value Columns, stream Kind) (bool, error) {
	marked := has(value.Fields, flatOp) || has(value.Fields, flatDeleted)
	if stream == Plain || !marked && !strings.HasSuffix(shape.Name, ".Value") {
		return false, nil
	}
	keyed := msgs[0].Key != nil
	if n := slices.IndexFunc(msgs, func(m record.Message) bool { return (m.Key != nil) != keyed }); n > 0 {
		return false, failure.Cut(n)
	}
	flat := Batch{Ops: slices.Clone(b.Ops), Declared: b.Declared, Spelling: b.Spelling, Adjusted: b.Adjusted}
	source, err := flat.unflatten(value, msgs)
	if err != nil && stream != Changes {
		return false, nil
	}
	done := false
	if err == nil && keyed {
		done, err = r.keyByMessage(ctx, &flat, msgs)
	}
	// keyByMessage has set the kind if the key is Debezium's.
	if !marked && stream != Changes && flat.Kind != Changes && (err == nil || failure.ClassOf(err) == failure.Poison) {
		return false, nil
	}
	if *b, b.Kind = flat, Changes; err == nil && !done {
		err = r.keyByColumns(ctx, b, msgs)
	}
	if err != nil {
		return false, err
	}
	if err = b.addChangeColumns(source); err == nil && r.Hudi {
		err = b.addHudiColumns(inFlattened(value))
	}
	return true, err
}

// unflatten sets the batch's ops and row, and returns the added fields as a source block.
func (b *Batch) unflatten(value Columns, msgs []record.Message) (source Columns, _ error) {
	ops, _ := value.Get(flatOp).(*array.String)
	for i, f := range value.Fields {
		name, added := strings.CutPrefix(f.Name, "__")
		name = strings.TrimPrefix(name, "source_")
		switch {
		case f.Name == flatOp, f.Name == flatDeleted:
		case f.Name == "__source_ts_ms":
			source.Add(name, value.Arrays[i])
		case added && name != "" && isPositionField(name) && ops != nil: // Without an op, a snapshot's position would pass for a change's.
			source.Add(name, value.Arrays[i])
		default:
			b.Row.Add(f.Name, value.Arrays[i])
		}
	}
	deleted := value.Get(flatDeleted)
	for i, op := range b.Ops {
		switch {
		case op == Tombstone:
		case isTrue(deleted, i):
			b.Ops[i] = Delete
		case ops == nil && msgs[i].Header(oldKeyHeader) != nil:
		case ops == nil:
			b.Ops[i] = Update
		case len(ops.Value(i)) == 1 && strings.Contains("curd", ops.Value(i)):
			b.Ops[i] = Op(ops.Value(i)[0])
		default:
			return source, failure.Poisonf("the record's %s is %.20q, which is none of c, u, r and d", flatOp, ops.Value(i))
		}
	}
	return source, nil
}

func isTrue(a arrow.Array, row int) bool {
	switch a := a.(type) {
	case *array.String:
		return a.Value(row) == "true"
	case *array.Boolean:
		return a.IsValid(row) && a.Value(row)
	}
	return false
}
