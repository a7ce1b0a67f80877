package iceberg

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/lake/store"
)

// readError classifies a failure to read a file that the table names. The
// disk may recover, but a file that is gone or damaged stays so.
func readError(location string, err error) error {
	if failure.IsClassified(err) {
		return err
	}
	if _, disk := errors.AsType[*fs.PathError](err); disk && !errors.Is(err, fs.ErrNotExist) {
		return failure.Retriablef("store: read %s: %w", store.Name(location), err)
	}
	return failure.Fatalf("the table's file %s is missing or damaged (%w); restore it, or roll the table back to a snapshot before it", store.Name(location), err)
}

func writeError(location string, err error) error {
	if failure.IsClassified(err) {
		return err
	}
	return failure.Retriablef("store: write %s: %w", store.Name(location), err)
}

// catalogError classifies a catalog's answer to what was asked of it.
func catalogError(doing string, err error) error {
	if failure.IsClassified(err) {
		return fmt.Errorf("catalog: %s: %w", doing, err)
	}
	return failure.Retriablef("catalog: %s: %w", doing, err)
}
