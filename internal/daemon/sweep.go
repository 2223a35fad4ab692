package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks/deliver"
	"github.com/geotail/geotail/sinks/resync"
)

// A fix that would remove more than both of these needs Force.
const removableShare, removableRows = 10, 1000

// Backfill fills the view from its source.
func (v *View) Backfill(ctx context.Context, sweep resync.Sweep) (resync.Backfilled, error) {
	done, err := resync.New(v.Env, v.View).Backfill(ctx, sweep)
	switch {
	case err != nil:
	case v.Record.Incomplete == deliver.Detached:
		err = v.Env.SetIncomplete(ctx, deliver.Detached) // it still has the rows that its source lost
	case !v.Env.Source.Table.CDC:
		err = v.Env.SetIncomplete(ctx, cdcWasOff)
	}
	return done, err
}

// VerifyOptions say how a view is compared with its source.
type VerifyOptions struct {
	Sweep resync.Sweep
	// Settle is how long a difference must last, while daemons run, to count.
	Settle     time.Duration
	Fix, Force bool
}

// Verified is the result of a comparison.
type Verified struct {
	SourceRows, ViewRows int64
	resync.Differences
	// Left is what still differed after a fix; nil if none was made.
	Left *resync.Differences
	// Refused says why a fix was not made.
	Refused string
}

// Equal reports whether the view now equals its source.
func (v Verified) Equal() bool { return v.Total() == 0 || v.Left != nil && v.Left.Total() == 0 }

// Verify compares a view with its source, and mends it if asked to.
func (s *Site) Verify(ctx context.Context, view *View, options VerifyOptions) (Verified, error) {
	resyncer, settle := resync.New(view.Env, view.View), s.settle(view, options.Settle)
	compare := func() (*resync.Survey, resync.Differences, error) {
		survey, err := resyncer.Survey(ctx, options.Sweep)
		if err != nil {
			return nil, resync.Differences{}, err
		}
		differences, err := survey.Differences(ctx, settle)
		return survey, differences, err
	}
	survey, differences, err := compare()
	if err != nil {
		return Verified{}, err
	}
	result := Verified{SourceRows: survey.SourceRows, ViewRows: survey.ViewRows, Differences: differences}
	if !options.Fix || result.Total() == 0 && view.Record.Incomplete == "" {
		return result, nil
	}
	switch extra := differences.Extra.Count; {
	case options.Force:
	case extra > removableRows && extra > survey.ViewRows/removableShare:
		result.Refused = fmt.Sprintf("that would remove %d of its %d rows; if the source is as it should be, add --force", extra, survey.ViewRows)
	case extra > 0 && view.Record.Incomplete == deliver.Detached:
		result.Refused = fmt.Sprintf("its source was truncated or replaced, so its %d extra rows may be the only copy; to remove them, add --force", extra)
	}
	if result.Refused != "" {
		return result, nil
	}
	if err := survey.Mend(ctx); err != nil || result.Total() == 0 {
		return result, err
	}
	_, left, err := compare()
	result.Left = &left
	return result, err
}

// settle waits first for the live daemons to deliver what their logs held, and
// then for what reaches a view later: hints, registry changes, a compressed log.
func (s *Site) settle(view *View, limit time.Duration) resync.Settle {
	limit += view.Shape().FlushInterval
	return func(ctx context.Context, since time.Time, effort int) (bool, error) {
		for deadline := since.Add(limit); effort < 2; deliver.Sleep(ctx, heartbeatInterval/4) {
			beats, err := s.heartbeats(ctx)
			if err != nil {
				return false, err
			}
			now, live, behind := time.Now(), false, false
			for _, beat := range beats {
				// A daemon that is still starting has the view in its report, and no time for it yet.
				if beat.live(now) && slices.ContainsFunc(beat.Report.Views, func(v status.ViewReport) bool { return v.Name == view.Name() }) {
					live, behind = true, behind || beat.Through[view.Name()].Before(since)
				}
			}
			if !live || now.After(deadline) || effort == 0 && !behind {
				return live, nil
			}
		}
		return false, nil
	}
}
