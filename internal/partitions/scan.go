package partitions

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// Options bound a scan.
type Options struct {
	// Top is the length of each list of keys.
	Top int
	// Rows is the most to read of one table, and Rate the most in a second. Zero is no limit.
	Rows, Rate int
	// Window is how far back a write counts as recent.
	Window time.Duration
}

// Bounds returns the event time at which a partition takes its last row, given its key and the
// time of one of its rows, and whether readers use it. Nil stands for partitions that never close.
type Bounds func(ctx context.Context, key [][]byte, millis int64) (closes int64, used bool, err error)

var errEnough = errors.New("the scan has read its rows")

// scanner folds rows into the partition that they belong to.
type scanner struct {
	*tally
	table *schema.Table
	// columns are those selected; the write times and TTLs of timed follow them.
	columns, timed []*schema.Column
	bounds         Bounds
	recentFrom     int64

	current *measure
	used    bool
}

// Scan reads a table in token order, which makes any first part of it a fair sample.
func Scan(ctx context.Context, session *cql.Session, table *schema.Table, bounds Bounds, options Options) (Table, error) {
	now := time.Now()
	s := &scanner{
		tally: newTally(now, options.Top, func(key [][]byte) string { return sinks.SpellKey(table.PartitionKey, key) }),
		table: table, bounds: bounds, recentFrom: now.Add(-options.Window).UnixMilli(),
	}
	for _, column := range table.Columns {
		if column.Role != schema.Static && column.Type.Kind != schema.Tuple {
			s.columns = append(s.columns, column)
		}
		if column.Role == schema.Regular && sinks.Copyable(column) == nil {
			s.timed = append(s.timed, column)
		}
	}
	var askedAt int64
	scan := cql.Scan{Table: table.Quoted(), PartitionKey: cql.Names(table.PartitionKey), Columns: cql.Names(s.columns) + cql.Lifetimes(s.timed), AskedAt: &askedAt}
	limit, read := resync.RowsPerSecond(options.Rate), 0
	s.Scanned = 1
	err := session.Scan(ctx, scan, cql.WholeRing, func(token int64, row [][]byte) error {
		if read == options.Rows && read > 0 {
			s.current.cut = s.continues(row)
			s.Scanned = (float64(token) - math.MinInt64) / (1 << 64)
			return errEnough
		}
		if read++; limit != nil && read%limit.Burst() == 0 {
			if err := limit.WaitN(ctx, limit.Burst()); err != nil {
				return err
			}
		}
		return s.row(ctx, row, askedAt)
	})
	if err != nil && !errors.Is(err, errEnough) {
		return Table{}, fmt.Errorf("scan %s: %w", table, err)
	}
	s.endPartition()
	s.Node = nodeFigures(ctx, session, table)
	return s.result(), nil
}

func (s *scanner) continues(row [][]byte) bool {
	return s.current != nil && slices.EqualFunc(s.current.key, row[:len(s.table.PartitionKey)], slices.Equal)
}

func (s *scanner) row(ctx context.Context, row [][]byte, askedAt int64) (err error) {
	keys := len(s.table.PartitionKey)
	var millis int64
	timed := len(s.table.Clustering) > 0
	if timed {
		millis, timed = schema.Millis(s.table.Clustering[0].Type, row[keys])
	}
	if !s.continues(row) {
		s.endPartition()
		s.current, s.used = &measure{key: slices.Clone(row[:keys]), events: sinks.Span{From: math.MaxInt64, To: math.MinInt64}, closes: math.MaxInt64, life: 1}, true
		if s.bounds != nil && timed {
			s.current.closes, s.used, err = s.bounds(ctx, s.current.key, millis)
		}
	}
	m := s.current
	stamp, expires := resync.Lifetime(row[len(s.columns):], askedAt)
	m.rows, m.bytes = m.rows+1, m.bytes+sinks.RowOverhead(expires != 0)
	for _, value := range row[keys:len(s.columns)] {
		m.bytes += sinks.ValueBytes(value)
	}
	if timed {
		m.events = sinks.Span{From: min(m.events.From, millis), To: max(m.events.To, millis)}
	}
	switch {
	case stamp == sinks.NoStamp: // a row of nulls shows neither its write time nor its life
		stamp = millis * 1000
	case expires == 0:
		m.life = 0
	case m.life > 0:
		m.life = max(m.life, expires*1000-stamp/1000)
	}
	if len(s.timed) == 0 {
		m.life = int64(s.table.DefaultTTL) * 1000
	}
	if stamp/1000 >= s.recentFrom {
		m.recent++
	}
	return err
}

func (s *scanner) endPartition() {
	switch {
	case s.current == nil:
	case s.used:
		s.add(s.current)
	default:
		s.Unused++
	}
}

// nodeFigures are a bonus: a role may lack the grant for them.
func nodeFigures(ctx context.Context, session *cql.Session, table *schema.Table) *NodeFigures {
	var figures NodeFigures
	for from, into := range map[string]*int64{
		"CAST(mebibytes AS bigint) FROM system_views.max_partition_size": &figures.LargestMiB,
		"CAST(max AS bigint) FROM system_views.tombstones_per_read":      &figures.MostTombstones,
	} {
		query := cql.Query{
			Text: "SELECT " + from + " WHERE keyspace_name = ? AND table_name = ?",
			Args: [][]byte{cql.Text(table.Keyspace), cql.Text(table.Name)}, Consistency: cql.LocalOne,
		}
		err := session.Select(ctx, query, func(row [][]byte) error {
			*into = cql.Integer(row[0])
			return nil
		})
		if err != nil {
			return nil
		}
	}
	return &figures
}
