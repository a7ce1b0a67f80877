package iceberg

import (
	"slices"
	"sync/atomic"

	ice "github.com/apache/iceberg-go"

	"github.com/tarnstream/tarn/internal/lake"
)

// dataFile describes a data file or a delete file, and never changes. It implements
// ice.DataFile, but keeps its metrics as a manifest stores them, in a tenth of the memory.
type dataFile struct {
	location        string
	partition       lake.Partition
	rows, sizeBytes int64
	// metrics holds the fields from column_sizes to sort_order_id.
	metrics avro

	deletes bool
	// target is the data file of a delete file, unless that spans several. Then spans holds them, once it has been read.
	target string
	spans  *atomic.Pointer[[]string]
	vector *byteRange // Where in a Puffin file the deletes are.
}

type byteRange struct{ offset, sizeBytes int64 }

// metrics is dataFile.metrics unpacked. Its maps go by field id.
type metrics struct {
	sizes, values, nulls, nans map[int]int64
	lower, upper               map[int][]byte
	key                        []byte
	splits                     []int64
	sortOrder                  *int64
}

func (m *metrics) pack() avro {
	a := make(avro, 0, 1024)
	for _, counts := range []map[int]int64{m.sizes, m.values, m.nulls, m.nans} {
		a = packMap(a, counts, avro.long)
	}
	a = packMap(packMap(a, m.lower, avro.bytes), m.upper, avro.bytes).optionalBytes(m.key)
	if len(m.splits) > 0 {
		a = a.long(present).long(int64(len(m.splits)))
		for _, offset := range m.splits {
			a = a.long(offset)
		}
	}
	// A zero is a null, or the end of a list. The second stands for equality_ids.
	return slices.Clone(a.long(0).long(absent).optionalLong(m.sortOrder))
}

func packMap[V any](a avro, m map[int]V, value func(avro, V) avro) avro {
	if len(m) > 0 {
		a = a.long(present).long(int64(len(m)))
		for id, v := range m {
			a = value(a.long(int64(id)), v)
		}
	}
	return a.long(0)
}

// items calls read for each item of an optional list or map.
func (a *avro) items(read func()) {
	if a.nextLong() == present {
		for range a.nextLong() {
			read()
		}
		a.nextLong()
	}
}

// The places of the fields in dataFile.metrics.
const (
	sizesAt = iota
	valuesAt
	nullsAt
	nansAt
	lowerAt
	upperAt
	keyAt
	splitsAt
	equalityAt
	sortOrderAt
)

// from returns the metrics from one field on.
func (f *dataFile) from(field int) *avro {
	a := f.metrics
	for i := range field {
		switch {
		case i < lowerAt:
			a.items(func() { a.nextLong(); a.nextLong() })
		case i < keyAt:
			a.items(func() { a.nextLong(); a.nextBytes() })
		case i > keyAt:
			a.items(func() { a.nextLong() })
		case a.nextLong() == present:
			a.nextBytes()
		}
	}
	return &a
}

func unpackMap[V any](a *avro, value func(*avro) V) map[int]V {
	m := map[int]V{}
	a.items(func() {
		id := int(a.nextLong())
		m[id] = value(a)
	})
	return m
}

// packFile converts a file that iceberg-go has read.
func packFile(f ice.DataFile, s *spec) (_ *dataFile, err error) {
	m := metrics{
		sizes: f.ColumnSizes(), values: f.ValueCounts(), nulls: f.NullValueCounts(), nans: f.NaNValueCounts(),
		lower: f.LowerBoundValues(), upper: f.UpperBoundValues(), key: f.KeyMetadata(), splits: f.SplitOffsets(),
	}
	if id := f.SortOrderID(); id != nil {
		m.sortOrder = new(int64(*id))
	}
	out := &dataFile{location: f.FilePath(), rows: f.Count(), sizeBytes: f.FileSizeBytes(), metrics: m.pack(), deletes: f.ContentType() != ice.EntryContentData}
	if target := f.ReferencedDataFile(); target != nil {
		out.target = *target
	} else if lower := string(m.lower[deletePathID]); lower == string(m.upper[deletePathID]) {
		out.target = lower
	}
	if out.deletes && out.target == "" {
		out.spans = new(atomic.Pointer[[]string])
	}
	if offset, size := f.ContentOffset(), f.ContentSizeInBytes(); f.FileFormat() == ice.PuffinFile && offset != nil && size != nil {
		out.vector = &byteRange{*offset, *size}
	}
	out.partition, err = s.partitionOf(f.Partition())
	return out, err
}

func (f *dataFile) describe() lake.File {
	return lake.File{Location: f.location, Partition: f.partition, Rows: int(f.rows), SizeBytes: f.ownBytes(), Entry: f}
}

// ownBytes leaves out the other vectors in the same Puffin file.
func (f *dataFile) ownBytes() int64 {
	if f.vector != nil {
		return f.vector.sizeBytes
	}
	return f.sizeBytes
}

func (f *dataFile) ContentType() ice.ManifestEntryContent {
	if f.deletes {
		return ice.EntryContentPosDeletes
	}
	return ice.EntryContentData
}

func (f *dataFile) FileFormat() ice.FileFormat {
	if f.vector != nil {
		return ice.PuffinFile
	}
	return ice.ParquetFile
}

func (f *dataFile) FilePath() string       { return f.location }
func (f *dataFile) Count() int64           { return f.rows }
func (f *dataFile) FileSizeBytes() int64   { return f.sizeBytes }
func (f *dataFile) SpecID() int32          { return int32(specOf(f.partition).id) }
func (f *dataFile) Partition() map[int]any { return specOf(f.partition).literals(f.partition) }

func (f *dataFile) counts(field int) map[int]int64 { return unpackMap(f.from(field), (*avro).nextLong) }
func (f *dataFile) bounds(field int) map[int][]byte {
	return unpackMap(f.from(field), (*avro).nextBytes)
}

func (f *dataFile) ColumnSizes() map[int]int64       { return f.counts(sizesAt) }
func (f *dataFile) ValueCounts() map[int]int64       { return f.counts(valuesAt) }
func (f *dataFile) NullValueCounts() map[int]int64   { return f.counts(nullsAt) }
func (f *dataFile) NaNValueCounts() map[int]int64    { return f.counts(nansAt) }
func (f *dataFile) LowerBoundValues() map[int][]byte { return f.bounds(lowerAt) }
func (f *dataFile) UpperBoundValues() map[int][]byte { return f.bounds(upperAt) }

func (f *dataFile) DistinctValueCounts() map[int]int64 { return nil }
func (f *dataFile) EqualityFieldIDs() []int            { return nil }

// FirstRowID is nil, because the manifest entry holds it.
func (f *dataFile) FirstRowID() *int64 { return nil }

func (f *dataFile) KeyMetadata() []byte {
	if a := f.from(keyAt); a.nextLong() == present {
		return a.nextBytes()
	}
	return nil
}

func (f *dataFile) SplitOffsets() (offsets []int64) {
	a := f.from(splitsAt)
	a.items(func() { offsets = append(offsets, a.nextLong()) })
	return offsets
}

func (f *dataFile) SortOrderID() *int {
	if a := f.from(sortOrderAt); a.nextLong() == present {
		return new(int(a.nextLong()))
	}
	return nil
}

func (f *dataFile) ReferencedDataFile() *string {
	if f.target == "" {
		return nil
	}
	return new(f.target)
}

func (f *dataFile) ContentOffset() *int64 {
	if f.vector == nil {
		return nil
	}
	return new(f.vector.offset)
}

func (f *dataFile) ContentSizeInBytes() *int64 {
	if f.vector == nil {
		return nil
	}
	return new(f.vector.sizeBytes)
}
