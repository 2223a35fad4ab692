package cdc

import (
	"errors"

	"github.com/geotail/geotail/cdc/commitlog"
)

// hotSegments is how many of the newest segments are polled. Cassandra writes to the last or the last but one.
const hotSegments = 4

// tail follows the markers of an unfinished segment.
type tail struct {
	// reader is nil until it is needed.
	reader *commitlog.Reader
	walked bool
	// refused is why the segment cannot be read at all.
	refused error
}

// advanceAll reports whether any segment has grown, and whether any has got its first data.
func (s *Store) advanceAll() (grew, began bool) {
	open := s.unfinished()
	for i, seg := range open {
		hot, before := i >= len(open)-hotSegments, seg.end
		if hot || !seg.tail.walked {
			seg.advance()
		}
		if !hot {
			seg.tail.reader = nil // a backlog of thousands must not cost a buffer each
		}
		grew = grew || seg.end > before
		began = began || before == 0 && seg.end > 0
	}
	if grew {
		s.announce()
	}
	return grew, began
}

// advance moves end to the last marker. A failed read leaves it, to be tried again.
func (seg *segment) advance() {
	t := &seg.tail
	if t.refused != nil {
		return
	}
	if t.reader == nil {
		t.reader = commitlog.NewReader(seg.file, seg.id)
	}
	t.walked = true
	if seg.end == 0 {
		_, err := t.reader.Next()
		if _, unsupported := errors.AsType[*commitlog.UnsupportedError](err); unsupported {
			t.refused = err
		}
		if _, damaged := errors.AsType[*commitlog.CorruptError](err); err != nil && !damaged {
			return
		}
		seg.end = 1
	}
	if written, err := t.reader.Written(); err == nil {
		seg.end = max(seg.end, written.Offset)
	}
}
