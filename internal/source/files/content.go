package files

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

var errChanged = errors.New("the file has changed since it was listed")

// content is a file's bytes as they were when it was opened.
type content struct {
	data      *os.File // The file itself, or an object's copy.
	copied    bool
	sizeBytes int64
	digest    uint32
	// checked is the file's stamp when its bytes last had that digest.
	checked uint32
}

// open also returns the digest of the first prefixBytes.
func (s *Stream) open(ctx context.Context, f file, prefixBytes int64) (c *content, prefix uint32, err error) {
	c = &content{copied: InStore(f.path)}
	if c.copied {
		if c.data, err = Scratch(s.dataDir); err != nil {
			return nil, 0, err
		}
		c.sizeBytes, err = s.inbox.Download(ctx, f.path, c.data)
	} else {
		if c.data, err = os.Open(f.path); err != nil {
			return nil, 0, err
		}
		var info unix.Stat_t
		if err = unix.Fstat(int(c.data.Fd()), &info); err == nil && stampOf(&info) != f.stamp {
			err = errChanged
		}
		c.sizeBytes, c.checked = info.Size, f.stamp
	}
	if err == nil {
		prefix, c.digest, err = c.digests(ctx, prefixBytes)
	}
	if err != nil {
		c.close()
		return nil, 0, err
	}
	return c, prefix, nil
}

func (c *content) digests(ctx context.Context, prefixBytes int64) (prefix, whole uint32, _ error) {
	hash, buffer := xxh3.New(), make([]byte, min(c.sizeBytes, 1<<20))
	var at int64
	for _, end := range []int64{min(prefixBytes, c.sizeBytes), c.sizeBytes} {
		for at < end {
			n, err := c.data.ReadAt(buffer[:min(int64(len(buffer)), end-at)], at)
			if errors.Is(err, io.EOF) {
				return 0, 0, errChanged
			} else if err = errors.Join(err, ctx.Err()); err != nil {
				return 0, 0, err
			}
			_, _ = hash.Write(buffer[:n])
			at += int64(n)
		}
		prefix, whole = whole, uint32(hash.Sum64())
	}
	return prefix, whole, nil
}

// check returns errChanged if the bytes were overwritten. Adding to them, or putting another file in their place, does no harm.
func (c *content) check(ctx context.Context) error {
	if c.copied {
		return nil
	}
	var info unix.Stat_t
	if err := unix.Fstat(int(c.data.Fd()), &info); err != nil || stampOf(&info) == c.checked {
		return err
	}
	c.checked = stampOf(&info)
	_, digest, err := c.digests(ctx, 0)
	if err == nil && digest != c.digest {
		return errChanged
	}
	return err
}

// cutsLine reports whether an offset is in the middle of a line of text. A failed read shows again when the records are read.
func (c *content) cutsLine(offset int64) bool {
	var magic, around [4]byte
	_, _ = c.data.ReadAt(magic[:], 0)
	binary := []string{"\x1f\x8b", "\x28\xb5\x2f\xfd", "Obj\x01", "PAR1"}
	if offset < 2 || offset >= c.sizeBytes || slices.ContainsFunc(binary, func(m string) bool { return bytes.HasPrefix(magic[:], []byte(m)) }) {
		return false
	}
	n, _ := c.data.ReadAt(around[:], offset-2)
	if n < 3 {
		return false
	}
	// In UTF-16, a zero stands beside each of the characters that matter.
	before, after := bytes.TrimRight(around[:2], "\x00"), bytes.TrimLeft(around[2:n], "\x00")
	if len(before) == 0 || len(after) == 0 {
		return false
	}
	pair := []byte{before[len(before)-1], after[0]}
	return !bytes.ContainsAny(pair, "\r\n") && string(pair) != "}{"
}

func (c *content) close() { _ = c.data.Close() }
