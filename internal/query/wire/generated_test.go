package wire

import (
	"path/filepath"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
)

func TestGeneratedCodeIsCurrent(t *testing.T) {
	names, err := filepath.Glob("*.proto")
	if err != nil || len(names) == 0 {
		t.Fatalf("found %v, %v", names, err)
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{})}
	files, err := compiler.Compile(t.Context(), names...)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		built, err := protoregistry.GlobalFiles.FindFileByPath(file.Path())
		if err != nil || !proto.Equal(protodesc.ToFileDescriptorProto(file), protodesc.ToFileDescriptorProto(built)) {
			t.Errorf("the code of %s is not current; run go generate ./internal/query/wire", file.Path())
		}
	}
}
