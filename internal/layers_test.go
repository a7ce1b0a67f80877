package internal_test

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const internalPrefix = "github.com/tarnstream/tarn/internal/"

// layers lists the packages from the top. Each may import those after it, and within its own folder.
var layers = []string{
	"cmd",
	"cli", "api", "pgwire", "console",
	"starter", "probe",
	"node", "config", "fanout", "streamer",
	"verify", "ingest", "forward", "query", "cluster",
	"pipeline", "deadletter", "commit", "compact",
	"table", "transform",
	"sink", "source", "cdc", "decode", "lake", "spool",
	"registry", "duck",
	"record", "access", "secure", "failure", "pace", "unit",
	"sandbox",
}

// layerOf takes a path from the module's root.
func layerOf(file string) string {
	layer, _, _ := strings.Cut(strings.TrimPrefix(file, "internal/"), "/")
	return layer
}

// checkImport says why file may not import a package, or returns "".
func checkImport(file, imported string) string {
	from := layerOf(file)
	if imported == "C" && from != "duck" {
		return "only duck may use cgo"
	}
	inside, ours := strings.CutPrefix(imported, internalPrefix)
	to := layerOf(inside)
	switch name := path.Base(file); {
	case !ours || to == from:
		return ""
	case slices.Index(layers, to) < slices.Index(layers, from):
		return fmt.Sprintf("%s is not below %s", to, from)
	case to == "sandbox" && !strings.HasSuffix(name, "_test.go") && (from != "cli" || !strings.HasPrefix(name, "demo")):
		return "only tests and the demo may use sandbox"
	}
	return ""
}

func TestImportsPointDown(t *testing.T) {
	for _, root := range []string{"cmd", "internal"} {
		err := fs.WalkDir(os.DirFS(".."), root, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(file, ".go") || path.Dir(file) == "internal" {
				return err
			}
			if !slices.Contains(layers, layerOf(file)) {
				t.Errorf("%s: give its package a place in layers", file)
			}
			parsed, err := parser.ParseFile(token.NewFileSet(), path.Join("..", file), nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range parsed.Imports {
				imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
				if reason := checkImport(file, imported); reason != "" {
					t.Errorf("%s imports %s: %s", file, imported, reason)
				}
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func TestImportRules(t *testing.T) {
	for _, c := range []struct {
		file, imported string
		allowed        bool
	}{
		{"internal/table/view.go", internalPrefix + "record", true},
		{"internal/record/column.go", internalPrefix + "table", false},
		{"internal/decode/avro/plan.go", internalPrefix + "cdc", false},
		{"internal/source/kafka/client.go", internalPrefix + "source", true},
		{"internal/cli/run.go", internalPrefix + "unlisted", false},
		{"internal/cli/run.go", internalPrefix + "sandbox", false},
		{"internal/cli/demo.go", internalPrefix + "sandbox", true},
		{"internal/lake/lake_test.go", internalPrefix + "sandbox/capture", true},
		{"internal/query/engine.go", "C", false},
	} {
		if reason := checkImport(c.file, c.imported); (reason == "") != c.allowed {
			t.Errorf("%s importing %s: got %q, want allowed=%t", c.file, c.imported, reason, c.allowed)
		}
	}
}
