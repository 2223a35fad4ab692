package cql

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"golang.org/x/sync/errgroup"
)

const (
	inFlight  = 32
	batchRows = 100
	// The driver takes over a kilobyte for each statement in flight, so large batches go fewer at a time.
	rowsInFlight = 1000
	// A batch is one mutation, which may take half a segment; segments can be as small as 1 MiB.
	batchBytes = 256 << 10
)

// Batch collects statements for one partition. Call Add, then bind each marker in order.
type Batch struct {
	entries []gocql.BatchEntry
	starts  []int // where each entry's arguments begin
	values  []value
	args    []any
	numbers []byte
	bytes   int
	now     int64
}

var batches = sync.Pool{New: func() any { return new(Batch) }}

// unset marks a value as left alone, by its address.
var unset = make(value, 1)

// Add starts a statement.
func (b *Batch) Add(statement string) {
	b.entries = append(b.entries, gocql.BatchEntry{Stmt: statement})
	b.starts = append(b.starts, len(b.values))
}

// Value binds serialized bytes; nil writes a tombstone.
func (b *Batch) Value(serialized []byte) {
	b.values = append(b.values, serialized)
	b.bytes += len(serialized)
}

// Unset leaves the column alone.
func (b *Batch) Unset() { b.values = append(b.values, unset) }

// Text binds a text.
func (b *Batch) Text(s string) { b.bindTail(append(b.numbers, s...)) }

// Int binds an int.
func (b *Batch) Int(n int32) { b.bindTail(binary.BigEndian.AppendUint32(b.numbers, uint32(n))) }

// BigInt binds a bigint or a timestamp.
func (b *Batch) BigInt(n int64) { b.bindTail(binary.BigEndian.AppendUint64(b.numbers, uint64(n))) }

// TTL binds the seconds left until a Unix time; zero means never. It is worked
// out anew for each attempt, so a retry does not extend a life.
func (b *Batch) TTL(expires int64) {
	if expires != 0 {
		expires = max(expires-b.now, 1)
	}
	b.Int(int32(expires))
}

func (b *Batch) bindTail(grown []byte) {
	b.Value(grown[len(b.numbers):])
	b.numbers = grown
}

func (b *Batch) reset() {
	clear(b.values) // a pooled batch must not pin the caller's rows
	*b = Batch{
		entries: b.entries[:0], starts: b.starts[:0], values: b.values[:0], args: b.args[:0],
		numbers: slices.Grow(b.numbers[:0], 1), now: time.Now().Unix(),
	}
}

func (b *Batch) send(ctx context.Context, driver *gocql.Session) error {
	for i := range b.values {
		if v := b.values[i]; len(v) == 1 && &v[0] == &unset[0] {
			b.args = append(b.args, gocql.UnsetValue)
		} else {
			b.args = append(b.args, &b.values[i])
		}
	}
	b.starts = append(b.starts, len(b.args))
	for i := range b.entries {
		b.entries[i].Args = b.args[b.starts[i]:b.starts[i+1]]
	}
	if len(b.entries) == 1 {
		return driver.Query(b.entries[0].Stmt, b.args...).ExecContext(ctx)
	}
	batch := driver.Batch(gocql.UnloggedBatch)
	batch.Entries = b.entries
	return batch.ExecContext(ctx)
}

// Write sends each partition's items as unlogged single-partition batches,
// many at a time. bind adds an item's statement; it may be called again for a
// retry, and concurrently for different items.
func Write[T any](ctx context.Context, s *Session, partitions [][]T, bind func(*Batch, T)) error {
	chunks, rows := Chunks(partitions, batchRows), 1
	for _, chunk := range chunks {
		rows += len(chunk)
	}
	return each(ctx, chunks, min(inFlight, rowsInFlight*len(chunks)/rows), func(ctx context.Context, items []T) error {
		b := batches.Get().(*Batch)
		defer func() {
			b.reset()
			batches.Put(b)
		}()
		for len(items) > 0 {
			bound := 0
			err := s.retry(ctx, func() error {
				b.reset()
				for bound = 0; bound < len(items) && b.bytes < batchBytes; bound++ {
					bind(b, items[bound])
				}
				return b.send(ctx, s.driver)
			})
			if err != nil {
				return err
			}
			items = items[bound:]
		}
		return nil
	})
}

// Each runs do for every item, with as many in flight as keep a node busy, and
// stops at the first error.
func Each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	return each(ctx, items, inFlight, do)
}

func each[T any](ctx context.Context, items []T, atOnce int, do func(context.Context, T) error) error {
	if len(items) == 1 {
		return do(ctx, items[0])
	}
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(atOnce, len(items)) {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				if err := do(ctx, items[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// GroupBy gathers items that share a key, keeping their order.
func GroupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	index := make(map[K]int)
	var groups [][]T
	for _, item := range items {
		k := key(item)
		i, seen := index[k]
		if !seen {
			i = len(groups)
			index[k] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

// Chunks cuts each group into runs of at most size items.
func Chunks[T any](groups [][]T, size int) [][]T {
	chunks := make([][]T, 0, len(groups))
	for _, group := range groups {
		chunks = slices.AppendSeq(chunks, slices.Chunk(group, size))
	}
	return chunks
}
