package spool

import (
	"errors"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tarnstream/tarn/internal/failure"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/unit"
)

// ErrFull means that the spool has reached its max_size.
var ErrFull = errors.New("it is full")

// Append returns nil once events are durable, and keeps none of them. After an error it holds none of them, at least
// until a crash. They go into one file, with one fsync. An empty spool takes them whatever their size.
func (s *Spool) Append(events []record.Event) error {
	if len(events) == 0 {
		return nil
	}
	return classify(s.dir, s.append(events, time.Now()))
}

func (s *Spool) append(events []record.Event, now time.Time) error {
	if err := s.mend(); err != nil {
		return err
	}
	size := s.encoder.encode(events, s.settings.BatchSize, now.UnixMilli())
	if err := s.sealUnlessFit(size); err != nil {
		return err
	}
	isNew := s.writer == nil
	if isNew {
		size += headerBytes
	}
	if len(s.files) > 0 && s.usage.sizeBytes+size > int64(s.settings.MaxSize) {
		return failure.Retriablef("spool %s: %w at %s; restore a sink or raise spool.max_size",
			s.dir, ErrFull, unit.Bytes(s.usage.sizeBytes).Rounded())
	}
	f, err := s.target(now)
	if err != nil {
		return err
	}
	if err = s.write(s.encoder.finish(s.marker, isNew), isNew); err != nil {
		// After a failed fsync the kernel may drop the data and report the next as a success, so the file takes no more.
		s.seal()
		s.torn = f
		_ = s.mend() // The next Append tries again, and tells.
		return err
	}
	if isNew {
		s.files = append(s.files, f)
	}
	f.sizeBytes += size
	s.account(len(s.files)-s.usage.files, size, now)
	return nil
}

// sealUnlessFit ends the file being written if it has no room for size, or if someone has removed or cut it.
func (s *Spool) sealUnlessFit(size int64) error {
	if s.writer == nil {
		return nil
	}
	f := s.files[len(s.files)-1]
	onDisk, err := s.disk.Size(f.path)
	if err != nil && !isGone(err) {
		return err
	}
	if onDisk != f.sizeBytes || f.sizeBytes+size > int64(s.settings.FileSize) {
		s.seal()
	}
	return nil
}

func (s *Spool) seal() {
	if s.writer != nil {
		_ = s.writer.Close() // All that counts has been synced.
		s.writer = nil
	}
}

// target returns the file being written, or begins one.
func (s *Spool) target(now time.Time) (*file, error) {
	if s.writer != nil {
		return s.files[len(s.files)-1], nil
	}
	if _, err := s.disk.Size(s.dir); s.lock == nil || isGone(err) {
		if err = s.claim(); err != nil {
			return nil, err
		}
	}
	if err := s.root(); err != nil {
		return nil, err
	}
	if now = now.UTC().Truncate(time.Microsecond); !now.After(s.named) { // The clock may stand still or go back.
		now = s.named.Add(time.Microsecond)
	}
	s.named = now
	f := &file{path: filepath.Join(s.dir, now.Format(nameLayout))}
	writer, err := s.disk.Create(f.path)
	if err != nil {
		return nil, err
	}
	s.writer, s.marker = writer, newMarker()
	return f, nil
}

// root makes the way to the directory durable. Whoever made those folders may have died before syncing them.
func (s *Spool) root() error {
	for dir := s.dir; !s.rooted && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		// A folder that cannot be synced at all is not one that tarn has added to.
		if err := s.disk.SyncDir(filepath.Dir(dir)); err != nil && !isForbidden(err) && !errors.Is(err, syscall.EINVAL) {
			return err
		}
	}
	s.rooted = true
	return nil
}

func (s *Spool) write(b []byte, isNew bool) error {
	if _, err := s.writer.Write(b); err != nil {
		return err
	}
	if err := s.writer.Sync(); err != nil || !isNew {
		return err
	}
	return s.disk.SyncDir(s.dir)
}

// mend durably cuts the torn file back to what counts.
func (s *Spool) mend() (err error) {
	switch {
	case s.torn == nil:
		return nil
	case s.torn.sizeBytes == 0:
		err = s.disk.Remove(s.torn.path)
	default:
		err = s.disk.Truncate(s.torn.path, s.torn.sizeBytes)
	}
	if err == nil || isGone(err) {
		err = s.disk.SyncDir(s.dir)
	}
	if err != nil && !isGone(err) {
		return err
	}
	s.torn = nil
	return nil
}
