package verify

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// readFiles sorts in the snapshot's rows. It reports false if there is no telling which of them are live.
func (v *verifier) readFiles(ctx context.Context) (comparable bool, _ error) {
	state := v.Table.State()
	var total int64
	for _, f := range state.Data {
		total += int64(f.Rows)
	}
	v.begin(ReadingFiles, total)
	var deletes map[string]record.RowSet
	err := v.retry(ctx, func() (err error) {
		deletes, err = v.Table.ReadDeletes(ctx)
		return err
	})
	if err != nil && ctx.Err() == nil {
		v.report.problemf("no row was compared: %v", err)
		return false, nil
	} else if err != nil {
		return false, err
	}
	var offsetSum int64
	for _, f := range state.Data {
		scan := fileScan{verifier: v, fields: state.Schema.Fields(), deleted: deletes[f.Location]}
		if err := scan.read(ctx, f); err != nil {
			return false, err
		}
		if offsetSum += scan.offsetSum; scan.misplaced > 0 {
			v.report.problemf("the file %s has %d rows whose %s is not that of their partition", f.Name(), scan.misplaced, cdc.ShardColumn)
		}
	}
	// This needs no source, so it also covers the rows in gaps.
	if ledger := &v.Ledger; v.report.Rows != ledger.LiveRows {
		v.report.problemf("the files hold %d live rows, and tarn last committed %d", v.report.Rows, ledger.LiveRows)
	} else if offsetSum != ledger.OffsetSum {
		v.report.problemf("the rows' offsets add up to %d, and those that tarn last committed to %d", offsetSum, ledger.OffsetSum)
	}
	return true, nil
}

type fileScan struct {
	*verifier
	fields    []arrow.Field
	deleted   record.RowSet
	taken     int // Rows so far, which another attempt passes over.
	offsetSum int64
	misplaced int // Live rows that are not in their partition's shard.
	buffer    []byte
}

// read takes a file that is missing or damaged as a finding, and not as a failure.
func (s *fileScan) read(ctx context.Context, f lake.File) error {
	var sortErr error
	err := s.retry(ctx, func() error {
		first := 0
		return s.Table.Read(ctx, f, s.fields, func(arrays []arrow.Array) error {
			sortErr = s.take(arrays, first)
			first += arrays[0].Len()
			return sortErr
		})
	})
	switch {
	case err != nil && (sortErr != nil || ctx.Err() != nil):
		return err
	case err != nil:
		s.report.problemf("%v", err)
	case s.taken != f.Rows:
		s.report.problemf("the file %s holds %d rows, and the table's manifest says %d", f.Name(), s.taken, f.Rows)
	}
	return nil
}

func (s *fileScan) take(arrays []arrow.Array, first int) error {
	var user, meta cdc.Columns
	for i, f := range s.fields {
		side := &user
		if cdc.IsMetaField(f) {
			side = &meta
		}
		side.Fields, side.Arrays = append(side.Fields, f), append(side.Arrays, arrays[i])
	}
	rows, stamps, before := s.layout.rows(user, meta, encoding{}, nil), stampsOf(meta), s.taken
	count := len(s.Ledger.Letters.ByShard())
	shards, _ := meta.Get(cdc.ShardColumn).(*array.Int32)
	for ; s.taken < first+arrays[0].Len(); s.taken++ {
		row := s.taken - first
		c, from := stamps.at(row), liveRow
		if !s.deleted.Has(s.taken) {
			s.report.Rows++
			s.offsetSum += c.Offset
			if count > 1 && (shards == nil || shards.IsNull(row) || shards.Value(row) != c.Partition%int32(count)) {
				s.misplaced++
			}
		} else if from = deletedRow; !s.layout.upserted() || s.Ledger.Kind == cdc.Changes && !c.deletes() {
			continue // Only a delete's own row says anything. Among plain records, any deleted row may be one.
		}
		e := rows.at(row, from, c)
		if s.layout.history {
			s.noteStored(e)
		}
		s.buffer = e.encode(s.buffer[:0])
		if err := s.entries.add(s.buffer); err != nil {
			return err
		}
	}
	s.advance(int64(s.taken - before))
	return nil
}

// stamps are the columns that tie a row to its record. Another engine may have left any of them out.
type stamps struct {
	partitions *array.Int32
	offsets    *array.Int64
	timestamps *array.Timestamp
	ops        *array.String
}

func stampsOf(meta cdc.Columns) (s stamps) {
	s.partitions, _ = meta.Get(cdc.PartitionColumn).(*array.Int32)
	s.offsets, _ = meta.Get(cdc.OffsetColumn).(*array.Int64)
	s.timestamps, _ = meta.Get(cdc.TimestampColumn).(*array.Timestamp)
	s.ops, _ = meta.Get(cdc.OpColumn).(*array.String)
	return s
}

func (s stamps) at(row int) change {
	c := change{Place: Place{-1, -1}, op: cdc.Create}
	if s.partitions != nil && s.offsets != nil && s.partitions.IsValid(row) && s.offsets.IsValid(row) {
		c.Place = Place{s.partitions.Value(row), s.offsets.Value(row)}
	}
	if s.timestamps != nil && s.timestamps.IsValid(row) {
		c.timestampMs = int64(s.timestamps.Value(row)) / 1000
	}
	if s.ops != nil && s.ops.Value(row) != "" {
		c.op = cdc.Op(s.ops.Value(row)[0])
	}
	return c
}
