package cli_test

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFilesNeedNoConfiguration(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := &site{t: t, configPath: os.DevNull}
	tarn := func(args ...string) string {
		t.Helper()
		out, err := s.tarn(append(args, "--data-dir", filepath.Join(dir, "data"))...)
		s.must(err)
		return string(out)
	}
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		s.must(os.WriteFile(path, []byte(text), 0o644))
		return path
	}
	load := func(args ...string) {
		tarn(append([]string{"run", "--once", "--listen", "127.0.0.1:0", "--files"}, args...)...)
	}

	people := write("people.csv", "id,zip\n1,02134\n2,10001\n")
	load(people)
	load(write("orders-1.jsonl", `{"person":1}`), write("orders-2.jsonl", `{"person":1}`), write("orders-3.jsonl.part", "{"), filepath.Join(dir, "data"))
	load(people)
	s.mentions(tarn("sql", "--format", "csv", "SELECT zip, count(*) FROM people JOIN orders ON id = person GROUP BY 1"), `"02134",2`)
	s.mentions(tarn("verify"), "people", "orders")

	_, err := s.tarn("run", "--once", "--files", filepath.Join(dir, "*.avro"), "--data-dir", filepath.Join(dir, "data"))
	if err == nil {
		t.Fatal("a glob that matches nothing was accepted")
	}
	s.mentions(err.Error(), "no file matches", "*.avro")
}
