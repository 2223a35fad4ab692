package status

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// entityCounters is enough for a node's share of 60,000 entities to seldom share one.
	entityCounters = 1 << 17
	// Counts are halved each halfLife, and summed up at most each sumInterval.
	halfLife, sumInterval = 5 * time.Minute, 2 * time.Second
)

// Partitions holds how a source's changes spread over its entities, in fixed
// memory, and the state of a view's plan. PartitionReport says what each means.
type Partitions struct {
	WidthMillis, WidestBytes, OwnKeys, ChangingKeys, BadCopies atomic.Int64

	changes, tombstones atomic.Int64
	byEntity            [entityCounters]atomic.Uint32

	mu                 sync.Mutex
	halvedAt, summedAt time.Time
	summed             int64
	gini, hottest      float64
}

// PartitionReport is a snapshot of Partitions. The first three cover the last minutes of this node's log.
type PartitionReport struct {
	// WriteGini is 0 if all entities that write do so equally, and nears 1 if one does it all.
	WriteGini float64 `json:"write_gini"`
	// HottestShare is the share of the changes that the busiest entity made.
	HottestShare float64 `json:"hottest_share"`
	// TombstoneShare is the share of the changes that deleted something or wrote a null.
	TombstoneShare float64 `json:"tombstone_share"`

	// BucketSeconds is the width of buckets now, in a view with a plan.
	BucketSeconds float64 `json:"bucket_seconds"`
	// WidestBytes is the estimated size of the largest of the partitions that the planner looked at last.
	WidestBytes int64 `json:"widest_bytes"`
	// OwnKeys counts the keys with buckets of their own, and ChangingKeys those with a change under way.
	OwnKeys      int64 `json:"own_keys"`
	ChangingKeys int64 `json:"changing_keys"`
	// BadCopies counts the splits that this daemon gave up, since the copy differed from the original.
	BadCopies int64 `json:"bad_copies"`
}

// Count notes one change to the source, by the hash of its entity.
func (p *Partitions) Count(entity uint64, tombstone bool) {
	p.byEntity[entity%entityCounters].Add(1)
	if p.changes.Add(1); tombstone {
		p.tombstones.Add(1)
	}
}

func (p *Partitions) report(now time.Time) PartitionReport {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.halvedAt) >= halfLife && p.changes.Load() > 0 {
		if !p.halvedAt.IsZero() {
			p.halve()
		}
		p.halvedAt = now
	}
	changes := p.changes.Load()
	if changes != p.summed && now.Sub(p.summedAt) >= sumInterval {
		entities, most, total := map[int64]int64{}, int64(0), int64(0)
		for i := range p.byEntity {
			if count := int64(p.byEntity[i].Load()); count > 0 {
				entities[count]++
				most, total = max(most, count), total+count
			}
		}
		p.summed, p.summedAt, p.gini, p.hottest = changes, now, Gini(entities), float64(most)/float64(max(total, 1))
	}
	return PartitionReport{
		WriteGini: p.gini, HottestShare: p.hottest, TombstoneShare: min(float64(p.tombstones.Load())/float64(max(changes, 1)), 1),
		BucketSeconds: float64(p.WidthMillis.Load()) / 1000, WidestBytes: p.WidestBytes.Load(),
		OwnKeys: p.OwnKeys.Load(), ChangingKeys: p.ChangingKeys.Load(), BadCopies: p.BadCopies.Load(),
	}
}

func (p *Partitions) halve() {
	for i := range p.byEntity {
		if count := p.byEntity[i].Load(); count > 0 {
			p.byEntity[i].Add(-(count - count/2))
		}
	}
	for _, counter := range []*atomic.Int64{&p.changes, &p.tombstones} {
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
