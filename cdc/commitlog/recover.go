package commitlog

import (
	"bytes"
	"encoding/binary"
	"io"
	"sort"
)

// This file tells "not written yet" from "finished" from "damaged", and finds the way past damage.

// damage makes the error for damage at a file offset, or nil if it lies in what was read before.
func (r *Reader) damage(offset int64, cause error) error {
	if offset < r.resume && r.compressor == nil {
		return nil
	}
	return &CorruptError{r.segment, offset, cause}
}

// settled reports whether Cassandra is done with the bytes at a file offset: the file is finished,
// or a later marker is in place. It leaves that marker, if any, in r.later. What failed a check
// before the call may have been completed during it, and must be checked again.
func (r *Reader) settled(at int64) bool {
	if r.later > at {
		return true
	}
	// A search can read the whole file, so one that keeps failing is not repeated at every poll.
	const eagerSearches, pollsPerSearch = 8, 64
	if r.stalls++; !r.finished && r.stalls > eagerSearches && r.stalls%pollsPerSearch != 0 {
		return false
	}
	r.file.forget()
	later := r.findMarker(at + 1)
	r.file.forget()
	if later == unbounded && !r.finished {
		return false
	}
	r.later = later
	return true
}

// findMarker returns the offset of the first marker at or after an offset, or unbounded.
func (r *Reader) findMarker(from int64) int64 {
	return search(&r.file, from, unbounded, r.isMarker)
}

// search returns the first offset in [from, end) at which eight bytes that are not all zero match, or else end.
func search(w *window, from, end int64, matches func(at int64, b []byte) bool) int64 {
	const width = 8
	for from < end {
		b := w.from(from, width)
		if len(b) < width {
			break
		}
		places := int(min(int64(len(b)-width+1), end-from))
		if !isZero(b[:places+width-1]) {
			for i := range places {
				if matches(from+int64(i), b[i:]) {
					return from + int64(i)
				}
			}
		}
		from += int64(places)
	}
	return end
}

func isZero(b []byte) bool { return len(b) == 0 || b[0] == 0 && bytes.Equal(b[1:], b[:len(b)-1]) }

func (r *Reader) recoverHeader() error {
	if !r.file.reaches(1) { // with direct I/O even the header waits for the first flush
		return r.atEnd()
	}
	r.markerSeed = crcSegment(0, r.segment)
	if !r.settled(0) {
		return ErrCaughtUp
	}
	if _, err := readHeader(&r.file, r.segment); err != errHeader { //nolint:errorlint // never wrapped
		return nil
	}
	r.start(header{size: r.later, segment: r.segment, compressor: r.guessCompressor(r.later)})
	if r.compressor == nil {
		r.salvage(0)
	}
	return r.damage(0, errHeader)
}

// guessCompressor stands in for a lost header: it tries each compressor on the first few sections.
func (r *Reader) guessCompressor(marker int64) *compressor {
	const sections = 4
	for range sections {
		head := r.file.peek(marker, markerSize)
		if !r.isMarker(marker, head) {
			break
		}
		next := int64(binary.BigEndian.Uint32(head))
		if entrySize(r.file.peek(marker+markerSize, entryHeadSize)) > 0 {
			break
		}
		for _, r.compressor = range compressors {
			if r.inflate(marker, next) == nil && entrySize(r.inflated.buf) > 0 {
				return r.compressor
			}
		}
		marker = next
	}
	return nil
}

func (r *Reader) atEnd() error {
	switch {
	case !r.finished:
		return ErrCaughtUp
	case r.pos < r.resume:
		r.resume = 0
		return &CorruptError{r.segment, min(r.pos, r.marker), errBeforeResume}
	}
	return io.EOF
}

// recoverMarker handles a place that should hold a marker and does not.
func (r *Reader) recoverMarker(blank bool) error {
	at := r.marker
	if at == unbounded || blank && !r.finished {
		return r.atEnd()
	}
	if !r.settled(at) {
		return ErrCaughtUp
	}
	if _, ok := r.follow(link{at, r.end}, r.file.peek(at, compressedMarkerSize)); ok {
		return nil
	}
	switch {
	case blank && r.later == unbounded:
		// Entries may follow, if the node was killed. Cassandra does not replay those either.
		return r.atEnd()
	case r.compressor != nil:
		return r.recoverSection(errMarker)
	}
	r.salvage(at)
	return r.damage(at, errMarker)
}

// recoverSection handles a compressed section that did not expand. It takes the section to
// reach up to the next marker that checks out, and keeps whatever comes out of that.
func (r *Reader) recoverSection(cause error) error {
	at := r.marker
	if !r.settled(at) {
		return ErrCaughtUp
	}
	next, intact := r.follow(link{at, r.end}, r.file.peek(at, compressedMarkerSize))
	if intact && r.inflate(at, next.marker) == nil {
		r.enter(next)
		return nil
	}
	fileEnd := int64(sort.Search(int(r.later), func(n int) bool { return !r.file.reaches(int64(n) + 1) }))
	_ = r.inflate(at, max(at, fileEnd)) // reported as cause
	if !intact {
		next.pos = r.end + markerSize + int64(len(r.inflated.buf))
	}
	r.enter(link{r.later, next.pos})
	r.salvaged = true
	r.pos = r.findEntry(r.pos)
	return r.damage(at, cause)
}

// recoverEntry handles a place in a section that should hold an entry and does not.
func (r *Reader) recoverEntry() error {
	at := r.pos
	if r.compressor != nil {
		r.pos = r.findEntry(at)
		if r.salvaged {
			return nil
		}
		r.salvaged = true
		return r.damage(r.section, errEntry)
	}
	r.file.forget()
	if r.checked = checkEntry(r.load(at)); r.checked != nil {
		return nil
	}
	if r.isMarker(at, r.file.peek(at, markerSize)) {
		r.marker, r.end = at, at
		return r.damage(r.section, errSectionEnd)
	}
	if !r.settled(at) {
		return ErrCaughtUp
	}
	if r.checked = checkEntry(r.load(at)); r.checked != nil {
		return nil
	}
	cause, reported := errEntry, r.salvaged
	head := r.file.peek(at, entryHeadSize)
	blank, size := isZero(head), entrySize(head)
	if !r.file.reaches(at + max(size, entryHeadSize)) {
		cause = errCutShort
	} else if size > r.end-at {
		cause = errSectionEnd
	}
	if r.salvage(at); reported && blank && r.marker == unbounded && r.pos == r.end {
		return nil // only the unused end of the file
	}
	return r.damage(at, cause)
}

// salvage moves to the first entry of a plain log that checks out between an offset and r.later.
func (r *Reader) salvage(from int64) {
	r.marker, r.end, r.salvaged = r.later, r.later, true
	if r.pos = r.findEntry(from); r.pos == unbounded {
		r.pos, r.end = from, from
	}
}

// findEntry returns the offset of the first entry in [from, r.end) that checks out, or r.end.
func (r *Reader) findEntry(from int64) int64 {
	for {
		at := search(r.entries(), from, r.end, func(_ int64, b []byte) bool { return entrySize(b) > 0 })
		if at == r.end || checkEntry(r.load(at)) != nil {
			return at
		}
		// A size that checks out is believed, so nothing inside a damaged entry is taken for another.
		from = at + max(1, entrySize(r.entries().from(at, entryHeadSize)))
	}
}
