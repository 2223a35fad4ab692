package resync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// SourceReader reads a source's rows in a view's shape, with their timestamps and lives.
type SourceReader struct {
	env   *Env
	shape *sinks.Shape
	// timed is every column whose timestamp CQL can tell, those of the shape
	// first: a cell that the view does not copy still keeps its row alive.
	timed                                  []*schema.Column
	columns                                string
	atTimes, newest, newestDue, firstAhead string
}

// NewSourceReader returns a reader for a shape.
func NewSourceReader(env *Env, shape *sinks.Shape) *SourceReader {
	r := &SourceReader{env: env, shape: shape, timed: slices.Clone(shape.Regular())}
	for _, column := range shape.Table.Columns {
		if column.Role == schema.Regular && !column.Type.MultiCell() && shape.Index(column) < 0 {
			r.timed = append(r.timed, column)
		}
	}
	r.columns = cql.Names(shape.Columns) + cql.Lifetimes(r.timed)
	partition := fmt.Sprintf("SELECT %s FROM %s WHERE %s", r.columns, shape.Table.Quoted(), cql.Equal(shape.Table.PartitionKey))
	eventTime := schema.Quote(shape.TimeColumn().Name)
	r.atTimes = fmt.Sprintf("%s AND %s IN ?", partition, eventTime)
	r.newest = fmt.Sprintf("%s ORDER BY %s DESC LIMIT 1", partition, eventTime)
	r.newestDue = fmt.Sprintf("%s AND %s <= %s ORDER BY %[2]s DESC LIMIT 1", partition, eventTime, shape.TimeBound(true))
	r.firstAhead = fmt.Sprintf("%s AND %s > %s ORDER BY %[2]s ASC LIMIT 1", partition, eventTime, shape.TimeBound(true))
	return r
}

// Lifetime folds the pairs that cql.Lifetimes selects into a row's highest
// timestamp and last expiry. askedAt is when the query was sent.
func Lifetime(pairs [][]byte, askedAt int64) (stamp, expires int64) {
	stamp = sinks.NoStamp
	forGood := false
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i] == nil {
			continue
		}
		stamp = max(stamp, cql.Integer(pairs[i]))
		forGood = forGood || pairs[i+1] == nil
		expires = max(expires, askedAt+cql.Integer(pairs[i+1]))
	}
	if forGood {
		expires = 0
	}
	return stamp, expires
}

// reading returns nil for the stand-in row of a partition that has only static cells.
func (r *SourceReader) reading(values [][]byte, askedAt int64) *sinks.Reading {
	if values[r.shape.Time] == nil {
		return nil
	}
	pairs := values[len(r.shape.Columns):]
	reading := &sinks.Reading{Row: r.shape.Pack(values[:len(r.shape.Columns)]), Stamps: make([]int64, len(r.timed))}
	reading.Stamp, reading.Expires = Lifetime(pairs, askedAt)
	reading.Oldest = reading.Stamp
	for i := range r.timed {
		written, ttl := pairs[2*i], pairs[2*i+1]
		if written == nil {
			reading.Stamps[i] = sinks.NoStamp
			continue
		}
		reading.Stamps[i] = cql.Integer(written)
		reading.Oldest = min(reading.Oldest, reading.Stamps[i])
		if expires := askedAt + cql.Integer(ttl); ttl != nil && expires != reading.Expires && (reading.ChangesAt == 0 || expires < reading.ChangesAt) {
			reading.ChangesAt = expires
		}
	}
	return reading
}

func (r *SourceReader) inPartition(ctx context.Context, text string, of *sinks.Row, extra []byte, level cql.Consistency, visit func(*sinks.Reading)) error {
	args := of.Values(nil, r.shape.Time)
	if !sinks.Addressable(args) {
		return nil
	}
	if extra != nil {
		args = append(args, extra)
	}
	r.env.Stats.SourceReads.Add(1)
	var askedAt int64
	err := r.env.Session.Select(ctx, cql.Query{Text: text, Args: args, Consistency: level, AskedAt: &askedAt}, func(values [][]byte) error {
		if reading := r.reading(values, askedAt); reading != nil {
			visit(reading)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", r.shape.Table, err)
	}
	return nil
}

// Should sets each subject's Source to the row with its key. It is
// sinks.Lister.Should for a view that keeps every row.
func (r *SourceReader) Should(ctx context.Context, subjects []*sinks.Subject, level cql.Consistency) error {
	partitions := cql.GroupBy(subjects, func(s *sinks.Subject) string { return string(r.shape.Partition(&s.Key)) })
	return cql.Each(ctx, cql.Chunks(partitions, cql.MaxIn), func(ctx context.Context, subjects []*sinks.Subject) error {
		times := make([][]byte, 0, len(subjects))
		for _, subject := range subjects {
			if eventTime := subject.Key.Value(r.shape.Time); eventTime != nil {
				times = append(times, eventTime)
			}
		}
		found := make(map[string]*sinks.Reading, len(subjects))
		err := r.inPartition(ctx, r.atTimes, &subjects[0].Key, cql.List(times), level, func(reading *sinks.Reading) {
			found[string(r.shape.Key(&reading.Row))] = reading
		})
		if err != nil {
			return err
		}
		for _, subject := range subjects {
			subject.Source, subject.Cause = found[string(r.shape.Key(&subject.Key))], ""
		}
		return nil
	})
}

// Newest returns the newest row of a partition that is due, and the first that is not. Either may be nil.
func (r *SourceReader) Newest(ctx context.Context, of *sinks.Row, level cql.Consistency) (due *sinks.Reading, waiting *sinks.Row, err error) {
	cutoff := time.Now().UnixMilli() + sinks.MaxAheadMillis
	keep := func(reading *sinks.Reading) { due = reading }
	if err := r.inPartition(ctx, r.newest, of, nil, level, keep); err != nil || due == nil || due.Millis <= cutoff {
		return due, nil, err
	}
	due = nil
	bound := r.shape.TimeValue(cutoff)
	err = errors.Join(
		r.inPartition(ctx, r.newestDue, of, bound, level, keep),
		r.inPartition(ctx, r.firstAhead, of, bound, level, func(reading *sinks.Reading) { waiting = &reading.Row }))
	return due, waiting, err
}

// scan visits the rows in a token range, in token order. For a view of the
// newest rows, it visits only the newest of each partition.
func (r *SourceReader) scan(ctx context.Context, tokens cql.TokenRange, visit func(token int64, reading *sinks.Reading) error) error {
	var askedAt int64
	scan := cql.Scan{
		Table: r.shape.Table.Quoted(), PartitionKey: cql.Names(r.shape.Table.PartitionKey), Columns: r.columns,
		FirstRows: r.shape.Newest, AskedAt: &askedAt,
	}
	firstIsOldest := r.shape.Newest && !r.shape.TimeColumn().Descending
	return r.env.Session.Scan(ctx, scan, tokens, func(token int64, values [][]byte) error {
		reading := r.reading(values, askedAt)
		if reading == nil {
			return nil
		}
		if firstIsOldest {
			if err := r.inPartition(ctx, r.newest, &reading.Row, nil, cql.LocalQuorum, func(last *sinks.Reading) { reading = last }); err != nil {
				return err
			}
		}
		return visit(token, reading)
	})
}

// SourceIsEmpty reports whether the source has no rows at all.
func (e *Env) SourceIsEmpty(ctx context.Context) (bool, error) {
	table := e.Source.Table
	scan := cql.Scan{Table: table.Quoted(), PartitionKey: cql.Names(table.PartitionKey), Columns: cql.Names(table.PartitionKey), FirstRows: true}
	return NoRows(func(stop error) error {
		return e.Session.Scan(ctx, scan, cql.WholeRing, func(int64, [][]byte) error { return stop })
	})
}

// NoRows runs a scan whose visitor returns stop, and reports whether it visited nothing.
func NoRows(scan func(stop error) error) (bool, error) {
	stop := errors.New("a row was found")
	err := scan(stop)
	if errors.Is(err, stop) {
		return false, nil
	}
	return err == nil, err
}
