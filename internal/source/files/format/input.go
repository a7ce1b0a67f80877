package format

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	headBytes   = 4096
	bufferBytes = 256 << 10
	// maxUnpackedBytes bounds what must be unpacked in one piece: a block of Avro, or Parquet inside gzip.
	maxUnpackedBytes = 256 << 20
	// A file may unpack to this many times its size, or to freeBytes.
	maxExpansion = 1000
	freeBytes    = 1 << 30
)

type compression uint8

const (
	uncompressed compression = iota
	gzipped
	zstandard
)

// input is a file's bytes. It tells a failure to get them from damage in them, whatever a library makes of the error.
type input struct {
	File
	ctx         context.Context // Of Open, while that runs.
	compression compression
	zstd        *zstd.Decoder
	blockZstd   *zstd.Decoder // For blocks inside the stream that the other may be reading.
	failed      error

	notes []string
	told  int
}

// ReadAt never reads past the file's size.
func (in *input) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 || offset >= in.SizeBytes {
		return 0, io.EOF
	}
	want := int(min(int64(len(p)), in.SizeBytes-offset))
	if err = context.Cause(in.ctx); err == nil {
		n, err = in.Data.ReadAt(p[:want], offset)
	}
	switch {
	case n < want && (err == nil || errors.Is(err, io.EOF)):
		in.failed = errors.New("it became shorter while it was read")
		return n, in.failed
	case n < want:
		in.failed = err
		return n, err
	case n < len(p):
		return n, io.EOF
	}
	return n, nil
}

// explain gives a format's error its kind, and the file's name.
func (in *input) explain(err error) error {
	switch {
	case in.failed != nil:
		err = in.failed
	case err == io.EOF: //nolint:errorlint // One that a library wrapped is damage, and not the end.
		return io.EOF
	case !errors.Is(err, ErrUnfinished):
		err = fmt.Errorf("%w: %s", ErrUnreadable, err.Error())
	}
	return fmt.Errorf("%s: %w", in.Name, err)
}

// head finds the compression, and returns the first bytes inside it.
func (in *input) head() ([]byte, error) {
	var magic [4]byte
	n, _ := in.ReadAt(magic[:], 0) // The next read fails too.
	switch {
	case bytes.HasPrefix(magic[:n], []byte("\x1f\x8b")):
		in.compression = gzipped
	case string(magic[:n]) == "\x28\xb5\x2f\xfd", magic[0]&0xf0 == 0x50 && string(magic[1:]) == "\x2a\x4d\x18": // The second is a frame to skip.
		in.compression = zstandard
	}
	stream, err := in.stream()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(stream, headBytes))
}

// stream reads the unpacked bytes from their start, and ends the stream before it.
func (in *input) stream() (unpacked io.Reader, err error) {
	raw := io.NewSectionReader(in, 0, in.SizeBytes)
	if in.compression == uncompressed {
		return raw, nil
	}
	packed := bufio.NewReaderSize(raw, int(min(in.SizeBytes, bufferBytes)))
	if in.compression == gzipped {
		unpacked, err = gzip.NewReader(packed)
	} else if unpacked, err = zstdDecoder(&in.zstd); err == nil {
		err = in.zstd.Reset(packed)
	}
	if err != nil {
		return nil, unpackError(err)
	}
	return &unpacker{unpacked, max(freeBytes, maxExpansion*in.SizeBytes)}, nil
}

func zstdDecoder(kept **zstd.Decoder) (_ *zstd.Decoder, err error) {
	if *kept == nil {
		*kept, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxUnpackedBytes))
	}
	return *kept, err
}

func (in *input) close() {
	for _, decoder := range []*zstd.Decoder{in.zstd, in.blockZstd} {
		if decoder != nil {
			decoder.Close()
		}
	}
}

type unpacker struct {
	from      io.Reader
	leftBytes int64
}

func (u *unpacker) Read(p []byte) (int, error) {
	n, err := u.from.Read(p)
	if u.leftBytes -= int64(n); u.leftBytes < 0 {
		return n, fmt.Errorf("it unpacks to more than %d times its size; unpack it yourself if that is right", maxExpansion)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = unpackError(err)
	}
	return n, err
}

func unpackError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return unfinished("its compressed data has no end")
	}
	return fmt.Errorf("unpack it: %w", err)
}

// readWhole reads all of what must be in memory at once.
func readWhole(into *bytes.Buffer, r io.Reader) error {
	into.Reset()
	n, err := into.ReadFrom(io.LimitReader(r, maxUnpackedBytes+1))
	if n > maxUnpackedBytes {
		return fmt.Errorf("it unpacks to more than %d MiB", maxUnpackedBytes>>20)
	}
	return err
}
