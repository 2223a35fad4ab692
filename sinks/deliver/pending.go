package deliver

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

const (
	// maxPending is the size at which rows are flushed. More rows fill more batches, which is what makes writes cheap.
	maxPending = 4 << 20
	// maxPendingNewest has room for a row of each entity, so that a backlog shrinks to those.
	maxPendingNewest = 16 << 20
)

// pending is what has been read from the log and not yet written.
type pending struct {
	view  sinks.View
	shape *sinks.Shape
	// since is when the first of it was read.
	since time.Time

	arena sinks.Arena
	rows  []sinks.Row
	bytes int
	// newest finds the row kept for a source partition and ledger slot, in a view that needs no older ones.
	newest map[uint64]int32

	// work is nil until something needs a resync; resynced has its entities.
	work      *resync.Work
	resynced  map[uint64]struct{}
	reminders []resync.Reminder
}

func newPending(view sinks.View) *pending {
	return &pending{view: view, shape: view.Shape(), newest: map[uint64]int32{}, resynced: map[uint64]struct{}{}}
}

func (p *pending) empty() bool { return len(p.rows) == 0 && p.work == nil && len(p.reminders) == 0 }

func (p *pending) full() bool {
	limit := maxPending
	if p.shape.Newest {
		limit = maxPendingNewest
	}
	return p.bytes >= limit || p.work != nil && p.work.Size() >= resync.MaxWork
}

// put adds a row for the fast path.
func (p *pending) put(row *sinks.Row) {
	if p.shape.Newest {
		key := xxhash.Sum64(p.shape.Partition(row)) + uint64(resync.Slot(row.Millis))
		// A row that outlives a newer one is still needed, to fall back to.
		if i, has := p.newest[key]; has && p.rows[i].Entity == row.Entity && resync.Until(p.rows[i].Expires) == resync.Until(row.Expires) {
			if row.Millis > p.rows[i].Millis {
				p.rows[i].Overwrite(row)
			}
			return
		}
		p.newest[key] = int32(len(p.rows))
	}
	p.rows = append(p.rows, p.arena.Keep(row))
	p.bytes += row.Size()
}

// claim adds a change for the resync path.
func (p *pending) claim(claim resync.Claim) {
	if p.work == nil {
		p.work = resync.NewWork(p.view)
	}
	claim.Row, claim.Cleared = p.arena.Keep(&claim.Row), slices.Clone(claim.Cleared)
	p.work.Claim(claim)
	p.resynced[claim.Entity] = struct{}{}
}

// lookBeforeExpiry adds a reminder to see whether an older row outlives this one.
func (p *pending) lookBeforeExpiry(row *sinks.Row) {
	p.reminders = append(p.reminders, resync.BeforeExpiry(p.arena.Keep(row)))
	p.bytes += row.Size()
}

func (p *pending) batch() sinks.Batch {
	puts := make([]*sinks.Row, len(p.rows))
	for i := range p.rows {
		puts[i] = &p.rows[i]
	}
	return sinks.Batch{Puts: puts}
}

func (p *pending) reset() {
	if len(p.rows) < cap(p.rows)/8 {
		// A backlog's room is given back; clearing a large map would also slow each small flush.
		p.rows, p.newest = nil, map[uint64]int32{}
	}
	clear(p.rows)
	clear(p.newest)
	if p.work != nil {
		p.work, p.resynced = nil, map[uint64]struct{}{}
	}
	p.rows, p.bytes, p.reminders, p.since = p.rows[:0], 0, nil, time.Time{}
}
