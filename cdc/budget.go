package cdc

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

const (
	minDefaultBudget = 128 << 20
	maxDefaultBudget = 64 << 30
	// The volume may be Cassandra's too, so the store leaves it this much, or a twentieth if that is less.
	volumeReserve = 512 << 20
	// maxUnstored is how many finished segments are held open when there is no room to copy them.
	// It lets the cursors that keep up go on without a gap.
	maxUnstored = 4
)

// volume returns the size of the state directory's file system and the space left for this user.
func (s *Store) volume() (size, free int64, err error) {
	var stat unix.Statfs_t
	err = unix.Statfs(string(s.dir), &stat)
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between systems
	return int64(stat.Blocks) * block, int64(stat.Bavail) * block, err
}

// defaultBudget is a quarter of the volume, or half of the room that the store could have if that is less.
func (s *Store) defaultBudget() int64 {
	size, free, err := s.volume()
	if err != nil {
		return minDefaultBudget
	}
	room := free + s.usage(s.finished).bytes
	return max(min(size/4, room/2, maxDefaultBudget), minDefaultBudget)
}

// usage is what the store holds beyond the segments that Cassandra is still writing.
type usage struct {
	bytes    int64
	segments int
	unstored int
}

func (s *Store) usage(upTo int64) (u usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seg := range s.segments {
		if seg.id > upTo {
			break
		}
		u.bytes += seg.size
		u.segments++
		if seg.path == "" {
			u.unstored++
		}
	}
	for _, file := range s.aside {
		u.bytes += file.size
	}
	return u
}

// shortage says why the store cannot hold this much, or nothing if it can.
func (s *Store) shortage(u usage) string {
	switch {
	case u.segments <= 1:
		// Even a cursor that keeps up needs a moment to save past the segment that has just finished.
		return ""
	case u.bytes > s.budget:
		return "the kept segments passed the budget of " + humanBytes(s.budget)
	case u.unstored > maxUnstored:
		return "state_dir has no room for more segments"
	}
	size, free, err := s.volume()
	if err == nil && u.segments-u.unstored > maxUnstored && free < min(volumeReserve, size/20, u.bytes) {
		return fmt.Sprintf("the volume of state_dir has only %s left", humanBytes(free))
	}
	return ""
}

// holdBudget has the slowest cursors give up their backlog until the segments up to settled fit.
func (s *Store) holdBudget(settled int64) (err error) {
	for {
		u := s.usage(settled)
		s.warnOfBudget(u.bytes)
		reason := s.shortage(u)
		if reason == "" {
			return err
		}
		// The slowest cursors move up to the next slowest: the resync that follows covers all they skip.
		// The newest finished segment stays, for those that are only just behind.
		s.mu.Lock()
		oldest, resume := s.segments[0].id, s.segments[u.segments-1].id
		s.mu.Unlock()
		for _, p := range s.cursors {
			if at := p.saved().Segment; at > oldest {
				resume = min(resume, at)
			}
		}
		for _, p := range s.cursors {
			p.giveUp(oldest, resume, reason)
		}
		// If the cursors cannot be written, the mark tells of their gaps.
		err = errors.Join(err, s.flushCursors(), s.removeUpTo(resume-1))
	}
}

func (s *Store) warnOfBudget(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case bytes > s.budget/2 && !s.nearBudget:
		s.nearBudget = true
		s.log.Warn("the kept segments fill over half of their budget; past it the slowest view takes a gap",
			zap.String("kept", humanBytes(bytes)), zap.String("budget", humanBytes(s.budget)))
	case bytes <= s.budget/4:
		s.nearBudget = false
	}
}

func humanBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
