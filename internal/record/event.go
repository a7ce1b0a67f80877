package record

import "strconv"

// Event is a message on its way to another system. Its Value is the body to send.
type Event struct {
	Message
	Origin
	// From is the end of its partition's event before it, so the offsets from there up to Offset hold no event.
	// A reader that expected an earlier From has missed some. It is -1 if every event before it has been sent.
	From int64
}

// Origin is the partition that an event came from.
type Origin struct {
	// TopicID is empty if the source has no ids.
	Topic, TopicID string
	Partition      int32
}

// AppendID appends what tells the event from all others, however often it is delivered.
func (e *Event) AppendID(b []byte) []byte {
	if b = append(b, e.TopicID...); e.TopicID == "" {
		b = append(b, e.Topic...)
	}
	b = strconv.AppendInt(append(b, '/'), int64(e.Partition), 10)
	return strconv.AppendInt(append(b, '/'), e.Offset, 10)
}

// SizeBytes returns about how much memory the event takes.
func (e *Event) SizeBytes() int {
	size := 160 + len(e.Key) + len(e.Value)
	for _, h := range e.Headers {
		size += 40 + len(h.Key) + len(h.Value)
	}
	return size
}
