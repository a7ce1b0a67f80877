package store

import (
	"errors"
	"io/fs"

	"github.com/tarnstream/tarn/internal/failure"
)

// ReadError classifies a failure to read a file that the table names. The
// disk may recover, but a file that is gone or damaged stays so.
func ReadError(location string, err error) error {
	if failure.IsClassified(err) {
		return err
	}
	if _, disk := errors.AsType[*fs.PathError](err); disk && !errors.Is(err, fs.ErrNotExist) {
		return failure.Retriablef("store: read %s: %w", Name(location), err)
	}
	return failure.Fatalf("the table's file %s is missing or damaged (%w); restore it, or roll the table back to a snapshot before it", Name(location), err)
}

// WriteError classifies a failure to write or delete a file.
func WriteError(location string, err error) error {
	if failure.IsClassified(err) {
		return err
	}
	return failure.Retriablef("store: write %s: %w", Name(location), err)
}
