package commitlog

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxSectionSize is the most that one section of a compressed log may expand to.
// A section is never larger than commitlog_segment_size, which is 32 MiB by default.
const MaxSectionSize = 1 << 30

var errSectionLength = errors.New("a compressed section is not of its stated length")

// compressor undoes one of Cassandra's ICompressor classes.
type compressor struct {
	class    string
	maxRatio int64 // the most that its format can expand one byte to
	// agrees checks a section's length against the one that the unit itself states, if any.
	agrees func(unit []byte, length int) bool
	expand func(dst, unit []byte) (n int, err error)
}

var compressors = []*compressor{
	{
		class: "LZ4Compressor", maxRatio: 255,
		agrees: func(unit []byte, length int) bool {
			return len(unit) > 4 && int(binary.LittleEndian.Uint32(unit)) == length
		},
		expand: func(dst, unit []byte) (int, error) { return lz4.UncompressBlock(unit[4:], dst) },
	},
	{
		class: "SnappyCompressor", maxRatio: 22,
		agrees: func(unit []byte, length int) bool {
			n, err := s2.DecodedLen(unit)
			return err == nil && n == length
		},
		expand: func(dst, unit []byte) (int, error) {
			out, err := s2.Decode(dst, unit)
			return len(out), err
		},
	},
	{
		class: "ZstdCompressor", maxRatio: 32 << 10,
		agrees: func(unit []byte, length int) bool {
			var frame zstd.Header
			return frame.Decode(unit) == nil && (!frame.HasFCS || frame.FrameContentSize == uint64(length))
		},
		expand: func(dst, unit []byte) (int, error) {
			decoder, err := zstdDecoder()
			if err != nil {
				return 0, err
			}
			out, err := decoder.DecodeAll(unit, dst[:0:len(dst)])
			return copy(dst, out), err
		},
	},
	{
		class: "DeflateCompressor", maxRatio: 1032,
		agrees: func([]byte, int) bool { return true },
		expand: func(dst, unit []byte) (int, error) {
			source := bytes.NewReader(unit)
			stream, err := zlib.NewReader(source)
			if err != nil {
				return 0, err
			}
			n, err := io.ReadFull(stream, dst)
			// Bytes left over would be later sections, swallowed by a damaged marker.
			if extra, _ := stream.Read(make([]byte, 1)); err == nil && (extra > 0 || source.Len() > 0) {
				err = errSectionLength
			}
			return n, err
		},
	},
	{
		class: "NoopCompressor", maxRatio: 1,
		agrees: func(unit []byte, length int) bool { return len(unit) <= length },
		expand: func(dst, unit []byte) (int, error) { return copy(dst, unit), nil },
	},
}

// zstdDecoder is shared: DecodeAll may be called concurrently, and starts no goroutine.
var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(MaxSectionSize))
})

// decompress expands a unit into buf, which it grows as needed. With an error it returns
// as much as could be expanded, followed by zeros.
func (c *compressor) decompress(buf, unit []byte, length int) ([]byte, error) {
	const maxEmptyUnit = 16 // more than any compressor makes of nothing, and less than it makes of an entry
	if length == 0 && len(unit) <= maxEmptyUnit {
		return buf[:0], nil
	}
	if length == 0 || length > MaxSectionSize || !c.agrees(unit, length) {
		return buf[:0], errSectionLength
	}
	if possible := c.maxRatio * int64(len(unit)); int64(length) > possible {
		buf, _ = c.decompress(buf, unit, int(possible))
		return buf, errSectionLength
	}
	if length > cap(buf) {
		buf = make([]byte, length, length+length/8)
	}
	buf = buf[:length]
	if n, err := c.expand(buf, unit); err == nil && n == length {
		return buf, nil
	}
	clear(buf) // the entries of an earlier section would pass their checksums again
	_, err := c.expand(buf, unit)
	if err == nil {
		err = errSectionLength
	}
	return buf, err
}
