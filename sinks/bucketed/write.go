package bucketed

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// sourceTag starts each place in the ledger, so that a delete of one source
// partition does not read the places of the entity's others.
func (t *Table) sourceTag(row *sinks.Row) string { return t.tagged(row, "") }

func (t *Table) tagged(row *sinks.Row, place string) string {
	var buffer [64]byte
	return string(append(binary.BigEndian.AppendUint32(buffer[:0], uint32(xxhash.Sum64(t.shape.StoredPartition(row)))), place...))
}

const tagBytes = 4

type write struct {
	row    *sinks.Row
	hash   uint64
	remove bool
	// to is set once the write is bound for a partition.
	to *target
}

// target is a partition with its writes.
type target struct {
	key    [][]byte
	writes []write
}

// Write implements sinks.Writer.
func (t *Table) Write(ctx context.Context, batch sinks.Batch) ([]sinks.Refusal, error) {
	entries := t.ledger.Entries()
	writes := make([]write, 0, len(batch.Puts)+len(batch.Removals))
	var samples []sample
	add := func(rows []*sinks.Row, remove bool) {
		for _, row := range rows {
			entry := resync.Entry{Entity: row.Entity, Slot: resync.Slot(row.Millis), Place: t.tagged(row, row.Place)}
			if !remove {
				entry.Expires = row.Expires
			}
			if batch.Resync {
				entry.Stamp = row.Stamp
			}
			entries.Add(entry)
			w := write{row: row, remove: remove}
			if t.plans != nil {
				if w.hash = t.hash(row); !remove {
					samples = t.sizes.draw(samples, row, w.hash, t.diskBytes(row))
				}
			}
			writes = append(writes, w)
		}
	}
	add(batch.Puts, false)
	add(batch.Removals, true)
	if err := entries.Record(ctx); err != nil {
		return nil, err
	}
	if err := t.writeByPlan(ctx, writes, batch.Resync); err != nil || len(samples) == 0 {
		return nil, err
	}
	return nil, t.sizes.record(ctx, samples)
}

// writeByPlan looks at the plan again after writing, and repeats what it has
// moved. So however long a write takes, it is in every place that counts.
func (t *Table) writeByPlan(ctx context.Context, writes []write, replaces bool) error {
	for len(writes) > 0 {
		layouts, err := t.layouts(ctx)
		if err != nil {
			return err
		}
		targets := targets{store: &t.store}
		var places []partition
		for _, w := range writes {
			key := t.keyAt(w.row)
			l, err := layouts.of(ctx, key)
			if err != nil {
				return err
			}
			if places = places[:0]; !stray(w.row.Place) {
				places = l.written(places, key, w.row.Millis, w.hash)
			} else if t.astray(l, w.row.Place, w.row) {
				places = append(places, partition{key: w.row.Place})
			}
			for _, in := range places {
				targets.add(in, w)
			}
		}
		if err := t.send(ctx, targets, func(b *cql.Batch, w write) { t.bind(b, w, replaces) }); err != nil {
			return err
		}
		moved, err := layouts.moved(ctx)
		if err != nil || moved == nil {
			return err
		}
		writes = slices.DeleteFunc(writes, func(w write) bool { return !moved(t.keyAt(w.row)) })
	}
	return nil
}

// targets gathers writes by partition.
type targets struct {
	store       *store
	byPartition map[partition]*target
}

func (t *targets) add(in partition, w write) {
	if w.to = t.byPartition[in]; w.to == nil {
		if t.byPartition == nil {
			t.byPartition = map[partition]*target{}
		}
		w.to = &target{key: t.store.partitionKey(in)}
		t.byPartition[in] = w.to
	}
	w.to.writes = append(w.to.writes, w)
}

func (t *Table) send(ctx context.Context, targets targets, bind func(*cql.Batch, write)) error {
	partitions := make([][]write, 0, len(targets.byPartition))
	for _, to := range targets.byPartition {
		partitions = append(partitions, to.writes)
	}
	if err := cql.Write(ctx, t.env.Session, partitions, bind); err != nil {
		return fmt.Errorf("write %s: %w", t.data, err)
	}
	return nil
}

func (t *Table) bind(b *cql.Batch, w write, replaces bool) {
	order := t.order
	if w.remove {
		b.Add(t.delete)
		b.BigInt(w.row.Stamp)
		order = order[:t.clustering]
	} else {
		b.Add(t.insert)
	}
	for _, value := range w.to.key {
		b.Value(value)
	}
	var buffer [16][]byte
	values := w.row.Values(buffer[:0], len(t.shape.Columns))
	for _, i := range order {
		if values[i] == nil && !replaces {
			b.Unset() // a first version has nothing to clear, so it needs no tombstone
		} else {
			b.Value(values[i])
		}
	}
	if !w.remove {
		b.BigInt(w.row.Stamp)
		b.TTL(w.row.Expires)
	}
}

// diskBytes estimates what a row takes in an SSTable, before compression.
func (s *store) diskBytes(row *sinks.Row) int64 {
	var buffer [16][]byte
	values := row.Values(buffer[:0], len(s.shape.Columns))
	size := sinks.RowOverhead(row.Expires != 0)
	for _, i := range s.order {
		size += sinks.ValueBytes(values[i])
	}
	return size
}
