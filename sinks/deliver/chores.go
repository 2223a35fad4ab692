package deliver

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"

	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

const (
	choreInterval = time.Second
	// healRowsPerSecond keeps healing from crowding out the application's reads.
	healRowsPerSecond = 50_000
	// The to-do list is counted each countInterval, as far ahead as countHorizon.
	countInterval, countHorizon = 10 * time.Second, 10 * time.Minute
	// reminderStep bounds how much of the list a failure makes us repeat.
	reminderStep = time.Hour
)

// chores are the view's jobs that no entry in the log asks for. They run beside the loop.
func (l *loop) chores() map[string]func(context.Context) error {
	var countedAt time.Time
	return map[string]func(context.Context) error{
		jobHealing: l.heal,
		jobUpkeep: func(ctx context.Context) error {
			return l.View.Upkeep(ctx, func(rows []sinks.Row) error { return l.resyncer.Check(ctx, rows) })
		},
		jobReminders: func(ctx context.Context) error {
			if err := l.doDue(ctx); err != nil || time.Since(countedAt) < countInterval {
				return err
			}
			countedAt = time.Now()
			count, err := l.resyncer.CountDue(ctx, l.reminded.Load(), countedAt.Add(countHorizon).Unix())
			l.Stats.Pending.Store(count)
			return err
		},
	}
}

// repeat does a chore until ctx ends, less often while it fails.
func (l *loop) repeat(ctx context.Context, job string, chore func(context.Context) error) {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = choreInterval/2, 10*choreInterval
	Every(ctx, choreInterval, func() {
		if l.Report(job, chore(ctx)) == nil {
			pause.Reset()
		} else {
			Sleep(ctx, pause.NextBackOff())
		}
	})
}

func (l *loop) doDue(ctx context.Context) error {
	peers := l.Peers()
	ours := func(row *sinks.Row) bool { return peers.holds(l.shape.Token(row)) }
	for now := time.Now().Unix(); l.reminded.Load() < now; {
		after := l.reminded.Load()
		through := min(now, after+int64(reminderStep/time.Second))
		if err := l.resyncer.DoDue(ctx, after, through, ours); err != nil {
			return err
		}
		l.reminded.Store(through)
	}
	return nil
}

// heal closes the gaps by comparing this node's share of the source with the view. It waits
// for the log from before them to be delivered, which could otherwise undo its work.
func (l *loop) heal(ctx context.Context) error {
	gaps := l.Cursor.Gaps()
	if len(gaps) == 0 || l.patience == 0 && l.Through().Before(gaps[len(gaps)-1].Time) {
		return nil
	}
	if l.shape.Archive {
		if record, err := l.Env.ReadRecord(ctx); err != nil || record == nil || record.Incomplete == Detached {
			return err
		}
	}
	started := time.Now()
	l.Log.Warn("healing from the source", zap.String("cause", gaps[0].Cause), zap.String("detail", gaps[0].Detail), zap.Int("gaps", len(gaps)))
	survey, err := l.resyncer.Survey(ctx, resync.Sweep{
		Window: sinks.Always, Tokens: l.Peers().tokens(), Parallel: 2, Limit: resync.RowsPerSecond(healRowsPerSecond),
	})
	if err == nil {
		err = survey.Mend(ctx)
	}
	if err != nil {
		return err
	}
	for _, gap := range gaps {
		// Should the store fail to write this, it says so, and a restart heals once more.
		_ = l.Cursor.CloseGap(gap.ID)
	}
	l.Log.Info("healed", zap.Int64("source_rows", survey.SourceRows), zap.Duration("took", time.Since(started)))
	return nil
}
