package cdc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/geotail/geotail/cdc/commitlog"
)

// load reads the state directory and changes nothing in it.
func (s *Store) load(names []string) error {
	if err := errors.Join(s.loadSegments(), s.loadSetAside()); err != nil {
		return fmt.Errorf("read state_dir %s: %w", s.dir, err)
	}
	for _, name := range names {
		if s.progress(name) != nil {
			return fmt.Errorf("two cursors are named %q", name)
		}
		p, err := loadProgress(name, s.dir.cursorFile(name), s.floor.Load(), s.log)
		if err != nil {
			return fmt.Errorf("read the cursor of %s: %w", name, err)
		}
		s.cursors = append(s.cursors, p)
	}
	return nil
}

func (s *Store) loadSegments() error {
	entries, err := os.ReadDir(s.dir.segments())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), markPrefix) {
			if s.mark, err = parseMark(entry.Name()); err != nil {
				return err
			}
		}
	}
	s.floor.Store(s.mark.floor)
	s.finished = max(s.mark.finished, s.mark.floor)
	s.raw.indexed, s.raw.expected = s.mark.indexed, s.mark.indexed
	for _, entry := range entries {
		seg := parseStoredName(entry.Name())
		if seg == nil || seg.id <= s.mark.floor {
			continue
		}
		if _, twice := s.search(seg.id); twice {
			continue
		}
		seg.path = filepath.Join(s.dir.segments(), entry.Name())
		if err := s.loadSegment(seg); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	// A later segment was stored, and this one's rename did not happen.
	for _, seg := range s.segments {
		if !seg.finished && seg.id <= s.finished {
			seg.advance()
			seg.finished, seg.tail = true, tail{}
		}
	}
	return nil
}

func (s *Store) loadSegment(seg *segment) error {
	info, err := os.Stat(seg.path)
	if err != nil {
		return err
	}
	seg.size = info.Size()
	if seg.finished {
		s.finished = max(s.finished, seg.id)
	} else {
		file, err := os.Open(seg.path)
		if err != nil {
			return err
		}
		seg.hold(file)
	}
	s.insert(seg)
	return nil
}

// removeStrays removes the cursors that are no longer listed, and what a crash left half done.
func (s *Store) removeStrays() error {
	keep := map[string]bool{filepath.Join(s.dir.segments(), s.mark.name()): true}
	for _, seg := range s.segments {
		keep[seg.path] = true
	}
	for _, p := range s.cursors {
		keep[p.path] = true
	}
	kept := func(path string) bool { return keep[path] }
	return errors.Join(removeExcept(s.dir.segments(), kept), removeExcept(s.dir.cursors(), kept))
}

// startOver forgets a log whose ids lie above those that Cassandra now writes: state_dir came from
// another node, or this one lost its commit log while its clock was set back.
func (s *Store) startOver() error {
	for _, p := range s.cursors {
		p.record.Position, p.record.Reported, p.record.Witness = startOf(1), commitlog.Position{}, 0
		p.openGap(CauseOtherLog, s.problems[problemRaw])
		if err := p.flush(); err != nil {
			return fmt.Errorf("reset the cursor of %s: %w", p.name, err)
		}
	}
	s.closeSegments()
	if err := s.removeStrays(); err != nil {
		return err
	}
	if err := s.dir.moveMark(s.mark, mark{}); err != nil {
		return err
	}
	s.floor.Store(0)
	s.mark, s.finished, s.entered, s.raw.indexed, s.raw.missed = mark{}, 0, 0, 0, 0
	s.End()
	return nil
}

// progress returns nil for an unknown name.
func (s *Store) progress(name string) *progress {
	if i := slices.IndexFunc(s.cursors, func(p *progress) bool { return p.name == name }); i >= 0 {
		return s.cursors[i]
	}
	return nil
}

func startOf(segment int64) commitlog.Position { return commitlog.Position{Segment: segment} }
