// Package deadletter keeps the records that a table or a sink could not take.
//
// A letter is durable in the commit that passes its offset: that commit's
// ledger names an outbox file, which stays until it is in the table of dead
// letters. The ledger is the truth. Each letter says in which outbox it failed
// and in which it was closed, so its status follows the table through a rollback.
// Forwarding has no ledger: its letters go straight into the table, before their offsets are stored.
package deadletter

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tarnstream/tarn/internal/commit"
	"github.com/tarnstream/tarn/internal/record"
)

// Status says whether a letter still stands for its offset.
type Status string

// The statuses.
const (
	Open     Status = "open"
	Resolved Status = "resolved" // A replay applied it.
	// Superseded letters are of offsets that were read again, after a reset, a rollback or a reingest.
	Superseded Status = "superseded"
)

// The stages at which a record can fail.
const (
	StageDecode    = "decode"
	StageTransform = "transform"
	StageTable     = "table"
	StageSink      = "sink"
)

// Letter is one record that failed.
type Letter struct {
	// ID is the topic's id, the partition, the offset and the start of the generation.
	// A reingest's letters thus leave the old ones in place, for a rollback to open again.
	ID                    string
	Table, Topic, TopicID string
	Partition             int32
	record.Message
	Stage, Cause string

	Status             Status
	Outcome            string // What the replay made of it.
	FailedAt, ClosedAt time.Time
	// Generation, FailedIn and ClosedIn are of the table's commit.Mark. ClosedIn is zero while it is open.
	Generation         string
	FailedIn, ClosedIn int64
}

// maxCauseBytes bounds a cause, which may quote its record.
const maxCauseBytes = 2000

// New returns an open letter with a copy of msg, for the next outbox of a ledger.
func New(table string, ledger *commit.Ledger, partition int32, msg *record.Message, stage string, cause error) Letter {
	l := newLetter(table, record.Origin{Topic: ledger.Topic, TopicID: ledger.TopicID, Partition: partition}, msg, stage, cause)
	l.ID = fmt.Sprintf("%s/%d/%d/%.8s", cmp.Or(ledger.TopicID, ledger.Topic), partition, msg.Offset, ledger.Letters.Generation)
	l.Generation, l.FailedIn = ledger.Letters.Generation, ledger.Letters.Sequence+1
	// An offset can fail again after a reset, and a rollback of the reset needs the first letter back.
	if resets := len(ledger.Resets); resets > 0 {
		l.ID += fmt.Sprintf("/%d", resets)
	}
	return l
}

// OfEvent returns an open letter with a copy of an event that a group gave up on, for Office.Put.
func OfEvent(group string, e *record.Event, stage string, cause error) Letter {
	l := newLetter(group, e.Origin, &e.Message, stage, cause)
	l.ID = string(e.AppendID(nil)) + "/" + group
	return l
}

func newLetter(table string, from record.Origin, msg *record.Message, stage string, cause error) Letter {
	l := Letter{
		Table: table, Topic: from.Topic, TopicID: from.TopicID, Partition: from.Partition, Message: *msg,
		Stage: stage, Cause: cause.Error(), Status: Open, FailedAt: time.Now(),
	}
	l.Cause = strings.ToValidUTF8(l.Cause[:min(len(l.Cause), maxCauseBytes)], "\uFFFD")
	l.Key, l.Value, l.Headers = bytes.Clone(msg.Key), bytes.Clone(msg.Value), nil
	for _, h := range msg.Headers {
		l.Headers = append(l.Headers, record.Header{Key: strings.ToValidUTF8(h.Key, "\uFFFD"), Value: bytes.Clone(h.Value)})
	}
	return l
}

// SizeBytes returns about how much memory the letter takes.
func (l *Letter) SizeBytes() int64 {
	size := 400 + len(l.Key) + len(l.Value) + len(l.Cause)
	for _, h := range l.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return int64(size)
}

// Close closes the letter, for the next outbox of a ledger.
func (l *Letter) Close(ledger *commit.Ledger, status Status, outcome string) {
	l.Status, l.Outcome, l.ClosedAt, l.ClosedIn = status, outcome, time.Now(), ledger.Letters.Sequence+1
}

// Resolve closes a letter of OfEvent, for Office.Put.
func (l *Letter) Resolve(outcome string) {
	l.Status, l.Outcome, l.ClosedAt = Resolved, outcome, time.Now()
}

// asOf gives the letter the status that it has at a place in its table's history, and reports whether that changed it.
func (l *Letter) asOf(mark commit.Mark) bool {
	switch ours := l.Generation == mark.Generation; {
	case ours && l.FailedIn > mark.Sequence:
		// Sequence numbers are used again after a rollback, so it must leave the generation.
		l.Status, l.Outcome, l.ClosedAt, l.Generation = Superseded, "", time.Now(), ""
	case ours && l.ClosedIn > mark.Sequence:
		l.Status, l.Outcome, l.ClosedAt, l.ClosedIn = Open, "", time.Time{}, 0
	case !ours && l.Status == Open:
		l.Status, l.ClosedAt, l.ClosedIn = Superseded, time.Now(), math.MaxInt64
	default:
		return false
	}
	return true
}
