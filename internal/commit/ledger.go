// Package commit lands rows in a table exactly once.
//
// Rows and the ledger of the offsets that they came from enter one snapshot,
// so a crash keeps both or neither, and recovery trusts the table alone. A
// commit lands only on the state that it started from, which fences a zombie.
// Of a table with several shards, that is one shard's state: the others' commits cost it only another try.
package commit

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake"
	"github.com/tarnstream/tarn/internal/source"
	"github.com/tarnstream/tarn/internal/table"
)

// The formats of the ledger. Only one with cursors has the second, since an older tarn would take its offsets for Kafka's.
const (
	offsetsVersion = 1
	cursorsVersion = 2
)

// Ledger accounts for every offset that a table has consumed.
type Ledger struct {
	// Shard is zero if the table has one, and in the ledger of a whole table.
	Shard    lake.Shard `json:"shard,omitzero"`
	Pipeline string     `json:"pipeline"`
	Topic    string     `json:"topic"`
	// Source is the kind of a source with cursors, and is empty for Kafka.
	Source string `json:"source,omitempty"`
	// TopicID tells a recreated topic from the one that the offsets belong to.
	TopicID  string    `json:"topic_id,omitempty"`
	CommitID string    `json:"commit_id"`
	Time     time.Time `json:"time,omitzero"`
	// Fresh is a time at which the topic had nothing beyond these offsets, or zero if none is known.
	Fresh time.Time `json:"fresh,omitzero"`
	// Partitions is indexed by partition. Those of other shards are zero, and are not stored.
	Partitions []Partition `json:"partitions"`
	Resets     []Reset     `json:"resets,omitempty"`
	Letters    Letters     `json:"letters,omitzero"`
	// Rebuild, while the table is being built to replace another, stands for the request and settings that began it.
	Rebuild string `json:"rebuild,omitempty"`
	// Delivered, in the ledger of a table of dead letters, says how far it has those of each table.
	Delivered map[string]Mark `json:"delivered,omitempty"`
	// Ages, oldest first, tell when tombstones may be forgotten.
	Ages []Age `json:"ages,omitempty"`
	table.Memo
}

// Letters is the outbox of a table's dead letters.
type Letters struct {
	// Table is where they go.
	Table string `json:"table,omitempty"`
	Mark
	// Outbox has the files that may not have been delivered. The last has the Mark's sequence number.
	Outbox []string `json:"outbox,omitempty"`
	// Shard is the ledger's. In the ledger of a whole table, Shards has the outbox of each, if there are several.
	Shard  lake.Shard `json:"-"`
	Shards []Letters  `json:"-"`
}

// ByShard returns the outbox of each shard that l stands for.
func (l Letters) ByShard() []Letters {
	if l.Shards == nil {
		return []Letters{l}
	}
	return l.Shards
}

// Mark is a place in a table's history of dead letters.
type Mark struct {
	// Generation is new whenever a table starts from nothing.
	Generation string `json:"generation,omitempty"`
	// Sequence counts its commits that had an outbox file.
	Sequence int64 `json:"sequence,omitempty"`
}

// Partition accounts for the offsets from Start up to Next: each has exactly one outcome.
type Partition struct {
	Start int64 `json:"start"`
	Next  int64 `json:"next"`
	// Epoch is the source.Position's, which shows whether the log was truncated and written again.
	Epoch int32 `json:"epoch,omitempty"`
	// Cursor is the place at Next, if the ledger has a Source.
	Cursor Cursor `json:"cursor,omitzero"`
	Outcomes
	// Earlier counts the outcomes that were given before a reset moved back, or to a log that has been replaced.
	Earlier int64 `json:"earlier,omitempty"`
	// Skips are what operators passed over.
	Skips []source.Range `json:"skips,omitempty"`
	// ReadMs, on a compacted topic, is when the partition last gave records or had none to give.
	ReadMs int64 `json:"read_ms,omitempty"`
	// OverdueBefore is the end of the offsets that went unread for longer than the topic keeps its tombstones.
	OverdueBefore int64 `json:"overdue_before,omitempty"`
}

// Positions returns where each partition resumes.
func (l *Ledger) Positions() []source.Position {
	positions := make([]source.Position, len(l.Partitions))
	for i, p := range l.Partitions {
		positions[i] = source.Position{Offset: p.Next, Epoch: p.Epoch}
	}
	return positions
}

// Checkpoint returns where each partition resumes as Hudi Streamer writes it, such as topic,0:120,1:98.
func (l *Ledger) Checkpoint() string {
	if len(l.Partitions) == 0 || l.Source != "" { // Only Kafka's offsets mean anything to it.
		return ""
	}
	text := []byte(l.Topic)
	for i, p := range l.Partitions {
		text = fmt.Appendf(text, ",%d:%d", i, p.Next)
	}
	return string(text)
}

// Outcomes counts offsets by what became of them.
type Outcomes struct {
	Applied int64 `json:"applied"`
	// Stale changes lost to a newer one for their key.
	Stale    int64 `json:"stale"`
	Filtered int64 `json:"filtered"`
	// Control offsets change nothing: transaction markers, and tombstones that echo a delete.
	Control int64 `json:"control"`
	// DeadLettered offsets have an open dead letter. A replay moves them to another outcome.
	DeadLettered int64 `json:"dead_lettered"`
	// Absent offsets were aborted or compacted away.
	Absent int64 `json:"absent"`
	// Skipped offsets were passed over by an operator.
	Skipped int64 `json:"skipped"`
}

// Add adds other's counts to o.
func (o *Outcomes) Add(other Outcomes) {
	o.Applied += other.Applied
	o.Stale += other.Stale
	o.Filtered += other.Filtered
	o.Control += other.Control
	o.DeadLettered += other.DeadLettered
	o.Absent += other.Absent
	o.Skipped += other.Skipped
}

// Total returns the number of offsets.
func (o Outcomes) Total() int64 {
	return o.Applied + o.Stale + o.Filtered + o.Control + o.DeadLettered + o.Absent + o.Skipped
}

// Outcomes sums the partitions' counts.
func (l *Ledger) Outcomes() (sum Outcomes) {
	for _, p := range l.Partitions {
		sum.Add(p.Outcomes)
	}
	return sum
}

// Clone returns a copy whose offsets and counts do not follow l's.
func (l *Ledger) Clone() Ledger {
	clone := *l
	clone.Partitions = slices.Clone(l.Partitions)
	return clone
}

// storedLedger has a ledger for each shard of a table. A shard carries the others' as they are.
// Several need no version of their own, since a tarn that knows only one refuses them.
type storedLedger struct {
	Version int               `json:"version"`
	Shards  []json.RawMessage `json:"shards"`
	Doubts  map[int]doubt     `json:"doubts,omitempty"`
}

// noEntry stands for a shard that has yet to commit.
const noEntry = "{}"

// alone returns what one shard's writer takes for the table's ledger.
func (s storedLedger) alone(shard int) string {
	return fmt.Sprintf(`{"version":%d,"shards":[%s]}`, s.Version, s.Shards[shard])
}

func encode(ledgers ...Ledger) (string, error) {
	stored := storedLedger{Version: offsetsVersion}
	for _, l := range ledgers {
		if l.Source != "" {
			stored.Version = cursorsVersion
		}
		entry, err := l.entry()
		if err != nil {
			return "", err
		}
		stored.Shards = append(stored.Shards, entry)
	}
	text, err := json.Marshal(stored)
	return string(text), err
}

func (l *Ledger) entry() (json.RawMessage, error) {
	stored := *l
	if l.Shard.Several() {
		stored.Partitions = nil
	}
	for i, p := range l.Partitions {
		offsets := p.Next - p.Start + p.Earlier
		if !l.Shard.Owns(i) {
			offsets = 0
		} else if l.Shard.Several() {
			stored.Partitions = append(stored.Partitions, p)
		}
		if offsets != p.Total() {
			return nil, failure.Fatalf("partition %d has %d offsets but %d outcomes, so nothing was committed; this is a fault in tarn, please report it", i, offsets, p.Total())
		}
	}
	return json.Marshal(&stored)
}

var errIncomplete = failure.Fatalf("the table's ledger is incomplete; roll the table back to a snapshot before it")

func damaged(err error) error {
	return failure.Fatalf("the table's ledger is damaged (%w); roll the table back to a snapshot before it", err)
}

func parseStored(text string) (stored storedLedger, _ error) {
	switch err := json.Unmarshal([]byte(text), &stored); {
	case stored.Version > cursorsVersion:
		return storedLedger{}, failure.Fatalf("the table's ledger (version %d) was written by a newer tarn; upgrade this one", stored.Version)
	case err != nil:
		return storedLedger{}, damaged(err)
	case stored.Version < 1 || !slices.ContainsFunc(stored.Shards, func(entry json.RawMessage) bool { return string(entry) != noEntry }):
		return storedLedger{}, errIncomplete
	}
	return stored, nil
}

// maxPartitions bounds what a damaged ledger can make its reader allocate.
const maxPartitions = 1 << 20

func parseEntry(entry json.RawMessage) (l Ledger, _ error) {
	if err := json.Unmarshal(entry, &l); err != nil {
		return Ledger{}, damaged(err)
	}
	if l.CommitID == "" {
		return Ledger{}, errIncomplete
	}
	if l.Letters.Shard = l.Shard; !l.Shard.Several() {
		return l, nil
	}
	own := l.Partitions
	if l.Shard.Index < 0 || l.Shard.Index >= l.Shard.Count || len(own) > maxPartitions/l.Shard.Count {
		return Ledger{}, damaged(fmt.Errorf("it has %d partitions in shard %d of %d", len(own), l.Shard.Index, l.Shard.Count))
	}
	l.Partitions = make([]Partition, len(own)*l.Shard.Count)
	for i, p := range own {
		l.Partitions[i*l.Shard.Count+l.Shard.Index] = p
	}
	return l, nil
}

func (s storedLedger) ledgers() (all []Ledger, err error) {
	for i, entry := range s.Shards {
		of := lake.Shard{Index: i, Count: len(s.Shards)}
		l := Ledger{Shard: of, Letters: Letters{Shard: of}}
		if string(entry) != noEntry {
			if l, err = parseEntry(entry); err != nil {
				return nil, err
			}
		}
		if of.Several() && l.Shard != of {
			return nil, damaged(fmt.Errorf("shard %d of %d is in the place of %d of %d", l.Shard.Index, l.Shard.Count, of.Index, of.Count))
		}
		if s.Doubts[i].Copied {
			l.Fresh = time.Time{} // The rows may be older than it.
		}
		all = append(all, l)
	}
	return all, nil
}

func parseLedger(text string) (Ledger, error) {
	stored, err := parseStored(text)
	if err != nil {
		return Ledger{}, err
	}
	ledgers, err := stored.ledgers()
	return Merge(ledgers), err
}
