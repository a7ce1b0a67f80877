// Package spool keeps events on disk, in order, as Avro container files.
//
// What Append has acknowledged survives a crash. Only the newest file can have a torn tail, since nothing more is written
// until a failed write has been cut off, and Open cuts off that of a crash. Damage anywhere else is passed over and told,
// and its file is set aside. The files are the only state: a new process starts again at the oldest.
package spool

import (
	"errors"
	"io"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
)

// Spool is for one goroutine at a time, but for Size. Its errors are classified.
type Spool struct {
	disk     Disk
	settings Settings
	dir      string
	lock     io.Closer // Nil while a full disk keeps the folder from being made.
	rooted   bool      // The folders above dir have been synced.

	files []*file   // Oldest first.
	named time.Time // The latest name that was used.

	encoder encoder
	writer  Writer // Of the last file. Nil once that takes no more.
	marker  marker
	torn    *file // It may be longer on disk than its size, or not synced.

	scanner scanner
	passed  int      // How many files Next has left behind.
	at      int64    // Where Next goes on in the file after those.
	damage  []string // Found and not yet told.
	aside   []*file  // Released, but a full disk has kept them from being renamed.

	mu    sync.Mutex // Guards usage, which only the spool's goroutine writes.
	usage struct {
		files     int
		sizeBytes int64
		oldest    time.Time
	}
}

type file struct {
	path string
	// sizeBytes is how much of it counts.
	sizeBytes int64
	damaged   bool
}

// Open locks a spool's directory, which it makes if need be, and cuts off a torn tail. It reads only the newest file.
func Open(disk Disk, settings Settings) (*Spool, error) {
	if settings.Dir == "" || settings.BatchSize < 1 {
		return nil, failure.Fatalf("a spool needs a dir and a batch_size")
	}
	s := &Spool{disk: disk, settings: settings, dir: filepath.Clean(string(settings.Dir))}
	if err := s.start(); err != nil {
		s.unlock()
		return nil, classify(s.dir, err)
	}
	return s, nil
}

// start leaves to Append what a full disk refuses.
func (s *Spool) start() error {
	if err := s.claim(); err != nil {
		if _, absent := s.disk.Size(s.dir); isNoSpace(err) && isGone(absent) {
			return nil
		}
		return err
	}
	if err := s.load(); err != nil {
		return err
	}
	if err := s.mend(); !isNoSpace(err) {
		return err
	}
	return nil
}

// claim makes the directory and locks it.
func (s *Spool) claim() error {
	s.unlock()
	if err := s.disk.MkdirAll(s.dir); err != nil {
		return err
	}
	lock, err := s.disk.Lock(s.dir)
	if err == nil {
		s.lock, s.rooted = lock, false
	}
	return err
}

func (s *Spool) unlock() {
	if s.lock != nil {
		_ = s.lock.Close() // The lock goes either way.
		s.lock = nil
	}
}

// load finds the files. An earlier process may have died before it synced the newest, so that always counts as torn.
func (s *Spool) load() error {
	found, err := list(s.disk, s.dir)
	if err != nil {
		return err
	}
	for _, f := range found {
		if s.named = f.Time; !f.Damaged {
			s.files = append(s.files, &file{path: filepath.Join(s.dir, f.Name), sizeBytes: f.SizeBytes})
			s.account(1, f.SizeBytes, f.Time)
		}
	}
	if len(s.files) == 0 {
		return nil
	}
	newest := s.files[len(s.files)-1]
	if err = s.scanner.open(s.disk, newest.path, newest.sizeBytes); isGone(err) {
		return nil // Next tells it.
	} else if err != nil {
		return err
	}
	size, err := s.scanner.untorn()
	if s.scanner.close(); err != nil {
		return err
	}
	s.account(0, size-newest.sizeBytes, time.Time{})
	if newest.sizeBytes, s.torn = size, newest; size == 0 {
		s.files = s.files[:len(s.files)-1]
		s.account(-1, 0, time.Time{})
	}
	return nil
}

// Close gives up the lock. What was acknowledged is durable without it.
func (s *Spool) Close() error {
	s.seal()
	s.scanner.close()
	err := s.mend()
	s.torn = nil
	s.unlock()
	return classify(s.dir, err)
}

// Size returns the files and bytes on disk, without those set aside, and when the oldest event that Next has yet to
// pass was appended. That time is zero if there is none.
func (s *Spool) Size() (files int, sizeBytes int64, oldest time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usage.files, s.usage.sizeBytes, s.usage.oldest
}

// account adds to the usage. appended becomes the oldest time if there is none.
func (s *Spool) account(files int, sizeBytes int64, appended time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usage.files += files
	s.usage.sizeBytes += sizeBytes
	switch {
	case s.usage.files == 0:
		s.usage.oldest = time.Time{}
	case s.usage.oldest.IsZero():
		s.usage.oldest = appended
	}
}

func (s *Spool) setOldest(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usage.oldest = t
}

func classify(dir string, err error) error {
	switch {
	case err == nil || failure.IsClassified(err):
		return err
	case errors.Is(err, ErrLocked):
		return failure.Fatalf("spool %s: %w; stop that process, or choose another spool.dir", dir, err)
	case isNoSpace(err):
		return failure.Retriablef("spool %s: %w; restore a sink or free some space", dir, err)
	case isForbidden(err) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR):
		return failure.Fatalf("spool %s: %w; spool.dir must be a directory that tarn can read and write", dir, err)
	}
	return failure.Retriablef("spool %s: %w; check the disk", dir, err)
}
