package commitlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

const (
	markerSize           = 8
	compressedMarkerSize = markerSize + 4
	entryHeadSize        = 8
	entryOverhead        = entryHeadSize + 4
	minMutationSize      = 10

	// unbounded is past every offset, since Cassandra counts them in 32 bits.
	unbounded = math.MaxInt32
)

// Entry is one mutation in the log.
type Entry struct {
	Mutation []byte   // valid until the next call to the Reader
	End      Position // just past the entry
}

// Reader reads the entries of one segment, following its sync markers.
type Reader struct {
	file     window
	inflated window // the current section of a compressed log
	finished bool
	resume   int64 // what lies before this offset has been read before
	written  link  // how far Written has walked
	scratch  [runSize]byte
	progress
}

// progress is the part of a Reader that a failed read must leave as it was.
type progress struct {
	segment    int64
	markerSeed uint32 // the CRC of the segment id, with which each marker's begins
	compressor *compressor
	first      int64 // the file offset of the first marker; 0 until the header is read

	pos, end int64  // the unread part of the current section, as Position counts
	checked  []byte // the entries from pos on that have passed their checksums
	section  int64  // the file offset of its marker
	marker   int64  // the file offset of the next marker

	later    int64 // a marker known to follow the damage, or unbounded if there is known to be none
	salvaged bool  // the current section has been reported, and ends wherever its entries do
	stalls   int   // polls in a row that met something half-written
}

// link is a marker's place: in the file, and as Position counts.
type link struct{ marker, pos int64 }

// NewReader reads a segment from its start. segment is the id in the file's name, or 0 to take
// it from the header; it lets the Reader get past a damaged header.
func NewReader(src io.ReaderAt, segment int64) *Reader {
	r := new(Reader)
	r.Reset(src, segment)
	return r
}

// Reset makes the Reader as NewReader would, but keeps its buffers.
func (r *Reader) Reset(src io.ReaderAt, segment int64) {
	*r = Reader{
		file:     window{src: src, buf: r.file.buf[:0]},
		inflated: window{buf: r.inflated.buf[:0]},
		progress: progress{segment: segment},
	}
}

// Finish declares that the file will not grow. From then on its end is io.EOF,
// and whatever is half-written is damage.
func (r *Reader) Finish() {
	if !r.finished {
		r.finished = true
		r.file.forget()
	}
}

// SeekTo makes Next go on after an offset that came from Entry.End or Position. It costs one small
// read for each section before that. Damage before the offset is not reported again, except in a
// compressed log, where it may have shifted the offsets.
func (r *Reader) SeekTo(offset int64) {
	r.progress, r.resume = progress{segment: r.segment}, offset
}

// Position returns how far the Reader has come. Once caught up, it equals Written.
func (r *Reader) Position() Position { return Position{r.segment, max(r.pos, r.resume)} }

// Written returns the end of the last complete section, reading only the markers that it has not seen
// before. It does not move the Reader, and does not see past a damaged marker until Next has.
func (r *Reader) Written() (Position, error) {
	walker := &r.progress
	if r.first == 0 {
		h, err := readHeader(&r.file, r.segment)
		if err != nil {
			if errors.Is(err, errHeader) {
				err = r.takeReadError()
			}
			return Position{Segment: r.segment}, err
		}
		walker = &progress{segment: r.segment}
		walker.start(h)
	}
	if walker.marker > r.written.marker && !walker.salvaged {
		r.written = link{walker.marker, walker.end}
	}
	for r.written.marker > 0 {
		next, ok := walker.follow(r.written, r.file.peek(r.written.marker, compressedMarkerSize))
		if !ok || !r.file.reaches(next.marker) {
			break
		}
		r.written = next
	}
	return Position{walker.segment, max(r.written.pos, walker.pos)}, r.takeReadError()
}

// Next returns the next entry, or one of these errors:
//
//   - ErrCaughtUp: nothing more is written yet. Call again later.
//   - io.EOF: the end of a segment for which Finish was called.
//   - *CorruptError: damage. Call again to go on with the next entry that checks out.
//   - *UnsupportedError: the segment cannot be read at all.
//   - An error from the io.ReaderAt. Calling again retries.
//
// In a growing file, damage is reported only once a later marker proves that it is not a write in progress.
func (r *Reader) Next() (Entry, error) {
	if len(r.checked) == 0 {
		if err := r.advance(); err != nil {
			return Entry{}, err
		}
	}
	end := entryHeadSize + int(binary.BigEndian.Uint32(r.checked))
	mutation := r.checked[entryHeadSize:end:end]
	r.checked, r.pos = r.checked[end+4:], r.pos+int64(end+4)
	return Entry{mutation, Position{r.segment, r.pos}}, nil
}

func (r *Reader) entries() *window {
	if r.compressor != nil {
		return &r.inflated
	}
	return &r.file
}

// load returns the entry at an offset in the current section and whatever else of
// that section is at hand, reading as much as it takes. It returns nil if there is no such entry.
func (r *Reader) load(at int64) []byte {
	size := entrySize(r.entries().from(at, entryHeadSize))
	if size == 0 || size > r.end-at {
		return nil
	}
	b := r.entries().from(at, int(size))
	return b[:min(int64(len(b)), r.end-at)]
}

// advance fills r.checked.
func (r *Reader) advance() (err error) {
	for len(r.checked) == 0 && err == nil {
		before := r.progress
		switch {
		case r.first == 0:
			err = r.openFile()
		case r.pos >= r.end:
			err = r.openSection()
		default:
			if r.checked = checkEntries(r.load(r.pos), &r.scratch); r.checked == nil {
				err = r.recoverEntry()
			}
		}
		if readErr := r.takeReadError(); readErr != nil {
			r.progress = before
			r.file.forget()
			return readErr
		}
		if r.pos < r.resume && r.pos < r.end {
			r.pos = min(r.resume, r.end)
		}
	}
	return err
}

func (r *Reader) takeReadError() error {
	err := r.file.err
	if r.file.err = nil; err != nil {
		return fmt.Errorf("reading segment %d: %w", r.segment, err)
	}
	return nil
}

func (r *Reader) openFile() error {
	h, err := readHeader(&r.file, r.segment)
	if errors.Is(err, errHeader) {
		return r.recoverHeader()
	}
	if err != nil {
		return err
	}
	if r.start(h); h.segment != r.segment {
		return r.damage(0, fmt.Errorf("the header is that of segment %d", h.segment))
	}
	return nil
}

func (p *progress) start(h header) {
	if p.segment == 0 {
		p.segment = h.segment
	}
	p.markerSeed, p.compressor = crcSegment(0, h.segment), h.compressor
	p.first, p.marker, p.pos, p.end = h.size, h.size, h.size, h.size
}

// isMarker reports whether b starts with a marker written for this place in this segment.
func (p *progress) isMarker(at int64, b []byte) bool {
	return len(b) >= markerSize && int64(int32(binary.BigEndian.Uint32(b))) >= at+markerSize &&
		binary.BigEndian.Uint32(b[4:]) == crcInt(p.markerSeed, uint32(at))
}

// follow returns the place of the marker after the one that starts b.
func (p *progress) follow(at link, b []byte) (next link, ok bool) {
	if !p.isMarker(at.marker, b) {
		return link{}, false
	}
	marker := int64(binary.BigEndian.Uint32(b))
	if p.compressor == nil {
		return link{marker, marker}, true
	}
	if len(b) < compressedMarkerSize || marker < at.marker+compressedMarkerSize {
		return link{}, false
	}
	length := int64(binary.BigEndian.Uint32(b[markerSize:]))
	return link{marker, at.pos + markerSize + length}, length <= MaxSectionSize
}

func (r *Reader) openSection() error {
	here := link{r.marker, r.end}
	next, ok := r.follow(here, r.file.cached(r.marker))
	if !ok {
		head := r.file.peek(r.marker, compressedMarkerSize)
		if next, ok = r.follow(here, head); !ok {
			if !r.finished { // the wait may be long
				r.file.release()
				r.inflated.release()
			}
			r.file.forget()
			return r.recoverMarker(isZero(head[:min(len(head), markerSize)]))
		}
		r.file.forget()
	}
	if r.compressor != nil && (next.pos > r.resume || !r.isMarker(next.marker, r.file.peek(next.marker, markerSize))) {
		if err := r.inflate(r.marker, next.marker); err != nil {
			return r.recoverSection(err)
		}
	}
	r.enter(next)
	return nil
}

// enter makes the section at r.marker the current one.
func (r *Reader) enter(next link) {
	r.section, r.marker = r.marker, next.marker
	r.pos, r.end = r.end+markerSize, next.pos
	r.inflated.start = r.pos
	r.salvaged, r.stalls = false, 0
}

// inflate expands the compressed section between two file offsets.
func (r *Reader) inflate(marker, next int64) (err error) {
	r.inflated.forget()
	size := int(next - marker)
	b := r.file.from(marker, size)
	if len(b) < size || size < compressedMarkerSize {
		return errCutShort
	}
	length := int(binary.BigEndian.Uint32(b[markerSize:]) & unbounded)
	r.inflated.buf, err = r.compressor.decompress(r.inflated.buf, b[compressedMarkerSize:size], length)
	return err
}
