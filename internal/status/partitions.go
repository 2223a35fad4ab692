package status

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/geotail/geotail/sinks"
)

const (
	// The counters take 1 MiB. They are exact for some 60,000 entities; past that the quietest give way.
	counterSets, counterWays = 1 << 14, 8
	// Counts are halved each halfLife, and summed up at most each sumInterval.
	halfLife, sumInterval = 5 * time.Minute, 3 * time.Second
	// An entity's key is spelled only once it has made namedFrom changes.
	namedFrom, maxNamed, hottestShown = 64, 512, 5
	maxNameBytes                      = 200
)

// Writes holds how a source's changes spread over its entities, in fixed memory.
type Writes struct {
	changes, tombstones atomic.Int64
	// Each counter has the high half of an entity's hash, then its count.
	counters [counterSets][counterWays]atomic.Uint64

	mu                 sync.Mutex
	names              map[uint64]string
	halvedAt, summedAt time.Time
	last               WritesReport
}

// WritesReport covers the last minutes of one node's log.
type WritesReport struct {
	// Changes is how many the figures rest on. Older ones count for less.
	Changes int64 `json:"changes"`
	// Gini is 0 if all entities that write do so equally, and nears 1 if one does it all.
	Gini float64 `json:"gini"`
	// HottestShare is the share of the changes that the busiest entity made.
	HottestShare float64 `json:"hottest_share"`
	// TombstoneShare is the share of the changes that deleted something or wrote a null.
	TombstoneShare float64     `json:"tombstone_share"`
	Hottest        []HotEntity `json:"hottest,omitempty"`
}

// HotEntity is one of the busiest entities.
type HotEntity struct {
	Key   string  `json:"key"`
	Share float64 `json:"share"`
}

// Count notes one change to the source. A nil Writes takes nothing.
func (w *Writes) Count(source *sinks.Source, row *sinks.Row, tombstone bool) {
	if w == nil {
		return
	}
	if w.changes.Add(1); tombstone {
		w.tombstones.Add(1)
	}
	counter, count := w.counter(row.Entity)
	count++
	if counter.Store(row.Entity>>32<<32 | uint64(count)); count < namedFrom || count&(count-1) != 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.names == nil {
		w.names = map[uint64]string{}
	}
	if len(w.names) >= maxNamed {
		w.keepHottestNames(maxNamed / 2)
	}
	w.names[row.Entity] = clip(source.SpellEntity(row), maxNameBytes)
}

// counter returns the entity's or, with a count of zero, the one that it would take over.
func (w *Writes) counter(entity uint64) (*atomic.Uint64, uint32) {
	set := &w.counters[entity%counterSets]
	lowest := &set[0]
	for i := range set {
		value := set[i].Load()
		if value>>32 == entity>>32 {
			return &set[i], uint32(value)
		}
		if uint32(value) < uint32(lowest.Load()) {
			lowest = &set[i]
		}
	}
	return lowest, 0
}

func (w *Writes) count(entity uint64) uint32 {
	_, count := w.counter(entity)
	return count
}

// keepHottestNames returns the entities that it kept, the hottest first.
func (w *Writes) keepHottestNames(n int) []uint64 {
	entities := slices.SortedFunc(maps.Keys(w.names), func(a, b uint64) int { return cmp.Compare(w.count(b), w.count(a)) })
	n = min(n, len(entities))
	for _, entity := range entities[n:] {
		delete(w.names, entity)
	}
	return entities[:n]
}

// Report sums the counters up, unless it did so a moment ago.
func (w *Writes) Report(now time.Time) *WritesReport {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changes.Load() == 0 || w.halvedAt.IsZero() {
		w.halvedAt = now
	} else if now.Sub(w.halvedAt) >= halfLife {
		w.halve()
		w.halvedAt = now
	}
	if w.changes.Load() != w.last.Changes && now.Sub(w.summedAt) >= sumInterval {
		w.last, w.summedAt = w.sum(), now
	}
	return new(w.last)
}

func (w *Writes) sum() WritesReport {
	entities, most := map[int64]int64{}, int64(0)
	for counter := range w.inUse {
		count := int64(uint32(counter.Load()))
		entities[count]++
		most = max(most, count)
	}
	changes := w.changes.Load()
	share := func(count int64) float64 { return min(float64(count)/float64(max(changes, 1)), 1) }
	report := WritesReport{Changes: changes, Gini: Gini(entities), HottestShare: share(most), TombstoneShare: share(w.tombstones.Load())}
	for _, entity := range w.keepHottestNames(maxNamed) {
		if count := w.count(entity); count > 0 && len(report.Hottest) < hottestShown {
			report.Hottest = append(report.Hottest, HotEntity{w.names[entity], share(int64(count))})
		}
	}
	return report
}

func (w *Writes) inUse(yield func(*atomic.Uint64) bool) {
	for set := range w.counters {
		for way := range counterWays {
			if counter := &w.counters[set][way]; uint32(counter.Load()) > 0 && !yield(counter) {
				return
			}
		}
	}
}

func (w *Writes) halve() {
	for counter := range w.inUse {
		value := counter.Load()
		counter.CompareAndSwap(value, value>>32<<32|uint64(uint32(value)/2))
	}
	for _, counter := range []*atomic.Int64{&w.changes, &w.tombstones} {
		counter.Add(-(counter.Load() + 1) / 2)
	}
}

// Gini returns the Gini coefficient of some amounts, given how many keys have each.
func Gini(keysByAmount map[int64]int64) float64 {
	var keys, total, area float64
	for _, amount := range slices.Sorted(maps.Keys(keysByAmount)) {
		n := float64(keysByAmount[amount])
		area += n * (total + n*float64(amount)/2)
		keys, total = keys+n, total+n*float64(amount)
	}
	if total == 0 {
		return 0
	}
	return max(1-2*area/(keys*total), 0)
}

// Plan holds the state of a view's partition plan. PlanReport says what each figure means.
type Plan struct {
	WidthMillis, WidestBytes, OwnKeys, ChangingKeys, BadCopies atomic.Int64
}

// PlanReport is all zeros for a view with no plan.
type PlanReport struct {
	// BucketSeconds is the width of the buckets that all keys share now.
	BucketSeconds float64 `json:"bucket_seconds"`
	// WidestBytes is the estimated size of the largest partition that this daemon, as the planner, saw grow last.
	WidestBytes int64 `json:"widest_bytes"`
	// OwnKeys counts the keys with buckets of their own, and ChangingKeys those with a change under way.
	OwnKeys      int64 `json:"own_keys"`
	ChangingKeys int64 `json:"changing_keys"`
	// BadCopies counts the copies that this daemon found to differ from their originals.
	BadCopies int64 `json:"bad_copies"`
}

// Report takes a snapshot.
func (p *Plan) Report() PlanReport {
	return PlanReport{float64(p.WidthMillis.Load()) / 1000, p.WidestBytes.Load(), p.OwnKeys.Load(), p.ChangingKeys.Load(), p.BadCopies.Load()}
}
