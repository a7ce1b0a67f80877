package spool_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/spool"
)

func TestValidate(t *testing.T) {
	must(t, spool.DefaultSettings().Validate())
	for key, s := range map[string]spool.Settings{
		"batch_size": {FileSize: 1024, MaxSize: 1024},
		"file_size":  {BatchSize: 1, FileSize: 1023, MaxSize: 1024},
		"max_size":   {BatchSize: 1, FileSize: 1024, MaxSize: 1023},
	} {
		if err := s.Validate(); !strings.HasPrefix(fmt.Sprint(err), key) {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestADirThatIsAFileIsFatal(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("file", nil, 0o600))
	if _, err := spool.Open(spool.OS, spool.Settings{Dir: "file", BatchSize: 1}); !failure.IsClassified(err) || failure.ClassOf(err) != failure.Fatal {
		t.Errorf("got %v", err)
	}
}

func TestCheckApart(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	must(t, os.MkdirAll("real/sub", 0o700))
	for link, target := range map[string]string{"link": "real/sub", "real/dangling": "../later", "absolute": root + "/later", "loop": "loop"} {
		must(t, os.Symlink(target, link))
	}
	for _, c := range [][3]string{
		{"spool/a", "spool/ab", "<nil>"},
		{"link/a", "real/sub/b", "<nil>"},
		{"spool", root + "/spool/", "same"},
		{"spool/a/b", "spool", "inside"},
		{"/", "spool", "inside"},
		{"link/new", "real/sub/new", "same"},
		{"real", "link/new", "inside"},
		{"real/dangling", "later", "same"},
		{"absolute/a", "real/dangling", "inside"},
		{"loop/a", "spool", "form a loop"},
	} {
		if err := spool.CheckApart(map[string]string{"one": c[0], "two": c[1]}); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%q: %v", c, err)
		}
	}
}
