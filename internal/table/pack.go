package table

import (
	"cmp"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/record"
)

// Packing says how a seal fills the files of a copy-on-write table.
type Packing struct {
	FileBytes int64
	// Horizon is how far tombstones may be forgotten.
	Horizon Horizon
	// Thorough also merges small files that have not changed, and looks for tombstones to forget in every file.
	Thorough bool
}

const (
	// packRows fills a file whatever its size.
	packRows = 8 << 20
	// smallShare of a full file is the size below which one takes new rows.
	smallShare = 0.75
	// sampleRows is how many rows it takes for a file's size to be theirs, and not that of its footer.
	sampleRows = 1000
	// guessedRatio is how much smaller rows are taken to be in a file than in memory, until files tell.
	guessedRatio = 3
)

// packer decides which files a copy-on-write commit writes. It does no I/O.
type packer struct {
	Packing
	// fullRows is about how many rows fill a file.
	fullRows int
	// all is true if every file that readers see must be written again.
	all bool
}

// telling reports whether a file's size says how large its rows are.
func (p Packing) telling(f lake.File) bool {
	return f.Rows >= sampleRows || f.Rows > 0 && f.SizeBytes >= p.FileBytes/4
}

func newPacker(p Packing, old []*oldFile, hotRows int, hotBytes int64) packer {
	var rows, sizeBytes int64
	for _, o := range old {
		if !o.file.Hidden && p.telling(o.file) {
			rows, sizeBytes = rows+int64(o.file.Rows), sizeBytes+o.file.SizeBytes
		}
	}
	if rows == 0 {
		rows, sizeBytes = int64(hotRows), hotBytes/guessedRatio
	}
	if rows == 0 {
		return packer{Packing: p, fullRows: packRows}
	}
	return packer{Packing: p, fullRows: int(min(max(float64(p.FileBytes)*float64(rows)/float64(max(sizeBytes, 1)), 1), packRows))}
}

// room returns how many rows a file can take, which is none unless it is small.
func (p packer) room(o *oldFile) int {
	kept := float64(o.kept())
	fullness := kept / float64(p.fullRows)
	if p.telling(o.file) {
		fullness = max(kept/packRows, kept/float64(o.file.Rows)*float64(o.file.SizeBytes)/float64(p.FileBytes))
	}
	if fullness >= smallShare {
		return 0
	}
	return max(int((1-fullness)*float64(p.fullRows)), 1)
}

// plan turns a file of hot rows for each partition into the files to write.
func (p packer) plan(fresh []sealedFile, old []*oldFile) (files []sealedFile) {
	type part struct {
		partition lake.Partition
		rows      []uint32
		old       []*oldFile
	}
	parts := map[string]*part{}
	partOf := func(partition lake.Partition) *part {
		if parts[partition.Key] == nil {
			parts[partition.Key] = &part{partition: partition}
		}
		return parts[partition.Key]
	}
	var hidden part
	for _, f := range fresh {
		to := partOf(f.partition)
		for position, row := range f.rows {
			if f.deleted.Has(position) {
				hidden.rows = append(hidden.rows, row)
			} else {
				to.rows = append(to.rows, row)
			}
		}
	}
	for _, o := range old {
		switch {
		case o.kept() == 0 && (o.file.Hidden || o.file.Rows > 0):
			files = append(files, sealedFile{copies: []*oldFile{o}})
		case o.file.Hidden:
			hidden.old = append(hidden.old, o)
		case o.file.Rows > 0:
			to := partOf(o.file.Partition)
			to.old = append(to.old, o)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		files = append(files, p.planVisible(parts[key].partition, parts[key].rows, parts[key].old)...)
	}
	return append(files, p.planHidden(hidden.rows, hidden.old)...)
}

// planVisible rewrites each file of a partition that has lost rows. New rows fill those first, then other small files, then new ones.
func (p packer) planVisible(partition lake.Partition, rows []uint32, old []*oldFile) (files []sealedFile) {
	due := func(o *oldFile) bool { return p.all || o.kept() < o.file.Rows }
	slices.SortStableFunc(old, func(a, b *oldFile) int {
		switch {
		case due(a) == due(b):
			return cmp.Compare(a.kept(), b.kept())
		case due(a):
			return -1
		}
		return 1
	})
	var rooms []int
	for _, o := range old {
		room, last := p.room(o), len(files)-1
		// Files that have shrunk are joined when they are written anyway, so that deletes leave no crowd of small ones.
		if last >= 0 && room > 0 && o.kept() <= rooms[last] && (due(o) || p.Thorough) {
			files[last].copies, rooms[last] = append(files[last].copies, o), rooms[last]-o.kept()
		} else if due(o) || room > 0 {
			files, rooms = append(files, sealedFile{partition: o.file.Partition, copies: []*oldFile{o}}), append(rooms, room)
		}
	}
	for i := range files {
		n := min(rooms[i], len(rows))
		files[i].rows, rows = rows[:n], rows[n:]
	}
	files = slices.DeleteFunc(files, func(f sealedFile) bool { return len(f.rows) == 0 && len(f.copies) == 1 && !due(f.copies[0]) })
	for part := range slices.Chunk(rows, p.fullRows) {
		files = append(files, sealedFile{partition: partition, rows: part})
	}
	return files
}

// planHidden keeps the files of tombstones few, and mostly needed. A file joins the new tombstones only
// if it has at most twice the rows gathered so far, so a row is copied a logarithmic number of times.
func (p packer) planHidden(rows []uint32, old []*oldFile) (files []sealedFile) {
	slices.SortStableFunc(old, func(a, b *oldFile) int { return cmp.Compare(a.kept(), b.kept()) })
	joined, gathered, wanted := sealedFile{hidden: true, rows: rows}, len(rows), len(rows) > 0
	for _, o := range old {
		forgets := p.Horizon.Offsets != nil && (p.Thorough || o.bornMs <= p.Horizon.Time.UnixMilli())
		due := forgets || 2*o.kept() <= o.file.Rows || p.Thorough && o.kept() < o.file.Rows
		joins := due || p.Thorough || gathered > 0 && o.kept() <= max(2*gathered, sampleRows)
		if joins && gathered+o.kept() <= packRows {
			joined.copies, gathered, wanted = append(joined.copies, o), gathered+o.kept(), wanted || due
		} else if due {
			files = append(files, sealedFile{hidden: true, copies: []*oldFile{o}})
		}
	}
	if wanted || len(joined.copies) > 1 {
		files = append(files, joined)
	}
	return files
}

// widened reports whether a column has another type than it had. Not every reader of a copy-on-write table can follow that.
func widened(before, after *arrow.Schema) bool {
	if before == nil || before == after {
		return false
	}
	fields := after.Fields()
	return slices.ContainsFunc(before.Fields(), func(f arrow.Field) bool {
		at := record.ByID(fields, f)
		return at >= 0 && record.TypeName(f.Type) != record.TypeName(fields[at].Type)
	})
}
