package cdc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
)

// Cursor reads the log in order, from a saved position. One goroutine uses it, except that
// Save, Saved, State, Gaps, OpenGap and CloseGap may be called from any.
type Cursor struct {
	store    *Store
	progress *progress
	decoding decoding

	position commitlog.Position
	// segment is the one that reader has open, or nil between segments.
	segment *segment
	reader  *commitlog.Reader
	// final says that reader knows the segment to be finished.
	final bool
	// entry has been read, but not yet passed, if its Mutation is not nil.
	entry commitlog.Entry
	// changed is closed once there may be more to read than Next last found.
	changed <-chan struct{}

	// witness is the id of a segment that must not be missing. Cassandra removes the segments that have no
	// CDC data, so a hole in the ids proves nothing. But one with a change to a CDC table is not of those,
	// and if such a one vanishes from cdc_raw, whatever took it may have taken the next as well.
	witness int64
}

// Cursor returns a reader at the saved position of a cursor that Options.Cursors names; it panics for
// any other. It decodes the tables for which wanted returns true, and wanted is asked about dropped ones too.
func (s *Store) Cursor(name string, catalogs *Catalogs, wanted func(*schema.Table) bool) *Cursor {
	p := s.progress(name)
	if p == nil {
		panic(fmt.Sprintf("cdc: cursor %q is not in Options.Cursors", name))
	}
	c := &Cursor{store: s, progress: p, reader: new(commitlog.Reader)}
	c.decoding.init(catalogs, wanted)
	c.Rewind()
	return c
}

// Fork returns a second reader of the same cursor, at the same position. The two share the saved
// position, the state and the gaps, so only the one that trails may be saved.
func (c *Cursor) Fork() *Cursor {
	fork := c.store.Cursor(c.progress.name, c.decoding.catalogs, c.decoding.wanted)
	fork.Seek(c.position)
	return fork
}

// Close releases the segment that is being read.
func (c *Cursor) Close() {
	if c.segment == nil {
		return
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.segment.release()
	c.segment, c.entry = nil, commitlog.Entry{}
}

// Position returns the place just past the last entry read. It also moves when Next returns
// ErrCaughtUp, and a segment is removed only once a position past it has been saved.
func (c *Cursor) Position() commitlog.Position { return c.position }

// Saved returns the saved position. It moves on by itself when the cursor has to give up its backlog.
func (c *Cursor) Saved() commitlog.Position { return c.progress.saved() }

// Save records, atomically and durably, that all before position is delivered. state is the caller's own, and
// should be small. If the file cannot be written, the position still counts and the store keeps trying:
// a crash then costs a gap at worst.
func (c *Cursor) Save(position commitlog.Position, state []byte) error {
	before := c.progress.saved()
	err := c.progress.save(position, state)
	if position.Segment > before.Segment {
		c.store.wakeKeeper()
	}
	return err
}

// State returns what was last given to Save, or nil for a cursor that is new or was damaged.
func (c *Cursor) State() []byte { return slices.Clone(c.progress.snapshot().State) }

// Rewind goes back to the saved position.
func (c *Cursor) Rewind() { c.Seek(commitlog.Position{}) }

// Seek goes to a position that a reader of this log has returned, or to the saved one if that is later.
func (c *Cursor) Seek(position commitlog.Position) {
	c.Close()
	record := c.progress.snapshot()
	c.position, c.witness, c.changed = later(position, record.Position), record.Witness, nil
}

// Gaps returns the open gaps, oldest first.
func (c *Cursor) Gaps() []Gap { return c.progress.gaps() }

// OpenGap records a loss that the caller has found. Whatever the error, no later position is saved without it.
func (c *Cursor) OpenGap(cause, detail string) error {
	c.progress.openGap(cause, detail)
	return c.progress.flush()
}

// CloseGap records that a gap has been healed. It ignores an id that is not open.
func (c *Cursor) CloseGap(id uint64) error {
	c.progress.closeGap(id)
	return c.progress.flush()
}

// Wait returns once the store has seen a marker or segment that Next had not, or after limit, or when ctx ends.
func (c *Cursor) Wait(ctx context.Context, limit time.Duration) {
	if c.changed == nil {
		return
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-c.changed:
	case <-timer.C:
	case <-ctx.Done():
	}
}

// Next reads one entry and calls visit with each change that it makes to a wanted table; most make none.
// It returns commitlog.ErrCaughtUp if there is no entry. Damage is no error: it opens a gap and is stepped over.
// After an error from visit, from refreshing the catalog or from the system, the next call reads the same entry.
func (c *Cursor) Next(ctx context.Context, visit func(*commitlog.Change) error) error {
	if c.position.Segment <= c.store.floor.Load() {
		c.Rewind() // the backlog was given up
	}
	for c.entry.Mutation == nil {
		var err error
		if c.segment == nil {
			err = c.enter()
		} else if c.entry, err = c.reader.Next(); err != nil {
			err = c.stopped(err)
		}
		if err != nil {
			return err
		}
	}
	if err := c.decode(ctx, visit); err != nil {
		return err
	}
	c.position, c.entry.Mutation = c.entry.End, nil
	return nil
}

// enter opens the segment that holds the position, or the next. Like stopped, it returns nil to be tried again.
func (c *Cursor) enter() error {
	s := c.store
	s.mu.Lock()
	c.changed = s.changed
	if c.position.Segment <= s.floor.Load() {
		s.mu.Unlock()
		c.Rewind()
		c.position = later(c.position, startOf(s.floor.Load()+1))
		return nil
	}
	// Until a segment has data it may be the spare, and one before it may yet be linked.
	i, same := s.search(c.position.Segment)
	if i == len(s.segments) || s.segments[i].end == 0 && !s.segments[i].finished {
		s.mu.Unlock()
		return commitlog.ErrCaughtUp
	}
	seg, after := s.segments[i], s.segments[i].after
	if !seg.finished {
		after = s.finished
	}
	empty := seg.end == 0 && (!same || c.position.Offset == 0)
	file, err := seg.acquire()
	s.entered = max(s.entered, seg.id)
	s.mu.Unlock()

	if !same {
		if after >= c.position.Segment {
			c.lost(startOf(seg.id), CauseVanished, fmt.Sprintf("segment %d is missing from %s", after, s.dir.segments()))
		} else if c.witness == c.position.Segment {
			c.lost(startOf(seg.id), CauseVanished, vanishedDetail(c.witness))
		}
		c.position = startOf(seg.id)
	}
	if errors.Is(err, fs.ErrNotExist) {
		c.lost(startOf(seg.id+1), CauseVanished, fmt.Sprintf("%s is missing from %s", seg.name(), s.dir.segments()))
		c.position = startOf(seg.id + 1)
		return nil
	} else if err != nil {
		return fmt.Errorf("open a kept segment: %w", err)
	}
	c.segment, c.final = seg, false
	if empty {
		c.leave()
		return nil
	}
	c.reader.Reset(file, seg.id)
	c.reader.SeekTo(c.position.Offset)
	return nil
}

// leave moves past the current segment, which is finished.
func (c *Cursor) leave() {
	seg := c.segment
	if c.witness == seg.id && seg.vanished && seg.end > 0 {
		c.setWitness(seg.id + 1)
	}
	c.Close()
	c.position = startOf(seg.id + 1)
}

func (c *Cursor) setWitness(id int64) {
	c.witness = id
	c.progress.raiseWitness(id)
}

// stopped deals with the reader's reason for giving no entry. It returns nil if reading should go on.
func (c *Cursor) stopped(reason error) error {
	s, seg := c.store, c.segment
	s.mu.Lock()
	finished, end, changed := seg.finished, seg.end, s.changed
	s.mu.Unlock()

	if errors.Is(reason, commitlog.ErrCaughtUp) {
		c.position = later(c.position, c.reader.Position())
		switch {
		case finished && !c.final:
			c.final = true
			c.reader.Finish()
		case c.changed == changed:
			return commitlog.ErrCaughtUp
		}
		// Read once more after taking the channel, or Wait could sleep through a marker.
		c.changed = changed
		return nil
	}

	_, corrupt := errors.AsType[*commitlog.CorruptError](reason)
	_, unsupported := errors.AsType[*commitlog.UnsupportedError](reason)
	switch reached := c.reader.Position().Offset; {
	case corrupt && finished && c.position.Offset > end:
		c.damaged(CauseCutShort, reason)
	case corrupt:
		c.damaged(CauseDamaged, reason)
	case errors.Is(reason, io.EOF):
		if reached < end {
			c.damaged(CauseCutShort, fmt.Errorf("it ends at offset %d, but was written up to %d", reached, end))
		}
		c.leave()
	case unsupported && !finished:
		c.Close()
		c.changed = changed
		return commitlog.ErrCaughtUp
	case unsupported:
		c.damaged(CauseUnsupported, reason)
		c.leave()
	case errors.Is(reason, syscall.EIO) && finished:
		c.damaged(CauseDamaged, reason)
		c.leave()
	default:
		return reason
	}
	return nil
}

// damaged has the current segment set aside, and opens one gap for all of it that has been written.
func (c *Cursor) damaged(cause string, reason error) {
	s, seg := c.store, c.segment
	s.mu.Lock()
	through := commitlog.Position{Segment: seg.id, Offset: max(seg.end, c.position.Offset+1)}
	if seg.finished {
		through = startOf(seg.id + 1)
	}
	s.mu.Unlock()
	if c.lost(through, cause, fmt.Sprintf("%s: %v", seg.name(), reason)) {
		s.noteDamaged(seg)
	}
}

// lost opens a gap for the log from the position up to through, and reports whether it is news.
func (c *Cursor) lost(through commitlog.Position, cause, detail string) bool {
	opened := c.progress.openGapAt(c.position, through, cause, detail)
	if opened && c.progress.flush() != nil {
		c.store.wakeKeeper()
	}
	return opened
}

func later(a, b commitlog.Position) commitlog.Position {
	if a.Compare(b) < 0 {
		return b
	}
	return a
}
