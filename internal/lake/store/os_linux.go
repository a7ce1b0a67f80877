package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriting does not wait for the disk, and so leaves its errors for Sync to report.
func startWriting(f *os.File, offset, sizeBytes int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, sizeBytes, unix.SYNC_FILE_RANGE_WRITE)
}
