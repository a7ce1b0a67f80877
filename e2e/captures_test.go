//go:build e2e

package e2e

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarnstream/tarn/internal/sandbox/capture"
)

const capturePipeline = `source: {kafka: {topics: ["shop*"]}}`

// forCaptures runs test on the captures that match a glob. The tests of internal/cli land each in both formats.
func forCaptures(t *testing.T, glob string, format capture.Format, test func(*testing.T, *capture.Capture)) {
	found, err := filepath.Glob("../testdata/captures/" + glob + "/expected.json")
	if err != nil || len(found) == 0 {
		t.Fatalf("no captures: %v", err)
	}
	for _, expected := range found {
		dir := filepath.Dir(expected)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			c, err := capture.Load(dir, format)
			must(t, err)
			test(t, c)
		})
	}
}

// checkLanded requires the capture's rows in both readers, no dead letter, and tarn verify's agreement.
func (s *site) checkLanded(c *capture.Capture) {
	s.t.Helper()
	s.checkCommitted(c.Tables)
	if letters := s.inProcess("errors", "list"); !strings.Contains(letters, "No dead letters") {
		s.t.Error(letters)
	}
	s.inProcess("verify")
}

func TestCapturesInOneRun(t *testing.T) {
	forCaptures(t, "*", capture.JSON, func(t *testing.T, c *capture.Capture) {
		s := newSite(t, capturePipeline)
		must(t, errors.Join(c.Prepare(t.Context(), s.producer, s.registry), c.Replay(t.Context(), s.producer)))
		must(t, s.launch("--once").wait())
		s.checkLanded(c)
	})
}

func TestCapturesRestartedEveryFewRecords(t *testing.T) {
	t.Parallel()
	forCaptures(t, "*", capture.Avro, func(t *testing.T, c *capture.Capture) {
		t.Parallel()
		s := newEmbeddedSite(t, capturePipeline)
		must(t, c.Prepare(t.Context(), s.producer, s.registry))
		for round := 0; c.Remaining() > 0; round++ {
			must(t, c.ReplayNext(t.Context(), s.producer, 2+round%13))
			s.inProcess("run", "--once")
		}
		s.checkLanded(c)
	})
}

func TestLargeValuesAreFilledFromAnotherEnginesFiles(t *testing.T) {
	t.Parallel()
	forCaptures(t, "postgres-toast", capture.Avro, func(t *testing.T, c *capture.Capture) {
		s := newEmbeddedSite(t, capturePipeline)
		must(t, c.Prepare(t.Context(), s.producer, s.registry))
		must(t, c.ReplayNext(t.Context(), s.producer, 30)) // Every insert, and the first updates.
		s.inProcess("run", "--once")
		_, err := output(pythonPath, "-B", "rewrite_tables.py", s.dataDir, "shop_public_products", "shop_public_manuals")
		must(t, errors.Join(err, c.Replay(t.Context(), s.producer)))
		s.inProcess("run", "--once")
		s.checkLanded(c)
	})
}
