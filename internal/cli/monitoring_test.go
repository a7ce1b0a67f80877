package cli_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// checkMonitoringFiles requires a member of a cluster that ingests and forwards to expose each metric that the
// dashboard and the alerts name, with the labels that they select by.
func checkMonitoringFiles(t *testing.T, url string) {
	selector := regexp.MustCompile(`\b((?:tarn|process|go)_\w+)(\{[^}]*\})?`)
	matcher := regexp.MustCompile(`(\w+)=(?:~|"\w+")`)
	var selectors [][]string
	for _, name := range []string{"dashboard.json", "alerts.yml"} {
		text, err := os.ReadFile("../../deploy/monitoring/" + name)
		found := selector.FindAllStringSubmatch(strings.ReplaceAll(string(text), `\"`, `"`), -1)
		if len(found) == 0 {
			t.Fatalf("%s names no metric: %v", name, err)
		}
		selectors = append(selectors, found...)
	}
	awaitSuccess(t, func() (missing error) {
		page := strings.Split(request(t, http.MethodGet, url+"/metrics"), "\n")
		for _, s := range selectors {
			series := slices.DeleteFunc(slices.Clone(page), func(line string) bool {
				return !strings.HasPrefix(line, s[1]+"{") && !strings.HasPrefix(line, s[1]+" ")
			})
			for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
				if m[1] != "job" && m[1] != "instance" { // Prometheus adds those.
					series = slices.DeleteFunc(series, func(line string) bool { return !strings.Contains(line, strings.TrimSuffix(m[0], "~")) })
				}
			}
			if len(series) == 0 {
				missing = errors.Join(missing, fmt.Errorf("deploy/monitoring names %s, which the node does not expose", s[0]))
			}
		}
		return missing
	})
}
