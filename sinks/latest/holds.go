package latest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// row is the inverse of bind, for what v.columns selects.
func (v *View) row(selected [][]byte, askedAt int64) sinks.Row {
	var buffer [16][]byte
	values := append(buffer[:0], make([][]byte, len(v.shape.Columns))...)
	if v.groupAt >= 0 {
		values[v.groupAt] = selected[0]
	}
	for at, i := range v.order {
		values[i] = selected[1+at]
	}
	row := v.shape.Pack(values)
	row.Stamp, row.Expires = resync.Lifetime(selected[1+len(v.order):], askedAt)
	row.Place = string(selected[0])
	return row
}

func (v *View) subjects(entities []string) []*sinks.Subject {
	subjects := make([]*sinks.Subject, len(entities))
	for i, entity := range entities {
		subjects[i] = &sinks.Subject{Key: v.shape.EntityRow([]byte(entity))}
	}
	return subjects
}

// Holds implements sinks.Lister.
func (v *View) Holds(ctx context.Context, subjects []*sinks.Subject) error {
	// The ledger's groups are added to those found, so on copies: the caller's Found has a meaning of its own.
	copies := make([]*sinks.Subject, len(subjects))
	for i, subject := range subjects {
		copies[i] = &sinks.Subject{Key: subject.Key, Found: slices.Clone(subject.Found)}
	}
	if err := v.listGroups(ctx, copies); err != nil {
		return err
	}
	if err := v.lookUp(ctx, copies); err != nil {
		return err
	}
	for i, subject := range subjects {
		subject.Held, subject.Stamp = copies[i].Held, copies[i].Stamp
	}
	return nil
}

// listGroups adds to each subject's Found the groups that it has ever been in, and sets its Stamp.
func (v *View) listGroups(ctx context.Context, subjects []*sinks.Subject) error {
	byEntity := make(map[uint64][]*sinks.Subject, len(subjects))
	stretches := make([]resync.Stretch, len(subjects))
	for i, subject := range subjects {
		byEntity[subject.Key.Entity] = append(byEntity[subject.Key.Entity], subject)
		stretches[i] = resync.At(subject.Key.Entity, resync.Timeless)
	}
	return v.ledger.Read(ctx, stretches, func(entry resync.Entry) {
		for _, subject := range byEntity[entry.Entity] {
			subject.Stamp = max(subject.Stamp, entry.Stamp)
			if !slices.Contains(subject.Found, entry.Place) {
				subject.Found = append(subject.Found, entry.Place)
			}
		}
	})
}

// lookUp reads each subject from the groups in its Found.
func (v *View) lookUp(ctx context.Context, subjects []*sinks.Subject) error {
	type lookup struct {
		subject *sinks.Subject
		group   string
	}
	lookups := make([]lookup, 0, len(subjects))
	for _, subject := range subjects {
		for _, group := range subject.Found {
			lookups = append(lookups, lookup{subject, group})
		}
	}
	text := fmt.Sprintf("SELECT %s FROM %s WHERE %s", v.columns, v.table, cql.Equal(v.table.Pointers()[:1]))
	if v.clustering > 0 {
		text += fmt.Sprintf(" AND %s IN ?", schema.Quote(v.table.Columns[1].Name))
	}
	var holding sync.Mutex
	groups := cql.GroupBy(lookups, func(l lookup) string { return l.group })
	return cql.Each(ctx, cql.Chunks(groups, cql.MaxIn), func(ctx context.Context, lookups []lookup) error {
		byEntity := make(map[string]*sinks.Subject, len(lookups))
		var leading [][]byte
		for _, l := range lookups {
			byEntity[string(v.shape.EntityKey(&l.subject.Key))] = l.subject
			leading = append(leading, l.subject.Key.Value(v.order[0]))
		}
		var askedAt int64
		query := cql.Query{Text: text, Args: [][]byte{cql.Text(lookups[0].group)}, AskedAt: &askedAt}
		if v.clustering > 0 {
			query.Args = append(query.Args, cql.List(leading))
		}
		return v.env.Session.Select(ctx, query, func(selected [][]byte) error {
			held := v.row(selected, askedAt)
			if subject := byEntity[string(v.shape.EntityKey(&held))]; subject != nil {
				holding.Lock()
				defer holding.Unlock()
				subject.Held = append(subject.Held, held)
			}
			return nil
		})
	})
}

// Scan implements sinks.Lister.
func (v *View) Scan(ctx context.Context, spans []sinks.Span, visit func(sinks.Row) error) error {
	var askedAt int64
	scan := cql.Scan{Table: v.table.String(), PartitionKey: cql.Names(v.table.Pointers()[:1]), Columns: v.columns, AskedAt: &askedAt}
	return v.env.Session.Scan(ctx, scan, cql.WholeRing, func(_ int64, selected [][]byte) error {
		if row := v.row(selected, askedAt); spans[0].Covers(row.Millis) {
			return visit(row)
		}
		return nil
	})
}
