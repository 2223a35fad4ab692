package bucketed

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// keyAt returns the key that a row's Place belongs to.
func (t *Table) keyAt(row *sinks.Row) string { return t.keyOf(row.Place, row) }

func (t *Table) keyOf(place string, row *sinks.Row) string {
	switch {
	case !stray(place):
		return place
	case t.byEntity():
		return string(t.shape.EntityKey(row))
	}
	return string(t.partitionKey(partition{key: place})[0])
}

// astray reports whether the plan has no use for a row in a stray place. One
// that was taken for stray under an older plan must be left alone.
func (t *Table) astray(l *layout, place string, row *sinks.Row) bool {
	return t.plans == nil || !l.accountsFor(t.planned(t.keyOf(place, row), t.partitionKey(partition{key: place})), row.Millis, t.hash(row))
}

// planned is the inverse of partitionKey, for a table with a plan.
func (t *Table) planned(key string, partitionKey [][]byte) partition {
	n := len(partitionKey)
	return partition{key, cql.Integer(partitionKey[n-2]), int32(cql.Integer(partitionKey[n-1]))}
}

// Holds implements sinks.Lister.
func (t *Table) Holds(ctx context.Context, subjects []*sinks.Subject) error {
	places, err := t.listPlaces(ctx, subjects)
	if err != nil {
		return err
	}
	for {
		layouts, err := t.layouts(ctx)
		if err != nil {
			return err
		}
		var lookups []lookup
		for i, subject := range subjects {
			subject.Held = nil
			first := len(lookups)
			for _, place := range slices.Concat(places[i], subject.Found) {
				key := t.keyOf(place, &subject.Key)
				l, err := layouts.of(ctx, key)
				if err != nil {
					return err
				}
				next := lookup{subject, partition{key: place}}
				if !stray(place) || !t.astray(l, place, &subject.Key) {
					next.in = l.piece(subject.Key.Millis, forReaders).holding(key, t.hash(&subject.Key))
				}
				if !slices.Contains(lookups[first:], next) {
					lookups = append(lookups, next)
				}
			}
		}
		var holding sync.Mutex
		partitions := cql.GroupBy(lookups, func(l lookup) partition { return l.in })
		err = cql.Each(ctx, cql.Chunks(partitions, cql.MaxIn), func(ctx context.Context, lookups []lookup) error {
			return t.lookUp(ctx, lookups, &holding)
		})
		if err != nil {
			return err
		}
		moved, err := layouts.moved(ctx)
		if err != nil || moved == nil || !slices.ContainsFunc(lookups, func(l lookup) bool { return moved(t.keyOf(l.in.key, &l.subject.Key)) }) {
			return err
		}
	}
}

// listPlaces returns the places where each subject may be, and sets its Stamp.
func (t *Table) listPlaces(ctx context.Context, subjects []*sinks.Subject) ([][]string, error) {
	type spot struct {
		entity uint64
		slot   int32
		tag    string
	}
	type listing struct {
		places []string
		stamp  int64
	}
	listings := map[spot]*listing{}
	of := make([]*listing, len(subjects))
	var stretches []resync.Stretch
	for i, subject := range subjects {
		at := spot{subject.Key.Entity, resync.Slot(subject.Key.Millis), t.sourceTag(&subject.Key)}
		if listings[at] == nil {
			listings[at] = &listing{}
			stretches = append(stretches, resync.At(at.entity, at.slot))
		}
		of[i] = listings[at]
	}
	err := t.ledger.Read(ctx, stretches, func(entry resync.Entry) {
		if len(entry.Place) < tagBytes {
			return
		}
		if listed := listings[spot{entry.Entity, entry.Slot, entry.Place[:tagBytes]}]; listed != nil {
			listed.places, listed.stamp = append(listed.places, entry.Place[tagBytes:]), max(listed.stamp, entry.Stamp)
		}
	})
	places := make([][]string, len(subjects))
	for i, subject := range subjects {
		places[i], subject.Stamp = of[i].places, of[i].stamp
	}
	return places, err
}

type lookup struct {
	subject *sinks.Subject
	in      partition
}

// lookUp reads some subjects from one partition, in one query.
func (t *Table) lookUp(ctx context.Context, lookups []lookup, holding *sync.Mutex) error {
	first, in := &lookups[0].subject.Key, lookups[0].in
	byKey := make(map[string]*sinks.Subject, len(lookups))
	times := make([][]byte, len(lookups))
	oneEntity := !t.byEntity()
	for i, l := range lookups {
		byKey[string(t.shape.Key(&l.subject.Key))], times[i] = l.subject, l.subject.Key.Value(t.shape.Time)
		oneEntity = oneEntity && bytes.Equal(t.shape.EntityKey(&l.subject.Key), t.shape.EntityKey(first))
	}
	var askedAt int64
	key := t.partitionKey(in)
	query := cql.Query{
		Text: "SELECT " + t.timed + t.inPartition + " AND " + schema.Quote(t.shape.TimeColumn().Name) + " IN ?",
		Args: append(slices.Clip(key), cql.List(times)), AskedAt: &askedAt, PageSize: 1000,
	}
	if oneEntity {
		query.Text += " AND " + cql.Equal(t.shape.EntityColumns())
		query.Args = append(query.Args, t.shape.EntityValues(t.shape.EntityKey(first))...)
	}
	return t.env.Session.Select(ctx, query, func(selected [][]byte) error {
		held := t.row(key, selected, askedAt)
		if subject := byKey[string(t.shape.Key(&held))]; subject != nil {
			held.Place = in.key
			holding.Lock()
			defer holding.Unlock()
			subject.Held = append(subject.Held, held)
		}
		return nil
	})
}

// Scan implements sinks.Lister. Of a row that a split keeps twice, it visits the one that readers see.
func (t *Table) Scan(ctx context.Context, spans []sinks.Span, visit func(sinks.Row) error) error {
	if spans[0].Of != nil {
		return t.scanPartitions(ctx, spans, visit)
	}
	var askedAt int64
	names := cql.Names(t.data.Pointers()[:len(t.parts)])
	scan := cql.Scan{Table: t.data.String(), PartitionKey: names, Columns: names + ", " + t.timed, AskedAt: &askedAt}
	return t.env.Session.Scan(ctx, scan, cql.WholeRing, func(_ int64, selected [][]byte) error {
		key := selected[:len(t.parts)]
		row := t.row(key, selected[len(key):], askedAt)
		if !spans[0].Covers(row.Millis) {
			return nil
		}
		if seen, err := t.locate(ctx, key, &row); err != nil || !seen {
			return err
		}
		return visit(row)
	})
}

// locate sets the Place of a row that was found in a partition. It returns false for a copy that readers do not use.
func (t *Table) locate(ctx context.Context, partitionKey [][]byte, row *sinks.Row) (bool, error) {
	if row.Place = string(partitionKey[0]); t.byEntity() {
		row.Place = string(t.shape.EntityKey(row))
	}
	if t.plans == nil {
		if bytes.Equal(partitionKey[len(partitionKey)-1], t.calendar.Value(inTime(row.Millis))) {
			return true, nil
		}
	} else {
		l, err := t.layout(ctx, row.Place)
		if err != nil {
			return false, err
		}
		if in, hash := t.planned(row.Place, partitionKey), t.hash(row); l.accountsFor(in, row.Millis, hash) {
			return in == l.piece(row.Millis, forReaders).holding(in.key, hash), nil
		}
	}
	place := []byte(strayMark)
	for _, value := range partitionKey {
		place = sinks.AppendValue(place, value)
	}
	row.Place = string(place)
	return true, nil
}

// scanPartitions finds the rows of some source partitions by way of the
// ledger. It goes a period at a time, and reads each key's hour once.
func (t *Table) scanPartitions(ctx context.Context, spans []sinks.Span, visit func(sinks.Row) error) error {
	covered := sinks.Covered(t.shape.Source, spans)
	byEntity := map[uint64][]sinks.Span{}
	for _, span := range spans {
		byEntity[span.Of.Entity] = append(byEntity[span.Of.Entity], span)
	}
	periods, err := t.ledger.Periods(ctx, slices.Collect(maps.Keys(byEntity)))
	if err != nil {
		return err
	}
	byPeriod := map[int32][]resync.Stretch{}
	for entity, list := range periods {
		for _, period := range list {
			if stretch := resync.InPeriod(entity, period); slices.ContainsFunc(byEntity[entity], func(span sinks.Span) bool {
				return resync.Slot(span.From) <= stretch.To && stretch.From <= resync.Slot(span.To)
			}) {
				byPeriod[period] = append(byPeriod[period], stretch)
			}
		}
	}
	type hour struct {
		key  string
		slot int32
	}
	var visiting sync.Mutex
	for _, stretches := range byPeriod {
		windows := map[hour]sinks.Span{}
		err := t.ledger.Read(ctx, stretches, func(entry resync.Entry) {
			for _, span := range byEntity[entry.Entity] {
				key, ours := strings.CutPrefix(entry.Place, t.sourceTag(span.Of))
				if span = overlap(span, slotSpan(entry.Slot)); ours && !stray(key) && span.From <= span.To {
					if known, has := windows[hour{key, entry.Slot}]; has {
						span.From, span.To = min(span.From, known.From), max(span.To, known.To)
					}
					windows[hour{key, entry.Slot}] = span
				}
			}
		})
		if err != nil {
			return err
		}
		err = cql.Each(ctx, slices.Collect(maps.Keys(windows)), func(ctx context.Context, at hour) error {
			return t.read(ctx, reading{key: at.key, timed: true, Read: sinks.Read{Window: windows[at], Visit: func(row sinks.Row) error {
				if !covered(&row) {
					return nil
				}
				visiting.Lock()
				defer visiting.Unlock()
				return visit(row)
			}}})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func slotSpan(slot int32) sinks.Span {
	return sinks.Span{From: int64(slot) * resync.SlotMillis, To: (int64(slot)+1)*resync.SlotMillis - 1}
}

func overlap(a, b sinks.Span) sinks.Span {
	return sinks.Span{From: max(a.From, b.From), To: min(a.To, b.To)}
}
