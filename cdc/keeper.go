package cdc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
	"go.uber.org/zap"
)

const (
	choreInterval = time.Second
	// emptySection is the size of a sync marker, which is all that closing a segment may add.
	emptySection = 8
)

func (s *Store) runKeeper(ctx context.Context) {
	ticker := time.NewTicker(choreInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		s.keepHouse()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-s.chores:
		}
	}
}

// keepHouse is one round of the keeper. Only the keeper changes a segment's path or removes it from the
// store, and a finished segment's other fields stand still, so it may read those without the lock.
func (s *Store) keepHouse() {
	fault := errors.Join(s.flushCursors(), s.removeUpTo(s.passed()))
	settled := s.floor.Load()
	s.mu.Lock()
	segments, finished := slices.Clone(s.segments), s.finished
	s.mu.Unlock()

	var full error
	for _, seg := range segments {
		if seg.id <= s.floor.Load() {
			continue // given up earlier in this round
		}
		s.link(seg)
		if seg.id > finished {
			continue
		}
		settled = seg.id
		switch {
		case seg.stored:
		case seg.path != "":
			fault = errors.Join(fault, s.rename(seg))
		case full == nil:
			// Copies are slow, so cdc_raw and the budget do not wait for the rest.
			if full = s.copy(seg); full == nil {
				fault = errors.Join(fault, s.settle(settled), s.holdBudget(settled))
			}
		}
	}
	fault = errors.Join(full, fault, s.settle(settled), s.setAsideDamaged(), s.holdBudget(settled))
	if fault != nil {
		fault = fmt.Errorf("cannot write to state_dir %s (%w), so views that fall behind take a gap: "+
			"free space on its volume, or move state_dir", s.dir, firstOf(fault))
	}
	s.report(problemState, fault)
}

// firstOf picks one of joined errors, to keep a message on one line.
func firstOf(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return firstOf(joined.Unwrap()[0])
	}
	return err
}

// link gives a segment a name in the store. It fails across file systems and, under fs.protected_hardlinks,
// for another user's file. The segment is then read in place and copied once it is finished.
func (s *Store) link(seg *segment) {
	if seg.path != "" || seg.linkTried {
		return
	}
	seg.linkTried = true
	path := filepath.Join(s.dir.segments(), seg.name())
	if err := os.Link(filepath.Join(s.rawDir, seg.name()), path); err != nil {
		s.log.Debug("segment is read in place", zap.Error(err))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	seg.path = path
	s.unsynced = true
}

func (s *Store) rename(seg *segment) error {
	path := filepath.Join(s.dir.segments(), seg.storedName())
	// Cassandra has not synced what it wrote just before a crash.
	if err := seg.file.Sync(); err != nil {
		return err
	}
	err := os.Rename(seg.path, path)
	if errors.Is(err, os.ErrNotExist) {
		return s.copy(seg)
	}
	if err == nil {
		s.noteStored(seg, path)
	}
	return err
}

func (s *Store) copy(seg *segment) error {
	path := filepath.Join(s.dir.segments(), seg.storedName())
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(s.dir.segments()), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := io.Copy(file, io.NewSectionReader(seg.file, 0, seg.size)); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	s.noteStored(seg, path)
	return nil
}

func (s *Store) noteStored(seg *segment, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seg.path, seg.stored, s.unsynced = path, true, true
	seg.letGo()
}

// settle records that the segments up to id are ours, and frees cdc_raw of them. It frees it even if the
// record fails, since a full cdc_raw makes Cassandra refuse the application's writes.
func (s *Store) settle(id int64) error {
	err := s.writeMark(id)
	s.report(problemDelete, deleteProblem(s.rawDir, s.freeRaw(max(id, s.mark.finished))))
	return err
}

// writeMark brings the mark up to date. A finished segment that could not be stored is readable only
// while this process lives, so the mark counts it as gone.
func (s *Store) writeMark(finished int64) error {
	s.mu.Lock()
	next := mark{floor: s.floor.Load(), finished: max(finished, s.mark.finished), indexed: s.raw.indexed}
	for _, seg := range s.segments {
		if seg.id <= next.finished && seg.path == "" {
			next.floor = seg.id
		}
	}
	s.mu.Unlock()
	if next == s.mark && !s.unsynced {
		return nil
	}
	if err := s.dir.moveMark(s.mark, next); err != nil {
		return err
	}
	s.mark, s.unsynced = next, false
	return nil
}

// freeRaw removes the segments up to id from cdc_raw, those that a replay has brought back included.
func (s *Store) freeRaw(id int64) error {
	entries, err := listRaw(s.rawDir)
	if err != nil {
		return nil //nolint:nilerr // the poller reports this
	}
	s.mu.Lock()
	foreign := s.raw.foreign
	// Were this the commit log's own directory, deleting would cost Cassandra its unflushed writes.
	confirmed := s.raw.confirmed || filepath.Base(s.rawDir) == usualRawDir
	s.mu.Unlock()
	err = mayDeleteFrom(s.rawDir)
	if foreign || !confirmed || err != nil {
		return err
	}
	for i, entry := range entries {
		if entry.id > id {
			break
		}
		if i == len(entries)-1 && entry.id < id && entry.log && !readIndex(s.rawDir, entry.stem).completed {
			break // perhaps another log's live segment: the poller will judge
		}
		if entry.index {
			s.checkLateIndex(entry)
		}
		// The index goes last, or a replaying Cassandra would try to delete the link as well.
		path := filepath.Join(s.rawDir, entry.stem)
		if failed := removeFile(path + ".log"); failed != nil {
			err = failed
		} else if failed := removeFile(path + indexSuffix); failed != nil {
			err = failed
		}
	}
	return err
}

// checkLateIndex opens a gap if a segment that was presumed finished was not.
func (s *Store) checkLateIndex(entry rawEntry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	end, presumed := s.raw.presumed[entry.id]
	if presumed && readIndex(s.rawDir, entry.stem).offset > end+emptySection {
		delete(s.raw.presumed, entry.id)
		s.openGapForAll(CauseLate, fmt.Sprintf("%s.log grew past offset %d after later segments had been read", entry.stem, end))
	}
}

// passed returns the id up to which every cursor is done with the log.
func (s *Store) passed() int64 {
	id := int64(math.MaxInt64)
	for _, p := range s.cursors {
		id = min(id, p.saved().Segment-1)
	}
	return id
}

// removeUpTo lets go of the finished segments up to id.
func (s *Store) removeUpTo(id int64) error {
	s.mu.Lock()
	id = min(id, s.finished)
	count, _ := s.search(id + 1)
	gone := slices.Clone(s.segments[:count])
	s.segments = slices.Delete(s.segments, 0, count)
	if count > 0 {
		s.floor.Store(max(s.floor.Load(), id))
	}
	s.mu.Unlock()
	if count == 0 {
		return nil
	}
	// The mark moves first, so that no crash can leave a hole that it does not account for.
	err := s.writeMark(id)
	for _, seg := range gone {
		err = errors.Join(err, s.setAside(seg))
		if seg.path != "" {
			err = errors.Join(err, removeFile(seg.path))
		}
		s.mu.Lock()
		seg.letGo()
		s.mu.Unlock()
	}
	return err
}

// flushCursors writes the gaps that are only in memory.
func (s *Store) flushCursors() (err error) {
	for _, p := range s.cursors {
		err = errors.Join(err, p.flush())
	}
	return err
}
