package bucketed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
)

const (
	// copyBytes is how much of a copy is written at once.
	copyBytes = 1 << 20
	// A row that differs in each of checkPasses is wrong; any other was being written.
	checkPasses, checkPause = 4, 150 * time.Millisecond
	// expirySlack is how far apart, in seconds, two copies of a row may expire.
	expirySlack = 5
)

var errDiffers = errors.New("the copy differs from the original")

// below chooses the rules that a split overlays.
func (j *job) below(r *Rule) bool { return r.Stage.read() && r.Shard < j.rule.Shard }

func (j *job) itself(r *Rule) bool { return r.Shard == j.rule.Shard }

// original chooses the layout without the split. Under a later rule that is final, neither it nor the copy is written any more.
func (j *job) original(r *Rule) bool { return j.below(r) || r.Stage.final() }

func (j *job) copied(r *Rule) bool { return j.original(r) || j.itself(r) }

// eachPiece works through a rule's buckets until the deadline, and reports whether none is left.
func (p *planner) eachPiece(ctx context.Context, j *job, deadline time.Time, do func(context.Context, *job, sinks.Span) error) (bool, error) {
	j.worked = true
	for j.next <= j.rule.To {
		at := j.rule.piece(j.next)
		if err := do(ctx, j, p.retained(at.span())); err != nil {
			return false, err
		}
		if j.next = at.to + 1; time.Now().After(deadline) {
			break
		}
	}
	return j.next > j.rule.To, nil
}

// readEverywhere sees what the writers of every data centre have had acknowledged.
func (p *planner) readEverywhere(ctx context.Context, j *job, counts choice, window sinks.Span, visit func(sinks.Row) error) error {
	return p.read(ctx, reading{key: j.key, counts: counts, timed: true, level: cql.EachQuorum, Read: sinks.Read{Window: window, Visit: visit}})
}

// copy keeps each row's stamp, so any write or delete that comes meanwhile wins as it does in the original.
func (p *planner) copy(ctx context.Context, j *job, window sinks.Span) error {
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
	err = p.readEverywhere(ctx, j, j.original, window, func(row sinks.Row) error {
		row.Stamp = max(row.Stamp, 1) // a row of nulls shows none
		batch.add(l.piece(row.Millis, j.copied).holding(j.key, p.hash(&row)), write{row: &row})
		if bytes += row.Size(); bytes < copyBytes {
			return nil
		}
		return send()
	})
	if err != nil {
		return err
	}
	return send()
}

// check compares the copy with the original, and moves the split on to one stage or the other.
func (p *planner) check(ctx context.Context, j *job, deadline time.Time, ifSame, ifNot Stage) error {
	finished, err := p.eachPiece(ctx, j, deadline, p.compare)
	switch {
	case errors.Is(err, errDiffers):
		p.env.Log.Warn("readers stay with the original of a split partition", zap.String("key", p.keyName(j.key)), zap.Error(err))
		p.env.Stats.Plan.BadCopies.Add(1)
		pause := min(max(2*p.setbacks[j.key].pause, lease), time.Hour)
		p.setbacks[j.key] = setback{time.Now().Add(pause), pause}
		// So that the partition is looked at again, whichever daemon is the planner by then.
		if err := p.sizes.record(ctx, []sample{{key: j.key, millis: j.rule.From, expires: time.Now().Add(feedLife).Unix()}}); err != nil {
			return err
		}
		return p.move(ctx, j, ifNot)
	case err != nil || !finished:
		return err
	}
	delete(p.setbacks, j.key)
	return p.move(ctx, j, ifSame)
}

// compare sets each row's checksum on one side against the other's. Writes go on
// meanwhile, so it reads again where they differ, to see whether that lasts.
func (p *planner) compare(ctx context.Context, j *job, window sinks.Span) error {
	type unmatched struct{ millis, expires int64 }
	var suspects map[uint64]unmatched
	for pass := range checkPasses {
		odd := map[uint64]unmatched{}
		for _, counts := range []choice{j.original, j.copied} {
			err := p.readEverywhere(ctx, j, counts, window, func(row sinks.Row) error {
				j.highest = max(j.highest, row.Stamp)
				digest := p.shape.Digest(&row)
				other, met := odd[digest]
				if met && (other.expires == 0) == (row.Expires == 0) && max(other.expires-row.Expires, row.Expires-other.expires) <= expirySlack {
					delete(odd, digest)
				} else {
					odd[digest] = unmatched{row.Millis, row.Expires}
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		soon := time.Now().Unix() + expirySlack
		maps.DeleteFunc(odd, func(digest uint64, row unmatched) bool {
			_, before := suspects[digest]
			return pass > 0 && !before || row.expires != 0 && row.expires <= soon
		})
		if suspects = odd; len(suspects) == 0 {
			return nil
		}
		window = sinks.Span{From: endOfTime, To: -endOfTime}
		for _, row := range suspects {
			window = sinks.Span{From: min(window.From, row.millis), To: max(window.To, row.millis)}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Duration(pass) * checkPause):
		}
	}
	return fmt.Errorf("%w in %d checksums, from %s", errDiffers, len(suspects), time.UnixMilli(window.From).UTC().Format(time.RFC3339Nano))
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
