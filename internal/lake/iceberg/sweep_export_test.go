package iceberg

import "github.com/tarnstream/tarn/internal/lake"

// Relocated returns a file's description with another location.
func Relocated(f lake.File, location string) lake.File {
	moved := *f.Entry.(*dataFile)
	moved.location = location
	return moved.describe()
}
