package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func runCommand(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, said strings.Builder
	status = Main(t.Context(), args, strings.NewReader(""), &out, &said)
	return status, out.String(), said.String()
}

func TestImportedJobsAreValid(t *testing.T) {
	jobs, err := filepath.Glob("../streamer/testdata/*.properties")
	if err != nil || len(jobs) == 0 {
		t.Fatal(jobs, err)
	}
	for _, job := range jobs {
		status, text, report := runCommand(t, "import", "hudi-streamer", job)
		if status != 0 {
			t.Errorf("import %s: status %d: %s", job, status, report)
		}
		for _, variable := range regexp.MustCompile(`(?m)^  ([A-Z_]+): `).FindAllStringSubmatch(report, -1) {
			t.Setenv(variable[1], "secret")
		}
		path := filepath.Join(t.TempDir(), "tarn.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if status, _, refusal := runCommand(t, "validate", "-c", path); status != 0 {
			t.Errorf("validate, for %s: %s%s", job, refusal, text)
		}
	}
}

func TestImportFlags(t *testing.T) {
	for _, c := range []struct {
		flags  string
		status int
		want   string
	}{
		{"--target-table views --continuous", 0, `name: "views"`},
		{"--hoodie-conf bootstrap.servers=a:1,b:2", 0, `brokers: ["a:1", "b:2"]`},
		{"--enable-sync", 0, "Not mapped:"},
		{"--checkpoint other,0:1", 1, "a checkpoint of topic other, not of page.views"},
		{"--hoodie-conf bare", 2, "KEY=VALUE"},
		{"second.properties", 2, "name one properties file"},
	} {
		status, text, report := runCommand(t, strings.Fields("import hudi-streamer ../streamer/testdata/kafka.properties "+c.flags)...)
		if status != c.status || !strings.Contains(text+report, c.want) {
			t.Errorf("%s: status %d:\n%s%s", c.flags, status, text, report)
		}
	}
}
