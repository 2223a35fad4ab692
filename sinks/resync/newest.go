package resync

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/sinks"
)

// A scan meets an entity once for each of its source partitions, in no order of time. For a view of
// the newest rows, only a partition newer than all before it is worth a search: about 7 of 1,000.

// settleNewest is settle for a scan's rows. Those that the view has a later row than only go into the ledger.
// Should that later row be deleted meanwhile, the resync that follows finds them there.
func (r *Resyncer) settleNewest(ctx context.Context, work *Work) error {
	if err := r.recordNamed(ctx, work.tasks); err != nil {
		return err
	}
	scanned := slices.DeleteFunc(slices.Clone(work.tasks), func(t *task) bool { return t.Found != nil })
	if err := r.readView(ctx, scanned); err != nil {
		return err
	}
	return r.settle(ctx, slices.DeleteFunc(slices.Clone(work.tasks), func(t *task) bool {
		return t.Found == nil && len(t.Held) == 1 && !slices.ContainsFunc(t.Named, func(named sinks.Row) bool { return named.Millis >= t.Held[0].Millis })
	}))
}

// maxExamined bounds the entities that verify remembers. Others are just looked up again.
const maxExamined = 1 << 20

// examined is what verify knows of the entities of a view of the newest rows.
type examined struct {
	mu       sync.Mutex
	entities sinks.EntityMap[examinedEntity]
}

type examinedEntity struct {
	// newest is the latest event time met, and place the hash of where the entity belongs, once that is known.
	newest int64
	place  uint64
}

// news reports whether a scanned row is the entity's newest so far.
func (e *examined) news(row *sinks.Row) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	known, met := e.entities.Get(row.Entity)
	if met && known.newest > row.Millis {
		return false
	}
	if sinks.Due(row.Millis, time.Now().UnixMilli()) && (met || e.entities.Len() < maxExamined) {
		e.entities.Set(row.Entity, examinedEntity{newest: row.Millis})
	}
	return true
}

func (e *examined) belongs(want *sinks.Row) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if known, met := e.entities.Get(want.Entity); met {
		e.entities.Set(want.Entity, examinedEntity{known.newest, xxhash.Sum64String(want.Place)})
	}
}

// mayBeExtra reports whether a held row is not known to be where its entity belongs.
func (e *examined) mayBeExtra(held *sinks.Row) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	known, _ := e.entities.Get(held.Entity)
	return known.place != xxhash.Sum64String(held.Place)
}
