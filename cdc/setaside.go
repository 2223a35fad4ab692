package cdc

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/zap"
)

// maxSetAside bounds the files that are kept as evidence. They also stay within a quarter of the budget,
// but for the newest.
const maxSetAside = 8

// asideFile is a segment that could not be read in full.
type asideFile struct {
	path string
	size int64
}

func (s *Store) loadSetAside() error {
	entries, err := os.ReadDir(s.dir.setAside())
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && rawName.MatchString(entry.Name()) {
			s.aside = append(s.aside, asideFile{filepath.Join(s.dir.setAside(), entry.Name()), info.Size()})
		}
	}
	return err
}

func (s *Store) noteDamaged(seg *segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seg.damaged = true
	s.wakeKeeper()
}

func (s *Store) setAsideDamaged() (err error) {
	s.mu.Lock()
	damaged := slices.DeleteFunc(slices.Clone(s.segments), func(seg *segment) bool { return !seg.damaged || seg.path == "" })
	s.mu.Unlock()
	for _, seg := range damaged {
		err = errors.Join(err, s.setAside(seg))
	}
	return err
}

// setAside gives a damaged segment a second name, which outlasts the one that the cursors read.
func (s *Store) setAside(seg *segment) error {
	s.mu.Lock()
	damaged := seg.damaged
	seg.damaged = false
	s.mu.Unlock()
	if !damaged {
		return nil
	}
	if seg.path == "" {
		if err := s.copy(seg); err != nil {
			return err
		}
	}
	path := filepath.Join(s.dir.setAside(), seg.name())
	if err := os.Link(seg.path, path); errors.Is(err, os.ErrExist) || errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	s.log.Warn("a segment that cannot be read in full is set aside", zap.String("file", path))
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	for _, old := range s.addAside(asideFile{path, info.Size()}) {
		err = errors.Join(err, removeFile(old.path))
	}
	return errors.Join(err, syncDir(s.dir.setAside()))
}

// addAside returns the files that must make way.
func (s *Store) addAside(file asideFile) (evicted []asideFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, bytes := len(s.aside), file.size
	for first > 0 && len(s.aside)-first+1 < maxSetAside && bytes+s.aside[first-1].size <= s.budget/4 {
		first--
		bytes += s.aside[first].size
	}
	evicted, s.aside = s.aside[:first], append(s.aside[first:], file)
	return evicted
}
