package resync

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks"
)

const (
	// MaxWork is the Size at which a Work should be applied.
	MaxWork = 6 << 20
	// maxPasses bounds the attempts at a subject that keeps changing.
	maxPasses = 5
)

// Resyncer makes a view's subjects equal to the source. It is safe for
// concurrent use, also beside others in other processes.
type Resyncer struct {
	env    *Env
	view   sinks.View
	shape  *sinks.Shape
	source *SourceReader

	// Letters receives the rows set aside. Without it they are handed to the daemons.
	Letters *status.DeadLetters
	// OnWrite, if set, is told of each row before it is put or removed.
	OnWrite func(*sinks.Row)

	allDownUntil, handedOver atomic.Int64
}

// New returns a Resyncer for a view.
func New(env *Env, view sinks.View) *Resyncer {
	return &Resyncer{env: env, view: view, shape: view.Shape(), source: NewSourceReader(env, view.Shape())}
}

// Apply resyncs the work. After an error it may be called again with the same work.
func (r *Resyncer) Apply(ctx context.Context, work *Work) error {
	if err := r.settle(ctx, work.tasks); err != nil {
		return err
	}
	return r.applySpans(ctx, work.spans)
}

// Check resyncs the subjects of some rows, where they differ.
func (r *Resyncer) Check(ctx context.Context, rows []sinks.Row) error {
	batches := r.batches(ctx, r.settleWork)
	for _, row := range rows {
		batches.work.Check(row)
		if err := batches.applyIfFull(); err != nil {
			return err
		}
	}
	return batches.apply()
}

func (r *Resyncer) settleWork(ctx context.Context, work *Work) error {
	return r.settle(ctx, work.tasks)
}

// applySpans resyncs the rows that the view holds in deleted spans. Rows that
// outlive such a delete need nothing from it, so the source is not scanned.
func (r *Resyncer) applySpans(ctx context.Context, deletes []Claim) error {
	if len(deletes) == 0 {
		return nil
	}
	spans := make([]sinks.Span, len(deletes))
	byPartition := map[string][]Claim{}
	for i, claim := range deletes {
		spans[i] = sinks.Span{Of: &deletes[i].Row, From: claim.Span.From, To: claim.Span.To}
		partition := string(r.shape.Partition(&claim.Row))
		byPartition[partition] = append(byPartition[partition], claim)
	}
	if err := r.resolveGone(ctx, sinks.Covered(r.shape.Source, spans)); err != nil || r.shape.Newest {
		return err
	}
	batches := r.batches(ctx, r.settleWork)
	err := r.view.Scan(ctx, spans, func(held sinks.Row) error {
		for _, claim := range byPartition[string(r.shape.Partition(&held))] {
			if claim.Span.Covers(held.Millis) {
				batches.work.Check(held)
				batches.work.Claim(Claim{Row: withStamp(held, claim.Stamp), Delete: true})
			}
		}
		return batches.applyIfFull()
	})
	if err != nil {
		return err
	}
	return batches.apply()
}

func withStamp(row sinks.Row, stamp int64) sinks.Row {
	row.Stamp = stamp
	return row
}

// batches applies a stream of subjects in bounded memory.
type batches struct {
	work  *Work
	apply func() error
}

func (r *Resyncer) batches(ctx context.Context, apply func(context.Context, *Work) error) *batches {
	b := &batches{work: NewWork(r.view)}
	b.apply = func() error {
		work := b.work
		b.work = NewWork(r.view)
		return apply(ctx, work)
	}
	return b
}

func (b *batches) applyIfFull() error {
	if b.work.Size() < MaxWork {
		return nil
	}
	return b.apply()
}

// settle repeats compare-and-write until no task needs another pass.
func (r *Resyncer) settle(ctx context.Context, tasks []*task) error {
	if len(tasks) == 0 {
		return nil
	}
	if err := r.recordNamed(ctx, tasks); err != nil {
		return err
	}
	for _, t := range tasks {
		t.wrote, t.repeats = nil, 0 // from a call that failed
	}
	var later []Reminder
	for pass, open := 1, tasks; len(open) > 0; pass++ {
		if err := r.compare(ctx, open); err != nil {
			return err
		}
		open = slices.DeleteFunc(slices.Clone(open), func(t *task) bool { return t.wrote != nil && r.settled(t) })
		if err := r.settleDoubts(ctx, open); err != nil {
			return err
		}
		open = slices.DeleteFunc(open, func(t *task) bool { return r.right(t) && (t.wrote != nil || !t.force) })
		for _, t := range open {
			later = r.heldReminders(later, t)
		}
		if pass == maxPasses {
			later = r.giveUp(later, open)
			break
		}
		var err error
		if open, err = r.write(ctx, open); err != nil {
			return err
		}
	}
	for _, t := range tasks {
		later = r.report(r.reminders(later, t), t)
	}
	r.env.Stats.Resyncs.Add(int64(len(tasks)))
	return r.Remind(ctx, later)
}

// recordNamed tells the view of source partitions before anything is concluded from those it knows.
func (r *Resyncer) recordNamed(ctx context.Context, tasks []*task) error {
	if !r.shape.Newest {
		return nil
	}
	batch := sinks.Batch{Resync: true}
	for _, t := range tasks {
		for i := range t.Named {
			batch.Seen = append(batch.Seen, &t.Named[i])
		}
	}
	_, err := r.view.Write(ctx, batch)
	return err
}

// settled reports whether a written subject needs no further pass. One that is
// only behind a newer ping is left to that ping's own delivery.
func (r *Resyncer) settled(t *task) bool {
	return r.right(t) || r.merelyBehind(t) && t.Held[0].Millis >= t.wrote.millis && t.want.Millis > t.wrote.millis
}

// write puts what is wanted and removes the rest. It returns the tasks that need another pass.
func (r *Resyncer) write(ctx context.Context, tasks []*task) ([]*task, error) {
	batch := sinks.Batch{Resync: true}
	owner := make(map[*sinks.Row]*task, len(tasks))
	for _, t := range tasks {
		now := attempt{version: r.version(t.want), millis: sinks.NoTime}
		var atLeast int64
		if t.wrote != nil && t.wrote.version == now.version {
			// The write did not show, so something that cannot be read, such as a delete by hand, hides it.
			atLeast = time.Now().UnixMicro()
			if t.repeats++; t.repeats > 1 {
				atLeast += sinks.MaxAheadMillis * 1000 // or an expired ping from a clock that was ahead
			}
		}
		stamp := r.view.Stamp(&t.Subject, t.want, atLeast)
		if t.want != nil {
			now.millis, t.want.Stamp = t.want.Millis, stamp
			batch.Puts, owner[t.want] = append(batch.Puts, t.want), t
		}
		for _, row := range misplaced(t) {
			removal := withStamp(row, stamp)
			batch.Removals, owner[&removal] = append(batch.Removals, &removal), t
		}
		t.wrote = &now
	}
	if r.OnWrite != nil {
		for row := range owner {
			r.OnWrite(row)
		}
	}
	refusals, err := r.view.Write(ctx, batch)
	if err != nil {
		return nil, err
	}
	superseded := map[*task]bool{}
	var stale []*sinks.Row
	for _, refusal := range refusals {
		switch t := owner[refusal.Row]; {
		case refusal.Cause == "":
			superseded[t] = true
		case refusal.Row == t.want:
			// The version that the view holds must not stay in place of the one it rejects.
			t.Cause, t.reason = refusal.Cause, refusal.Reason
			stale = append(stale, t.want)
		}
	}
	if len(stale) > 0 {
		if _, err := r.view.Write(ctx, sinks.Batch{Removals: stale, Resync: true}); err != nil {
			return nil, err
		}
	}
	// After a change in our log, one write is enough: any later change will be in
	// our log too. An entity's newest row may be on other replicas, though.
	return slices.DeleteFunc(tasks, func(t *task) bool {
		return t.Cause == sinks.Rejected || t.force && !r.shape.Newest && !superseded[t]
	}), nil
}

// misplaced returns a row for each place, other than the wanted one, where the
// subject was found or where a write of it may still land.
func misplaced(t *task) []sinks.Row {
	var rows []sinks.Row
	add := func(versions []sinks.Row) {
		for _, row := range versions {
			known := func(other sinks.Row) bool { return other.Place == row.Place }
			if row.Place != "" && (t.want == nil || t.want.Place != row.Place) && !slices.ContainsFunc(rows, known) {
				rows = append(rows, row)
			}
		}
	}
	add(t.Held)
	if t.force {
		add(t.Named)
	}
	return rows
}
