package deliver

import (
	"cmp"
	"context"
	"errors"
	"math"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

const (
	// maxFill bounds how long the log is read between two flushes.
	maxFill = 2 * time.Second
	// A checkpoint reads writes back and syncs a file, so a backlog gets fewer.
	checkpointInterval, backlogCheckpointInterval = time.Second, 5 * time.Second
	// idleSaveInterval keeps what a restart has to repeat of the to-do list short.
	idleSaveInterval = time.Minute
	// After a stop the log is read for drainTime more, and writes are given up after stopTime.
	drainTime, stopTime = 5 * time.Second, 15 * time.Second
	// oncePatience is how long Once waits for a store that is failing.
	oncePatience = 30 * time.Second
)

// The jobs that report to a Feed. It shows the failure of the first by name.
const (
	jobDelivery  = "delivery"
	jobHealing   = "healing"
	jobLetters   = "keeping dead letters"
	jobReceipts  = "receipts"
	jobReminders = "to-do list"
	jobUpkeep    = "upkeep"
)

// loop reads the log, writes the view and saves the cursor, in turn.
type loop struct {
	*Feed
	Job
	shape    *sinks.Shape
	resyncer *resync.Resyncer
	// stop ends the retries; patience, unless zero, bounds them.
	stop     context.Context
	patience time.Duration

	state           state
	events, deletes *marks
	expiries        map[uint64]int64
	reminded        atomic.Int64
	// sweptThrough is Record.Floor as last read; oldestFirst is the lowest time taken for above it since.
	sweptThrough, oldestFirst int64

	translator translator
	admitted   sinks.Row // here, so that it is not allocated for each change
	pending    *pending
	receipts   *receipts
	nowMillis  int64
	// read and fast count the changes and rows that Stats has yet to hear of.
	read, fast int64
	// dirty is set if changes were read since the last checkpoint.
	dirty              bool
	checkedAt, savedAt time.Time
}

func (f *Feed) start(ctx context.Context, job Job) (*loop, error) {
	shape := job.View.Shape()
	l := &loop{
		Feed: f, Job: job, shape: shape, resyncer: resync.New(job.Env, job.View), stop: ctx, expiries: map[uint64]int64{},
		sweptThrough: job.Record.Floor, oldestFirst: math.MaxInt64, translator: translator{shape: shape}, pending: newPending(job.View),
	}
	// A view of the newest rows reads its fast writes back instead. Its resyncs run ahead
	// of the log, so with their marks a busy entity would never return to the fast path.
	if l.resyncer.Letters = f.Letters; !shape.Newest {
		l.resyncer.OnWrite = l.noteResynced
	}
	l.receipts = newReceipts(l.Env, l.View, l.Origin.View)
	if err := l.loadState(ctx); err != nil {
		return nil, err
	}
	l.events, l.deletes = newMarks(l.state.Events), newMarks(l.state.Deletes)
	l.reminded.Store(l.state.Reminded)
	l.through.CompareAndSwap(0, l.state.Through)
	return l, l.save(l.Cursor.Saved())
}

// Run feeds the view until ctx ends, then delivers what the log holds and saves
// the cursor. It waits out failures, but for those that keep it from starting.
func (f *Feed) Run(ctx context.Context, job Job, started func()) error {
	l, err := f.start(ctx, job)
	if err != nil {
		return err
	}
	started()
	defer f.forget(jobDelivery, jobHealing, jobReceipts, jobReminders, jobUpkeep)

	choring, endChores := context.WithCancel(ctx)
	var chores sync.WaitGroup
	defer chores.Wait()
	defer endChores()
	for job, chore := range l.chores() {
		chores.Go(func() { l.repeat(choring, job, chore) })
	}

	writing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTime, abandon) })()
	for ctx.Err() == nil {
		if l.shape.FlushInterval == 0 {
			l.receipts.peers = l.Peers()
		}
		caughtUp, err := l.step(writing)
		if err != nil {
			return err
		}
		if caughtUp && l.Idle() {
			l.Cursor.Wait(ctx, checkpointInterval)
		} else if caughtUp {
			l.Cursor.Wait(ctx, checkpointInterval/10)
		}
	}
	return l.drain(writing, time.Now().Add(drainTime))
}

// Once delivers what the log holds now, then does each chore once.
func (f *Feed) Once(ctx context.Context, job Job) error {
	l, err := f.start(ctx, job)
	if err != nil {
		return err
	}
	l.patience = oncePatience
	if err := l.drain(ctx, time.Time{}); err != nil {
		return err
	}
	for job, chore := range l.chores() {
		if err := l.persist(job, func() error { return chore(ctx) }); err != nil {
			return err
		}
	}
	return l.save(l.Cursor.Position())
}

// drain delivers all that was acknowledged by now, or as much as it can read by a deadline that is not zero.
func (l *loop) drain(ctx context.Context, deadline time.Time) error {
	Sleep(ctx, MarkerDelay)
	l.receipts.peers = nil
	end := l.Timeline.End()
	for caughtUp := false; !caughtUp && l.Cursor.Position().Compare(end) < 0 && (deadline.IsZero() || time.Now().Before(deadline)); {
		var err error
		if caughtUp, err = l.step(ctx); err != nil {
			return err
		}
	}
	l.receipts.release(func(*held) bool { return true }, l.put)
	if err := l.flush(ctx); err != nil {
		return err
	}
	rewound, err := l.checkpoint(ctx)
	switch {
	case err != nil:
		return err
	case rewound:
		return l.drain(ctx, deadline)
	case l.Cursor.Position().Compare(end) >= 0:
		l.caughtUp()
	}
	return l.save(l.Cursor.Position())
}

func (l *loop) step(ctx context.Context) (caughtUp bool, err error) {
	err = l.persist(jobDelivery, func() (err error) {
		caughtUp, err = l.fill(ctx)
		return err
	})
	if err != nil {
		return false, err
	}
	_ = l.Report(jobReceipts, l.receipts.collect(ctx, l.put)) // without them, rows are only delivered twice
	if l.pending.due() {
		if err := l.flush(ctx); err != nil {
			return false, err
		}
	}
	if !l.pending.empty() {
		return caughtUp, nil
	}
	interval := backlogCheckpointInterval
	if caughtUp {
		interval = checkpointInterval
		l.Stats.SetBehindSince(time.Time{})
	}
	if !l.dirty || time.Since(l.checkedAt) >= interval {
		rewound, err := l.checkpoint(ctx)
		if err != nil || rewound {
			return false, err
		}
	}
	if caughtUp && !l.dirty {
		l.caughtUp()
	}
	return caughtUp, nil
}

func (l *loop) caughtUp() {
	l.idle.Store(true)
	l.Stats.SetBehindSince(time.Time{})
}

// fill reads the log until it ends, there is enough to flush, or time is up.
func (l *loop) fill(ctx context.Context) (caughtUp bool, err error) {
	const clockStep = 4096
	from, started, route := l.Cursor.Position(), time.Now(), l.route
	l.nowMillis = started.UnixMilli()
	for entries := 1; err == nil && !l.pending.full() && !l.receipts.full(); entries++ {
		if err = l.Cursor.Next(ctx, route); entries%clockStep == 0 && time.Since(started) > maxFill {
			break
		}
	}
	if l.read > 0 {
		l.Stats.Changes.Add(l.read)
		l.read, l.dirty = 0, true
		l.idle.Store(false)
		if l.pending.since.IsZero() {
			l.pending.since = started
			// Waiting for a flush_interval is no lag.
			l.Stats.SetBehindSince(cmp.Or(l.behindSince(from), started).Add(l.shape.FlushInterval))
		}
	}
	if errors.Is(err, commitlog.ErrCaughtUp) {
		return true, nil
	}
	return false, err
}

// flush writes first versions before it resyncs, so that a resync finds all that it has to replace.
func (l *loop) flush(ctx context.Context) error {
	p := l.pending
	if len(p.resynced) > 0 {
		l.receipts.release(func(h *held) bool {
			_, resynced := p.resynced[h.row.Entity]
			return resynced
		}, l.put)
	}
	batches := p.batches()
	for _, puts := range batches {
		l.dirty = true
		err := l.persist(jobDelivery, func() error { return l.write(ctx, sinks.Batch{Puts: puts}) })
		if err == nil && len(batches) > 1 {
			err = l.confirm(ctx) // now, so that the view need not remember them all
		}
		if err != nil {
			return err
		}
	}
	l.Stats.FastRows.Add(l.fast)
	l.fast = 0
	if p.work != nil {
		if err := l.persist(jobDelivery, func() error { return l.resyncer.Apply(ctx, p.work) }); err != nil {
			return err
		}
	}
	if err := l.persist(jobDelivery, func() error { return l.resyncer.Remind(ctx, p.reminders) }); err != nil {
		return err
	}
	p.reset()
	return nil
}

func (l *loop) write(ctx context.Context, batch sinks.Batch) error {
	refusals, err := l.View.Write(ctx, batch)
	for _, refusal := range refusals {
		if refusal.Cause.DeadLetter() {
			l.resyncer.SetAside(nil, refusal.Row, refusal.Cause, refusal.Reason)
		}
	}
	return err
}

// checkpoint makes sure of what was flushed, and moves the cursor past it. It
// goes back instead if a sweep began meanwhile: first versions were then not.
func (l *loop) checkpoint(ctx context.Context) (rewound bool, err error) {
	if l.dirty {
		if err := l.confirm(ctx); err != nil {
			return false, err
		}
		if rewound, err := l.rereadRecord(ctx); err != nil || rewound {
			return rewound, err
		}
		_ = l.Report(jobReceipts, l.receipts.publish(ctx))
		l.checkedAt = time.Now()
	}
	position, holding := l.receipts.oldest()
	if !holding {
		position, l.oldestFirst = l.Cursor.Position(), math.MaxInt64
	}
	if through, _ := l.Timeline.around(position); !through.IsZero() {
		l.through.Store(through.UnixMilli())
	}
	if l.dirty || position.Segment > l.Cursor.Saved().Segment || time.Since(l.savedAt) >= idleSaveInterval {
		err = l.save(position)
	}
	l.dirty = holding
	l.settled.Store(&position)
	return false, err
}

func (l *loop) confirm(ctx context.Context) error {
	var suspects []sinks.Row
	err := l.persist(jobDelivery, func() (err error) {
		suspects, err = l.View.Confirm(ctx)
		return err
	})
	if err != nil || len(suspects) == 0 {
		return err
	}
	return l.persist(jobDelivery, func() error { return l.resyncer.Check(ctx, suspects) })
}

func (l *loop) rereadRecord(ctx context.Context) (rewound bool, err error) {
	var record *resync.Record
	err = l.persist(jobDelivery, func() (err error) {
		record, err = l.Env.ReadRecord(ctx)
		return err
	})
	if err != nil {
		return false, err
	}
	if record == nil || !reflect.DeepEqual(record.Definition, l.Record.Definition) {
		// With today's marks, what was written in the old shape is resynced in the new.
		return false, errors.Join(ErrRedefined, l.save(l.Cursor.Saved()))
	}
	rewound = record.Floor > l.sweptThrough && record.Floor >= l.oldestFirst
	if l.sweptThrough = record.Floor; rewound {
		l.Cursor.Rewind()
		l.receipts.forget()
		l.oldestFirst = math.MaxInt64
	}
	return rewound, nil
}

// persist calls do until it succeeds or the loop is stopped.
func (l *loop) persist(job string, do func() error) error {
	err := l.Report(job, do())
	if err == nil {
		return nil
	}
	pause, started := backoff.NewExponentialBackOff(), time.Now()
	pause.InitialInterval, pause.MaxInterval = 100*time.Millisecond, 2*time.Second
	for err != nil && (l.patience == 0 || time.Since(started) < l.patience) {
		if Sleep(l.stop, pause.NextBackOff()); l.stop.Err() != nil {
			break
		}
		l.Stats.Retries.Add(1)
		err = l.Report(job, do())
	}
	return err
}
