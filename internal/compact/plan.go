package compact

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/table"
)

// Effort is how much work a round takes on.
type Effort int

// The efforts.
const (
	// Light is for a table that is catching up, where CPU is short and files will soon lose more rows.
	Light Effort = iota
	Usual
	// Forced leaves no dead row, and no small files that could be one.
	Forced
)

// limits says, for each effort, which share of a file's rows may be dead, and below which share of the full size a file is small.
var limits = [...]struct{ dead, small float64 }{Light: {2. / 3, 1. / 16}, Usual: {0.15, 1. / 4}, Forced: {0, 3. / 4}}

const (
	// fullRows fills a file whatever its size. A compaction takes four bytes of memory for each row.
	fullRows = 8 << 20
	// fewRows cost next to nothing, to read or to write.
	fewRows = 4096
	// crowd is how many small files of one partition are worth a commit.
	crowd = 8
	// A table with more than manySmall small files does not wait for a crowd in a partition that has been quiet for so long.
	manySmall = 64
	quiet     = time.Hour
	// A sorted merge holds a batch of each input. These bound the inputs, and the rows of those batches.
	maxInputs, batchRows, maxSortedRows = 256, 8192, 8 * 8192
)

// planner chooses the files to merge. It does no I/O.
type planner struct {
	effort    Effort
	fileBytes int64
	sorted    bool
	nowMs     int64
	// Tombstones that were committed up to forgetMs need not be kept. It is negative if all must.
	forgetMs int64
}

// waste counts the rows that a rewrite would be rid of.
func (p planner) waste(f table.FileState) int {
	// A forced round looks even where only some may be old enough.
	if f.BornMs <= p.forgetMs || p.effort == Forced && f.SinceMs <= p.forgetMs {
		return f.Dead + f.Tombstones
	}
	return f.Dead
}

func (p planner) kept(f table.FileState) int { return f.Rows - p.waste(f) }

// fullness is the share of a full file that the kept rows would take.
func (p planner) fullness(f table.FileState) float64 {
	kept := float64(p.kept(f))
	return max(kept/fullRows, kept/float64(max(f.Rows, 1))*float64(f.SizeBytes)/float64(p.fileBytes))
}

func (p planner) isSmall(f table.FileState) bool { return p.fullness(f) < limits[p.effort].small }

func (p planner) wasteful(waste, rows int) bool {
	return waste > 0 && float64(waste) >= limits[p.effort].dead*float64(rows)
}

// plan returns groups of files, each to become one.
func (p planner) plan(files []table.FileState) (groups [][]table.FileState) {
	partitions := map[string][]table.FileState{}
	var rows, waste, small int
	for _, f := range files {
		partitions[f.Partition] = append(partitions[f.Partition], f)
		if rows, waste = rows+f.Rows, waste+p.waste(f); p.isSmall(f) {
			small++
		}
	}
	// A few dead rows are not worth a commit, unless there are a few in so many files that the whole table suffers.
	sweeping := p.effort == Forced || waste >= fewRows && p.wasteful(waste, rows)
	heavy := func(f table.FileState) bool {
		return p.wasteful(p.waste(f), f.Rows) && (sweeping || p.waste(f) >= 4*fewRows)
	}
	for _, key := range slices.Sorted(maps.Keys(partitions)) {
		for _, group := range p.pack(p.choose(partitions[key], heavy, small > manySmall)) {
			if len(group) > 1 || heavy(group[0]) {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

// choose returns the files of a partition that are due, oldest first.
func (p planner) choose(files []table.FileState, heavy func(table.FileState) bool, cluttered bool) (chosen []table.FileState) {
	var small []table.FileState
	var rows int
	for _, f := range files {
		if heavy(f) {
			chosen, rows = append(chosen, f), rows+p.kept(f)
		} else if p.isSmall(f) {
			small = append(small, f)
		}
	}
	slices.SortStableFunc(small, func(a, b table.FileState) int { return cmp.Compare(p.kept(a), p.kept(b)) })
	resting := p.effort == Forced || cluttered && p.effort == Usual && p.nowMs-files[len(files)-1].BornMs >= quiet.Milliseconds()
	// A file joins only those that have three times its rows between them, so each rewrite of a row quadruples its file.
	n, fullness := 0, 0.
	for i, f := range small {
		fullness += p.fullness(f)
		if resting || p.kept(f) <= max(rows/3, fewRows) || fullness >= 1 {
			n = i + 1
		}
		rows += p.kept(f)
	}
	if resting || len(chosen) > 0 || n >= crowd || fullness >= 1 {
		chosen = append(chosen, small[:n]...)
	}
	slices.SortFunc(chosen, func(a, b table.FileState) int { return cmp.Compare(a.ID, b.ID) })
	return chosen
}

// pack groups neighbours, which keeps each file's range of time narrow.
func (p planner) pack(files []table.FileState) (groups [][]table.FileState) {
	var fullness float64
	var held int
	for _, f := range files {
		batch := min(f.Rows, batchRows)
		if last := len(groups) - 1; last < 0 || fullness+p.fullness(f) > 1 || len(groups[last]) == maxInputs ||
			rowsOf(groups[last])+f.Rows > 2*fullRows || p.sorted && held+batch > maxSortedRows {
			groups, fullness, held = append(groups, nil), 0, 0
		}
		groups[len(groups)-1], fullness, held = append(groups[len(groups)-1], f), fullness+p.fullness(f), held+batch
	}
	return groups
}

func rowsOf(files []table.FileState) (rows int) {
	for _, f := range files {
		rows += f.Rows
	}
	return rows
}

// maxMerges bounds the files that one commit adds.
const maxMerges = 1000

// nextBatch takes from groups as many as one commit should hold.
func nextBatch(groups [][]table.FileState) (batch [][]uint32, rest [][]table.FileState) {
	for rows := 0; len(groups) > 0 && len(batch) < maxMerges && (rows == 0 || rows+rowsOf(groups[0]) <= fullRows); groups = groups[1:] {
		var ids []uint32
		for _, f := range groups[0] {
			ids, rows = append(ids, f.ID), rows+f.Rows
		}
		batch = append(batch, ids)
	}
	return batch, groups
}
