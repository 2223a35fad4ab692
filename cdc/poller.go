package cdc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/zap"
)

const (
	// Markers are polled, since writes through a mapping raise no event. The log is active while they come
	// less than activeFor apart.
	activePoll = 4 * time.Millisecond
	idlePoll   = 30 * time.Millisecond
	activeFor  = 150 * time.Millisecond
	// scanInterval bounds how late a change to cdc_raw is seen if its event is lost.
	scanInterval = 500 * time.Millisecond

	// Cassandra closes a segment before it marks the next, but for a brief race at rollover. An overtaken
	// segment that is not COMPLETED gets this long to become so: longer if it has an index, since it then
	// will unless the node has died.
	rolloverGrace = 200 * time.Millisecond
	indexedGrace  = 5 * time.Second
	// restartLeap is a step between ids that only a restart makes: they then go on from the clock, in ms.
	restartLeap = 1000
)

// rawState is what the store has learnt of cdc_raw.
type rawState struct {
	// populated says that the directory has held a segment since Open.
	populated bool
	// confirmed says that the directory has held an index, which the commit log's own never does.
	confirmed bool
	// foreign says that Cassandra writes below the ids that the store has finished.
	foreign bool
	// indexed is the id of the newest segment that had an index.
	indexed int64
	// expected is what indexed was when the daemon stopped, until the first scan has looked for it.
	expected int64
	// missed is the id of the newest segment that was reported as deleted unread.
	missed int64
	// presumed holds the ends of the latest segments that were finished only by a grace running out.
	presumed map[int64]int64
	// due is when the next scan must come.
	due time.Time
}

func (s *Store) runPoller(ctx context.Context) {
	var events <-chan fsnotify.Event
	var faults <-chan error
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		s.log.Info("no file events: cdc_raw is polled", zap.Error(err))
	} else {
		defer watcher.Close()
		events, faults = watcher.Events, watcher.Errors
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	var lastMarker, activeUntil, lastWatch time.Time
	rescan := true
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-events:
			rescan = rescan || event.Has(fsnotify.Create)
		case err := <-faults:
			s.log.Debug("file events were lost", zap.Error(err))
			rescan = true
		case now := <-timer.C:
			if watcher != nil && now.Sub(lastWatch) > scanInterval {
				// The directory may be new, or replaced. The scan reports it if it is missing.
				lastWatch = now
				_ = watcher.Add(s.rawDir)
			}
			if s.poll(now, rescan) {
				if now.Sub(lastMarker) < activeFor {
					activeUntil = now.Add(activeFor)
				}
				lastMarker = now
			}
			rescan = false
			if now.Before(activeUntil) {
				timer.Reset(activePoll)
			} else {
				timer.Reset(idlePoll)
			}
		}
	}
}

// poll reports whether the log has grown.
func (s *Store) poll(now time.Time, rescan bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	grew, began := s.advanceAll()
	if began || rescan || now.After(s.raw.due) {
		s.scan()
	}
	return grew
}

// scan lists cdc_raw, adopts new segments and finishes old ones. Markers are read before the listing and the
// listing before the indexes. So by the time a segment shows data, all earlier ones are known, even one
// that Cassandra linked late, and their indexes are as final as they can be.
func (s *Store) scan() {
	now := time.Now()
	s.raw.due = now.Add(scanInterval)
	var entries []rawEntry
	var err error
	for adopted := true; adopted && err == nil; {
		s.advanceAll()
		if entries, err = listRaw(s.rawDir); err == nil {
			adopted, err = s.adopt(entries)
		}
	}
	if err == nil {
		err = s.judgeDirectory(entries)
		s.noteLostIndexed()
		s.finishSegments(now)
	}
	s.setProblem(problemRaw, err)
	s.setProblem(problemFormat, s.refusal())
}

// adopt opens the segments that are new. It stops at one that cannot be opened, so that no cursor gets past it.
func (s *Store) adopt(entries []rawEntry) (adopted bool, err error) {
	for _, entry := range entries {
		s.raw.populated = true
		if entry.index {
			s.raw.confirmed, s.raw.indexed = true, max(s.raw.indexed, entry.id)
		}
		if _, known := s.search(entry.id); known || entry.id <= s.finished {
			continue
		}
		seg := &segment{id: entry.id, stem: entry.stem}
		file, err := os.Open(filepath.Join(s.rawDir, seg.name()))
		if errors.Is(err, fs.ErrNotExist) {
			// Cassandra itself removes the segments that have no CDC data, and those have no index.
			if entry.index {
				s.noteMissed(entry.id)
			}
			continue
		}
		if err != nil {
			return adopted, fmt.Errorf("cannot read a segment: %w: %s", err, rawDirFix(fs.ErrPermission))
		}
		if seg.id < s.entered {
			s.openGapForAll(CauseLate, seg.name()+" appeared in cdc_raw after later segments had been read")
		}
		seg.hold(file)
		s.insert(seg)
		s.wakeKeeper()
		adopted = true
	}
	return adopted, nil
}

// noteLostIndexed finds a segment that was being read in place when the daemon stopped, and has gone since.
func (s *Store) noteLostIndexed() {
	if _, known := s.search(s.raw.expected); !known && s.raw.expected > s.finished {
		s.noteMissed(s.raw.expected)
	}
	s.raw.expected = 0
}

func (s *Store) noteMissed(id int64) {
	if id > s.raw.missed {
		s.raw.missed = id
		s.openGapForAll(CauseVanished, vanishedDetail(id))
	}
}

func vanishedDetail(id int64) string {
	return fmt.Sprintf("segment %d was deleted from cdc_raw before it could be kept, "+
		"by Cassandra under cdc_block_writes: false or by another program", id)
}

func (s *Store) judgeDirectory(entries []rawEntry) error {
	s.raw.foreign = false
	if !s.raw.populated {
		return emptyDirProblem(s.rawDir)
	}
	if len(entries) == 0 {
		return nil
	}
	// A replay brings back old segments too, but COMPLETED, and behind the new ones.
	newest := entries[len(entries)-1]
	_, known := s.search(newest.id)
	_, presumed := s.raw.presumed[newest.id]
	if newest.log && newest.id < s.finished && !known && !presumed && !readIndex(s.rawDir, newest.stem).completed {
		s.raw.foreign = true
		return fmt.Errorf("the newest segment in cdc_raw is %d, but state_dir has read up to %d, so it belongs to another log: "+
			"geotail starts over with a gap when it next starts", newest.id, s.finished)
	}
	return nil
}

// finishSegments finishes, in order, the segments to which Cassandra will add nothing.
func (s *Store) finishSegments(now time.Time) {
	open := s.unfinished()
	// inUse is the newest segment that shows Cassandra to have moved on from all before it.
	var inUse int64
	for i, seg := range open {
		switch {
		case seg.end > 0:
			inUse = seg.id
		case seg.tail.refused != nil && i+2 < len(open):
			// Its markers cannot be read, but Cassandra makes only one segment ahead of need.
			inUse = open[i+1].id
		}
	}
	for _, seg := range open {
		if seg.id < inUse && seg.overtaken.IsZero() {
			seg.overtaken = now
		}
	}
	for i, seg := range open {
		idx := readIndex(s.rawDir, seg.stem)
		if !idx.completed && inUse-seg.id < restartLeap {
			if seg.overtaken.IsZero() {
				return
			}
			grace := rolloverGrace
			if idx.exists {
				grace = indexedGrace
			}
			if deadline := seg.overtaken.Add(grace); now.Before(deadline) {
				s.raw.due = now.Add(min(deadline.Sub(now), rolloverGrace/8))
				return
			}
		}
		s.finish(seg, idx)
		if !idx.completed && open[i+1].id == seg.id+1 && inUse-seg.id < restartLeap {
			s.presume(seg)
		}
	}
}

func (s *Store) finish(seg *segment, idx index) {
	seg.advance()
	if info, err := seg.file.Stat(); err == nil {
		seg.size = info.Size()
	}
	// An end beyond the last marker makes the cursors report the rest as lost.
	seg.end = max(seg.end, idx.flushed(seg.size))
	if seg.end == 0 && (idx.exists || seg.tail.refused != nil) {
		seg.end = max(seg.size, 1)
	}
	_, err := os.Lstat(filepath.Join(s.rawDir, seg.name()))
	seg.vanished = errors.Is(err, fs.ErrNotExist)
	seg.finished, seg.after, seg.tail = true, s.finished, tail{}
	s.finished = seg.id
	s.announce()
	s.wakeKeeper()
}

// presume lets the keeper notice an index that comes after the grace and shows more data.
func (s *Store) presume(seg *segment) {
	const remembered = 64
	s.raw.presumed[seg.id] = seg.end
	for id := range s.raw.presumed {
		if id < seg.id-remembered {
			delete(s.raw.presumed, id)
		}
	}
}

// refusal says why the newest unreadable segment is so.
func (s *Store) refusal() error {
	for _, seg := range slices.Backward(s.unfinished()) {
		if seg.tail.refused != nil {
			return fmt.Errorf("cannot read %s: %w", seg.name(), seg.tail.refused)
		}
	}
	return nil
}

func (s *Store) openGapForAll(cause, detail string) {
	for _, p := range s.cursors {
		p.openGap(cause, detail)
	}
	s.wakeKeeper()
}
