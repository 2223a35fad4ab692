package bucketed

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// store is a table of rows by key and event time: a view's, or a source that is read as it is.
type store struct {
	env   *resync.Env
	shape *sinks.Shape
	data  cql.Table
	// parts says what each column of the partition key holds: a column of the entity, by its index in a row, or one of the parts below.
	parts []int
	// order has, for each further column, its index in a row. The first clustering of them are key columns, the time first.
	order      []int
	clustering int
	// At most one of calendar and plans is set.
	calendar *sinks.Calendar
	plans    *plans

	columns, timed, inPartition, inWindow string
}

const (
	textPart = -1 - iota
	bucketPart
	shardPart
)

func (s *store) prepare() {
	columns := s.data.Pointers()
	s.columns = cql.Names(columns[len(s.parts):])
	s.timed = s.columns + cql.Lifetimes(s.shape.Regular())
	s.inPartition = fmt.Sprintf(" FROM %s WHERE %s", s.data, cql.Equal(columns[:len(s.parts)]))
	s.inWindow = fmt.Sprintf(" AND %s >= %s AND %[1]s <= %[3]s", schema.Quote(s.shape.TimeColumn().Name), s.shape.TimeBound(false), s.shape.TimeBound(true))
}

// byEntity reports whether a key is an entity, as Source.EntityKey packs it, and not a text.
func (s *store) byEntity() bool { return s.parts[0] != textPart }

// partition is one partition of the table.
type partition struct {
	key    string
	bucket int64
	shard  int32
}

// A row that is not in a partition that its time calls for was put there by
// hand. Its Place, and its partition's key, is this mark and the whole partition key, packed.
const strayMark = "\xff"

func stray(place string) bool { return strings.HasPrefix(place, strayMark) }

// partitionKey returns the values of a partition's key.
func (s *store) partitionKey(in partition) [][]byte {
	if packed, isStray := strings.CutPrefix(in.key, strayMark); isStray {
		row := s.shape.Row([]byte(packed))
		return row.Values(nil, len(s.parts))
	}
	values := make([][]byte, len(s.parts))
	for i, part := range s.parts {
		switch {
		case part == textPart:
			values[i] = cql.Text(in.key)
		case part == shardPart:
			values[i] = cql.Int(in.shard)
		case part == bucketPart && s.calendar != nil:
			values[i] = s.calendar.Value(in.bucket)
		case part == bucketPart:
			values[i] = cql.BigInt(in.bucket)
		default:
			values[i] = s.shape.EntityValues([]byte(in.key))[slices.Index(s.shape.Entity, part)]
		}
	}
	return values
}

// row is the inverse of Table.bind, for what s.columns or s.timed selects.
func (s *store) row(partitionKey, selected [][]byte, askedAt int64) sinks.Row {
	var buffer [16][]byte
	values := append(buffer[:0], make([][]byte, len(s.shape.Columns))...)
	for at, part := range s.parts {
		if part >= 0 {
			values[part] = partitionKey[at]
		}
	}
	for at, i := range s.order {
		values[i] = selected[at]
	}
	row := s.shape.PackStored(values)
	row.Stamp, row.Expires = resync.Lifetime(selected[len(s.order):], askedAt)
	if row.Stamp == sinks.NoStamp && s.shape.Retention > 0 {
		row.Expires = (row.Millis + s.shape.Retention.Milliseconds()) / 1000 // a row of nulls shows no TTL
	}
	return row
}

// hash tells a key's rows apart. It is part of the stored format, since it picks a row's shard.
func (s *store) hash(row *sinks.Row) uint64 {
	var (
		values [8][]byte
		buffer [96]byte
	)
	key, packed := row.Values(values[:0], s.shape.KeyColumns), buffer[:0]
	for _, i := range s.order[:s.clustering] {
		packed = append(packed, key[i]...)
	}
	return xxhash.Sum64(packed) ^ row.Entity
}

// Compare orders rows by their keys, the event time first. No plan or split changes it.
func (s *store) Compare(a, b *sinks.Row) int {
	columns := s.data.Columns[len(s.parts):]
	for at, i := range s.order[:s.clustering] {
		if order := schema.Compare(columns[at].Type, a.Value(i), b.Value(i)); order != 0 {
			if columns[at].Descending != columns[0].Descending {
				return -order
			}
			return order
		}
	}
	return 0
}

// layout returns where a key's rows are now.
func (s *store) layout(ctx context.Context, key string) (layout, error) {
	if s.plans == nil {
		return layout{calendar: s.calendar}, nil
	}
	head, err := s.plans.current(ctx)
	if err != nil {
		return layout{}, err
	}
	return s.plans.layout(ctx, head, key)
}

// life is how long rows are kept, or zero for no limit that is known.
func (s *store) life() time.Duration {
	ttl := time.Duration(s.shape.Table.DefaultTTL) * time.Second
	return min(cmp.Or(s.shape.Retention, ttl), cmp.Or(ttl, s.shape.Retention))
}

// name spells a partition for people.
func (s *store) name(partitionKey [][]byte) string {
	return sinks.SpellKey(s.data.Pointers()[:len(partitionKey)], partitionKey)
}
