package bucketed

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

const (
	pageRows = 5000
	// timedPageRows keeps the daemon's own reads small.
	timedPageRows = 1000
	// A read asks for firstAhead partitions at once, and for more while they hold little.
	firstAhead, maxAhead = 2, 32
)

var (
	errMoved  = errors.New("the plan changed during the read")
	errEnough = errors.New("no more rows are needed")
)

// ended takes errEnough for the end of a read.
func ended(err error) error {
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// reading is a read of one key.
type reading struct {
	sinks.Read
	key        string
	descending bool
	// timed asks for each row's Stamp and Expires.
	timed bool
	level cql.Consistency
	// counts is nil for the rules that readers use.
	counts choice
	// finder is nil if every partition in the window is to be read.
	finder *finder
}

// Read visits one key's rows in a bounded window, in the order of Compare.
func (t *Table) Read(ctx context.Context, key string, window sinks.Span, trace *sinks.Trace, visit func(sinks.Row) error) error {
	return t.read(ctx, reading{key: key, Read: sinks.Read{Window: t.retained(window), Trace: trace, Visit: visit}})
}

// retained keeps a read away from rows that have expired, which Cassandra counts as tombstones.
func (s *store) retained(window sinks.Span) sinks.Span {
	if s.shape.Retention > 0 {
		window.From = max(window.From, time.Now().Add(-s.shape.Retention).UnixMilli())
	}
	return window
}

// read goes on from its last row whenever the key's layout changes under it.
func (s *store) read(ctx context.Context, r reading) error {
	if r.counts == nil {
		r.counts = forReaders
	}
	r.Window = sinks.Span{From: inTime(r.Window.From), To: inTime(r.Window.To)}
	var last sinks.Row
	visit, visited := r.Visit, 0
	r.Visit = func(row sinks.Row) error {
		last = row
		if err := visit(row); err != nil {
			return err
		}
		if visited++; visited == r.Limit {
			return errEnough
		}
		return nil
	}
	for {
		if visited > 0 {
			r.After = new(last)
		}
		if r.After != nil {
			r.resumeAt(r.After.Millis)
		}
		l, err := s.layout(ctx, r.key)
		if err == nil {
			err = s.walk(ctx, r, &l)
		}
		if r.Limit > 0 && visited == r.Limit && errors.Is(err, errEnough) {
			return nil
		}
		if !errors.Is(err, errMoved) {
			return err
		}
	}
}

// resumeAt takes out of the window what comes before an event time.
func (r *reading) resumeAt(millis int64) {
	if r.descending {
		r.Window.To = min(r.Window.To, millis)
	} else {
		r.Window.From = max(r.Window.From, millis)
	}
}

// pass takes a span out of the window, with all that comes before it.
func (r *reading) pass(span sinks.Span) {
	if r.descending {
		r.resumeAt(span.From - 1)
	} else {
		r.resumeAt(span.To + 1)
	}
}

// edge is the first event time in the window.
func (r *reading) edge() int64 {
	if r.descending {
		return r.Window.To
	}
	return r.Window.From
}

// walk reads the window's pieces in rounds.
func (s *store) walk(ctx context.Context, r reading, l *layout) error {
	for ahead := firstAhead; ; {
		pieces, err := r.take(ctx, l, ahead)
		if err != nil || len(pieces) == 0 {
			return err
		}
		rows := 0
		visit := func(row sinks.Row) error {
			rows++
			return r.Visit(row)
		}
		if len(pieces) == 1 {
			err = s.readPiece(ctx, &r, l, pieces[0], visit)
		} else {
			err = sinks.InOrder(ctx, len(pieces), func(_ context.Context, start func(sinks.Fetch) error) error {
				for _, p := range pieces {
					err := start(func(ctx context.Context, visit func(sinks.Row) error) error { return s.readPiece(ctx, &r, l, p, visit) })
					if err != nil {
						return err
					}
				}
				return nil
			}, visit)
		}
		if err != nil {
			return err
		}
		if rows < pageRows {
			ahead = min(4*ahead, maxAhead)
		} else {
			ahead = max(ahead/2, firstAhead)
		}
	}
}

// take removes up to n pieces from the window.
func (r *reading) take(ctx context.Context, l *layout, n int) (pieces []piece, err error) {
	for len(pieces) < n && r.Window.From <= r.Window.To {
		p := l.piece(r.edge(), r.counts)
		if r.finder != nil && !r.finder.sure(p) {
			if len(pieces) > 0 && n == firstAhead {
				break // those in hand may be enough
			}
			millis, found, err := r.finder.next(ctx, r, p)
			if err != nil || !found {
				return pieces, err
			}
			p = l.piece(millis, r.counts)
		}
		if clipped := p.within(r.Window); clipped.from <= clipped.to {
			pieces = append(pieces, clipped)
		}
		r.pass(p.span())
	}
	return pieces, nil
}

// readPiece merges a piece's shards.
func (s *store) readPiece(ctx context.Context, r *reading, l *layout, p piece, visit func(sinks.Row) error) error {
	if p.shards == 1 {
		return s.readShard(ctx, r, l, p, visit)
	}
	shards := make([]sinks.Fetch, p.shards)
	for i := range shards {
		shard := p
		shard.shard += int32(i)
		shards[i] = func(ctx context.Context, visit func(sinks.Row) error) error {
			return s.readShard(ctx, r, l, shard, visit)
		}
	}
	return merge(ctx, shards, func(a, b *sinks.Row) int { return s.compareAs(r, a, b) }, visit)
}

func (s *store) compareAs(r *reading, a, b *sinks.Row) int {
	if r.descending {
		a, b = b, a
	}
	return s.Compare(a, b)
}

// readShard reads one partition. One that was retired meanwhile just seems to
// end early, so it then checks that the layout still stands.
func (s *store) readShard(ctx context.Context, r *reading, l *layout, p piece, visit func(sinks.Row) error) error {
	key := s.partitionKey(partition{r.key, p.bucket, p.shard})
	if r.Trace != nil {
		r.Trace.Partition(s.name(key))
	}
	var askedAt int64
	columns, direction := s.columns, " ASC"
	query := cql.Query{Args: append(slices.Clip(key), s.shape.TimeValue(p.from), s.shape.TimeValue(p.to)), AskedAt: &askedAt, PageSize: pageRows, Consistency: r.level}
	if r.timed {
		columns, query.PageSize = s.timed, timedPageRows
	}
	if r.descending {
		direction = " DESC"
	}
	if query.PageSize = max(query.PageSize/int(p.shards), 100); r.Limit > 0 {
		query.PageSize = min(query.PageSize, r.Limit+1) // one more for the row that it resumes after
	}
	query.Text = "SELECT " + columns + s.inPartition + s.inWindow + " ORDER BY " + schema.Quote(s.shape.TimeColumn().Name) + direction

	var visitErr error
	rows := 0
	err := s.env.Session.Select(ctx, query, func(selected [][]byte) error {
		row := s.row(key, selected, askedAt)
		if r.After != nil && row.Millis == r.After.Millis && s.compareAs(r, &row, r.After) <= 0 {
			return nil
		}
		row.Place = r.key
		if visitErr = visit(row); visitErr != nil {
			return visitErr
		}
		if rows++; rows == r.Limit {
			return errEnough
		}
		return nil
	})
	switch {
	case visitErr != nil || errors.Is(err, errEnough):
		return visitErr
	case err != nil:
		return fmt.Errorf("read %s: %w", s.data, err)
	}
	now, err := s.layout(ctx, r.key)
	if err == nil && !now.sameAs(l) {
		return errMoved
	}
	return err
}
