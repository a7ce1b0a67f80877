package decode

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/zeebo/xxh3"
)

var fileGlob = strings.NewReplacer(topicMark, "*", "*", "[*]", "?", "[?]", "[", "[[]")

// FileStamp stands for what the schema files hold now, with their Protobuf imports.
func (s Settings) FileStamp() uint64 {
	hash := xxh3.New()
	for _, f := range []SchemaFile{s.Schema, s.KeySchema} {
		paths, _ := filepath.Glob(fileGlob.Replace(string(f.File))) // The replacer has left no pattern malformed.
		for _, path := range paths {
			read, err := readSource(path)
			_, _ = fmt.Fprintf(hash, "%q %q %v %v", path, read.text, read.imports, err)
		}
	}
	return hash.Sum64()
}
