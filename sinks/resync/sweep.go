package resync

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
)

const (
	// ringSlices is how many pieces of the ring can be scanned side by side.
	ringSlices = 16
	// patience is how long a sweep waits for a store that is failing.
	patience = 2 * time.Minute
	// rateStep is how many rows are read between two looks at the rate limit.
	rateStep = 100
)

// Sweep says which part of a source to go through, and how fast.
type Sweep struct {
	// Window limits the event time.
	Window sinks.Span
	// Tokens limits the source partitions; nil means all.
	Tokens []cql.TokenRange
	// Parallel is how many token ranges are scanned at once.
	Parallel int
	// Limit paces the rows read; nil means no limit.
	Limit *rate.Limiter
	// Progress, if set, is told each further share of the ring that a scan has covered.
	Progress func(share float64)
}

// RowsPerSecond returns a Limit; zero means none.
func RowsPerSecond(rows int) *rate.Limiter {
	if rows <= 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(rows), rateStep)
}

func (s Sweep) ranges() []cql.TokenRange {
	if s.Tokens != nil {
		return s.Tokens
	}
	ranges := make([]cql.TokenRange, ringSlices)
	const width = 1 << 64 / ringSlices
	for i := range ranges {
		start := cql.WholeRing.Start + int64(i)*width
		ranges[i] = cql.TokenRange{Start: start, End: start + width}
	}
	ranges[ringSlices-1].End = cql.WholeRing.End
	return ranges
}

func (s Sweep) owns(token int64) bool {
	return s.Tokens == nil || slices.ContainsFunc(s.Tokens, func(r cql.TokenRange) bool { return r.Start < token && token <= r.End })
}

func (s Sweep) eachRange(ctx context.Context, do func(context.Context, cql.TokenRange) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(s.Parallel, 1))
	for _, tokens := range s.ranges() {
		group.Go(func() error { return do(ctx, tokens) })
	}
	return group.Wait()
}

// pacer returns a function to call for each row read.
func (s Sweep) pacer(ctx context.Context) func() error {
	rows := 0
	return func() error {
		if rows++; s.Limit == nil || rows%rateStep != 0 {
			return nil
		}
		return s.Limit.WaitN(ctx, rateStep)
	}
}

func (s Sweep) advance(from, to int64) {
	if s.Progress != nil {
		s.Progress(float64(uint64(to-from)) / (1 << 64))
	}
}

// scanSource visits the source rows of a token range that are in the window.
func (r *Resyncer) scanSource(ctx context.Context, sweep Sweep, tokens cql.TokenRange, visit func(token int64, reading *sinks.Reading) error) error {
	pace, reached := sweep.pacer(ctx), tokens.Start
	err := r.source.scan(ctx, tokens, func(token int64, reading *sinks.Reading) error {
		if uint64(token-reached) > 1<<52 {
			sweep.advance(reached, token)
			reached = token
		}
		if err := pace(); err != nil || !sweep.Window.Covers(reading.Millis) {
			return err
		}
		return visit(token, reading)
	})
	if err == nil {
		sweep.advance(reached, tokens.End)
	}
	return err
}

// scanView visits the view's rows that are in the sweep.
func (r *Resyncer) scanView(ctx context.Context, sweep Sweep, visit func(sinks.Row) error) error {
	pace := sweep.pacer(ctx)
	return r.view.Scan(ctx, []sinks.Span{sweep.Window}, func(held sinks.Row) error {
		// A view of the newest rows does not keep their partition keys.
		if err := pace(); err != nil || sweep.Tokens != nil && !r.shape.Newest && !sweep.owns(r.shape.Token(&held)) {
			return err
		}
		return visit(held)
	})
}

// floor tells the daemons that a sweep is putting rows into the view, so that
// they no longer take a change to such a row for its first version.
type floor struct {
	started int64
	ahead   func() error
}

func (r *Resyncer) raiseFloor(ctx context.Context) (*floor, error) {
	f := &floor{started: time.Now().UnixMilli()}
	if r.shape.Newest {
		// Such a view reads its writes back instead.
		f.ahead = func() error { return nil }
		return f, nil
	}
	f.ahead = sync.OnceValue(func() error { return r.env.raiseFloor(ctx, f.started+sinks.MaxAheadMillis) })
	return f, r.env.raiseFloor(ctx, f.started)
}

// cover raises the floor further for an old row whose clock was ahead. Rows
// written since the sweep began are in the daemons' logs.
func (f *floor) cover(reading *sinks.Reading) error {
	if reading.Millis > f.started && reading.Millis <= f.started+sinks.MaxAheadMillis && reading.Stamp < f.started*1000 {
		return f.ahead()
	}
	return nil
}

// patiently retries a step of a sweep through a short outage.
func patiently(apply func(context.Context, *Work) error) func(context.Context, *Work) error {
	return func(ctx context.Context, work *Work) error {
		_, err := backoff.Retry(ctx, func() (struct{}, error) {
			err := apply(ctx, work)
			if err != nil && !cql.Transient(err) {
				err = backoff.Permanent(err)
			}
			return struct{}{}, err
		}, backoff.WithMaxElapsedTime(patience))
		return err
	}
}
