package files

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

const metaCharacters = `*?[{\`

var (
	temporaryEndings = []string{".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", ".inprogress", "._copying_", ".swp", "~"}
	// everything is what a folder stands for.
	everything = []string{"**", "*"}
)

func hasMeta(pattern string) bool { return strings.ContainsAny(pattern, metaCharacters) }

// InStore reports whether a path is in an object store.
func InStore(path string) bool { return strings.Contains(path, "://") && onDisk(path) == path }

func onDisk(path string) string { return strings.TrimPrefix(path, "file://") }

// splitRoot cuts a location after its bucket.
func splitRoot(location string) (root, key string) {
	scheme, rest, _ := strings.Cut(location, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	return scheme + "://" + bucket + "/", key
}

// splitGlob returns the part of a glob for each folder, and for the file.
func splitGlob(glob string) []string {
	parts := strings.Split(glob, "/")
	if last := len(parts) - 1; parts[last] == "**" || parts[last] == "" {
		return append(parts[:last], everything...)
	}
	return parts
}

// Temporary reports whether a name is hidden, or of the kind that programs give to a file while they write it.
func Temporary(name string) bool { return passedOver("*", name) }

// passedOver is Temporary, unless the glob's part spells out what makes the name so.
func passedOver(part, name string) bool {
	part, name = strings.ToLower(part), strings.ToLower(name)
	return name == "lost+found" ||
		slices.ContainsFunc([]string{".", "_", "~$"}, func(s string) bool { return strings.HasPrefix(name, s) && !strings.HasPrefix(part, s) }) ||
		slices.ContainsFunc(temporaryEndings, func(s string) bool { return strings.HasSuffix(name, s) && !strings.HasSuffix(part, s) })
}

func matchPart(part, name string) bool {
	return part == name || doublestar.MatchUnvalidated(part, name) && !passedOver(part, name)
}

func matchParts(parts, names []string) bool {
	switch {
	case len(parts) == 0 || len(names) == 0:
		return len(parts) == len(names)
	case parts[0] == "**":
		return matchParts(parts[1:], names) || !Temporary(names[0]) && matchParts(parts, names[1:])
	}
	return matchPart(parts[0], names[0]) && matchParts(parts[1:], names[1:])
}

// MatchKey reports whether an object's key matches a glob, is the glob, or is in the folder that it names.
func MatchKey(glob, key string) bool {
	parts, names := splitGlob(glob), strings.Split(key, "/")
	return matchParts(parts, names) || !hasMeta(glob) && matchParts(append(parts, everything...), names)
}

// Match is MatchKey for a glob that names its bucket.
func Match(glob, bucket, key string) bool {
	root, keys := splitRoot(glob)
	return strings.HasSuffix(root, "://"+bucket+"/") && MatchKey(keys, key)
}

// Name says what some paths hold: one file's name without its extensions, the words that the names
// of several begin with, or else the folder that they are all in.
func Name(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	var folders [][]string
	var stems []string
	for _, p := range paths {
		if _, rest, remote := strings.Cut(p, "://"); remote {
			p = rest
		} else if whole, err := filepath.Abs(p); err == nil {
			p = whole
		}
		parts := strings.Split(strings.TrimRight(p, "/"), "/")
		folders, stems = append(folders, parts[:len(parts)-1]), append(stems, withoutExtensions(parts[len(parts)-1]))
	}
	if name := commonStem(stems); name != "" && name != "part" {
		return name
	}
	common := folders[0]
	for _, other := range folders {
		n := 0
		for n < min(len(common), len(other)) && common[n] == other[n] && !strings.ContainsAny(other[n], "*?") {
			n++
		}
		common = common[:n]
	}
	for _, folder := range slices.Backward(common) {
		// A partition, such as 2026 or day=31, says nothing of what is in it.
		if strings.ContainsFunc(folder, unicode.IsLetter) && !strings.Contains(folder, "=") && !hasMeta(folder) {
			return folder
		}
	}
	return "files"
}

func withoutExtensions(name string) string {
	if ext := strings.ToLower(path.Ext(name)); slices.Contains([]string{".gz", ".gzip", ".zst", ".zstd"}, ext) {
		name = name[:len(name)-len(ext)]
	}
	if ext := path.Ext(name); ext != name && strings.ContainsFunc(ext, func(r rune) bool { return !unicode.IsDigit(r) && r != '.' }) {
		name = strings.TrimSuffix(name, ext)
	}
	return strings.TrimSuffix(name, ".snappy")
}

func commonStem(stems []string) string {
	common := stems[0]
	if at := strings.IndexAny(common, metaCharacters); at >= 0 {
		common = common[:at]
	}
	for _, stem := range stems {
		for !strings.HasPrefix(stem, common) {
			_, size := utf8.DecodeLastRuneInString(common)
			common = common[:len(common)-size]
		}
	}
	if !slices.ContainsFunc(stems, func(stem string) bool { return stem != common }) {
		return common
	}
	midWord := slices.ContainsFunc(stems, func(stem string) bool {
		next, _ := utf8.DecodeRuneInString(stem[len(common):])
		return unicode.IsLetter(next)
	})
	if midWord {
		common = strings.TrimRightFunc(common, unicode.IsLetter)
	}
	return strings.TrimRightFunc(common, func(r rune) bool { return !unicode.IsLetter(r) })
}
