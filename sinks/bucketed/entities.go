package bucketed

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// Entities is the sinks.EntityReader of a table that is keyed by entity.
type Entities struct {
	store *store
	// ledger returns one that lists each of the table's partitions, or nil.
	ledger func(context.Context) (*resync.Ledger, error)
	// unlisted is how far back the buckets are read whether listed or not.
	unlisted time.Duration
	// large is set once the table was found to have too many partitions to list.
	large atomic.Bool
}

// Entities returns the reader of a table that is keyed by entity.
func (t *Table) Entities() *Entities {
	return &Entities{store: &t.store, unlisted: 10 * time.Minute, ledger: func(context.Context) (*resync.Ledger, error) { return t.ledger, nil }}
}

// SourceEntities reads a table that the application writes, and whose partition key is the
// entity and at most a declared bucket. ledger may return that of one of its views, or nil.
func SourceEntities(env *resync.Env, shape *sinks.Shape, ledger func(context.Context) (*resync.Ledger, error)) (*Entities, error) {
	s := &store{env: env, shape: shape, data: cql.Table{Keyspace: shape.Table.Keyspace, Name: shape.Table.Name}, calendar: shape.Calendar}
	for i, column := range shape.Table.PartitionKey {
		switch {
		case slices.Contains(shape.Entity, i):
			s.addPart(i, *column)
		case shape.Derives(i):
			s.addPart(bucketPart, *column)
		default:
			return nil, fmt.Errorf("%s is also partitioned by %s: describe that as the source's `bucket: {column: %[2]s, unit: hour, day or month}`, or add a history view",
				shape.Table, column.Name)
		}
	}
	s.addColumns()
	s.prepare()
	// A view's ledger lags behind the source.
	return &Entities{store: s, ledger: ledger, unlisted: 48 * time.Hour}, nil
}

// Unlisted returns a reader that does not rely on the ledger, for a table that others write to as well.
func (e *Entities) Unlisted() *Entities {
	return &Entities{store: e.store, unlisted: e.unlisted, ledger: func(context.Context) (*resync.Ledger, error) { return nil, nil }}
}

// Shape implements sinks.EntityReader.
func (e *Entities) Shape() *sinks.Shape { return e.store.shape }

// Recent implements sinks.EntityReader.
func (e *Entities) Recent(ctx context.Context, entity []byte, read sinks.Read) error {
	return e.read(ctx, reading{Read: read, key: string(entity), descending: true})
}

// Range implements sinks.EntityReader.
func (e *Entities) Range(ctx context.Context, entity []byte, read sinks.Read) error {
	return e.read(ctx, reading{Read: read, key: string(entity)})
}

func (e *Entities) read(ctx context.Context, r reading) error {
	if !sinks.Addressable(e.store.shape.EntityValues([]byte(r.key))) {
		return nil
	}
	now := time.Now()
	due := now.UnixMilli() + sinks.MaxAheadMillis
	if r.Window = e.store.retained(r.Window); r.Window.To == sinks.Always.To {
		r.Window.To = due // as in every view, a row from a clock far ahead is not there yet
	}
	l, err := e.store.layout(ctx, r.key)
	if err != nil {
		return err
	}
	if !few(&l, r.Window) {
		r.finder = &finder{entities: e, unlisted: sinks.Span{From: now.Add(-e.unlisted).UnixMilli(), To: due}}
	}
	return e.store.read(ctx, r)
}

// few reports whether a window's pieces are quicker to read than to look up.
func few(l *layout, window sinks.Span) bool {
	from := window.From
	for range maxAhead {
		if from = l.piece(from, forReaders).to + 1; from > inTime(window.To) {
			return true
		}
	}
	return false
}
