package cdc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"go.uber.org/zap"

	"github.com/geotail/geotail/cdc/commitlog"
)

// Stats is a snapshot of a Store.
type Stats struct {
	// Bytes is the size of the finished and set-aside segments in state_dir. Past Budget, a cursor takes a gap.
	Bytes  int64
	Budget int64
	// NearBudget is set once Bytes passes half of Budget, until it is down to a quarter.
	NearBudget bool
	// Segments counts the segments that the store holds, unfinished ones included.
	Segments int
	// RawBytes is what Cassandra compares with cdc_total_space.
	RawBytes int64
	// SetAside lists the files of the segments that could not be read in full.
	SetAside []string
	// Problem is what keeps the store from following or freeing cdc_raw, with its fix; empty if nothing does.
	Problem string
	// Cursors is in the order of Options.Cursors.
	Cursors []CursorStats
}

// CursorStats is a snapshot of one cursor.
type CursorStats struct {
	Name  string
	Saved commitlog.Position
	// BacklogBytes is how much of the log, uncompressed, lies past Saved.
	BacklogBytes int64
	Gaps         []Gap
}

// Cursor returns the figures of the named cursor, or zeros if there is none.
func (s Stats) Cursor(name string) CursorStats {
	for _, c := range s.Cursors {
		if c.Name == name {
			return c
		}
	}
	return CursorStats{Name: name}
}

// Stats returns the store's current figures.
func (s *Store) Stats() Stats {
	stats := Stats{Budget: s.budget, RawBytes: rawBytes(s.rawDir)}
	s.mu.Lock()
	finished := s.finished
	stats.Segments, stats.NearBudget, stats.Problem = len(s.segments), s.nearBudget, cmp.Or(s.problems[:]...)
	for _, file := range s.aside {
		stats.SetAside = append(stats.SetAside, file.path)
	}
	for _, p := range s.cursors {
		saved := p.saved()
		stats.Cursors = append(stats.Cursors, CursorStats{p.name, saved, s.backlog(saved), p.gaps()})
	}
	s.mu.Unlock()
	stats.Bytes = s.usage(finished).bytes
	return stats
}

func (s *Store) backlog(from commitlog.Position) (bytes int64) {
	first, _ := s.search(from.Segment)
	for _, seg := range s.segments[first:] {
		if seg.id == from.Segment {
			bytes += max(seg.end-from.Offset, 0)
		} else {
			bytes += seg.end
		}
	}
	return bytes
}

// Inspect returns the figures that a Store would show, for every saved cursor. It takes no lock and changes
// nothing. Budget is the default one, and a state directory that does not exist counts as empty.
func Inspect(rawDir, stateDir string) (Stats, error) {
	s := newStore(Options{RawDir: rawDir, StateDir: stateDir})
	defer s.closeSegments()
	names, err := s.dir.cursorNames()
	if err == nil {
		err = s.load(names)
	}
	if errors.Is(err, fs.ErrPermission) {
		return Stats{}, fmt.Errorf("%w: run this command as the daemon's user", err)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Stats{}, err
	}
	s.End()
	s.budget = s.defaultBudget()
	s.report(problemDelete, deleteProblem(rawDir, mayDeleteFrom(rawDir)))
	return s.Stats(), nil
}

// problemKind orders the problems, the gravest first.
type problemKind int

const (
	problemRaw problemKind = iota
	problemDelete
	problemFormat
	problemState
	problemKinds
)

// report is setProblem for those who do not hold the lock.
func (s *Store) report(kind problemKind, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setProblem(kind, err)
}

// setProblem sets or clears a problem, and logs when it begins and ends.
func (s *Store) setProblem(kind problemKind, err error) {
	before := s.problems[kind]
	if err == nil {
		s.problems[kind] = ""
		if before != "" {
			s.log.Info("a problem with the commit log is over", zap.String("problem", before))
		}
		return
	}
	s.problems[kind] = err.Error()
	if before == "" {
		s.log.Error("a problem with the commit log", zap.Error(err))
	}
}
