package bucketed

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// row is the inverse of bind, for what t.columns selects.
func (t *Table) row(in partition, selected [][]byte, askedAt int64) sinks.Row {
	var buffer [16][]byte
	values := append(buffer[:0], selected[:len(t.order)]...)
	for at, i := range t.order {
		values[i] = selected[at]
	}
	row := t.shape.Pack(values)
	row.Stamp, row.Expires = resync.Lifetime(selected[len(t.order):], askedAt)
	row.Place = t.place(in, &row)
	return row
}

// read visits the rows of one partition that meet a restriction on the clustering columns.
func (t *Table) read(ctx context.Context, in partition, restriction string, args [][]byte, visit func(sinks.Row) error) error {
	var askedAt int64
	query := cql.Query{
		Text:    fmt.Sprintf("SELECT %s FROM %s WHERE %s AND %s", t.columns, t.data, cql.Equal(t.data.Pointers()[:partitionColumns]), restriction),
		Args:    append([][]byte{cql.Text(in.key), cql.BigInt(in.bucket), cql.Int(in.shard)}, args...),
		AskedAt: &askedAt, PageSize: 1000,
	}
	return t.env.Session.Select(ctx, query, func(selected [][]byte) error { return visit(t.row(in, selected, askedAt)) })
}

// Holds implements sinks.Lister.
func (t *Table) Holds(ctx context.Context, subjects []*sinks.Subject) error {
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
	if err != nil {
		return err
	}

	var lookups []lookup
	for i, subject := range subjects {
		subject.Stamp = of[i].stamp
		first := len(lookups)
		for _, place := range slices.Concat(of[i].places, subject.Found) {
			if next := (lookup{subject, t.partition(place, resync.Slot(subject.Key.Millis))}); !slices.Contains(lookups[first:], next) {
				lookups = append(lookups, next)
			}
		}
	}
	var holding sync.Mutex
	partitions := cql.GroupBy(lookups, func(l lookup) partition { return l.in })
	return cql.Each(ctx, cql.Chunks(partitions, cql.MaxIn), func(ctx context.Context, lookups []lookup) error {
		return t.lookUp(ctx, lookups, &holding)
	})
}

type lookup struct {
	subject *sinks.Subject
	in      partition
}

// lookUp reads some subjects from one partition, in one query.
func (t *Table) lookUp(ctx context.Context, lookups []lookup, holding *sync.Mutex) error {
	first := &lookups[0].subject.Key
	byKey := make(map[string]*sinks.Subject, len(lookups))
	times := make([][]byte, len(lookups))
	oneEntity := true
	for i, l := range lookups {
		byKey[string(t.shape.Key(&l.subject.Key))], times[i] = l.subject, l.subject.Key.Value(t.shape.Time)
		oneEntity = oneEntity && bytes.Equal(t.shape.EntityKey(&l.subject.Key), t.shape.EntityKey(first))
	}
	restriction, args := schema.Quote(t.shape.TimeColumn().Name)+" IN ?", [][]byte{cql.List(times)}
	if oneEntity {
		restriction += " AND " + cql.Equal(t.shape.EntityColumns())
		args = append(args, t.shape.EntityValues(t.shape.EntityKey(first))...)
	}
	return t.read(ctx, lookups[0].in, restriction, args, func(held sinks.Row) error {
		if subject := byKey[string(t.shape.Key(&held))]; subject != nil {
			holding.Lock()
			defer holding.Unlock()
			subject.Held = append(subject.Held, held)
		}
		return nil
	})
}

// Read visits one key's rows in a bounded window, in the order of Compare.
func (t *Table) Read(ctx context.Context, key string, window sinks.Span, trace *sinks.Trace, visit func(sinks.Row) error) error {
	for slot := resync.Slot(window.From); slot <= resync.Slot(window.To); slot++ {
		in := t.partition(key, slot)
		trace.Partition(fmt.Sprint(in))
		if err := t.readWindow(ctx, in, window, visit); err != nil {
			return err
		}
	}
	return nil
}

// Compare orders rows by their keys, the event time first. No plan or split changes it.
func (t *Table) Compare(a, b *sinks.Row) int {
	for _, i := range t.order[:t.shape.KeyColumns] {
		if order := schema.Compare(t.shape.Columns[i].Type, a.Value(i), b.Value(i)); order != 0 {
			return order
		}
	}
	return 0
}

func (t *Table) readWindow(ctx context.Context, in partition, window sinks.Span, visit func(sinks.Row) error) error {
	restriction := fmt.Sprintf("%s >= %s AND %[1]s <= %[3]s", schema.Quote(t.shape.TimeColumn().Name), t.shape.TimeBound(false), t.shape.TimeBound(true))
	return t.read(ctx, in, restriction, [][]byte{t.shape.TimeValue(window.From), t.shape.TimeValue(window.To)}, visit)
}

// Scan implements sinks.Lister.
func (t *Table) Scan(ctx context.Context, spans []sinks.Span, visit func(sinks.Row) error) error {
	if spans[0].Of != nil {
		return t.scanPartitions(ctx, spans, visit)
	}
	var askedAt int64
	key := cql.Names(t.data.Pointers()[:partitionColumns])
	scan := cql.Scan{Table: t.data.String(), PartitionKey: key, Columns: key + ", " + t.columns, AskedAt: &askedAt}
	return t.env.Session.Scan(ctx, scan, cql.WholeRing, func(_ int64, selected [][]byte) error {
		in := partition{string(selected[0]), cql.Integer(selected[1]), int32(cql.Integer(selected[2]))}
		if row := t.row(in, selected[partitionColumns:], askedAt); spans[0].Covers(row.Millis) {
			return visit(row)
		}
		return nil
	})
}

// scanPartitions finds the rows of some source partitions by way of the
// ledger. It goes a period at a time, and reads each of our partitions once.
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
	var visiting sync.Mutex
	for _, stretches := range byPeriod {
		windows := map[partition]sinks.Span{}
		err := t.ledger.Read(ctx, stretches, func(entry resync.Entry) {
			for _, span := range byEntity[entry.Entity] {
				if place, ours := strings.CutPrefix(entry.Place, t.sourceTag(span.Of)); ours && resync.Slot(span.From) <= entry.Slot && entry.Slot <= resync.Slot(span.To) {
					in := t.partition(place, entry.Slot)
					if known, has := windows[in]; has {
						span.From, span.To = min(span.From, known.From), max(span.To, known.To)
					}
					windows[in] = span
				}
			}
		})
		if err != nil {
			return err
		}
		err = cql.Each(ctx, slices.Collect(maps.Keys(windows)), func(ctx context.Context, in partition) error {
			return t.readWindow(ctx, in, windows[in], func(row sinks.Row) error {
				if !covered(&row) {
					return nil
				}
				visiting.Lock()
				defer visiting.Unlock()
				return visit(row)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}
