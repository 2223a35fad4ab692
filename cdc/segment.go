package cdc

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// segment is one commit log segment that the store knows. Store.mu guards its fields.
type segment struct {
	id int64
	// stem is Cassandra's name for the file, without ".log".
	stem string
	// path is our link or copy, and empty while there is none.
	path string
	size int64
	// end is the offset up to which the segment is known to hold data, and 0 if it holds none.
	end int64

	// finished says that Cassandra will add nothing.
	finished bool
	// stored says that path is the segment's final name.
	stored bool
	// vanished says that something else removed the segment from cdc_raw before it was finished.
	vanished bool
	// after is the id of the finished segment before this one, which shows if one goes missing.
	after int64

	// tail follows the markers until the segment is finished.
	tail tail
	// overtaken is when a later segment was first seen to be in use.
	overtaken time.Time
	linkTried bool
	// damaged asks the keeper to set the file aside.
	damaged bool

	// file is shared by its users. The store is one of them, as holding says, until the segment is stored.
	file    *os.File
	users   int
	holding bool
}

func (seg *segment) name() string { return seg.stem + ".log" }

// hold makes file the segment's content for as long as it is not stored.
func (seg *segment) hold(file *os.File) {
	seg.file, seg.users, seg.holding = file, 1, true
}

func (seg *segment) letGo() {
	if seg.holding {
		seg.holding = false
		seg.release()
	}
}

func (seg *segment) acquire() (*os.File, error) {
	if seg.file == nil {
		file, err := os.Open(seg.path)
		if err != nil {
			return nil, err
		}
		seg.file = file
	}
	seg.users++
	return seg.file, nil
}

func (seg *segment) release() {
	if seg.users--; seg.users == 0 {
		_ = seg.file.Close()
		seg.file = nil
	}
}

// All that must be known of a kept segment is in its name, since a rename works on a full disk.
var (
	rawName    = regexp.MustCompile(`^(CommitLog-\d+-(\d{1,18}))(\.log|_cdc\.idx)$`)
	storedName = regexp.MustCompile(`^(CommitLog-\d+-(\d{1,18}))(?:\.end-(\d{1,18})\.after-(\d{1,18})(\.vanished)?)?\.log$`)
)

func (seg *segment) storedName() string {
	name := fmt.Sprintf("%s.end-%d.after-%d", seg.stem, seg.end, seg.after)
	if seg.vanished {
		name += ".vanished"
	}
	return name + ".log"
}

// parseStoredName returns nil for a name that is not a segment's.
func parseStoredName(name string) *segment {
	m := storedName.FindStringSubmatch(name)
	if m == nil {
		return nil
	}
	finished := m[3] != ""
	return &segment{
		stem: m[1], id: number(m[2]), end: number(m[3]), after: number(m[4]),
		vanished: m[5] != "", finished: finished, stored: finished,
	}
}

// number reads digits that a pattern has matched, or none.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

// search returns the index of the first segment whose id is at least id, and whether it is equal.
func (s *Store) search(id int64) (int, bool) {
	return slices.BinarySearchFunc(s.segments, id, func(seg *segment, id int64) int { return cmp.Compare(seg.id, id) })
}

func (s *Store) insert(seg *segment) {
	i, _ := s.search(seg.id)
	s.segments = slices.Insert(s.segments, i, seg)
}

func (s *Store) unfinished() []*segment {
	i, _ := s.search(s.finished + 1)
	return s.segments[i:]
}
