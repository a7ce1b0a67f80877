package kinesis

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"github.com/tarnstream/tarn/internal/failure"
)

const cursorVersion = 1

// sequence is a sequence number: a decimal without leading zeros, of up to 129 digits. The empty one is before all.
type sequence string

func (s sequence) compare(other sequence) int {
	return cmp.Or(cmp.Compare(len(s), len(other)), strings.Compare(string(s), string(other)))
}

// cursor is a place in a stream. Its times are Kinesis's, in milliseconds since 1970.
type cursor struct {
	Version   int   `json:"v"`
	CreatedMs int64 `json:"created"`
	// RetentionMs is the stream's as last seen. Raising it later does not bring records back.
	RetentionMs int64 `json:"retention"`
	// BeganMs is when reading began. Nothing that arrived later may be missed, even in a shard that has no place yet.
	BeganMs int64 `json:"began"`
	// FromMs is the start, unless that was the oldest record.
	FromMs int64            `json:"from,omitempty"`
	Shards map[string]place `json:"shards"`
}

// place is how far a shard has been read.
type place struct {
	// Last is the last record taken from, and ArrivalMs is when it arrived.
	Last      sequence `json:"seq,omitempty"`
	ArrivalMs int64    `json:"arrival,omitempty"`
	// Taken counts the parts taken of an aggregated record that has more.
	Taken int `json:"sub,omitempty"`
	// QuietMs is a time up to which the shard had nothing after Last.
	QuietMs int64 `json:"quiet,omitempty"`
	Ended   bool  `json:"ended,omitempty"`
}

// throughMs is the time up to which the shard has been read, or zero if that is not known.
func (p place) throughMs() int64 { return max(p.ArrivalMs, p.QuietMs) }

func (c cursor) clone() cursor {
	c.Shards = maps.Clone(c.Shards)
	return c
}

func (c cursor) String() string {
	text, _ := json.Marshal(c) // It holds only numbers and strings.
	return string(text)
}

func parseCursor(text string) (c cursor, _ error) {
	err := json.Unmarshal([]byte(text), &c)
	switch {
	case c.Version > cursorVersion:
		return c, failure.Fatalf("the stored place in the stream is of version %d, and this tarn reads up to %d; upgrade tarn", c.Version, cursorVersion)
	case err != nil || c.Version < 1 || c.CreatedMs == 0 || c.Shards == nil:
		return c, failure.Fatalf("the stored place %.80q is not one in a Kinesis stream; restore the pipeline's source, or give it another table", text)
	}
	return c, nil
}

// step is the place in one shard after a message.
type step struct {
	shard string
	place place
}

// cursors returns a batch's Cursor. It keeps its arguments.
func cursors(before cursor, steps []step, after cursor) func(int) string {
	return func(n int) string {
		if n == len(steps) {
			return after.String()
		}
		c := before.clone()
		for _, s := range steps[:n] {
			c.Shards[s.shard] = s.place
		}
		return c.String()
	}
}
