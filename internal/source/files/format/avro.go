package format

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/s2"

	"github.com/tarnstream/tarn/internal/decode/avro"
	"github.com/tarnstream/tarn/internal/decode/schema"
	"github.com/tarnstream/tarn/internal/record"
	"github.com/tarnstream/tarn/internal/source/rows"
)

const (
	avroMagic = "Obj\x01"
	batchRows = 1024
)

// container reads the blocks of an Avro file.
type container struct {
	from          *bufio.Reader
	schema, codec string
	sync          [16]byte
	packed        bytes.Buffer
}

func openContainer(in *input) (*container, error) {
	stream, err := in.stream()
	if err != nil {
		return nil, err
	}
	c := &container{from: bufio.NewReaderSize(stream, int(min(in.SizeBytes, bufferBytes)))}
	if magic, _ := c.from.Peek(len(avroMagic)); !bytes.HasPrefix([]byte(avroMagic), magic) {
		return nil, errors.New("it does not start as an Avro container does")
	}
	if _, err = c.from.Discard(len(avroMagic)); err == nil {
		err = c.readMetadata()
	}
	if err == nil {
		_, err = io.ReadFull(c.from, c.sync[:])
	}
	return c, cutShort(err, "its header")
}

func cutShort(err error, what string) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return unfinished("it ends inside %s", what)
	}
	return err
}

func (c *container) readMetadata() error {
	for {
		count, err := binary.ReadVarint(c.from)
		if count < 0 && err == nil {
			count = -count
			_, err = binary.ReadVarint(c.from)
		}
		if count == 0 || err != nil {
			return err
		}
		for range count {
			if err := c.readBytes(); err != nil {
				return err
			}
			key := c.packed.String()
			if err := c.readBytes(); err != nil {
				return err
			}
			switch key {
			case "avro.schema":
				c.schema = c.packed.String()
			case "avro.codec":
				c.codec = c.packed.String()
			}
		}
	}
}

// readBytes takes memory only for the bytes that are there, whatever their length claims.
func (c *container) readBytes() error {
	size, err := binary.ReadVarint(c.from)
	if err != nil {
		return err
	}
	if size < 0 || size > maxUnpackedBytes {
		return fmt.Errorf("a block claims %d bytes, and the limit is %d MiB", size, maxUnpackedBytes>>20)
	}
	c.packed.Reset()
	_, err = io.CopyN(&c.packed, c.from, size)
	return err
}

// block reads the next into packed, and returns its count of records, or io.EOF.
func (c *container) block() (count int64, err error) {
	if _, err := c.from.Peek(1); err != nil {
		return 0, err
	}
	var sync [16]byte
	if count, err = binary.ReadVarint(c.from); err == nil {
		err = c.readBytes()
	}
	if err == nil {
		_, err = io.ReadFull(c.from, sync[:])
	}
	if err == nil && (sync != c.sync || count < 0) {
		err = errors.New("a block does not end in the file's sync marker")
	}
	return count, cutShort(err, "a block")
}

// avroReader gives a file's records the columns that they would get from a topic.
type avroReader struct {
	*input
	*container
	layout        *schema.Layout
	plan, skipper *avro.Plan
	unpacked      bytes.Buffer
	body          []byte // What is left of the block,
	left          int64  // and its count of records.
	read          int64
	batch         batch
}

func openAvro(in *input) (records, error) {
	c, err := openContainer(in)
	for err == nil {
		_, err = c.block()
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	r := &avroReader{input: in}
	if r.container, err = openContainer(in); err != nil {
		return nil, err
	}
	if err := r.compile(); err != nil {
		return nil, fmt.Errorf("its schema: %w", err)
	}
	return r, nil
}

func (r *avroReader) compile() error {
	t, err := avro.Parse(r.schema)
	if err != nil {
		return err
	}
	if r.layout, err = schema.NewLayout(t, "value"); err != nil {
		return err
	}
	r.layout.Bind(nil)
	var all [][]string
	for _, f := range r.layout.Fields() {
		all = append(all, []string{f.Name})
	}
	skipped, _ := schema.NewLayout(t, "value") // It worked once.
	skipped.Bind(all)
	r.plan, r.skipper = avro.Compile(r.layout), avro.Compile(skipped)
	r.batch.builder, err = rows.NewBuilder(r.layout.Fields())
	return err
}

func (r *avroReader) next() (record.Message, error) {
	for r.batch.isEmpty() {
		if r.left == 0 {
			if err := r.nextBlock(); err != nil {
				return record.Message{}, err
			}
		} else if err := r.decode(); err != nil && r.batch.isEmpty() {
			return r.refuseRecord(err), nil
		}
	}
	return r.batch.next(), nil
}

func (r *avroReader) nextBlock() (err error) {
	if len(r.body) > 0 {
		return errors.New("a block has more bytes than its records")
	}
	if r.left, err = r.block(); err != nil {
		return err
	}
	if r.body, err = r.unpack(r.packed.Bytes()); err != nil {
		return fmt.Errorf("a block in %s: %s", r.codec, err.Error())
	}
	if r.left > int64(len(r.body))+1<<16 { // Only a record of nulls takes no bytes.
		return fmt.Errorf("a block of %d bytes claims %d records", len(r.body), r.left)
	}
	return nil
}

func (r *avroReader) unpack(packed []byte) (_ []byte, err error) {
	var from io.Reader
	switch r.codec {
	case "", "null":
		return packed, nil
	case "snappy":
		return unpackSnappy(packed)
	case "deflate":
		from = flate.NewReader(bytes.NewReader(packed))
	case "bzip2":
		from = bzip2.NewReader(bytes.NewReader(packed))
	case "zstandard":
		decoder, err := zstdDecoder(&r.blockZstd)
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(packed, nil)
	default:
		return nil, errors.New("tarn reads deflate, snappy, zstandard and bzip2")
	}
	err = readWhole(&r.unpacked, from)
	return r.unpacked.Bytes(), err
}

func unpackSnappy(packed []byte) ([]byte, error) {
	end := max(len(packed)-crc32.Size, 0)
	if size, err := s2.DecodedLen(packed[:end]); err != nil || size > min(maxUnpackedBytes, 32*end) { // Snappy packs 22 times at most.
		return nil, errors.New("its length is damaged, or too large")
	}
	body, err := s2.Decode(nil, packed[:end])
	if err == nil && crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(packed[end:]) {
		err = errors.New("its checksum is wrong")
	}
	return body, err
}

// decode fills the batch, up to a record that has an error.
func (r *avroReader) decode() (err error) {
	count := 0
	for values := int64(0); r.left > 0 && count < batchRows && values < schema.MaxValues; count++ {
		var size int
		tally := schema.Tally{Values: r.layout.Root.Values}
		if size, err = r.plan.AppendFirst(r.body, &tally); err != nil {
			break
		}
		r.body, r.left, r.read, values = r.body[size:], r.left-1, r.read+1, values+tally.Values
		for rule, uses := range &tally.Adjusted {
			if uses > 0 {
				r.note("no column holds one of its values as it is, so the rule %s was used", schema.Rule(rule))
			}
		}
	}
	arrays := make([]arrow.Array, len(r.layout.Columns))
	for i, c := range r.layout.Columns {
		c.Truncate(count)
		arrays[i] = c.Finish()
	}
	r.batch.start(arrays, count)
	return err
}

// refuseRecord makes a dead letter of the next record, or of the rest of its block if it has no end.
func (r *avroReader) refuseRecord(cause error) record.Message {
	count, which := int64(1), fmt.Sprintf("record %d", r.read+1)
	size, err := r.skipper.AppendFirst(r.body, &schema.Tally{})
	if errors.Is(err, avro.ErrNull) {
		size = 1
	} else if err != nil {
		size, count, which = len(r.body), r.left, fmt.Sprintf("records %d to %d", r.read+1, r.read+r.left)
	}
	m := rows.Refused(r.body[:min(size, maxRecordBytes)], fmt.Errorf("%s, %s: %w", r.Name, which, cause))
	r.body, r.left, r.read = r.body[size:], r.left-count, r.read+count
	return m
}
