package bucketed

import (
	"context"
	"fmt"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
)

// copyBytes is how much of a copy is written at once.
const copyBytes = 1 << 20

// below chooses the rules that a split overlays.
func (j *job) below(r *Rule) bool { return r.Stage.read() && r.Shard < j.rule.Shard }

func (j *job) itself(r *Rule) bool { return r.Shard == j.rule.Shard }

// original chooses the layout without the split. Under a later rule that is final, neither it nor the copy is written any more.
func (j *job) original(r *Rule) bool { return j.below(r) || r.Stage.final() }

func (j *job) copied(r *Rule) bool { return j.original(r) || j.itself(r) }

// rest is the event time that a copy or a check has yet to go through.
func (p *planner) rest(j *job) sinks.Span { return p.retained(sinks.Span{From: j.next, To: j.rule.To}) }

// turn ends a pass through a window at a deadline, but only between two event times.
type turn struct {
	deadline time.Time
	last     int64
	// next is where the following turn begins.
	next int64
}

// newTurn takes the zero time for no deadline.
func newTurn(window sinks.Span, deadline time.Time) *turn {
	return &turn{deadline: deadline, last: window.To, next: window.To + 1}
}

func (t *turn) take(row *sinks.Row) error {
	if row.Millis > t.last && !t.deadline.IsZero() && time.Now().After(t.deadline) {
		t.next = row.Millis
		return errEnough
	}
	t.last = row.Millis
	return nil
}

// readEverywhere sees what the writers of every data centre have had acknowledged.
func (p *planner) readEverywhere(ctx context.Context, j *job, counts choice, window sinks.Span, visit func(sinks.Row) error) error {
	return p.read(ctx, reading{key: j.key, counts: counts, timed: true, level: cql.EachQuorum, Read: sinks.Read{Window: window, Visit: visit}})
}

// copy goes on until the deadline. It keeps each row's stamp, so any write or delete that comes meanwhile wins as it does in the original.
func (p *planner) copy(ctx context.Context, j *job, deadline time.Time) error {
	l, err := p.layout(ctx, j.key)
	if err != nil {
		return err
	}
	batch, bytes := targets{store: &p.store}, 0
	send := func() error {
		full := batch
		batch, bytes = targets{store: &p.store}, 0
		return p.send(ctx, full, func(b *cql.Batch, w write) {
			p.bind(b, w, false)
		})
	}
	window := p.rest(j)
	turn := newTurn(window, deadline)
	err = p.readEverywhere(ctx, j, j.original, window, func(row sinks.Row) error {
		if err := turn.take(&row); err != nil {
			return err
		}
		row.Stamp = max(row.Stamp, 1) // a row of nulls shows none
		batch.add(l.piece(row.Millis, j.copied).holding(j.key, p.hash(&row)), write{row: &row})
		if bytes += row.Size(); bytes < copyBytes {
			return nil
		}
		return send()
	})
	if err = ended(err); err == nil {
		err = send()
	}
	if err != nil {
		return err
	}
	if j.next = turn.next; j.next > j.rule.To {
		return p.move(ctx, j, Checking)
	}
	return p.move(ctx, j, Copying)
}

// clear deletes what the chosen rules hold in the time of a rule, which no one reads or writes any more, and moves the rule on.
func (p *planner) clear(ctx context.Context, j *job, counts choice, to Stage) error {
	l, err := p.layout(ctx, j.key)
	if err != nil {
		return err
	}
	stamp := cql.BigInt(max(j.rule.Stamp, (time.Now().UnixMilli()+sinks.MaxAheadMillis)*1000))
	var deletes []cql.Query
	for millis := j.rule.From; j.key != allKeys && millis <= j.rule.To; {
		at := l.piece(millis, counts)
		whole := l.piece(millis, func(r *Rule) bool { return counts(r) && r.Shard == at.shard })
		for shard := at.shard; shard < at.shard+at.shards; shard++ {
			query := cql.Query{
				Text: fmt.Sprintf("DELETE FROM %s USING TIMESTAMP ? WHERE %s", p.data, cql.Equal(p.data.Pointers()[:len(p.parts)])),
				Args: append([][]byte{stamp}, p.partitionKey(partition{j.key, at.bucket, shard})...), Consistency: cql.EachQuorum,
			}
			if part := at.within(j.rule.span()); part != whole {
				query.Text, query.Args = query.Text+p.inWindow, append(query.Args, p.shape.TimeValue(part.from), p.shape.TimeValue(part.to))
			}
			deletes = append(deletes, query)
		}
		millis = at.to + 1
	}
	if err := cql.Each(ctx, deletes, p.env.Session.Exec); err != nil {
		return fmt.Errorf("write %s: %w", p.data, err)
	}
	return p.move(ctx, j, to)
}
