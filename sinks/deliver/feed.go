// Package deliver feeds one view from the commit log. The first version of a
// row goes straight to the view; every other change goes through a resync.
package deliver

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// ErrRedefined means that init has changed the view, which has to be built again.
var ErrRedefined = errors.New("the view's definition has changed")

// logRepeat is how often a failure that lasts is logged again.
const logRepeat = time.Minute

// Feed is the part of a view's delivery that outlasts changes of schema. It is safe for concurrent use.
type Feed struct {
	Stats    *status.View
	Log      *zap.Logger
	Timeline *Timeline
	Letters  *status.DeadLetters

	through atomic.Int64 // Unix milliseconds
	idle    atomic.Bool
	settled atomic.Pointer[commitlog.Position]

	mu       sync.Mutex
	failures map[string]failure // by job
}

type failure struct {
	err      error
	loggedAt time.Time
}

// Job is a view as it is to be fed now.
type Job struct {
	Env    *resync.Env
	View   sinks.View
	Record *resync.Record
	// Cursor wants the source's table.
	Cursor *cdc.Cursor
	Origin Origin
	// Peers returns the latest view of the cluster, or nil if this node's place in it is not known.
	Peers func() *Peers
	// RanBefore is set if the cluster remembers an earlier daemon on this node.
	RanBefore bool
}

// Through returns a time before which every write to this node has reached the view.
func (f *Feed) Through() time.Time { return time.UnixMilli(f.through.Load()) }

// Settled returns the position before which all is delivered, or nil if there is only the saved one to go by.
func (f *Feed) Settled() *commitlog.Position { return f.settled.Load() }

// Idle reports whether the log holds nothing more for the view.
func (f *Feed) Idle() bool { return f.idle.Load() }

// Stalled shows the lag of a view that is not being fed.
func (f *Feed) Stalled(cursor *cdc.Cursor) {
	f.idle.Store(false)
	f.settled.Store(nil)
	f.Stats.SetBehindSince(f.behindSince(cursor.Saved()))
}

// Skip passes over the log, for a view whose source is gone.
func (f *Feed) Skip(cursor *cdc.Cursor) error {
	f.idle.Store(true)
	f.Stats.SetBehindSince(time.Time{})
	end := f.Timeline.End()
	if f.settled.Store(&end); end.Segment > cursor.Saved().Segment {
		return cursor.Save(end, cursor.State())
	}
	return nil
}

// behindSince returns since when the log has held more than a position; zero if it does not.
func (f *Feed) behindSince(position commitlog.Position) time.Time {
	through, beyond := f.Timeline.around(position)
	if saved := f.through.Load(); through.IsZero() && saved > 0 {
		return time.UnixMilli(saved) // the backlog is older than this process
	}
	return beyond
}

// Report shows the outcome of one of the view's jobs in status and the log, and returns it.
func (f *Feed) Report(job string, err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, ErrRedefined) {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	before, failing := f.failures[job]
	switch {
	case err == nil && !failing:
		return nil
	case err == nil:
		delete(f.failures, job)
		f.Log.Info("recovered", zap.String("job", job))
	default:
		if time.Since(before.loggedAt) >= logRepeat {
			before.loggedAt = time.Now()
			f.Log.Error("failed; will try again", zap.String("job", job), zap.Error(err))
		}
		if f.failures == nil {
			f.failures = map[string]failure{}
		}
		f.failures[job] = failure{err, before.loggedAt}
	}
	var shown error
	if len(f.failures) > 0 {
		shown = f.failures[slices.Min(slices.Collect(maps.Keys(f.failures)))].err
	}
	f.Stats.SetError(shown)
	return err
}

// forget drops the failures of jobs that have ended.
func (f *Feed) forget(jobs ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, job := range jobs {
		delete(f.failures, job)
	}
	if len(f.failures) == 0 {
		f.Stats.SetError(nil)
	}
}
