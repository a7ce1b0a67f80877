package streamer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 1 << 20
	maxFiles     = 100
	blanks       = " \t\f"
)

// Property is one setting of a job.
type Property struct {
	Key, Value string
	line       int
	// lostBackslash says that the value had one that escapes nothing, which Java drops and Streamer's own reader keeps.
	lostBackslash bool
}

// ReadFile reads a Java properties file, with the files that it names by include= in their places.
func ReadFile(path string) ([]Property, error) {
	var r fileReader
	return r.read(path, nil)
}

type fileReader struct{ count int }

func (r *fileReader) read(path string, outer []os.FileInfo) (all []Property, _ error) {
	data, info, err := readBounded(path)
	switch r.count++; {
	case err != nil:
		return nil, err
	case slices.ContainsFunc(outer, func(o os.FileInfo) bool { return os.SameFile(o, info) }):
		return nil, fmt.Errorf("%s includes itself; remove that include", path)
	case r.count > maxFiles:
		return nil, fmt.Errorf("%s: more than %d files are included; join them into one", path, maxFiles)
	}
	properties, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	for _, p := range properties {
		if p.Key != "include" {
			all = append(all, p)
			continue
		}
		name := localPath(p.Value)
		if strings.Contains(name, "://") {
			return nil, fmt.Errorf("%s:%d: the included file is not on this machine; copy it beside this one, and include it by its name", path, p.line)
		} else if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		included, err := r.read(name, append(outer, info))
		if err != nil {
			return nil, fmt.Errorf("%s:%d: include: %w", path, p.line, err)
		}
		all = append(all, included...)
	}
	return all, nil
}

func readBounded(path string) ([]byte, os.FileInfo, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, nil, fmt.Errorf("%s is larger than 1MiB; name the job's properties file", path)
	}
	info, statErr := file.Stat()
	return data, info, errors.Join(err, statErr)
}

// localPath turns Hadoop's file: locations into paths.
func localPath(location string) string {
	if path, ok := strings.CutPrefix(location, "file:"); ok && strings.HasPrefix(path, "/") {
		return "/" + strings.TrimLeft(path, "/")
	}
	return location
}

// parse reads as java.util.Properties does, but drops the blanks after a value, as Streamer does.
// The text is UTF-8, or what its byte order mark says, or else Latin-1.
func parse(data []byte) (properties []Property, _ error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil && !utf8.Valid(data) {
		data, err = charmap.ISO8859_1.NewDecoder().Bytes(data)
	}
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("1: the file is not text; save it as UTF-8")
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n")
	for i := 0; i < len(lines); i++ {
		line, p := strings.TrimLeft(lines[i], blanks), Property{line: i + 1}
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		var whole strings.Builder
		for ; endsInEscape(line); line = strings.TrimLeft(lines[i], blanks) {
			whole.WriteString(line[:len(line)-1])
			if i++; i == len(lines) {
				lines = append(lines, "")
			}
		}
		whole.WriteString(line)
		parts := entry.FindStringSubmatch(whole.String())
		value := strings.TrimRight(parts[2], blanks)
		if endsInEscape(value) {
			value = parts[2][:len(value)+1]
		}
		var keyErr, valueErr error
		p.Key, _, keyErr = unescape(parts[1])
		p.Value, p.lostBackslash, valueErr = unescape(value)
		if keyErr != nil || valueErr != nil {
			return nil, fmt.Errorf("%d: %w", p.line, errUnicodeEscape)
		} else if pastedSpace.MatchString(parts[1]) {
			return nil, fmt.Errorf("%d: the key holds a no-break or zero-width space, as text copied from a page may; retype the line's spaces", p.line)
		}
		properties = append(properties, p)
	}
	return properties, nil
}

var (
	entry       = regexp.MustCompile(`^((?:[^\\=: \t\f]|\\.)*)[ \t\f]*[=:]?[ \t\f]*(.*)$`)
	pastedSpace = regexp.MustCompile(`[\x{a0}\x{202f}\x{200b}\x{feff}]`)

	errUnicodeEscape = errors.New(`\u is not followed by four hexadecimal digits; write \\ for a backslash`)
)

func endsInEscape(text string) bool { return (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1 }

func unescape(text string) (_ string, lostBackslash bool, _ error) {
	var units []uint16 // Two escapes may make one character.
	runes := []rune(text)
	for i := 0; i < len(runes); i++ {
		r := runes[i]
		if r == '\\' && i+1 < len(runes) {
			i++
			switch r = runes[i]; r {
			case 't', 'n', 'r', 'f':
				r = rune("\t\n\r\f"[strings.IndexRune("tnrf", r)])
			case 'u':
				unit, err := strconv.ParseUint(string(runes[i+1:min(i+5, len(runes))]), 16, 16)
				if i += 4; err != nil || i >= len(runes) {
					return "", false, errUnicodeEscape
				}
				units = append(units, uint16(unit))
				continue
			default:
				lostBackslash = lostBackslash || !strings.ContainsRune(`\=:#! `, r)
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), lostBackslash, nil
}
