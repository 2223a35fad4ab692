package bucketed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/geotail/geotail/sinks"
)

const (
	// A row that differs in each of checkPasses is wrong; any other was being written.
	checkPasses, checkPause = 4, 150 * time.Millisecond
	// expirySlack is how far apart, in seconds, two copies of a row may expire.
	expirySlack = 5
	// maxSuspects is more rows than are ever being written at once.
	maxSuspects = 100_000
)

var errDiffers = errors.New("the copy differs from the original")

// check compares the copy with the original until the deadline. Once it knows, it moves the split on to one stage or the other.
func (p *planner) check(ctx context.Context, j *job, deadline time.Time, ifSame, ifNot Stage) error {
	err := p.compare(ctx, j, deadline)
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
	case err != nil || j.next <= j.rule.To:
		return err
	}
	delete(p.setbacks, j.key)
	return p.move(ctx, j, ifSame)
}

// suspects has the event times of the rows that only one side has, by their checksums.
type suspects map[uint64]int64

// compare goes on with a check. Writes go on meanwhile, so it reads again where the sides differ, to see whether that lasts.
func (p *planner) compare(ctx context.Context, j *job, deadline time.Time) error {
	odd, next, err := p.unmatched(ctx, j, p.rest(j), deadline)
	for pass := 1; err == nil && len(odd) > 0; pass++ {
		window := sinks.Span{From: endOfTime, To: -endOfTime}
		for _, millis := range odd {
			window = sinks.Span{From: min(window.From, millis), To: max(window.To, millis)}
		}
		if pass == checkPasses {
			return fmt.Errorf("%w in %d checksums, from %s", errDiffers, len(odd), time.UnixMilli(window.From).UTC().Format(time.RFC3339Nano))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Duration(pass) * checkPause):
		}
		var again suspects
		again, _, err = p.unmatched(ctx, j, window, time.Time{})
		maps.DeleteFunc(odd, func(digest uint64, _ int64) bool {
			_, still := again[digest]
			return !still
		})
	}
	if err == nil {
		j.next = next
	}
	return err
}

// unmatched reads the original and the copy side by side, and returns where it stopped.
func (p *planner) unmatched(ctx context.Context, j *job, window sinks.Span, deadline time.Time) (suspects, int64, error) {
	side := func(counts choice) sinks.Fetch {
		return func(ctx context.Context, visit func(sinks.Row) error) error {
			return p.readEverywhere(ctx, j, counts, window, visit)
		}
	}
	odd, turn := suspects{}, newTurn(window, deadline)
	// The two copies of a row come one after the other.
	var held *sinks.Row
	release := func() {
		if held != nil && (held.Expires == 0 || held.Expires > time.Now().Unix()+expirySlack) {
			odd[p.shape.Digest(held)] = held.Millis
		}
	}
	err := merge(ctx, []sinks.Fetch{side(j.original), side(j.copied)}, p.Compare, func(row sinks.Row) error {
		if err := turn.take(&row); err != nil {
			return err
		}
		j.highest = max(j.highest, row.Stamp)
		if held != nil && p.alike(held, &row) {
			held = nil
			return nil
		}
		if release(); len(odd) > maxSuspects {
			return fmt.Errorf("%w in over %d checksums", errDiffers, maxSuspects)
		}
		held = new(row)
		return nil
	})
	release()
	return odd, turn.next, ended(err)
}

func (p *planner) alike(a, b *sinks.Row) bool {
	return p.shape.Digest(a) == p.shape.Digest(b) && (a.Expires == 0) == (b.Expires == 0) && max(a.Expires-b.Expires, b.Expires-a.Expires) <= expirySlack
}
