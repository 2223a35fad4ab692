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
	maxPending = 6 << 20
	// maxPendingNewest has room for a row of each entity, so that a backlog shrinks to those.
	maxPendingNewest = 10 << 20
	newestBatch      = 8192
	// Above lingerRate rows a second, a view of all rows gathers them for up to a second.
	// They go to so many partitions that each would otherwise take a request of its own.
	lingerRate = 2000
)

// pending is what has been read from the log and not yet written.
type pending struct {
	view  sinks.View
	shape *sinks.Shape
	// since is when the first of it was read.
	since time.Time
	// linger is how long it should wait for more.
	linger time.Duration

	arena sinks.Arena
	rows  []sinks.Row
	bytes int
	// newest finds the row kept for a source partition and ledger slot, in a view that needs no older ones.
	newest sinks.EntityMap[int32]

	// work is nil until something needs a resync; resynced has its entities.
	work      *resync.Work
	resynced  map[uint64]struct{}
	reminders []resync.Reminder
}

func newPending(view sinks.View) *pending {
	return &pending{view: view, shape: view.Shape(), resynced: map[uint64]struct{}{}}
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
		if i, has := p.newest.Get(key); has && p.rows[i].Entity == row.Entity && resync.Until(p.rows[i].Expires) == resync.Until(row.Expires) {
			if row.Millis > p.rows[i].Millis {
				p.rows[i].Overwrite(row)
			}
			return
		}
		p.newest.Set(key, int32(len(p.rows)))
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

// due reports whether it is time to flush.
func (p *pending) due() bool {
	return p.full() || time.Since(p.since) >= max(p.shape.FlushInterval, p.linger)
}

// batches cuts the rows into writes. Those of the newest rows go to few partitions, so they need not be large.
func (p *pending) batches() [][]*sinks.Row {
	puts := make([]*sinks.Row, len(p.rows))
	for i := range p.rows {
		puts[i] = &p.rows[i]
	}
	size := max(len(puts), 1)
	if p.shape.Newest {
		size = newestBatch
	}
	return slices.Collect(slices.Chunk(puts, size))
}

func (p *pending) reset() {
	if !p.shape.Newest {
		p.linger = min(time.Duration(len(p.rows))*time.Second/lingerRate, checkpointInterval)
	}
	if len(p.rows) < cap(p.rows)/8 {
		p.rows = nil // a backlog's room is given back
	}
	clear(p.rows)
	if p.work != nil {
		p.work, p.resynced = nil, map[uint64]struct{}{}
	}
	p.rows, p.newest, p.bytes, p.reminders, p.since = p.rows[:0], sinks.EntityMap[int32]{}, 0, nil, time.Time{}
}
