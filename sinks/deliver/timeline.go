package deliver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/cdc/commitlog"
)

const (
	sampleInterval = 500 * time.Millisecond
	maxSamples     = 4096
	// MarkerDelay is how long an acknowledged write can take to show in an uncompressed log, with room to spare.
	MarkerDelay = 200 * time.Millisecond
)

// Timeline relates positions in the log to the clock. The log's own timestamps
// are the clients', and can be anything. It is safe for concurrent use.
type Timeline struct {
	store *cdc.Store

	mu      sync.Mutex
	samples []sample
}

// sample is an end of the log, with the first and last times it was seen as that.
type sample struct {
	end         commitlog.Position
	first, last time.Time
}

// NewTimeline starts with the log as it is now.
func NewTimeline(store *cdc.Store) *Timeline {
	t := &Timeline{store: store}
	t.End()
	return t
}

// Run samples the log until ctx ends.
func (t *Timeline) Run(ctx context.Context) { Every(ctx, sampleInterval, func() { t.End() }) }

// End samples the log, and returns its end.
func (t *Timeline) End() commitlog.Position {
	now := time.Now()
	end := t.store.End()
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.samples); n > 0 && end.Compare(t.samples[n-1].end) <= 0 {
		t.samples[n-1].last = now
		return end
	}
	if len(t.samples) == maxSamples {
		// Thin out the older half: a long lag needs no fine measure.
		kept := t.samples[:0]
		for i, s := range t.samples {
			if i%2 == 0 || i >= maxSamples/2 {
				kept = append(kept, s)
			}
		}
		t.samples = kept
	}
	t.samples = append(t.samples, sample{end, now, now})
	return end
}

// around returns a time by which the log held nothing past a position, and when it was
// first seen to hold more. Each is zero if there is none.
func (t *Timeline) around(position commitlog.Position) (through, beyond time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i, found := slices.BinarySearchFunc(t.samples, position, func(s sample, p commitlog.Position) int { return s.end.Compare(p) })
	if found {
		i++
	}
	if i > 0 {
		through = t.samples[i-1].last.Add(-MarkerDelay)
	}
	if i < len(t.samples) {
		beyond = t.samples[i].first
	}
	return through, beyond
}

var epoch = time.Now()

// Every calls do at once, and then on each beat of the interval that finds it done, until ctx ends.
// All callers keep the same beat, since waking up is most of what an idle daemon costs.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for ctx.Err() == nil {
		do()
		Sleep(ctx, interval-time.Since(epoch)%interval)
	}
}

// Sleep returns after a pause, or when ctx ends.
func Sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}
