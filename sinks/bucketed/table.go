// Package bucketed keeps all of a source's rows in a Cassandra table whose
// partitions are bounded: each is one key, one slice of event time and one shard.
package bucketed

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// Table is most of a sinks.View. The view that embeds it locates each row: a
// row's Place is the key of its partition.
type Table struct {
	resync.Mirror
	env    *resync.Env
	shape  *sinks.Shape
	ledger *resync.Ledger
	data   cql.Table
	// order has, for each column after the partition key, its index in a row:
	// the time, the entity, the rest of the source's key, then the regular ones.
	order                   []int
	insert, delete, columns string
}

// partitionColumns counts the key, the bucket and the shard.
const partitionColumns = 3

// New describes a table whose key column, of type text, has the given name.
func New(env *resync.Env, shape *sinks.Shape, keyColumn string) (*Table, error) {
	data, err := env.Table("")
	if err != nil {
		return nil, err
	}
	t := &Table{Mirror: resync.NewMirror(env, shape), env: env, shape: shape, order: append([]int{shape.Time}, shape.Entity...)}
	for i := range shape.Columns {
		if !slices.Contains(t.order, i) {
			t.order = append(t.order, i)
		}
	}
	data.Columns = []schema.Column{
		cql.Column(keyColumn, "text", schema.PartitionKey),
		cql.Column("gt_bucket", "timestamp", schema.PartitionKey),
		cql.Column("gt_shard", "int", schema.PartitionKey),
	}
	for _, i := range t.order {
		column := schema.Column{Name: shape.Columns[i].Name, Type: shape.Columns[i].Type, Role: schema.Regular}
		if i < shape.KeyColumns {
			column.Role = schema.Clustering
		}
		data.Columns = append(data.Columns, column)
	}
	t.data, t.insert, t.delete = data, data.Insert(), data.Delete()
	t.columns = cql.Names(data.Pointers()[partitionColumns:]) + cql.Lifetimes(shape.Regular())
	t.ledger, err = resync.NewLedger(env)
	return t, err
}

// Tables returns the tables for init to create.
func (t *Table) Tables() []cql.Table { return []cql.Table{t.data, t.ledger.Table} }

// Definition implements sinks.Setup.
func (t *Table) Definition() sinks.Definition {
	definition := t.env.Definition(t.shape.Regular())
	definition.Fixed["key"] = cql.Names(t.data.Pointers()[:partitionColumns+t.shape.KeyColumns])
	return definition
}

// Identity implements sinks.Setup.
func (t *Table) Identity(context.Context) (string, error) { return t.env.TableIdentity(t.data) }

// Upkeep implements sinks.Writer.
func (t *Table) Upkeep(context.Context, func([]sinks.Row) error) error { return nil }

// partition is one partition of the table.
type partition struct {
	key    string
	bucket int64
	shard  int32
}

// A row that is not in the partition that its time calls for was put there by
// hand. Its Place spells out the whole partition, behind this mark.
const strayMark = "\x00"

func (t *Table) partition(place string, slot int32) partition {
	if len(place) < 13 || place[:1] != strayMark {
		return partition{key: place, bucket: int64(slot) * resync.SlotMillis}
	}
	return partition{place[13:], cql.Integer([]byte(place[1:9])), int32(cql.Integer([]byte(place[9:13])))}
}

func (t *Table) place(in partition, row *sinks.Row) string {
	if in == t.partition(in.key, resync.Slot(row.Millis)) {
		return in.key
	}
	return strayMark + string(cql.BigInt(in.bucket)) + string(cql.Int(in.shard)) + in.key
}

// sourceTag starts each place in the ledger, so that a delete of one source
// partition does not read the places of the entity's others.
func (t *Table) sourceTag(row *sinks.Row) string {
	var tag [tagBytes]byte
	binary.BigEndian.PutUint32(tag[:], uint32(xxhash.Sum64(t.shape.Partition(row))))
	return string(tag[:])
}

const tagBytes = 4

type write struct {
	row    *sinks.Row
	remove bool
}

// Write implements sinks.Writer.
func (t *Table) Write(ctx context.Context, batch sinks.Batch) ([]sinks.Refusal, error) {
	entries := t.ledger.Entries()
	writes := make([]write, 0, len(batch.Puts)+len(batch.Removals))
	add := func(rows []*sinks.Row, remove bool) {
		for _, row := range rows {
			entry := resync.Entry{Entity: row.Entity, Slot: resync.Slot(row.Millis), Place: t.sourceTag(row) + row.Place}
			if !remove {
				entry.Expires = row.Expires
			}
			if batch.Resync {
				entry.Stamp = row.Stamp
			}
			entries.Add(entry)
			writes = append(writes, write{row, remove})
		}
	}
	add(batch.Puts, false)
	add(batch.Removals, true)
	if err := entries.Record(ctx); err != nil {
		return nil, err
	}
	partitionOf := func(w write) partition { return t.partition(w.row.Place, resync.Slot(w.row.Millis)) }
	err := cql.Write(ctx, t.env.Session, cql.GroupBy(writes, partitionOf), func(b *cql.Batch, w write) {
		t.bind(b, partitionOf(w), w, batch.Resync)
	})
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", t.data, err)
	}
	return nil, nil
}

func (t *Table) bind(b *cql.Batch, in partition, w write, replaces bool) {
	order := t.order
	if w.remove {
		b.Add(t.delete)
		b.BigInt(w.row.Stamp)
		order = order[:t.shape.KeyColumns]
	} else {
		b.Add(t.insert)
	}
	b.Text(in.key)
	b.BigInt(in.bucket)
	b.Int(in.shard)
	var buffer [16][]byte
	values := w.row.Values(buffer[:0], len(t.order))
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
