package latest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

type write struct {
	row    *sinks.Row
	remove bool
}

// written is a fast write that has yet to be read back.
type written struct {
	// group is empty if the registry gave none, and so nothing was written.
	group  string
	millis int64
	digest uint64
	// moved is set if the entity may be listed in another group too.
	moved bool
}

// Write implements sinks.Writer. The ledger gets every row's source partition,
// which is how a delete falls back; the table gets each entity's newest row.
func (v *View) Write(ctx context.Context, batch sinks.Batch) ([]sinks.Refusal, error) {
	entries := v.ledger.Entries()
	listPartition := func(row *sinks.Row) {
		entries.Add(resync.Entry{Entity: row.Entity, Slot: resync.Slot(row.Millis), Place: string(v.shape.Partition(row)), Expires: row.Expires})
	}
	for _, row := range batch.Seen {
		listPartition(row)
	}
	writes := make([]write, 0, len(batch.Puts)+len(batch.Removals))
	for _, rows := range cql.GroupBy(batch.Puts, func(row *sinks.Row) string { return string(v.shape.EntityKey(row)) }) {
		newest := write{row: rows[0]}
		for _, row := range rows {
			listPartition(row)
			if row.Millis >= newest.row.Millis {
				newest.row = row
			}
		}
		writes = append(writes, newest)
	}
	var refusals []sinks.Refusal
	if !batch.Resync {
		var err error
		if refusals, err = v.locateInRegistry(ctx, writes); err != nil {
			return nil, err
		}
		v.awaitConfirmation(writes)
		writes = slices.DeleteFunc(writes, func(w write) bool { return w.row.Place == "" })
	}
	for _, row := range batch.Removals {
		writes = append(writes, write{row: row, remove: true})
	}
	for _, w := range writes {
		entry := resync.Entry{Entity: w.row.Entity, Slot: resync.Timeless, Place: w.row.Place}
		if !w.remove {
			entry.Expires = w.row.Expires
		}
		if batch.Resync {
			entry.Stamp = w.row.Stamp
		}
		entries.Add(entry)
	}
	if err := entries.Record(ctx); err != nil {
		return nil, err
	}
	groups := cql.GroupBy(writes, func(w write) string { return w.row.Place })
	if err := cql.Write(ctx, v.env.Session, groups, func(b *cql.Batch, w write) { v.bind(b, w, batch.Resync) }); err != nil {
		return nil, fmt.Errorf("write %s: %w", v.table, err)
	}
	return refusals, nil
}

// locateInRegistry is the part of Locate that may need a read.
func (v *View) locateInRegistry(ctx context.Context, writes []write) (refusals []sinks.Refusal, err error) {
	if v.registry == nil {
		return nil, nil
	}
	rows := make([]*sinks.Row, len(writes))
	for i, w := range writes {
		rows[i] = w.row
	}
	if err := v.registry.Load(ctx, rows); err != nil {
		return nil, err
	}
	for _, row := range rows {
		var cause sinks.Cause
		if row.Place, cause = v.registered(v.shape.EntityKey(row)); cause != "" {
			refusals = append(refusals, sinks.Refusal{Row: row, Cause: cause})
		}
	}
	return refusals, nil
}

func (v *View) bind(b *cql.Batch, w write, stamped bool) {
	order := v.order
	if w.remove {
		b.Add(v.delete)
		b.BigInt(w.row.Stamp)
		order = order[:v.clustering]
	} else {
		b.Add(v.insert)
	}
	b.Text(w.row.Place)
	var buffer [16][]byte
	values := w.row.Values(buffer[:0], len(v.shape.Columns))
	for _, i := range order {
		b.Value(values[i])
	}
	if w.remove {
		return
	}
	if stamped {
		b.BigInt(w.row.Stamp)
	} else {
		b.BigInt(v.stampAt(w.row.Millis, w.row))
	}
	b.TTL(w.row.Expires)
}

func (v *View) awaitConfirmation(writes []write) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, w := range writes {
		entity := v.shape.EntityKey(w.row)
		before, has := v.unconfirmed[string(entity)]
		// Moves within a registry are found by watching it. Otherwise any daemon may have moved the entity.
		moved := v.registry == nil || before.moved || has && before.group != w.row.Place
		later := written{w.row.Place, w.row.Millis, v.Digest(w.row), moved}
		if has && before.millis > later.millis { // a row that waited for a receipt
			later = written{before.group, before.millis, before.digest, moved}
		}
		v.unconfirmed[string(entity)] = later
	}
}

// Confirm implements sinks.Writer. A fast write can lose against a resync's
// higher stamp, and can leave the entity listed in its old group too.
func (v *View) Confirm(ctx context.Context) ([]sinks.Row, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	var suspects []sinks.Row
	const step = 10_000 // bounds the memory that reading back takes
	entities := slices.SortedFunc(maps.Keys(v.unconfirmed), func(a, b string) int {
		return strings.Compare(v.unconfirmed[a].group, v.unconfirmed[b].group)
	})
	for entities := range slices.Chunk(entities, step) {
		subjects := v.subjects(entities)
		var moved []*sinks.Subject
		for i, subject := range subjects {
			w := v.unconfirmed[entities[i]]
			if w.group != "" {
				subject.Found = []string{w.group}
			}
			if w.moved {
				moved = append(moved, subject)
			}
		}
		if err := v.listGroups(ctx, moved); err != nil {
			return nil, err
		}
		if err := v.lookUp(ctx, subjects); err != nil {
			return nil, err
		}
		for i, subject := range subjects {
			if !v.took(entities[i], subject.Held) {
				suspects = append(suspects, subject.Key)
			}
		}
	}
	v.unconfirmed = map[string]written{}
	return suspects, nil
}

func (v *View) took(entity string, held []sinks.Row) bool {
	w := v.unconfirmed[entity]
	if v.registry != nil {
		if group, _ := v.registered([]byte(entity)); group != w.group {
			return false
		}
	}
	return w.group == "" && len(held) == 0 || len(held) == 1 && held[0].Place == w.group &&
		(held[0].Millis > w.millis || held[0].Millis == w.millis && v.Digest(&held[0]) == w.digest)
}
