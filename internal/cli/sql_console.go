package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	keyInterrupt = 3 // Ctrl-C.
	endPaste     = "\x1b[201~"
	// maxTypedRunes is where term.Terminal stops taking keys, unless the terminal marks them as pasted.
	maxTypedRunes = 4096
	// maxWaitingBytes bounds what is typed or pasted ahead.
	maxWaitingBytes = 4 << 20
)

var (
	errInterrupted = errors.New("canceled")
	errLongLine    = errors.New("a line holds 4095 characters; break it, or pipe the query in")
)

// console edits lines on a terminal in raw mode. The terminal stays raw while a
// query runs, so Ctrl-C is a key that this reads, and never a signal to the process.
type console struct {
	*term.Terminal
	complete func() []string                       // The words that Tab completes.
	size     func() (width, height int, err error) // Of the terminal.

	interrupted bool // The line that is being read.

	mu      sync.Mutex
	changed *sync.Cond
	waiting []byte
	ended   error
	cancel  context.CancelCauseFunc // Of the running query.
}

// newConsole reads in until that or ctx ends. A read of a terminal cannot be stopped, so the last one outlives the console.
func newConsole(ctx context.Context, in io.Reader, out io.Writer) *console {
	c := &console{}
	c.changed = sync.NewCond(&c.mu)
	c.Terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{readerFunc(c.read), out}, "")
	c.AutoCompleteCallback = c.onKey
	context.AfterFunc(ctx, func() { c.receive(nil, context.Cause(ctx)) })
	go func() {
		for keys := make([]byte, 4096); ; {
			if n, err := in.Read(keys); !c.receive(keys[:n], err) {
				return
			}
		}
	}()
	return c
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(data []byte) (int, error) { return f(data) }

func (c *console) receive(keys []byte, err error) (more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.changed.Broadcast()
	for len(c.waiting) > maxWaitingBytes && err == nil && c.ended == nil {
		c.changed.Wait()
	}
	if c.waiting = append(c.waiting, keys...); c.ended == nil {
		c.ended = err
	}
	c.cancelIfAsked()
	return c.ended == nil
}

func (c *console) cancelIfAsked() {
	if i := bytes.LastIndexByte(c.waiting, keyInterrupt); i >= 0 && c.cancel != nil {
		c.cancel(errInterrupted)
		c.waiting = append([]byte(endPaste), c.waiting[i+1:]...) // Nor should the rest of a paste run.
	}
}

// read gives the editor no more than a line, so that it holds nothing back. The editor would take
// Ctrl-C for the end of input, so it is given the keys that end a paste and a line instead.
func (c *console) read(data []byte) (int, error) {
	c.mu.Lock()
	for len(c.waiting) == 0 && c.ended == nil {
		c.changed.Wait()
	}
	defer c.mu.Unlock()
	defer c.changed.Broadcast()
	if len(c.waiting) == 0 {
		return 0, c.ended
	}
	if c.size != nil {
		if width, height, err := c.size(); err == nil && width > 0 {
			_ = c.SetSize(width, height) // The next write will fail too.
		}
	}
	keys := c.waiting
	switch i := bytes.IndexAny(keys, "\x03\r\n"); {
	case i == 0 && keys[0] == keyInterrupt:
		c.interrupted, c.waiting = true, keys[1:]
		return copy(data, endPaste+"\x05^C\r"), nil
	case i > 0:
		keys = keys[:i]
	case i == 0 && bytes.HasPrefix(keys, []byte("\r\n")):
		keys = keys[:2]
	case i == 0:
		keys = keys[:1]
	}
	n := copy(data, keys)
	c.waiting = c.waiting[n:]
	return n, nil
}

func (c *console) dropInput() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting[:0], endPaste...)
	c.changed.Broadcast()
}

func (c *console) readLine(prompt string) (string, error) {
	c.SetPrompt(prompt)
	c.interrupted = false
	line, err := c.ReadLine()
	switch {
	case c.interrupted:
		return "", errInterrupted
	case errors.Is(err, term.ErrPasteIndicator):
		return line, nil
	case err == nil && utf8.RuneCountInString(line) == maxTypedRunes:
		return "", errLongLine
	}
	return line, err
}

// untilInterrupt returns a context that Ctrl-C ends.
func (c *console) untilInterrupt(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	set := func(f context.CancelCauseFunc) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.cancel = f
		c.cancelIfAsked()
	}
	set(cancel)
	return ctx, func() { set(nil); cancel(nil) }
}

// onKey completes the word before the cursor as far as all candidates agree. With none, Tab is a space, as in pasted text.
func (c *console) onKey(line string, at int, key rune) (_ string, _ int, handled bool) {
	if key != '\t' {
		return "", 0, false
	}
	start := len(strings.TrimRightFunc(line[:at], func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }))
	c.mu.Lock()
	pasting := len(c.waiting) > 0
	c.mu.Unlock()
	word, common := line[start:at], ""
	if word != "" && !pasting {
		for _, name := range c.complete() {
			if len(name) < len(word) || !strings.EqualFold(name[:len(word)], word) {
				continue
			}
			if common == "" {
				common = name
			}
			for len(common) > len(word) && (len(name) < len(common) || !strings.EqualFold(name[:len(common)], common)) {
				common = common[:len(common)-1]
			}
		}
	}
	if common = strings.ToValidUTF8(common, ""); common == "" {
		common = word + " "
	}
	return line[:start] + common + line[at:], start + len(common), true
}
