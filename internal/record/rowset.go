package record

import (
	"iter"
	"math/bits"
	"slices"
)

const pageWords = 512

const pageRows = 64 * pageWords

type page = [pageWords]uint64

// RowSet is an immutable set of row numbers. Its zero value is empty.
type RowSet struct {
	pages []*page // A nil page is empty.
	count int
}

// Len returns the number of rows in the set.
func (s RowSet) Len() int { return s.count }

// Has reports whether row is in the set.
func (s RowSet) Has(row int) bool {
	p := uint(row) / pageRows
	return p < uint(len(s.pages)) && s.pages[p] != nil && s.pages[p][uint(row)/64%pageWords]>>(uint(row)%64)&1 != 0
}

// Pages returns the set's bits, lowest first, for code that cannot call Has. A nil page is empty. They must not be changed.
func (s RowSet) Pages() []*[pageWords]uint64 { return s.pages }

// All yields the rows in ascending order.
func (s RowSet) All() iter.Seq[int] { return s.Without(RowSet{}) }

// Without yields, in ascending order, the rows that another set lacks.
func (s RowSet) Without(other RowSet) iter.Seq[int] {
	return func(yield func(int) bool) {
		for p, words := range s.pages {
			if words == nil {
				continue
			}
			for w, word := range words {
				if p < len(other.pages) && other.pages[p] != nil {
					word &^= other.pages[p][w]
				}
				for ; word != 0; word &= word - 1 {
					if !yield(p*pageRows + w*64 + bits.TrailingZeros64(word)) {
						return
					}
				}
			}
		}
	}
}

// RowSetBuilder grows a set and hands out snapshots of it. A snapshot shares
// the pages, and a page is copied when it is next written, so the cost of a
// query's view follows what changed and not the size of the table.
type RowSetBuilder struct {
	set    RowSet
	shared []bool // Per page: a snapshot holds it.
}

// Extend returns a builder that starts from s.
func (s RowSet) Extend() RowSetBuilder {
	return RowSetBuilder{RowSet{slices.Clone(s.pages), s.count}, slices.Repeat([]bool{true}, len(s.pages))}
}

// Len returns the number of rows in the set.
func (b *RowSetBuilder) Len() int { return b.set.count }

// Has reports whether row is in the set.
func (b *RowSetBuilder) Has(row int) bool { return b.set.Has(row) }

// Add puts row in the set.
func (b *RowSetBuilder) Add(row int) {
	p := row / pageRows
	for p >= len(b.set.pages) {
		b.set.pages, b.shared = append(b.set.pages, nil), append(b.shared, false)
	}
	if words := b.set.pages[p]; words == nil || b.shared[p] {
		b.set.pages[p], b.shared[p] = new(page), false
		if words != nil {
			*b.set.pages[p] = *words
		}
	}
	word, bit := &b.set.pages[p][row/64%pageWords], uint64(1)<<(row%64)
	if *word&bit == 0 {
		*word |= bit
		b.set.count++
	}
}

// Snapshot returns the set as it is now.
func (b *RowSetBuilder) Snapshot() RowSet {
	for p := range b.shared {
		b.shared[p] = true
	}
	return RowSet{slices.Clone(b.set.pages), b.set.count}
}
