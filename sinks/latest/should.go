package latest

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// search looks for one entity's newest row. The ledger lists each source
// partition under the slots in which it had rows, so a partition can be passed
// over once a row from a later slot has been found.
type search struct {
	subject *sinks.Subject
	// periods are those not read from the ledger yet, newest first.
	periods []int32
	// candidates maps the partitions not read yet to their highest slot.
	candidates map[string]int32
	read       []string

	best    *sinks.Reading
	waiting *sinks.Row
}

func (s *search) add(partition string, slot int32) {
	if known, has := s.candidates[partition]; (!has || slot > known) && !slices.Contains(s.read, partition) {
		s.candidates[partition] = slot
	}
}

// prune drops what cannot beat the best row, and reports whether anything is left.
func (s *search) prune() bool {
	if s.best != nil {
		slot := resync.Slot(s.best.Millis)
		maps.DeleteFunc(s.candidates, func(_ string, highest int32) bool { return highest < slot })
		s.periods = slices.DeleteFunc(s.periods, func(period int32) bool { return period < resync.Period(slot) })
	}
	return len(s.candidates)+len(s.periods) > 0
}

// take removes up to n of the newest candidates.
func (s *search) take(n int) []string {
	partitions := slices.SortedFunc(maps.Keys(s.candidates), func(a, b string) int { return cmp.Compare(s.candidates[b], s.candidates[a]) })
	partitions = partitions[:min(n, len(partitions))]
	for _, partition := range partitions {
		delete(s.candidates, partition)
	}
	// A partition's slots are adjacent, so only the last ones read can be listed again.
	s.read = append(s.read[max(len(s.read)-maxWidth, 0):], partitions...)
	return partitions
}

// maxWidth is the most partitions of one entity that are read at once.
const maxWidth = 32

// Should implements sinks.Lister.
func (v *View) Should(ctx context.Context, subjects []*sinks.Subject, level cql.Consistency) error {
	entities := make([]uint64, len(subjects))
	for i, subject := range subjects {
		entities[i] = subject.Key.Entity
	}
	periods, err := v.ledger.Periods(ctx, entities)
	if err != nil {
		return err
	}
	searches := make([]*search, len(subjects))
	for i, subject := range subjects {
		s := &search{subject: subject, periods: slices.Clone(periods[subject.Key.Entity]), candidates: map[string]int32{}}
		for _, named := range subject.Named {
			s.add(string(v.shape.Partition(&named)), resync.Slot(named.Millis))
		}
		searches[i] = s
	}
	open := slices.Clone(searches)
	for width := 1; len(open) > 0; width = min(2*width, maxWidth) {
		if err := v.listPartitions(ctx, open, width == 1); err != nil {
			return err
		}
		if err := v.readNewest(ctx, open, width, level); err != nil {
			return err
		}
		open = slices.DeleteFunc(open, func(s *search) bool { return !s.prune() })
	}
	if err := v.refreshGroups(ctx, searches); err != nil {
		return err
	}
	for _, s := range searches {
		s.subject.Source, s.subject.Waiting, s.subject.Cause = s.best, s.waiting, ""
		if s.best != nil && v.registry != nil {
			s.best.Place, s.subject.Cause = v.registered(v.shape.EntityKey(&s.best.Row))
		}
	}
	return nil
}

// listPartitions reads the next period of the searches that have run out of candidates, or of all.
func (v *View) listPartitions(ctx context.Context, searches []*search, all bool) error {
	byEntity := map[uint64][]*search{}
	var stretches []resync.Stretch
	for _, s := range searches {
		if entity := s.subject.Key.Entity; len(s.periods) > 0 && (all || len(s.candidates) == 0) {
			byEntity[entity] = append(byEntity[entity], s)
			stretches, s.periods = append(stretches, resync.InPeriod(entity, s.periods[0])), s.periods[1:]
		}
	}
	return v.ledger.Read(ctx, stretches, func(entry resync.Entry) {
		entry.Place = string(v.shape.SavedPartition([]byte(entry.Place), int64(entry.Slot)*resync.SlotMillis))
		partition := v.shape.Row([]byte(entry.Place))
		for _, s := range byEntity[entry.Entity] {
			if bytes.Equal(v.shape.EntityKey(&partition), v.shape.EntityKey(&s.subject.Key)) {
				s.add(entry.Place, entry.Slot)
			}
		}
	})
}

func (v *View) readNewest(ctx context.Context, searches []*search, width int, level cql.Consistency) error {
	type read struct {
		search    *search
		partition sinks.Row
		due       *sinks.Reading
		waiting   *sinks.Row
	}
	var reads []*read
	for _, s := range searches {
		for _, partition := range s.take(width) {
			reads = append(reads, &read{search: s, partition: v.shape.Row([]byte(partition))})
		}
	}
	err := cql.Each(ctx, reads, func(ctx context.Context, r *read) (err error) {
		r.due, r.waiting, err = v.source.Newest(ctx, &r.partition, level)
		return err
	})
	for _, r := range reads {
		s := r.search
		if r.due != nil && (s.best == nil || v.compare(&r.due.Row, &s.best.Row) > 0) {
			s.best = r.due
		}
		if r.waiting != nil && (s.waiting == nil || r.waiting.Millis < s.waiting.Millis) {
			s.waiting = r.waiting
		}
	}
	return err
}

// compare orders rows of different partitions, the same way on every daemon.
func (v *View) compare(a, b *sinks.Row) int {
	return cmp.Or(
		schema.Compare(v.shape.TimeColumn().Type, a.Value(v.shape.Time), b.Value(v.shape.Time)),
		bytes.Compare(v.shape.Key(a), v.shape.Key(b)))
}

// refreshGroups asks the registry again before an entity is taken out of a
// group: another daemon may have seen it move first.
func (v *View) refreshGroups(ctx context.Context, searches []*search) error {
	if v.registry == nil {
		return nil
	}
	var found, disputed []*sinks.Row
	for _, s := range searches {
		if s.best != nil {
			found = append(found, &s.best.Row)
		}
	}
	if err := v.registry.Load(ctx, found); err != nil {
		return err
	}
	for _, s := range searches {
		group, _ := v.registered(v.shape.EntityKey(&s.subject.Key))
		if s.best != nil && slices.ContainsFunc(s.subject.Held, func(held sinks.Row) bool { return held.Place != group }) {
			disputed = append(disputed, &s.best.Row)
		}
	}
	return v.registry.Reread(ctx, disputed)
}
