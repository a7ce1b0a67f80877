package spool

import (
	"fmt"
	"time"

	"github.com/tarnstream/tarn/internal/record"
)

// Next returns the events of the next block, which are valid until the next call, and the damage that it passed on the
// way. It returns no events once all have been returned, and then the file being written is finished too.
func (s *Spool) Next() (events []record.Event, damage []string, _ error) {
	for s.passed < len(s.files) {
		found, err := s.advance(s.files[s.passed])
		if err != nil {
			s.scanner.close() // So a file that cannot be read can be moved away, and is then passed over.
			return nil, nil, classify(s.dir, err)
		}
		if found {
			s.setOldest(time.UnixMilli(s.scanner.spooledMs))
			damage, s.damage = s.damage, nil
			return s.scanner.events, damage, nil
		}
		s.scanner.close()
		s.passed, s.at = s.passed+1, 0
	}
	s.seal()
	s.setOldest(time.Time{})
	s.encoder, s.scanner = encoder{}, scanner{} // An idle spool holds no buffers.
	damage, s.damage = s.damage, nil
	return nil, damage, nil
}

// advance reads the next good block of f into the scanner, if there is one.
func (s *Spool) advance(f *file) (found bool, _ error) {
	if s.at > 0 && s.at >= f.sizeBytes {
		return false, nil
	}
	if s.scanner.file == nil {
		if err := s.scanner.open(s.disk, f.path, f.sizeBytes); isGone(err) {
			s.tell(f, f.sizeBytes, "gone with the file")
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	s.scanner.end = f.sizeBytes
	switch {
	case !s.scanner.marked:
		s.tell(f, f.sizeBytes, "damaged")
	case s.at == 0 && !s.scanner.headerSound:
		s.tell(f, headerBytes, "damaged")
	case s.at == 0:
		s.at = headerBytes
	}
	for s.at < f.sizeBytes {
		b, err := s.scanner.block(s.at)
		if err != nil {
			return false, err
		}
		if b.good() {
			s.at = b.end
			return true, nil
		}
		next, err := s.scanner.skip(s.at, b)
		if err != nil {
			return false, err
		}
		s.tell(f, next, "damaged")
	}
	return false, nil
}

// tell passes over f up to end.
func (s *Spool) tell(f *file, end int64, what string) {
	s.damage = append(s.damage, fmt.Sprintf("%s: bytes %d to %d are %s", f.path, s.at, end, what))
	f.damaged, s.at = true, end
	if f == s.files[len(s.files)-1] {
		s.seal()
	}
}

// Finished reports whether Release has anything to delete.
func (s *Spool) Finished() bool { return s.passed > 0 }

// Release deletes the files whose events had all been returned before the last call of Next, and sets the damaged ones
// aside. It needs no free space.
func (s *Spool) Release() error { return classify(s.dir, s.release()) }

func (s *Spool) release() error {
	if s.passed == 0 && len(s.aside) == 0 {
		return nil
	}
	for ; s.passed > 0; s.passed-- {
		f := s.files[0]
		if f.damaged {
			s.aside = append(s.aside, f)
		} else if err := s.disk.Remove(f.path); err != nil && !isGone(err) {
			return err
		}
		s.files = s.files[1:]
		s.account(-1, -f.sizeBytes, time.Time{})
	}
	for ; len(s.aside) > 0; s.aside = s.aside[1:] {
		// A longer name may need space. The next Release tries again.
		if err := s.disk.Rename(s.aside[0].path, s.aside[0].path+damagedSuffix); isNoSpace(err) {
			break
		} else if err != nil && !isGone(err) {
			return err
		}
	}
	if err := s.disk.SyncDir(s.dir); !isNoSpace(err) && !isGone(err) {
		return err
	}
	return nil
}
