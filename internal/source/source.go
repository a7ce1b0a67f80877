// Package source describes partitioned logs in terms that do not depend on
// where they are kept. A subpackage reads each kind.
package source

import (
	"errors"
	"strings"
	"unicode"

	"github.com/tarnstream/tarn/internal/record"
)

// ErrGone is in the chain of a fatal error when the log no longer continues at
// the reader's offset: it aged out or was truncated, or the topic was deleted or recreated.
var ErrGone = errors.New("the log no longer holds this position")

// Topic is one stream of a source.
type Topic struct {
	Name string
	// ID changes when a topic is recreated under its name. It is empty if the source has no ids.
	ID         string
	Partitions int32
}

// Identifier returns a name as a table may have it. Whatever is not a letter or digit becomes _.
func Identifier(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, name)
}

// Range is the offsets that a partition holds: from Start up to, but not
// including, End. End is where a reader of committed records stops.
type Range struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Ends is where each partition of a topic ends, or why that is not known.
type Ends struct {
	Topic
	// Offsets are past every write that was acknowledged.
	Offsets []int64
	// Stable is where a reader of committed records stopped just afterwards: before Offsets only if a transaction was open.
	Stable []int64
	Err    error
}

// Position is a reader's place in a partition.
type Position struct {
	Offset int64
	// Epoch tells apart the logs that have held the offset before this one. Zero means unknown.
	Epoch int32
	// Cursor is nil unless the source has cursors, and its offsets are only numbers that were given to its records.
	Cursor *Cursor
}

// Chunk is a run of one partition's log. Each chunk starts where the last ended.
//
// An offset before NextOffset that is in neither Messages nor Markers is absent
// from the log: it was aborted or compacted away.
type Chunk struct {
	Messages []record.Message
	// Markers are the ascending offsets of transaction markers.
	Markers []int64
	// Aborted counts the absent offsets that are known to be of aborted transactions.
	Aborted    int64
	NextOffset int64
	// Epoch is that of a Position after any offset of the chunk.
	Epoch int32
	// CursorAt, unless it is nil, returns the Cursor of a Position in the chunk. One without messages may still move it.
	CursorAt func(offset int64) *Cursor
	// Last says that a feed which was opened with an end has no more of the partition.
	Last bool
	// Release lets the source reuse the messages and their bytes. It may be nil.
	Release func()
}

// Feed delivers the partitions of one topic to one goroutine. It reads a
// bounded amount ahead, and a partition that is not taken from holds up no other.
type Feed interface {
	// Start begins to read a partition at a position, once for each partition.
	Start(partition int32, at Position)
	// Ready receives a value after Take's answer for some partition has changed.
	Ready() <-chan struct{}
	// Take returns the partition's next chunk, if there is one; it never blocks.
	// Once the chunks before it are taken, it returns what keeps the partition
	// from being read: a retriable error for as long as the source is retrying
	// by itself, or a fatal one for good.
	Take(partition int32) (chunk Chunk, ok bool, err error)
	// End returns the partition's end as last seen, or -1 before it is known.
	End(partition int32) int64
	// Close stops reading. The topic may then be opened again.
	Close()
}
