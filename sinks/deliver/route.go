package deliver

import (
	"time"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// route sends one change down the fast path or the resync path.
func (l *loop) route(c *commitlog.Change) error {
	if c.Static {
		return nil // no view copies a static column, and it makes no row
	}
	l.read++
	if c.Op >= commitlog.Delete {
		claim := l.translator.deletion(c)
		l.Stats.Writes.Count(l.shape.Source, &claim.Row, true)
		l.deletes.raise(claim.Entity, claim.Stamp, l.nowMillis*1000)
		l.resync(claim)
		return nil
	}
	w := l.translator.write(c)
	l.Stats.Writes.Count(l.shape.Source, &w.Row, len(w.Cleared) > 0)
	if !l.isFirst(&w) {
		l.resync(w.Claim)
		return nil
	}
	l.oldestFirst = min(l.oldestFirst, w.Millis, w.Stamp/1000)
	row := &l.admitted
	*row = w.Row
	switch cause := sinks.Admit(l.View, row, l.nowMillis); {
	case cause == "":
		l.watchExpiry(&w.Row)
		if l.receipts.ours(row, l.Cursor.Position()) {
			l.put(row)
		}
	case cause == sinks.Expired:
	case l.shape.Newest:
		l.resync(w.Claim) // the entity's older row has to go
	default:
		l.resyncer.SetAside(nil, row, cause, "")
	}
	return nil
}

func (l *loop) resync(claim resync.Claim) {
	delete(l.expiries, claim.Entity) // the change may have made any of its rows live longer
	l.pending.claim(claim)
}

func (l *loop) put(row *sinks.Row) {
	l.pending.put(row)
	l.fast++
}

// isFirst raises the entity's mark, and reports whether the write is all there is to its row.
func (l *loop) isFirst(w *write) bool {
	if !sinks.Due(w.Millis, l.nowMillis) {
		return false
	}
	first := l.events.raise(w.Entity, w.Millis, l.nowMillis)
	return first && w.plain && l.deletes.below(w.Entity, w.Stamp) &&
		(l.sweptThrough == 0 || min(w.Millis, w.Stamp/1000) > l.sweptThrough) &&
		(w.whole || !l.shape.Newest || w.Millis > l.state.Unseen)
}

// watchExpiry schedules a look at an entity whose newest row may expire before an older one.
func (l *loop) watchExpiry(row *sinks.Row) {
	if !l.shape.Newest {
		return
	}
	if row.Expires == 0 {
		delete(l.expiries, row.Entity)
		return
	}
	// Looks go on for as long as the newest row expires, so they may have ended with the last one.
	if last := l.expiries[row.Entity]; row.Expires < last || last <= l.nowMillis/1000+1 {
		l.pending.lookBeforeExpiry(row)
	}
	if len(l.expiries) > maxMarks {
		clear(l.expiries)
	}
	l.expiries[row.Entity] = row.Expires
}

// noteResynced raises the mark of a row that a resync writes, whichever goroutine runs it.
func (l *loop) noteResynced(row *sinks.Row) {
	if now := time.Now().UnixMilli(); sinks.Due(row.Millis, now) {
		l.events.raise(row.Entity, row.Millis, now)
	}
}
