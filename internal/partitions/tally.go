package partitions

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks"
)

const (
	day = float64(24 * time.Hour / time.Millisecond)
	// A partition has a pace once it has fewestRows. It has stopped growing after quietGaps of its usual gaps, and leastQuiet.
	fewestRows, quietGaps, leastQuiet = 5, 100, 24 * time.Hour
	// horizon is how far ahead a forecast reaches.
	horizon = 50 * 365 * day
)

// measure is what a scan found in one partition.
type measure struct {
	key                 [][]byte
	rows, bytes, recent int64
	cut                 bool
	// events is the event time that its rows cover.
	events sinks.Span
	// life is the longest that a row is kept, in milliseconds; zero for good.
	life int64
	// closes is the event time after which it takes no more rows.
	closes int64
}

// pace is in bytes per millisecond of event time.
func (m *measure) pace() float64 {
	if m.rows < fewestRows || m.events.To <= m.events.From {
		return 0
	}
	return float64(m.bytes) * float64(m.rows-1) / float64(m.rows) / (float64(m.events.To) - float64(m.events.From))
}

// wideAt returns the zero time for a partition that closes, falls silent or expires as fast as it grows.
func (m *measure) wideAt(now time.Time) time.Time {
	pace := m.pace()
	if pace == 0 || m.bytes > sinks.WidePartition || m.life > 0 && pace*float64(m.life) <= sinks.WidePartition {
		return time.Time{}
	}
	gap := float64(m.bytes) / float64(m.rows) / pace
	silent := m.recent == 0 && float64(now.UnixMilli())-float64(m.events.To) > max(quietGaps*gap, float64(leastQuiet.Milliseconds()))
	wait := (sinks.WidePartition - float64(m.bytes)) / pace
	if at := float64(max(m.events.To, now.UnixMilli())) + wait; !silent && at <= min(float64(m.closes), float64(now.UnixMilli())+horizon) {
		return time.UnixMilli(int64(at)).UTC().Truncate(time.Second)
	}
	return time.Time{}
}

// tally sums partitions up. Its memory does not depend on their number.
type tally struct {
	Table
	now   time.Time
	top   int
	spell func(key [][]byte) string

	sizes, writes histogram
	fixPace       float64
}

func newTally(now time.Time, top int, spell func([][]byte) string) *tally {
	none := []Partition{} // [] rather than null in JSON
	return &tally{Table: Table{Widest: none, Hottest: none, Soonest: none}, now: now, top: top, spell: spell, sizes: histogram{}, writes: histogram{}}
}

func (t *tally) add(m *measure) {
	p := Partition{
		Rows: m.rows, Bytes: m.bytes, Cut: m.cut, RecentWrites: m.recent,
		BytesPerDay: math.Round(m.pace() * day), Wide: m.bytes > sinks.WidePartition, WideAt: m.wideAt(t.now),
	}
	if p.Wide || !p.WideAt.IsZero() {
		p.Fix = sinks.BucketFor(m.pace())
		if m.pace() >= t.fixPace {
			t.fixPace, t.Fix = m.pace(), p.Fix
		}
	}
	keep := func(list *[]Partition, order func(a, b Partition) int) {
		if i, _ := slices.BinarySearchFunc(*list, p, order); i < t.top && (len(*list) < t.top || order(p, (*list)[t.top-1]) < 0) {
			p.Key = t.spell(m.key)
			*list = slices.Insert((*list)[:min(len(*list), t.top-1)], i, p)
		}
	}
	t.Partitions, t.Rows, t.Bytes.Max = t.Partitions+1, t.Rows+m.rows, max(t.Bytes.Max, m.bytes)
	t.sizes.add(m.bytes)
	keep(&t.Widest, func(a, b Partition) int { return cmp.Compare(b.Bytes, a.Bytes) })
	if m.recent > 0 {
		t.writes.add(m.recent)
		keep(&t.Hottest, func(a, b Partition) int { return cmp.Compare(b.RecentWrites, a.RecentWrites) })
	}
	if p.Wide {
		t.Wide++
	} else if !p.WideAt.IsZero() {
		t.Widening++
		keep(&t.Soonest, func(a, b Partition) int { return a.WideAt.Compare(b.WideAt) })
	}
}

func (t *tally) result() Table {
	t.Bytes.P50, t.Bytes.P90, t.Bytes.P99 = t.sizes.percentile(0.5), t.sizes.percentile(0.9), t.sizes.percentile(0.99)
	t.WriteGini = status.Gini(t.writes)
	return t.Table
}

// histogram counts amounts by their seven highest bits, so it has a few thousand entries at most.
type histogram map[int64]int64

func (h histogram) add(amount int64) {
	shift := 0
	for amount>>shift >= 1<<7 {
		shift++
	}
	h[amount>>shift<<shift]++
}

func (h histogram) percentile(share float64) int64 {
	var total, seen int64
	for _, count := range h {
		total += count
	}
	for _, amount := range slices.Sorted(maps.Keys(h)) {
		if seen += h[amount]; float64(seen) >= share*float64(total) {
			return amount
		}
	}
	return 0
}
