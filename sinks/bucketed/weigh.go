package bucketed

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/geotail/geotail/sinks"
)

// Sizes as shares of the target.
const (
	// A partition whose samples come to looksWide is measured, and split if it isWide.
	looksWide, isWide = 1.4, 1.25
	// aim is what new buckets are cut to, which leaves room for the error of the samples.
	aim = 0.75
)

const (
	minWidth, maxWidth = time.Second, 32 * 24 * time.Hour
	// clockSkew is how far ahead of the planner's a writer's clock may be.
	clockSkew = 15 * time.Second
	// notice is how far ahead a rule for the future begins: past every row that a
	// view takes, with time for each writer to learn of it.
	notice = time.Duration(sinks.MaxAheadMillis)*time.Millisecond + clockSkew + 5*lease

	// A hot key gets at least hotBuckets of its own, for at least hotFor.
	hotBuckets, hotFor = 32, 10 * time.Minute
	maxCutsAhead       = 1000
	// maxCopies bounds the partitions that one row is written to while originals are kept.
	maxCopies = 3
	// A partition that is being filled with old rows is split once that slows to a trickle, or has gone on for fillPatience.
	fillPause, fillPatience = 2 * time.Second, time.Minute

	// hotKeys is how many keys get buckets of their own before those of all keys are narrowed.
	hotKeys = 256
	// reviewSamples bounds the cost of a review of the shared width, and minPairs is its least evidence.
	reviewSamples, minPairs = 50_000, 16
)

// setback puts off the next split of a key whose last one failed.
type setback struct {
	until time.Time
	pause time.Duration
}

// fill is the size of a wide partition at the last look, and since when it has been watched.
type fill struct {
	bytes     int64
	at, since time.Time
}

// filling reports whether a partition still gains old rows fast. It goes by the size, since rewrites add nothing.
func (p *planner) filling(in partition, bytes int64) bool {
	last, watched := p.fills[in]
	switch now := time.Now(); {
	case !watched:
		p.fills[in] = fill{bytes, now, now}
	case now.Sub(last.at) < fillPause:
	case bytes-last.bytes > p.target/4 && now.Sub(last.since) < fillPatience:
		p.fills[in] = fill{bytes, now, last.since}
	default:
		delete(p.fills, in)
		return false
	}
	return true
}

// weigh decides on a piece that has grown. It reports whether the piece needs no further look.
func (p *planner) weigh(ctx context.Context, key string, at piece) (bool, error) {
	l, err := p.layout(ctx, key)
	if err != nil || l.piece(at.from, forWriters) != at || time.Now().Before(p.setbacks[key].until) {
		return false, err
	}
	samples, bytes, err := p.sizes.of(ctx, key, at.span())
	if err != nil {
		return false, err
	}
	now, in := time.Now().UnixMilli(), partition{key, at.bucket, at.shard}
	rate, surely := pace(samples, now)
	room := float64(p.target * int64(at.shards))
	p.widest = max(p.widest, (bytes-p.overcounts[in])/int64(at.shards))
	if float64(bytes-p.overcounts[in]) < looksWide*room {
		return true, p.planAhead(ctx, key, &l, rate, surely)
	}
	if len(l.written(nil, key, at.from, 0)) >= maxCopies || rate == 0 && p.filling(in, bytes) {
		return false, nil
	}
	var measured int64
	err = p.read(ctx, reading{key: key, timed: true, Read: sinks.Read{Window: p.retained(at.span()), Visit: func(row sinks.Row) error {
		if measured += p.diskBytes(&row); float64(measured) > isWide*room {
			return errEnough
		}
		return nil
	}}})
	if !errors.Is(err, errEnough) {
		if err == nil {
			if len(p.overcounts) > maxPending {
				clear(p.overcounts)
			}
			p.overcounts[in] = bytes - measured
		}
		return err == nil, err
	}

	split := Rule{From: at.from, To: at.to, Shards: 1, Split: true, Stage: Copying, Next: at.from}
	if at.from == at.to {
		split.Shards = int32(float64(bytes)/(aim*float64(p.target))) + 1
	} else {
		split.Cuts = p.cuts(samples, rate, at.span(), now)
	}
	if err := p.announce(ctx, key, &l, split); err != nil {
		return false, err
	}
	p.env.Log.Info("splitting a partition", zap.String("partition", p.name(p.partitionKey(in))), zap.Int64("bytes", bytes),
		zap.Int("into", (len(split.Cuts)+1)*int(split.Shards)), zap.String("stage", string(split.Stage)))
	return false, nil
}

// pace returns the bytes that a key writes in a millisecond, and what it surely does at least. Both are zero unless it is writing now.
func pace(samples []sample, now int64) (rate, surely float64) {
	const fewest, most = samplesPerTarget / 4, samplesPerTarget
	if samples = samples[max(len(samples)-most, 0):]; len(samples) < fewest {
		return 0, 0
	}
	first, last := samples[0].millis, samples[len(samples)-1].millis
	if last == first || now-last > max(last-first, time.Minute.Milliseconds()) {
		return 0, 0
	}
	for _, one := range samples[1:] {
		rate += float64(one.bytes) / float64(last-first)
	}
	return rate, rate * (1 - 2.5/math.Sqrt(float64(len(samples))))
}

// cuts divides a span by its samples and, if it is still being written, ahead of them by the rate.
func (p *planner) cuts(samples []sample, rate float64, span sinks.Span, now int64) []int64 {
	var cuts []int64
	var filled int64
	full := int64(aim * float64(p.target))
	for len(samples) > 0 {
		millis, bytes := samples[0].millis, int64(0)
		for ; len(samples) > 0 && samples[0].millis == millis; samples = samples[1:] {
			bytes += samples[0].bytes
		}
		switch {
		case bytes > full: // a bucket to itself, which can then be given shards
			cuts, filled = append(cuts, millis, millis+1), 0
		case filled+bytes > full:
			cuts, filled = append(cuts, millis), bytes
		default:
			filled += bytes
		}
	}
	if rate > 0 && len(cuts) > 0 {
		// A rule for the future takes over from there, if the key stays hot.
		cuts = append(cuts, p.cutsAhead(cuts[len(cuts)-1], now+(notice+time.Minute).Milliseconds(), rate)...)
	}
	return slices.DeleteFunc(slices.Compact(cuts), func(cut int64) bool { return cut <= span.From || cut > span.To })
}

func (p *planner) widthFor(rate float64) int64 { return max(int64(aim*float64(p.target)/rate), 1) }

func (p *planner) cutsAhead(from, through int64, rate float64) (cuts []int64) {
	for width := p.widthFor(rate); len(cuts) < hotBuckets || from < through && len(cuts) < maxCutsAhead; {
		from += width
		cuts = append(cuts, from)
	}
	return cuts
}

// planAhead gives a key narrower buckets for a while, if those that lie ahead of it would be wide.
func (p *planner) planAhead(ctx context.Context, key string, l *layout, rate, surely float64) error {
	if rate == 0 {
		return nil
	}
	from := time.Now().Add(notice).UnixMilli()
	ahead := l.piece(from+max(p.widthFor(rate), time.Minute.Milliseconds()), forWriters)
	if float64(ahead.to-ahead.from)*surely < isWide*float64(p.target) {
		return nil
	}
	cuts := p.cutsAhead(from, from+hotFor.Milliseconds(), rate)
	if cuts[len(cuts)-1] <= ahead.from {
		return nil // no rule could reach that far; splits will have to do
	}
	// It ends with a bucket that it overlays, so that the key goes on from there in a whole one.
	rule := Rule{From: from, To: l.piece(cuts[len(cuts)-1], forWriters).to, Cuts: cuts, Shards: 1, Stage: Announced}
	p.env.Log.Info("giving a hot key buckets of its own", zap.String("key", p.keyName(key)),
		zap.Duration("width", time.Duration(p.widthFor(rate))*time.Millisecond), zap.Time("from", time.UnixMilli(from)))
	return p.announce(ctx, key, l, rule)
}

// widths are those that shared buckets can have.
var widths = []time.Duration{
	minWidth, 2 * time.Second, 5 * time.Second, 10 * time.Second, 20 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 20 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 4 * time.Hour, 8 * time.Hour, 12 * time.Hour,
	24 * time.Hour, 2 * 24 * time.Hour, 4 * 24 * time.Hour, 8 * 24 * time.Hour, 16 * 24 * time.Hour, maxWidth,
}

// widthAtMost rounds down to a width that a shared bucket can have.
func widthAtMost(millis float64) time.Duration {
	for _, width := range slices.Backward(widths) {
		if float64(width.Milliseconds()) <= millis {
			return width
		}
	}
	return minWidth
}

// reviewWidth fits the width that all keys share to what they wrote during the last one.
func (p *planner) reviewWidth(ctx context.Context) error {
	l, err := p.layout(ctx, allKeys)
	now := time.Now()
	if err != nil || len(p.pending) == 0 || now.Before(p.reviewAt) || !l.shared.settled() {
		return err
	}
	width := time.Duration(l.shared.Rules[len(l.shared.Rules)-1].Width) * time.Millisecond
	var samples []sample
	since := now.Add(-min(width, feedLife)).UnixMilli()
	err = p.sizes.feedBackwards(ctx, sinks.Span{From: since, To: now.UnixMilli()}, func(one sample) error {
		if samples = append(samples, one); len(samples) == reviewSamples {
			return errEnough
		}
		return nil
	})
	if err = ended(err); err != nil || len(samples) == 0 {
		return err
	}
	// The more that a review had to read, the longer until the next.
	p.reviewAt = now.Add(min(time.Duration(len(samples))*2*time.Millisecond, width/4))
	seen := sinks.Span{From: samples[len(samples)-1].at, To: now.UnixMilli()}
	wanted := p.sharedWidth(samples, seen, width)
	if wanted == width {
		return nil
	}
	from := time.Now().Add(notice)
	p.env.Log.Info("changing the width of buckets", zap.Duration("was", width), zap.Duration("width", wanted), zap.Time("from", from))
	return p.announce(ctx, allKeys, &l, Rule{From: from.UnixMilli(), To: endOfTime, Width: wanted.Milliseconds(), Shards: 1, Stage: Announced})
}

// sharedWidth leaves out the hottest keys, and fits the key that a row of the rest typically has. Most
// keys have too few samples to tell their own rate, but the pairs of samples that share a key tell that one.
func (p *planner) sharedWidth(samples []sample, seen sinks.Span, width time.Duration) time.Duration {
	byKey, bytes, live := map[string]float64{}, 0.0, 0.0
	for _, one := range samples {
		if seen.Covers(one.millis) && one.bytes > 0 { // a backfill says nothing of the future
			byKey[one.key]++
			bytes, live = bytes+float64(one.bytes), live+1
		}
	}
	if live == 0 {
		return width
	}
	counts := slices.Sorted(maps.Values(byKey))
	var total, pairs float64
	for _, count := range counts[:max(len(counts)-hotKeys, 0)] {
		total, pairs = total+count, pairs+count*(count-1)
	}
	fits := func(pairs float64) float64 {
		return float64(p.target) * float64(seen.To-seen.From+1) * (total + 1) / (pairs * bytes / live)
	}
	if pairs > minPairs*minPairs && fits(pairs)*isWide < float64(width.Milliseconds()) {
		return widthAtMost(fits(pairs))
	}
	// Widening is slow, so that a quiet night does not set the width for the day.
	longest := min(fits(pairs+minPairs), 4*float64(seen.To-seen.From))
	if life := p.life(); life > 0 {
		longest = min(longest, float64(life.Milliseconds())/4)
	}
	if wider := widthAtMost(longest); wider >= 2*width {
		return wider
	}
	return width
}
