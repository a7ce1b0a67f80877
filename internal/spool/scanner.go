package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/tarnstream/tarn/internal/failure"
)

// chunkBytes is how much is read at a time in a search for a marker.
const chunkBytes = 64 << 10

// scanner finds the blocks of one file. Its errors are the disk's: damage is a result.
type scanner struct {
	decoder // Holds the block that was last read.
	buffer  []byte

	file Reader
	// end is how far the file counts. The file may turn out shorter.
	end    int64
	marker marker
	// headerSound is false if the header is damaged, and marked if no copy of the marker could be found either.
	headerSound, marked bool
}

// open reads a file's header.
func (s *scanner) open(disk Disk, path string, end int64) error {
	file, err := disk.Open(path)
	if err != nil {
		return err
	}
	s.file, s.end = file, end
	if err = s.readHeader(path); err != nil {
		s.close()
	}
	return err
}

func (s *scanner) close() {
	if s.file != nil {
		_ = s.file.Close() // It was only read.
		s.file = nil
	}
}

func (s *scanner) readHeader(path string) error {
	head, err := s.read(0, chunkBytes)
	if err != nil {
		return err
	}
	named := versionOf(head)
	s.marked = s.adopt(head[min(len(head), len(preamble)):])
	if s.headerSound = s.marked && bytes.HasPrefix(head, preamble); s.marked {
		return nil // The marker vouches for our version, whatever a flipped byte says.
	}
	if named > version {
		return failure.Fatalf("spool file %s has format version %d, and this tarn reads up to %d; drain the spool with the tarn that wrote it",
			path, named, version)
	}
	tail, err := s.read(max(0, s.end-markerBytes), markerBytes)
	s.marked = s.adopt(tail)
	return err
}

// adopt takes the start of b as the marker, and reports whether it is one.
func (s *scanner) adopt(b []byte) bool {
	return copy(s.marker[:], b) == markerBytes && s.marker.sound()
}

// read returns up to n bytes, which are valid until the next call.
func (s *scanner) read(at, n int64) ([]byte, error) {
	if n = min(n, s.end-at); n <= 0 {
		return nil, nil
	}
	s.buffer = slices.Grow(s.buffer[:0], int(n))
	got, err := s.file.ReadAt(s.buffer[:n], at)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return s.buffer[:got], err
}

// block is what was found at some place in a file.
type block struct {
	// end is where it claims to end, or 0 if that is not within the file.
	end int64
	// decoded is true if its events are sound, and closed if the marker follows them.
	decoded, closed bool
}

func (b block) good() bool { return b.decoded && b.closed }

func (s *scanner) block(at int64) (b block, _ error) {
	head, err := s.read(at, 2*binary.MaxVarintLen64)
	c := cursor{rest: head}
	count, size := c.long(), c.long()
	at += int64(len(head) - len(c.rest))
	if err != nil || c.bad || size < 0 || size > s.end-at-markerBytes {
		return b, err
	}
	b.end = at + size + markerBytes
	if size > 2*blockBytes { // One large event, or a damaged length that must not decide how much memory is taken.
		if tail, err := s.read(at+size, markerBytes); err != nil || !bytes.Equal(tail, s.marker[:]) {
			return b, err
		}
	}
	data, err := s.read(at, size+markerBytes)
	if err != nil || int64(len(data)) < size+markerBytes {
		return b, err
	}
	b.decoded, b.closed = s.decode(count, data[:size]), bytes.Equal(data[size:], s.marker[:])
	return b, nil
}

// skip returns the start of the first good block after a bad one, or the end.
func (s *scanner) skip(at int64, bad block) (int64, error) {
	for {
		next, err := s.afterMarker(at)
		if err != nil {
			return 0, err
		}
		if bad.end != 0 && bad.end < next { // If its marker is what is damaged, the search has passed a block.
			if b, err := s.block(bad.end); err != nil || b.good() {
				return bad.end, err
			}
		}
		if at = next; at == s.end {
			return at, nil
		}
		if bad, err = s.block(at); err != nil || bad.good() {
			return at, err
		}
	}
}

// afterMarker returns the end of the first marker from at, or the end.
func (s *scanner) afterMarker(at int64) (int64, error) {
	for ; ; at += chunkBytes - markerBytes {
		chunk, err := s.read(at, chunkBytes)
		if i := bytes.Index(chunk, s.marker[:]); i >= 0 {
			return at + int64(i) + markerBytes, err
		}
		if err != nil || len(chunk) < chunkBytes {
			return s.end, err
		}
	}
}

// untorn returns the size of the file without a tail that was never completely written, or 0 if that leaves no block.
// It works from the end, so a large file takes no longer. What was complete and is damaged stays, for Next to tell.
func (s *scanner) untorn() (int64, error) {
	if s.end <= headerBytes {
		return 0, nil
	}
	if !s.marked {
		return s.end, nil
	}
	size := headerBytes
	for to := s.end; size == headerBytes && to >= headerBytes+markerBytes; to -= chunkBytes - markerBytes {
		from := max(headerBytes, to-chunkBytes)
		chunk, err := s.read(from, to-from)
		if err != nil {
			return 0, err
		}
		if i := bytes.LastIndex(chunk, s.marker[:]); i >= 0 {
			size = from + int64(i) + markerBytes
		}
	}
	switch b, err := s.block(size); {
	case err != nil || b.decoded:
		return b.end, err
	case size == headerBytes:
		return 0, nil
	}
	return size, nil
}
