package bucketed

import (
	"context"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

const (
	// maxListed is the most partitions that a table with no ledger is scanned for.
	maxListed = 20_000
	// lastGuess is where the search of a table with no ledger ends: the year 2100. It begins in 1970.
	lastGuess = 4_102_444_800_000
)

// finder lets one read step over the time in which its entity was silent.
type finder struct {
	entities *Entities
	unlisted sinks.Span
	// seek returns a stretch in which the entity may have rows: the first, in the order of the read, that reaches into a window.
	seek func(ctx context.Context, window sinks.Span) (sinks.Span, bool, error)
	// found is the last such stretch.
	found *sinks.Span
}

func meet(a, b sinks.Span) bool { return a.From <= b.To && b.From <= a.To }

// sure reports whether a piece is to be read without asking.
func (f *finder) sure(p piece) bool {
	return meet(p.span(), f.unlisted) || f.found != nil && meet(p.span(), *f.found)
}

// next returns an event time in the first piece, from p on, that is worth reading.
func (f *finder) next(ctx context.Context, r *reading, p piece) (int64, bool, error) {
	if f.seek == nil {
		if err := f.start(ctx, r); err != nil {
			return 0, false, err
		}
	}
	// A ledger may list a calendar's bucket under any hour of it, also one outside the window.
	window := r.Window
	if calendar := f.entities.store.calendar; calendar != nil {
		window = sinks.Span{From: calendar.Span(window.From).From, To: calendar.Span(window.To).To}
	}
	if r.descending {
		window.To = p.to
	} else {
		window.From = p.from
	}
	span, found, err := f.seek(ctx, window)
	if found {
		f.found = new(span)
	}
	if meet(window, f.unlisted) && (!found || r.descending && f.unlisted.To > span.To || !r.descending && f.unlisted.From < span.From) {
		span, found = f.unlisted, true
	}
	if span = overlap(span, window); r.descending {
		return span.To, found, err
	}
	return span.From, found, err
}

func (f *finder) start(ctx context.Context, r *reading) error {
	ledger, err := f.entities.ledger(ctx)
	if err != nil {
		return err
	}
	if ledger == nil {
		return f.listBuckets(ctx, r)
	}
	entity := xxhash.Sum64String(r.key)
	all, err := ledger.Periods(ctx, []uint64{entity})
	slots := map[int32][]int32{} // of the period last read
	f.seek = func(ctx context.Context, window sinks.Span) (sinks.Span, bool, error) {
		first, last := resync.Slot(window.From), resync.Slot(window.To)
		for _, period := range inOrder(all[entity], r.descending) {
			if period < resync.Period(first) || period > resync.Period(last) {
				continue
			}
			if _, read := slots[period]; !read {
				var listed []int32
				err := ledger.Read(ctx, []resync.Stretch{resync.InPeriod(entity, period)}, func(entry resync.Entry) { listed = append(listed, entry.Slot) })
				if err != nil {
					return sinks.Span{}, false, err
				}
				slots = map[int32][]int32{period: inOrder(listed, r.descending)}
			}
			if i := slices.IndexFunc(slots[period], func(slot int32) bool { return first <= slot && slot <= last }); i >= 0 {
				return slotSpan(slots[period][i]), true, nil
			}
		}
		return sinks.Span{}, false, nil
	}
	return err
}

func inOrder(numbers []int32, descending bool) []int32 {
	if slices.Sort(numbers); descending {
		slices.Reverse(numbers)
	}
	return numbers
}

// listBuckets finds the entity's buckets in a small table. In a large one, every bucket has to be tried.
func (f *finder) listBuckets(ctx context.Context, r *reading) error {
	s := f.entities.store
	guesses := sinks.Span{From: 0, To: lastGuess}
	buckets, listed := map[string]bool{}, 0
	if !f.entities.large.Load() {
		at, ours := slices.Index(s.parts, bucketPart), s.partitionKey(partition{key: r.key})
		text := fmt.Sprintf("SELECT DISTINCT %s FROM %s LIMIT %d", cql.Names(s.data.Pointers()[:len(s.parts)]), s.data, maxListed)
		err := s.env.Session.Select(ctx, cql.Query{Text: text}, func(key [][]byte) error {
			listed++
			if ours[at] = key[at]; slices.EqualFunc(key, ours, slices.Equal) {
				buckets[string(key[at])] = true
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("list the partitions of %s: %w", s.data, err)
		}
		f.entities.large.Store(listed == maxListed)
	}
	large := f.entities.large.Load()
	f.seek = func(ctx context.Context, window sinks.Span) (sinks.Span, bool, error) {
		if large {
			return guesses, meet(window, guesses), nil
		}
		rest := reading{Read: sinks.Read{Window: overlap(window, guesses)}, descending: r.descending}
		for len(buckets) > 0 && rest.Window.From <= rest.Window.To {
			span := s.calendar.Span(rest.edge())
			if buckets[string(s.calendar.Value(span.From))] {
				return span, true, nil
			}
			rest.pass(span)
		}
		return sinks.Span{}, false, ctx.Err()
	}
	return nil
}
