package pulsar

import (
	"cmp"
	"encoding/json"
	"fmt"

	client "github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tarnstream/tarn/internal/failure"
)

const cursorVersion = 1

// entry is a place in a partition's log. It holds one message, a batch of them, or a chunk of one.
type entry struct {
	Ledger int64 `json:"ledger"`
	Entry  int64 `json:"entry"`
}

// beginning is before every entry, and is the last entry of an empty partition.
var beginning = entry{-1, -1}

func entryOf(id client.MessageID) entry {
	if id.EntryID() < 0 {
		return beginning
	}
	return entry{id.LedgerID(), id.EntryID()}
}

func (e entry) compare(other entry) int {
	return cmp.Or(cmp.Compare(e.Ledger, other.Ledger), cmp.Compare(e.Entry, other.Entry))
}

func (e entry) id() client.MessageID { return client.NewMessageID(e.Ledger, e.Entry, -1, 0) }

func (e entry) String() string { return fmt.Sprintf("%d:%d", e.Ledger, e.Entry) }

// cursor is the place after a message.
type cursor struct {
	Version int `json:"v"`
	entry
	// Read counts the entry's messages that are behind the cursor, and Left the others. Both are zero where a reader began.
	Read int32 `json:"read,omitempty"`
	Left int32 `json:"left,omitempty"`
	// FirstChunk is where a message of several entries began.
	FirstChunk *entry `json:"first_chunk,omitempty"`
	// SinceMs, until a message has been published at or after it, is the time to start at.
	SinceMs int64 `json:"since_ms,omitempty"`
}

func after(id client.MessageID) cursor {
	c := cursor{Version: cursorVersion, entry: entryOf(id), Read: max(id.BatchIdx(), 0) + 1}
	if c.Left = max(id.BatchSize()-c.Read, 0); id.BatchSize() <= 1 {
		c.FirstChunk = firstChunk(id.Serialize())
	}
	return c
}

// firstChunk reads first_chunk_message_id from a MessageIdData, which the library has no other way to give.
func firstChunk(id []byte) *entry {
	const ledgerField, entryField, firstChunkField = 1, 2, 7
	inner, _ := protowire.ConsumeBytes(field(id, firstChunkField))
	if inner == nil {
		return nil
	}
	ledger, _ := protowire.ConsumeVarint(field(inner, ledgerField))
	number, _ := protowire.ConsumeVarint(field(inner, entryField))
	return &entry{int64(ledger), int64(number)}
}

// field returns a protobuf message from the value of one field on, or nil.
func field(message []byte, wanted protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		} else if number == wanted {
			return message[protowire.SizeTag(number):]
		}
		message = message[size:]
	}
}

// from returns the first entry that a resuming reader needs: that of the last message read, as proof that the log goes on there.
func (c cursor) from() entry {
	switch {
	case c.FirstChunk != nil:
		return *c.FirstChunk
	case c.Read == 0 && c.entry != beginning:
		return entry{c.Ledger, c.Entry + 1}
	}
	return c.entry
}

// precedes reports whether the message that ends at next is yet to be read.
func (c cursor) precedes(next cursor) bool {
	order := c.compare(next.entry)
	return order < 0 || order == 0 && c.Left > 0 && c.Read < next.Read
}

// covers reports whether all of an entry is behind the cursor.
func (c cursor) covers(e entry) bool {
	order := c.compare(e)
	return order > 0 || order == 0 && c.Left == 0
}

func (c cursor) text() string {
	text, _ := json.Marshal(c) // Numbers cannot fail.
	return string(text)
}

func parseCursor(text string) (c cursor, _ error) {
	switch err := json.Unmarshal([]byte(text), &c); {
	case c.Version > cursorVersion:
		return c, failure.Fatalf("the place in the topic (version %d) was stored by a newer tarn; upgrade this one", c.Version)
	case err != nil || c.Version < 1:
		return c, failure.Fatalf("the stored place %.80q is not one in a Pulsar topic; choose another with tarn offsets reset", text)
	}
	return c, nil
}
