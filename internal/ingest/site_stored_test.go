package ingest_test

import (
	"strings"
	"testing/synctest"

	"github.com/tarnstream/tarn/internal/ingest"
	"github.com/tarnstream/tarn/internal/lake"
)

func (s *site) stored() lake.Table {
	s.t.Helper()
	table, err := s.committed().Lake.Load(s.t.Context(), topic)
	s.must(err)
	return table
}

func (s *site) compact(p *process) ingest.CompactResult {
	s.t.Helper()
	results, err := p.Compact(s.t.Context(), []string{topic})
	s.must(err)
	return results[0]
}

// commit has a running process read and commit messages.
func (s *site) commit(p *process, messages ...message) {
	s.t.Helper()
	s.post(messages...)
	synctest.Wait()
	_, err := p.Commit(s.t.Context(), nil)
	s.must(err)
	synctest.Wait()
}

// storedRowCount counts the rows in data files, deleted ones too.
func (s *site) storedRowCount() (rows int) {
	for _, f := range s.stored().State().Data {
		rows += f.Rows
	}
	return rows
}

func isDataFile(path string) bool {
	return strings.HasSuffix(path, ".parquet") && !strings.HasSuffix(path, "-deletes.parquet")
}
