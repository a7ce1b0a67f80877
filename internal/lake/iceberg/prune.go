package iceberg

import "github.com/tarnstream/tarn/internal/lake"

// Matcher implements lake.Files.
func (t *table) Matcher([]lake.Condition) func(lake.File) bool {
	return func(lake.File) bool { return true }
}
