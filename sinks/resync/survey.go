package resync

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
)

// surveyBuckets is a power of two. The sums take 16 bytes each.
const surveyBuckets = 1 << 18

// Survey is a comparison of a view with its source by checksums: one scan of
// each, in fixed memory. Only rows in buckets that differ are then looked up.
type Survey struct {
	// SourceRows and ViewRows count the rows scanned. For a view of the newest
	// rows, SourceRows counts partitions.
	SourceRows, ViewRows int64

	r     *Resyncer
	sweep Sweep
	// Rows newer than recent are summed apart, so that live writes do not spoil every bucket.
	recent int64
	sums   []bucketSum
	// refused is set if the source has rows that the view cannot hold.
	refused atomic.Bool
}

// bucketSum is the source's total less the view's.
type bucketSum struct{ digests, expiries atomic.Int64 }

// Survey scans the source and the view.
func (r *Resyncer) Survey(ctx context.Context, sweep Sweep) (*Survey, error) {
	s := &Survey{r: r, sweep: sweep, recent: time.Now().Add(-time.Minute).UnixMilli()}
	if r.shape.Newest {
		// What such a view should hold does not follow from any one source row, so all are looked up.
		return s, nil
	}
	s.sums = make([]bucketSum, surveyBuckets)
	var sourceRows atomic.Int64
	err := sweep.eachRange(ctx, func(ctx context.Context, tokens cql.TokenRange) error {
		return r.scanSource(ctx, sweep, tokens, func(_ int64, reading *sinks.Reading) error {
			sourceRows.Add(1)
			if cause := sinks.Admit(r.view, &reading.Row, time.Now().UnixMilli()); cause == "" {
				s.add(&reading.Row, 1)
			} else if cause.DeadLetter() {
				s.refused.Store(true)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	s.SourceRows = sourceRows.Load()
	return s, r.scanView(ctx, sweep, func(held sinks.Row) error {
		s.ViewRows++
		s.add(&held, -1)
		return nil
	})
}

func (s *Survey) bucket(row *sinks.Row) *bucketSum {
	i := xxhash.Sum64(s.r.shape.Key(row)) % (surveyBuckets / 2)
	if row.Millis > s.recent {
		i += surveyBuckets / 2
	}
	return &s.sums[i]
}

func (s *Survey) add(row *sinks.Row, sign int64) {
	sum := s.bucket(row)
	sum.digests.Add(sign * int64(s.r.view.Digest(row)^xxhash.Sum64String(row.Place)))
	sum.expiries.Add(sign * row.Expires)
}

func (sum *bucketSum) differs() bool {
	expiries := sum.expiries.Load()
	return sum.digests.Load() != 0 || max(expiries, -expiries) > expirySlack
}

func (s *Survey) suspect(row *sinks.Row) bool { return s.sums == nil || s.bucket(row).differs() }

func (s *Survey) clean() bool {
	for i := range s.sums {
		if s.sums[i].differs() {
			return false
		}
	}
	return s.sums != nil
}

// eachSuspect scans the source and then the view again, and applies batches of the suspect rows.
func (s *Survey) eachSuspect(ctx context.Context, fromSource func(*sinks.Reading) (bool, error), fromView func(*sinks.Row) bool, apply func(context.Context, *Work) error) error {
	r := s.r
	var sourceRows atomic.Int64
	err := s.sweep.eachRange(ctx, func(ctx context.Context, tokens cql.TokenRange) error {
		batches := r.batches(ctx, patiently(apply))
		err := r.scanSource(ctx, s.sweep, tokens, func(_ int64, reading *sinks.Reading) error {
			sourceRows.Add(1)
			if wanted, err := fromSource(reading); err != nil || !wanted {
				return err
			}
			batches.work.inSource(reading.Row)
			return batches.applyIfFull()
		})
		if err != nil {
			return err
		}
		return batches.apply()
	})
	if err != nil {
		return err
	}
	s.SourceRows, s.ViewRows = sourceRows.Load(), 0
	batches := r.batches(ctx, patiently(apply))
	err = r.scanView(ctx, s.sweep, func(held sinks.Row) error {
		if s.ViewRows++; fromView(&held) {
			batches.work.Check(held)
		}
		return batches.applyIfFull()
	})
	if err != nil {
		return err
	}
	return batches.apply()
}

// Mend resyncs every subject that may differ, and lists the rows that the view cannot hold.
func (s *Survey) Mend(ctx context.Context) error {
	r := s.r
	// Also with nothing to mend: the view may hold rows that some daemon's log never showed.
	floor, err := r.raiseFloor(ctx)
	if err != nil {
		return err
	}
	settle := r.settleWork
	if r.shape.Newest {
		settle = r.settleNewest
	}
	if !s.clean() || s.refused.Load() {
		err = s.eachSuspect(ctx, func(reading *sinks.Reading) (bool, error) {
			row := reading.Row
			return s.suspect(&row) || sinks.Admit(r.view, &row, time.Now().UnixMilli()).DeadLetter(), floor.cover(reading)
		}, s.suspect, settle)
	}
	if err == nil {
		err = r.resolveGone(ctx, func(*sinks.Row) bool { return true })
	}
	if err != nil || s.sweep.Tokens != nil {
		return err
	}
	return r.markComplete(ctx, s.sweep.Window)
}
