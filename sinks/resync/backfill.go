package resync

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// backfillWork is larger than MaxWork: rows come in token order, so it takes
// many to fill a batch for each of the view's partitions.
const backfillWork = 2 * MaxWork

func (e *Env) progressTable() cql.Table {
	return Shared(e.Source.Table.Keyspace, "backfills",
		cql.Column("name", "text", schema.PartitionKey),
		cql.Column("job", "bigint", schema.Clustering),
		cql.Column("range_start", "bigint", schema.Clustering),
		cql.Column("done_through", "bigint", schema.Regular))
}

// ForgetBackfills drops the progress of unfinished backfills, so that the next starts over.
func (e *Env) ForgetBackfills(ctx context.Context) error {
	return e.Session.Exec(ctx, cql.Query{Text: fmt.Sprintf("DELETE FROM %s WHERE name = ?", e.progressTable()), Args: e.nameArg()})
}

// Backfilled is the result of a backfill.
type Backfilled struct {
	// Rows counts the source rows read.
	Rows int64
	// Resumed is set if an earlier run had done part of the work.
	Resumed bool
}

// Backfill fills the view from the source. It is safe beside live writes, and
// goes on where an interrupted run with the same window stopped.
func (r *Resyncer) Backfill(ctx context.Context, sweep Sweep) (Backfilled, error) {
	table := r.env.progressTable()
	job := append(r.env.nameArg(), cql.BigInt(int64(xxhash.Sum64String(
		fmt.Sprint(r.shape.Table.ID, r.view.Definition(), sweep.Window.From, sweep.Window.To)))))
	progress := func(format string, args ...[]byte) cql.Query {
		return cql.Query{Text: fmt.Sprintf(format, table), Args: append(job[:2:2], args...)}
	}
	done := map[int64]int64{}
	err := r.env.Session.Select(ctx, progress("SELECT range_start, done_through FROM %s WHERE name = ? AND job = ?"), func(row [][]byte) error {
		done[cql.Integer(row[0])] = cql.Integer(row[1])
		return nil
	})
	if err != nil {
		return Backfilled{}, err
	}
	floor, err := r.raiseFloor(ctx)
	if err != nil {
		return Backfilled{}, err
	}

	var rows atomic.Int64
	err = sweep.eachRange(ctx, func(ctx context.Context, tokens cql.TokenRange) error {
		start := tokens.Start
		if through, resumed := done[start]; resumed {
			sweep.advance(start, through)
			tokens.Start = through
		}
		return r.backfillRange(ctx, sweep, tokens, floor, &rows, func(through int64) error {
			return r.env.Session.Exec(ctx, progress("INSERT INTO %s (name, job, range_start, done_through) VALUES (?, ?, ?, ?)",
				cql.BigInt(start), cql.BigInt(through)))
		})
	})
	if err == nil {
		err = r.markComplete(ctx, sweep.Window)
	}
	if err == nil {
		err = r.env.Session.Exec(ctx, progress("DELETE FROM %s WHERE name = ? AND job = ?"))
	}
	return Backfilled{Rows: rows.Load(), Resumed: len(done) > 0}, err
}

func (r *Resyncer) backfillRange(ctx context.Context, sweep Sweep, tokens cql.TokenRange, floor *floor, rows *atomic.Int64, save func(through int64) error) error {
	batches := r.batches(ctx, patiently(r.fill))
	err := r.scanSource(ctx, sweep, tokens, func(token int64, reading *sinks.Reading) error {
		rows.Add(1)
		batches.work.inSource(reading.Row).Source = reading
		if err := floor.cover(reading); err != nil || batches.work.Size() < backfillWork {
			return err
		}
		if err := batches.apply(); err != nil {
			return err
		}
		return save(token - 1) // this partition may have more rows
	})
	if err == nil {
		err = batches.apply()
	}
	if err != nil {
		return err
	}
	return save(tokens.End)
}

// markComplete clears the view's notice, if the backfill covered all that the view holds now.
func (r *Resyncer) markComplete(ctx context.Context, window sinks.Span) error {
	retained := sinks.Always.From
	if r.shape.Retention > 0 {
		retained = time.Now().Add(-r.shape.Retention).UnixMilli()
	}
	if window.From > retained || window.To != sinks.Always.To {
		return nil
	}
	record, err := r.env.ReadRecord(ctx)
	if err != nil || record == nil {
		return err
	}
	live := maps.Clone(record.Columns)
	maps.DeleteFunc(live, func(name, _ string) bool {
		return r.shape.Table.DroppedColumn(name) != nil && r.shape.Table.Column(name) == nil
	})
	if len(live) > len(r.view.Definition().Columns) {
		return nil // init has added a column that this run's config does not have
	}
	return r.env.SetIncomplete(ctx, "")
}

// fill is settle for rows just scanned, most of which the view lacks. It writes
// those without reading the source first, and at the clock's time, which nothing
// unseen can top; so reading the source once afterwards is check enough.
func (r *Resyncer) fill(ctx context.Context, work *Work) error {
	if r.shape.Newest {
		return r.settleNewest(ctx, work)
	}
	if err := r.readView(ctx, work.tasks); err != nil {
		return err
	}
	now := time.Now()
	batch := sinks.Batch{Resync: true}
	var written, hard []*task
	var later []Reminder
	for _, t := range work.tasks {
		switch r.admit(t, now.UnixMilli()); {
		case t.wrote != nil || len(t.Held) > 0 && !r.right(t):
			hard = append(hard, t)
		case len(t.Held) > 0 || t.want == nil:
			later = r.report(r.reminders(later, t), t)
		default:
			t.want.Stamp = r.view.Stamp(&t.Subject, t.want, now.UnixMicro())
			batch.Puts, written = append(batch.Puts, t.want), append(written, t)
			t.wrote = &attempt{} // should this call fail and be repeated
		}
	}
	refusals, err := r.view.Write(ctx, batch)
	if err == nil {
		err = r.readSource(ctx, written, cql.LocalQuorum)
	}
	if err != nil {
		return err
	}
	refused := map[*sinks.Row]bool{}
	for _, refusal := range refusals {
		refused[refusal.Row] = true
	}
	for i, t := range written {
		if t.want == nil || refused[batch.Puts[i]] || !r.same(t.want, batch.Puts[i]) {
			hard = append(hard, t)
		} else {
			later = r.reminders(later, t)
		}
	}
	if err := r.settle(ctx, hard); err != nil {
		return err
	}
	return r.Remind(ctx, later)
}
