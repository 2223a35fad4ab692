// Package status holds the daemon's live figures. A Board collects them, and a Report is a snapshot
// that goes out as JSON, as a table or as Prometheus metrics. It also records dead letters.
package status

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// State is what the daemon as a whole is doing.
type State string

// The daemon's states.
const (
	Starting            State = "starting"
	WaitingForCassandra State = "waiting_for_cassandra"
	WaitingForCDC       State = "waiting_for_cdc"
	Blocked             State = "blocked"
	Running             State = "running"
	Stopped             State = "stopped"
)

var states = []State{Starting, WaitingForCassandra, WaitingForCDC, Blocked, Running, Stopped}

// LogFigures is what the follower of the commit log knows.
type LogFigures struct {
	Log
	// Views is keyed by view name.
	Views map[string]Progress
}

// Board collects one daemon's figures. It and its views are safe for concurrent use.
type Board struct {
	now func() time.Time

	mu      sync.Mutex
	started time.Time
	release string
	state   State
	cause   string
	log     func() LogFigures
	views   []*View

	checked   Checked
	unchecked bool
}

// NewBoard returns a board in the state Starting.
func NewBoard() *Board {
	return &Board{now: time.Now, started: time.Now(), state: Starting}
}

// SetRelease records the program's version.
func (b *Board) SetRelease(release string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.release = release
}

// SetState records the daemon's state and, if cause is not nil, why it is in it.
func (b *Board) SetState(state State, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.state, b.cause = state, errorText(cause)
}

// SetLog sets the source of the log's figures. Every Report calls it, so it must be quick.
func (b *Board) SetLog(figures func() LogFigures) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.log = figures
}

// Ready returns nil while the daemon is Running and can follow its log. A failing view does not
// count: the others go on, and neither a restart nor leaving service would mend it.
func (b *Board) Ready() error {
	switch report := b.Report(); {
	case report.State != Running:
		return errors.New(describeState(report.State, report.Cause))
	case report.Log.Problem != "":
		return errors.New(report.Log.Problem)
	}
	return nil
}

// View returns the figures of the named view, and adds it to the board the first time.
func (b *Board) View(name, kind, source string) *View {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.views, func(v *View) bool { return v.name == name }); i >= 0 {
		return b.views[i]
	}
	view := &View{name: name, kind: kind, source: source, now: b.now, notices: map[string]string{}}
	if !slices.ContainsFunc(b.views, func(v *View) bool { return v.source == source }) {
		view.Writes = &Writes{}
	}
	b.views = append(b.views, view)
	return view
}

// Report takes a snapshot.
func (b *Board) Report() Report {
	b.mu.Lock()
	report := Report{
		Version: reportVersion, Release: b.release, Time: b.now().UTC(), Started: b.started.UTC(),
		State: b.state, Cause: b.cause, Views: make([]ViewReport, len(b.views)),
		Problems: append([]Problem{}, b.checked.Problems...),
	}
	if b.unchecked && b.state == Running {
		report.State, report.Cause = Starting, "checking the set-up"
	}
	views, log, limit := b.views, b.log, b.checked.CDCRawLimit
	b.mu.Unlock()
	report.applyProblems()

	var figures LogFigures
	if log != nil {
		figures = log()
	}
	report.Log = figures.Log
	report.Log.CDCRawLimitBytes = limit
	for i, view := range views {
		report.Views[i] = view.report(report.Time, figures.Views[view.name])
	}
	return report
}

// View holds one view's figures. ViewReport says what each means.
type View struct {
	// Counters, which only rise.
	Changes, FastRows, Resyncs, SourceReads, Retries, Receipts, Skipped atomic.Int64
	// Gauges.
	Unregistered, Pending atomic.Int64
	Plan                  Plan
	// Writes is nil but for a source's first view, since all its views read the same changes.
	Writes *Writes

	name, kind, source string
	now                func() time.Time
	behindSince        atomic.Int64 // Unix microseconds; zero when caught up
	deadLetters        sync.Map     // cause to *atomic.Int64

	mu         sync.Mutex
	err        string
	errorSince time.Time
	notices    map[string]string
}

// CountDeadLetter counts a row that the view cannot hold. The cause becomes a metric's label, so it
// is one of a few fixed words and never a user's text.
func (v *View) CountDeadLetter(cause string) {
	count, ok := v.deadLetters.Load(cause)
	if !ok {
		count, _ = v.deadLetters.LoadOrStore(cause, new(atomic.Int64))
	}
	count.(*atomic.Int64).Add(1)
}

// SetBehindSince records since when the oldest undelivered change has waited; the zero time means
// caught up. Lag is measured from it at each report, so it grows by itself while a sink is down.
func (v *View) SetBehindSince(since time.Time) {
	if since.IsZero() {
		v.behindSince.Store(0)
		return
	}
	v.behindSince.Store(since.UnixMicro())
}

// SetError records why the view cannot deliver. Nil clears it.
func (v *View) SetError(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case err == nil:
		v.errorSince = time.Time{}
	case v.errorSince.IsZero():
		v.errorSince = v.now().UTC()
	}
	v.err = errorText(err)
}

// SetNotice records something that the operator should know, such as a backfill being due. Empty
// text clears it. The key becomes a metric's label, so it is one of a few fixed words.
func (v *View) SetNotice(key, text string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if text == "" {
		delete(v.notices, key)
		return
	}
	v.notices[key] = text
}

func (v *View) report(now time.Time, progress Progress) ViewReport {
	progress.Gaps = append([]Gap{}, progress.Gaps...) // [] rather than null in JSON
	report := ViewReport{
		Name: v.name, Kind: v.kind, Source: v.source, Progress: progress,
		Changes: v.Changes.Load(), FastRows: v.FastRows.Load(), Resyncs: v.Resyncs.Load(),
		SourceReads: v.SourceReads.Load(), Retries: v.Retries.Load(),
		Receipts: v.Receipts.Load(), Skipped: v.Skipped.Load(),
		Unregistered: v.Unregistered.Load(), Pending: v.Pending.Load(),
		DeadLetters: map[string]int64{}, Writes: v.Writes.Report(now), Plan: v.Plan.Report(),
	}
	if since := v.behindSince.Load(); since != 0 {
		report.LagSeconds = max(0, now.Sub(time.UnixMicro(since)).Round(time.Millisecond).Seconds())
	}
	for cause, count := range v.deadLetters.Range {
		report.DeadLetters[cause.(string)] = count.(*atomic.Int64).Load()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	report.Error, report.ErrorSince, report.Notices = v.err, v.errorSince, maps.Clone(v.notices)
	return report
}

// errorText bounds an error's text, since reports also travel in heartbeats.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return clip(err.Error(), maxTextBytes)
}
