package cdc

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/geotail/geotail/cdc/commitlog"
)

// Gap is a stretch of the log that a cursor has missed. A pass over the source that begins after
// the gap was opened makes up for it, and for all earlier gaps.
type Gap struct {
	// ID rises with each gap of a cursor.
	ID    uint64 `json:"id"`
	Cause string `json:"cause"`
	// Detail names the file and offset, where there is one.
	Detail string    `json:"detail"`
	Time   time.Time `json:"time"`
}

// The causes of the gaps that this package opens.
const (
	CauseBacklog     = "backlog given up"
	CauseVanished    = "segment vanished"
	CauseDamaged     = "segment damaged"
	CauseUnsupported = "segment unsupported"
	CauseLate        = "segment came late"
	CauseCutShort    = "log cut short"
	CauseUndecodable = "entry undecodable"
	CauseCursor      = "cursor damaged"
	CauseOtherLog    = "log replaced"
)

// maxGaps bounds a cursor's list. The oldest make way, since healing a later gap heals them too.
const maxGaps = 16

// cursorRecord is the content of a cursor's file. Gaps share it with the position, so no
// position past a loss is ever on disk without its gap.
type cursorRecord struct {
	Position commitlog.Position `json:"position"`
	State    []byte             `json:"state,omitempty"`
	Gaps     []Gap              `json:"gaps,omitempty"`
	LastGap  uint64             `json:"last_gap,omitempty"`
	// Reported is the position up to which losses have had their gap, so that reading them again opens no other.
	Reported commitlog.Position `json:"reported,omitzero"`
	// Witness is the newest segment that Cassandra had no reason to remove; see Cursor.witness.
	Witness int64 `json:"witness,omitempty"`
}

// progress is the saved side of a cursor, which all its readers share.
type progress struct {
	name string
	path string
	log  *zap.Logger

	// writing orders the writes to the file. It is taken before mu, which is never held over I/O.
	writing sync.Mutex
	mu      sync.Mutex
	record  cursorRecord
	// dirty says that the record must be written even if no Save comes.
	dirty bool
}

func loadProgress(name, path string, floor int64, log *zap.Logger) (*progress, error) {
	p := &progress{name: name, path: path, log: log.With(zap.String("cursor", name))}
	switch err := readRecord(path, &p.record); {
	case err == nil:
		p.giveUp(floor, floor+1, "state_dir was full or over its budget")
	case errors.Is(err, fs.ErrNotExist):
		p.record.Position, p.dirty = startOf(floor+1), true
	case errors.Is(err, errDamagedFile):
		// The file may have held gaps, and the caller's state is gone.
		p.record.Position = startOf(floor + 1)
		p.openGap(CauseCursor, err.Error())
	default:
		return nil, err
	}
	return p, nil
}

func (p *progress) snapshot() cursorRecord {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.record
}

func (p *progress) saved() commitlog.Position { return p.snapshot().Position }
func (p *progress) gaps() []Gap               { return slices.Clone(p.snapshot().Gaps) }

// save never moves the position back: the store may have moved it on.
func (p *progress) save(position commitlog.Position, state []byte) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	record, dirty := p.takeRecord()
	if !dirty && record.Position.Compare(position) >= 0 && slices.Equal(record.State, state) {
		return nil
	}
	record.Position, record.State = later(record.Position, position), slices.Clone(state)
	err := p.write(record)
	// The keeper removes segments by the position in memory, so that one moves last. It moves even if
	// the write failed, since removing segments is what makes room on a full disk.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.record.Position, p.record.State = later(p.record.Position, position), record.State
	return err
}

// flush writes the record if it is dirty.
func (p *progress) flush() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if record, dirty := p.takeRecord(); dirty {
		return p.write(record)
	}
	return nil
}

func (p *progress) takeRecord() (record cursorRecord, dirty bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	dirty, p.dirty = p.dirty, false
	return p.record, dirty
}

func (p *progress) write(record cursorRecord) error {
	if err := writeRecord(p.path, record); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.dirty = true
		return fmt.Errorf("save the cursor of %s: %w", p.name, err)
	}
	return nil
}

func (p *progress) openGap(cause, detail string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addGap(cause, detail)
}

// addGap replaces an equal gap, so that a pass already under way does not close the new loss.
// It makes a new list, since snapshots share the old one.
func (p *progress) addGap(cause, detail string) {
	p.record.LastGap++
	older := slices.DeleteFunc(slices.Clone(p.record.Gaps), func(gap Gap) bool { return gap.Cause == cause && gap.Detail == detail })
	older = older[max(len(older)+1-maxGaps, 0):]
	p.record.Gaps = slices.Concat(older, []Gap{{p.record.LastGap, cause, detail, time.Now().UTC()}})
	p.dirty = true
	p.log.Warn("gap in the log", zap.String("cause", cause), zap.String("detail", detail))
}

// openGapAt opens a gap for a loss at a position, unless an earlier gap covers it. This one covers
// the log before through, which must have been written by now.
func (p *progress) openGapAt(at, through commitlog.Position, cause, detail string) (opened bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at.Compare(p.record.Reported) < 0 {
		return false
	}
	p.record.Reported = through
	p.addGap(cause, detail)
	return true
}

func (p *progress) closeGap(id uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	open := slices.DeleteFunc(slices.Clone(p.record.Gaps), func(gap Gap) bool { return gap.ID == id })
	p.dirty = p.dirty || len(open) < len(p.record.Gaps)
	p.record.Gaps = open
}

// giveUp moves a cursor that is saved at or before the segment upTo on to the start of resume, with a gap.
func (p *progress) giveUp(upTo, resume int64, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.record.Position.Segment <= upTo {
		p.addGap(CauseBacklog, fmt.Sprintf("%s: skipped from %s to segment %d", reason, p.record.Position, resume))
		p.record.Position = startOf(resume)
	}
}

func (p *progress) raiseWitness(segment int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.record.Witness = max(p.record.Witness, segment)
}
