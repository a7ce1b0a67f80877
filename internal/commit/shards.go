package commit

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/cdc"
	"github.com/tarnstream/tarn/internal/lake"
)

// ReadLedgers returns the ledger of each of a table's shards. That of one which has yet to commit has no CommitID.
func ReadLedgers(state *lake.State) ([]Ledger, error) {
	stored, err := readStored(state)
	if err != nil {
		return nil, err
	}
	return stored.ledgers()
}

func readStored(state *lake.State) (storedLedger, error) {
	if text := cmp.Or(state.Ledger, state.LedgerCopy); text != "" {
		return parseStored(text)
	}
	return storedLedger{}, nil
}

// Merge returns the ledger of a whole table, for reading only.
func Merge(ledgers []Ledger) (all Ledger) {
	if len(ledgers) == 1 {
		return ledgers[0]
	}
	for i, l := range ledgers {
		if i == 0 || l.Fresh.Before(all.Fresh) {
			all.Fresh = l.Fresh
		}
		all.Letters.Shards, all.Letters.Table = append(all.Letters.Shards, l.Letters), cmp.Or(all.Letters.Table, l.Letters.Table)
		all.Letters.Sequence += l.Letters.Sequence
		if l.CommitID == "" {
			continue
		}
		if all.CommitID == "" || l.Time.After(all.Time) {
			all.Pipeline, all.Topic, all.TopicID, all.CommitID, all.Time, all.Rebuild = l.Pipeline, l.Topic, l.TopicID, l.CommitID, l.Time, l.Rebuild
			all.Source, all.Shape = l.Source, l.Shape
		}
		for p, partition := range l.Partitions {
			if p == len(all.Partitions) {
				all.Partitions = append(all.Partitions, Partition{})
			}
			if l.Shard.Owns(p) {
				all.Partitions[p] = partition
			}
		}
		all.Resets = mergeResets(all.Resets, l.Resets)
		if all.Kind == cdc.Unknown {
			all.Kind, all.Key, all.History = l.Kind, l.Key, l.History
		}
		for i, ms := range l.Restarts {
			if i == len(all.Restarts) {
				all.Restarts = append(all.Restarts, ms)
			}
			all.Restarts[i] = max(all.Restarts[i], ms)
		}
		all.LiveRows, all.OffsetSum = all.LiveRows+l.LiveRows, all.OffsetSum+l.OffsetSum
		all.LatestMs, all.ShapedMs = max(all.LatestMs, l.LatestMs), max(all.ShapedMs, l.ShapedMs)
		all.ForgottenMs, all.LapsedMs = max(all.ForgottenMs, l.ForgottenMs), max(all.LapsedMs, l.LapsedMs)
	}
	return all
}

// mergeResets makes one of what a single command did to several shards, whose nodes each went by their own clock.
func mergeResets(all, more []Reset) []Reset {
	next, known := 0, len(all)
	for _, r := range more {
		at := slices.IndexFunc(all[next:known], func(other Reset) bool { return other.To == r.To && other.Time.Sub(r.Time).Abs() < 10*time.Second })
		if at < 0 {
			all = append(all, r)
			continue
		}
		at += next
		next = at + 1
		all[at].NewLog, all[at].Moves = all[at].NewLog || r.NewLog, slices.Concat(all[at].Moves, r.Moves)
		slices.SortFunc(all[at].Moves, func(a, b Move) int { return cmp.Compare(a.Partition, b.Partition) })
	}
	slices.SortStableFunc(all, func(a, b Reset) int { return a.Time.Compare(b.Time) })
	return all
}

// doubt is what has befallen a table since a shard's last commit. Its history no longer
// shows that once another shard has committed, so that commit notes it for the shard to find.
type doubt struct {
	// Foreign and Rewritten are lake.State's.
	Foreign   bool `json:"foreign,omitempty"`
	Rewritten bool `json:"rewritten,omitempty"`
	// Copied is true if the shard's ledger was carried from the table's property, and has yet to be checked against its rows.
	Copied bool `json:"copied,omitempty"`
}

// doubtOf returns what holds for a shard of the table at state, whose ledger s is.
func (s storedLedger) doubtOf(shard int, state *lake.State) doubt {
	d := s.Doubts[shard]
	return doubt{d.Foreign || state.Foreign, d.Rewritten || state.Rewritten, d.Copied || state.Ledger == "" && state.LedgerCopy != ""}
}

// with returns the table's ledger after a commit of one shard.
func (s storedLedger) with(shard lake.Shard, own storedLedger, state *lake.State) (string, error) {
	next := storedLedger{Version: own.Version, Shards: slices.Repeat([]json.RawMessage{json.RawMessage(noEntry)}, shard.Count), Doubts: map[int]doubt{}}
	for i, other := range s.Shards {
		next.Shards[i], next.Doubts[i] = other, s.doubtOf(i, state)
	}
	next.Shards[shard.Index] = own.Shards[0]
	maps.DeleteFunc(next.Doubts, func(i int, d doubt) bool { return i == shard.Index || d == doubt{} })
	text, err := json.Marshal(next)
	return string(text), err
}
