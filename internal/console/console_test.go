package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func fetch(name string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	r.SetPathValue("file", name)
	ServeFile(w, r)
	return w
}

func TestEveryFileIsServedUnderThePolicy(t *testing.T) {
	err := fs.WalkDir(os.DirFS("web"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(name, ".d.ts") {
			return err
		}
		w := fetch(name)
		if w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: got %d %v", name, w.Code, w.Header())
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if page := fetch("").Body.String(); !strings.HasPrefix(page, "<!doctype html>") {
		t.Errorf("the page is %.50q", page)
	}
	for _, name := range []string{"pages", "pages/", "../console.go", "types.d.ts"} {
		if w := fetch(name); w.Code != http.StatusNotFound {
			t.Errorf("%s: got %d", name, w.Code)
		}
	}
}
