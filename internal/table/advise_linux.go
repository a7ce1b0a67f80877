package table

import (
	"os"

	"golang.org/x/sys/unix"
)

// readAtRandom keeps the kernel from reading ahead of each page.
func readAtRandom(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_RANDOM) }
