package spool

import (
	"path/filepath"
	"strings"
	"time"
)

const (
	// A file is named for when it was begun, so names ascend also across a restart with no file left.
	nameLayout    = "20060102T150405.000000Z.avro"
	damagedSuffix = ".damaged"
)

// FileInfo describes one file of a spool.
type FileInfo struct {
	Name      string
	SizeBytes int64
	// Time is when its first event was appended.
	Time time.Time
	// Damaged is true once it has been set aside.
	Damaged bool
}

// List returns a spool's files, oldest first, and none if dir does not exist. It takes no lock and reads no file.
func List(dir string) ([]FileInfo, error) {
	files, err := list(OS, dir)
	return files, classify(dir, err)
}

func list(disk Disk, dir string) (files []FileInfo, _ error) {
	names, err := disk.Names(dir)
	if err != nil && !isGone(err) {
		return nil, err
	}
	for _, name := range names {
		plain, damaged := strings.CutSuffix(name, damagedSuffix)
		begun, err := time.Parse(nameLayout, plain)
		if err != nil || begun.Format(nameLayout) != plain {
			continue // Not ours.
		}
		switch size, err := disk.Size(filepath.Join(dir, name)); {
		case err == nil:
			files = append(files, FileInfo{Name: name, SizeBytes: size, Time: begun, Damaged: damaged})
		case !isGone(err):
			return nil, err
		}
	}
	return files, nil
}
