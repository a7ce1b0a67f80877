package hudi

import (
	"context"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/lake/bounds"
	"github.com/tarnstream/tarn/internal/lake/parquet"
	"github.com/tarnstream/tarn/internal/record"
)

// footer tells Spark that a file's dates are in the calendar that it has had since version 3. Otherwise it refuses those before 1900.
var footer = arrow.MetadataFrom(map[string]string{"org.apache.spark.version": "3.0.0"})

// draft is a file that has been staged.
type draft struct {
	file
	attempt *attempt
	staged  string
	newRows int
}

// Copier implements lake.Table.
func (t *table) Copier() lake.Copier { return t }

// Carried implements lake.Copier.
func (*table) Carried() []arrow.Field { return slices.Clone(metaFields[:carriedCount]) }

// WriteDeletes implements lake.Table.
func (t *table) WriteDeletes(context.Context, lake.File, record.RowSet) (lake.File, error) {
	return lake.File{}, t.misused("it is copy-on-write, and has no files of deleted positions")
}

// misused is the error for a call that breaks the contract.
func (t *table) misused(why string) error {
	return failure.Fatalf("table %s: %s; this is a fault in tarn, please report it", t.name, why)
}

// WriteData implements lake.Table.
func (t *table) WriteData(ctx context.Context, schema *arrow.Schema, partition lake.Partition, fill lake.Fill) (lake.File, error) {
	return t.WriteCopy(ctx, lake.Copy{Schema: schema, Key: t.last.Shape.Key, Partition: partition}, fill)
}

// WriteCopy implements lake.Copier.
func (t *table) WriteCopy(ctx context.Context, c lake.Copy, fill lake.Fill) (lake.File, error) {
	d, err := t.write(ctx, c, fill)
	if err != nil {
		return lake.File{}, err
	}
	return t.describe(&d.file, d), nil
}

func (t *table) groupFor(c lake.Copy) (group, error) {
	if c.Hidden {
		return group{hiddenFolder, uuid.NewString()}, nil
	}
	if c.Succeeds.Location == "" || c.Succeeds.Hidden {
		return t.newGroup(c.Partition.Key), nil
	}
	path, inside := t.pathOf(c.Succeeds.Location)
	old, ok := parseName(path)
	if !inside || !ok || old.partition != c.Partition.Key {
		return group{}, t.misused("a file is to succeed " + c.Succeeds.Name() + ", which is not of its partition")
	}
	return old.group, nil
}

func (t *table) write(ctx context.Context, c lake.Copy, fill lake.Fill, options ...parquet.Option) (*draft, error) {
	if t.attempt == nil {
		return nil, t.misused("its past cannot be written to")
	}
	p, err := t.plan(c.Schema, c.Key)
	if err != nil {
		return nil, err
	}
	g, err := t.groupFor(c)
	if err != nil {
		return nil, err
	}
	staged, task := t.attempt.stagedName()
	name := baseName{g, writeToken(task), t.instant()}
	rows, schema := &dresser{plan: p, name: name, task: task, width: c.Schema.NumFields()}, c.Schema
	if !c.Hidden {
		var ok bool
		if rows.derived, ok = derivedValues(p.levels, g.partition); !ok {
			return nil, t.misused("it has no partition " + strconv.Quote(g.partition))
		}
		schema = arrow.NewSchema(slices.Concat(metaFields, p.stored), &footer)
	}
	nans := bounds.NaNs{}
	written, err := parquet.WriteFile(ctx, t.files, t.at(stagedFolder, staged), schema, func(add func([]arrow.Array) error) error {
		return fill(func(columns []arrow.Array) (err error) {
			if nans.Count(c.Schema, columns[:rows.width]); c.Hidden {
				return add(columns[:rows.width])
			}
			if columns, err = rows.dress(columns); err != nil {
				return failure.Fatalf("table %s: %w", t.name, err)
			}
			return add(columns)
		})
	}, append(options, parquet.FixedDecimals)...)
	if err != nil {
		return nil, t.stagingError(err)
	}
	d := &draft{file{Path: name.path(), Rows: int(written.Footer.NumRows), SizeBytes: written.SizeBytes}, t.attempt, staged, rows.newRows}
	t.attempt.wrote(move{staged, d.Path})
	if d.Rows > 0 {
		d.Statistics, err = measure(c.Schema, written.Footer, nans)
	}
	return d, err
}

// dresser turns a table's batches into those of one base file.
type dresser struct {
	*plan
	name    baseName
	task    int64
	width   int // How many columns the table has.
	derived []string
	newRows int
}

func (d *dresser) dress(columns []arrow.Array) ([]arrow.Array, error) {
	rows := columns[0].Len()
	out := append(d.stamp(columns), repeated(d.name.partition, rows), repeated(d.name.file(), rows))
	for i, c := range columns[:d.width] {
		stored, err := record.Cast(c, d.stored[i].Type, record.ByID)
		if err != nil {
			return nil, err
		}
		out = append(out, stored)
	}
	for _, value := range d.derived {
		if value == nullPartition {
			out = append(out, record.Nulls(record.String, rows))
		} else {
			out = append(out, repeated(value, rows))
		}
	}
	return out, nil
}

func repeated(value string, rows int) arrow.Array {
	c := record.NewColumn(record.String)
	for range rows {
		c.AppendString(value)
	}
	return c.Borrow()
}

// stamp returns the carried columns, with values for the rows that are new.
func (d *dresser) stamp(columns []arrow.Array) []arrow.Array {
	carried := columns[d.width:]
	if len(carried) > 0 && carried[0].NullN() == 0 {
		return slices.Clone(carried)
	}
	out := [carriedCount]*record.Column{record.NewColumn(record.String), record.NewColumn(record.String), record.NewColumn(record.String)}
	prefix := []byte(d.name.instant + "_" + strconv.FormatInt(d.task, 10) + "_")
	var sequence, key []byte
	for row := range columns[0].Len() {
		if len(carried) > 0 && carried[0].IsValid(row) {
			for i, c := range out {
				c.AppendString(carried[i].(*array.String).Value(row))
			}
			continue
		}
		sequence = strconv.AppendInt(append(sequence[:0], prefix...), int64(d.newRows), 10)
		d.newRows++
		// Hudi gives a row without a key one of this form.
		if key = append(key[:0], sequence...); len(d.key) > 0 {
			key = d.appendKey(key[:0], columns, row)
		}
		out[0].AppendString(d.name.instant)
		out[1].AppendBytes(sequence)
		out[2].AppendBytes(key)
	}
	return []arrow.Array{out[0].Borrow(), out[1].Borrow(), out[2].Borrow()}
}

// appendKey spells a key as 7, or as a:7,b:8.
func (p *plan) appendKey(to []byte, columns []arrow.Array, row int) []byte {
	for i, at := range p.key {
		if i > 0 {
			to = append(to, ',')
		}
		if len(p.key) > 1 {
			to = append(append(to, p.KeyFields[i]...), ':')
		}
		start := len(to)
		if columns[at].IsNull(row) {
			to = append(to, "__null__"...)
		} else if to = appendValue(to, columns[at], row); len(to) == start {
			to = append(to, "__empty__"...)
		}
	}
	return to
}
