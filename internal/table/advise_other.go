//go:build !linux

package table

import "os"

func readAtRandom(*os.File) {}
