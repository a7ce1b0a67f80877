package sql

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tarnstream/tarn/internal/failure"
)

const (
	cursorVersion = 1
	startOver     = "run tarn reingest to read the rows anew, or give the source another topic"
)

// origin is what a cursor is a place in.
type origin struct {
	Table  string `json:"table,omitempty"`
	Query  string `json:"query,omitempty"` // A digest, since a query may hold a secret.
	Column string `json:"column,omitempty"`
}

func originOf(s Settings, table []string) origin {
	o := origin{Table: qualified(doubleQuote, table), Column: s.Column}
	if s.Table == "" {
		o.Query = digest(strings.Fields(s.query()))
	}
	return o
}

func (o origin) String() string {
	what, how := "table "+o.Table, "read once"
	if o.Query != "" {
		what = "a query with the digest " + o.Query
	}
	if o.Column != "" {
		how = fmt.Sprintf("polled on %q", o.Column)
	}
	return what + ", " + how
}

func digest(words []string) string {
	return fmt.Sprintf("%016x", xxh3.HashString(strings.Join(words, "\x00")))
}

// layout names a relation's first so many columns, which are those that a row's hash covers.
type layout struct {
	Width int    `json:"width,omitempty"`
	Names string `json:"names,omitempty"` // A digest.
}

// place says which rows have been read: those before value, and of those at it either all or some.
type place struct {
	// by names the columns that value is of, each with its ordering.
	by []string
	// value is a tuple, or nil before the first row. Without such columns it is empty, and all rows tie.
	value tuple
	// past says that no row at value is left to read. Otherwise those in read have been.
	past   bool
	read   tally
	layout layout
	// done says that a one-time read is over.
	done bool
}

// stored returns a copy that later reading leaves alone.
func (p *place) stored() *place {
	c := *p
	c.value, c.read = slices.Clone(p.value), p.read.stored()
	return &c
}

// tuple is a count and so many cells, each after its length.
type tuple []byte

func appendTuple(t tuple, cells [][]byte, columns []int) tuple {
	t = binary.AppendUvarint(t, uint64(len(columns)))
	for _, i := range columns {
		t = append(binary.AppendUvarint(t, uint64(len(cells[i]))), cells[i]...)
	}
	return t
}

func tupleOf(cells ...[]byte) tuple {
	all := make([]int, len(cells))
	for i := range all {
		all[i] = i
	}
	return appendTuple(nil, cells, all)
}

func (t tuple) cells() (cells [][]byte) {
	_, n := binary.Uvarint(t)
	for t = t[n:]; len(t) > 0; {
		size, n := binary.Uvarint(t)
		cells, t = append(cells, t[n:n+int(size)]), t[n+int(size):]
	}
	return cells
}

// cursor is the stored form of a place.
type cursor struct {
	Version int `json:"sql"`
	origin
	Done  bool     `json:"done,omitempty"`
	By    []string `json:"by,omitempty"`
	Value []string `json:"value,omitzero"` // With URL escapes, since a cell may be any bytes.
	Past  bool     `json:"past,omitempty"`
	layout
	Count  int64  `json:"count,omitempty"`
	Hashes []byte `json:"hashes,omitempty"` // Each in 8 bytes, little-endian.
	Sketch []byte `json:"sketch,omitempty"`
}

func (p *place) cursor(o origin) string {
	c := cursor{Version: cursorVersion, origin: o, Done: p.done}
	if !p.done && p.value != nil {
		c.By, c.Value, c.Past = p.by, []string{}, p.past
		for _, cell := range p.value.cells() {
			c.Value = append(c.Value, url.PathEscape(string(cell)))
		}
	}
	if !p.done && p.read.count > 0 {
		c.Count, c.layout = p.read.count, p.layout
		if p.read.sketch != nil {
			c.Sketch = p.read.sketch.appendTo(nil)
		} else {
			for _, hash := range p.read.hashes {
				c.Hashes = binary.LittleEndian.AppendUint64(c.Hashes, hash)
			}
		}
	}
	text, _ := json.Marshal(c) // Strings and numbers cannot fail.
	return string(text)
}

func parseCursor(text string, want origin) (*place, error) {
	var c cursor
	err := json.Unmarshal([]byte(text), &c)
	switch {
	case c.Version > cursorVersion:
		return nil, failure.Fatalf("the stored cursor is of version %d, and this tarn reads version %d; upgrade tarn", c.Version, cursorVersion)
	case err != nil || c.Version != cursorVersion:
		return nil, failure.Fatalf("the stored cursor %.60q is not that of an sql source; put the earlier source back, %s", text, startOver)
	case c.Table != want.Table || c.Query != want.Query || !strings.EqualFold(c.Column, want.Column):
		return nil, failure.Fatalf("the stored cursor is for %s, but source.sql now asks for %s; change that back, %s", c.origin, want, startOver)
	}
	p, ok := c.place()
	if !ok {
		return nil, failure.Fatalf("the stored cursor %.60q is damaged; %s", text, startOver)
	}
	return p, nil
}

func (c *cursor) place() (_ *place, ok bool) {
	p := &place{by: c.By, past: c.Past, done: c.Done, layout: c.layout, read: tally{count: c.Count}}
	cells := make([][]byte, len(c.Value))
	for i, escaped := range c.Value {
		cell, err := url.PathUnescape(escaped)
		if err != nil {
			return nil, false
		}
		cells[i] = []byte(cell)
	}
	if c.Value != nil {
		p.value = tupleOf(cells...)
	}
	if c.Count > maxListed {
		p.read.sketch, ok = parseSketch(c.Sketch)
	} else {
		for data := c.Hashes; len(data) >= 8; data = data[8:] {
			p.read.hashes = append(p.read.hashes, binary.LittleEndian.Uint64(data)%prime)
		}
		ok = p.read.listed()
	}
	return p, ok && len(c.By) == len(c.Value) && c.Width >= 0
}

// trail is the way from the place before a batch to the place after it. It is kept until the batch is committed, so it is small.
type trail struct {
	origin   origin
	from, to *place
	// What follows describes the scan, and then each message. A message whose value is empty ties with the one before.
	by     []string
	layout layout
	ties   bool
	values []byte
	ends   []uint32
	hashes []uint64
}

func (t *trail) add(value tuple, hash uint64) {
	t.values = append(t.values, value...)
	t.ends = append(t.ends, uint32(len(t.values)))
	if t.ties {
		t.hashes = append(t.hashes, hash)
	}
}

// cursor returns the place after the first n messages.
func (t *trail) cursor(n int) string {
	if n == len(t.ends) {
		return t.to.cursor(t.origin)
	}
	p, start := t.from.stored(), uint32(0)
	for i, end := range t.ends[:n] {
		if end > start {
			p.by, p.value, p.past, p.layout = t.by, t.values[start:end], !t.ties, t.layout
			p.read.reset()
		}
		if start = end; t.ties {
			p.read.add(t.hashes[i])
		}
	}
	return p.cursor(t.origin)
}
