package source

import (
	"sync"
	"time"
)

// Cursor is a place in a source that has no offsets of its own. Nil stands for its oldest record.
type Cursor struct {
	text func() string
	// Through, unless it is zero, is a time at which the source held nothing beyond this place.
	Through time.Time
}

// NewCursor returns a cursor whose text is worked out once, when it is first needed.
func NewCursor(text func() string) *Cursor { return &Cursor{text: sync.OnceValue(text)} }

// StoredCursor returns the cursor that has a text.
func StoredCursor(text string) *Cursor { return &Cursor{text: func() string { return text }} }

// Text returns the cursor in its source's words.
func (c *Cursor) Text() string {
	if c == nil || c.text == nil {
		return ""
	}
	return c.text()
}

// Seen returns the same place with another Through.
func (c *Cursor) Seen(through time.Time) *Cursor {
	if c == nil {
		return &Cursor{Through: through}
	}
	return &Cursor{c.text, through}
}
