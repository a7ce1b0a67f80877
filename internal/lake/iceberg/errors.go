package iceberg

import (
	"fmt"

	"github.com/tarnstream/tarn/internal/failure"
)

// catalogError classifies a catalog's answer to what was asked of it.
func catalogError(doing string, err error) error {
	if failure.IsClassified(err) {
		return fmt.Errorf("catalog: %s: %w", doing, err)
	}
	return failure.Retriablef("catalog: %s: %w", doing, err)
}
