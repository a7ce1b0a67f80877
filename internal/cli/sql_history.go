package cli

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tarnstream/tarn/internal/query"
)

const maxHistoryEntries = 1000

// history is what was entered in the shell, oldest first. Its file has one JSON string a line, and several shells may add to it.
type history struct {
	path    string // Empty if it is not kept.
	entries []string
}

func historyPath() string {
	dir := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(dir) {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		dir = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(dir, "tarn", "sql_history")
}

// load skips a line that is damaged.
func (h *history) load() (lines int, _ error) {
	data, err := os.ReadFile(h.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	h.entries = nil
	for line := range strings.Lines(string(data)) {
		var entry string
		if lines++; json.Unmarshal([]byte(line), &entry) == nil && fitsOnALine(entry) {
			h.entries = append(h.entries, entry)
		}
	}
	h.entries = h.entries[max(0, len(h.entries)-maxHistoryEntries):]
	return lines, nil
}

func fitsOnALine(entry string) bool {
	return entry != "" && len(entry) < maxTypedRunes && !strings.ContainsFunc(entry, movesCursor)
}

// remember adds a text as one line, unless it would then mean something else. After an error the file is left alone.
func (h *history) remember(text string) error {
	entry := query.OneLine(text)
	if !fitsOnALine(entry) || len(h.entries) > 0 && h.At(0) == entry {
		return nil
	}
	h.entries = append(h.entries[max(0, len(h.entries)+1-maxHistoryEntries):], entry)
	if h.path == "" {
		return nil
	}
	err := h.save(entry)
	if err != nil {
		h.path = ""
	}
	return err
}

func (h *history) save(entry string) error {
	if err := os.MkdirAll(filepath.Dir(h.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(h.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if err := writeEntries(file, entry); err != nil {
		return err
	}
	all := history{path: h.path}
	if lines, err := all.load(); err != nil || lines <= maxHistoryEntries {
		return err
	}
	if file, err = os.CreateTemp(filepath.Dir(h.path), ".sql_history"); err != nil {
		return err
	}
	if err := writeEntries(file, all.entries...); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), h.path)
}

func writeEntries(file *os.File, entries ...string) error {
	var lines strings.Builder
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, entry := range entries {
		_ = encoder.Encode(entry) // Every string has an encoding.
	}
	_, err := file.WriteString(lines.String())
	return errors.Join(err, file.Close())
}

// Add ignores the editor's lines: an entry is a whole statement.
func (h *history) Add(string) {}

func (h *history) Len() int { return len(h.entries) }

func (h *history) At(i int) string { return h.entries[len(h.entries)-1-i] }
