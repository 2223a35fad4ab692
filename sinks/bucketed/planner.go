package bucketed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
)

const (
	// postSeconds is how long the others leave the planning to a daemon that has gone quiet.
	postSeconds = 5
	// shift is how long the planner spends on one kind of work.
	shift = time.Second
	// idlePause is the least time between two looks for work that find none.
	idlePause = 1500 * time.Millisecond
	// feedOverlap allows for samples that land late, or come from a clock that is behind.
	feedOverlap = 30 * time.Second
	// maxPending bounds the memory of samples that wait for a decision.
	maxPending = 20_000
)

// planner follows the sizes of a view's partitions, and changes its plan. One
// daemon at a time does so, but only to save work: two at once do no harm.
type planner struct {
	*Table
	id           string
	target       int64
	keepOriginal time.Duration

	idleUntil, renewedAt time.Time
	// The feed has been read through an instant, and beyond it for the samples in seen.
	readThrough int64
	seen        map[sampleID]bool
	pending     []sample
	unsaved     bool

	// keys has those with rules that are not settled, by their hashes.
	keys map[uint64]string
	jobs map[jobID]*job
	// overcounts has what the samples of a partition add up to beyond its size, as after deletes.
	overcounts map[partition]int64
	fills      map[partition]fill
	setbacks   map[string]setback
	reviewAt   time.Time
	// widest is the largest partition that the last examine weighed.
	widest int64
}

type sampleID struct {
	at   int64
	hash uint64
}

func newPlanner(t *Table, target int64, keepOriginal time.Duration) *planner {
	p := &planner{Table: t, id: uuid.NewString(), target: target, keepOriginal: keepOriginal}
	p.standDown()
	return p
}

func (p *planner) standDown() {
	p.readThrough, p.pending, p.unsaved, p.widest = 0, nil, false, 0
	p.seen, p.keys, p.jobs = map[sampleID]bool{}, map[uint64]string{}, map[jobID]*job{}
	p.overcounts, p.fills, p.setbacks = map[partition]int64{}, map[partition]fill{}, map[string]setback{}
}

// work does a shift of each kind of work.
func (p *planner) work(ctx context.Context) error {
	// Renewing the lease early keeps that out of the way of writes.
	head, err := p.plans.noOlderThan(ctx, lease/2)
	if err != nil {
		return err
	}
	p.show(head)
	if time.Now().Before(p.idleUntil) {
		return nil
	}
	if ours, err := p.takePost(ctx, head); err != nil || !ours {
		return err
	}
	for _, step := range []func(context.Context) error{p.reviewWidth, p.examine, p.advance} {
		if stepErr := step(ctx); !errors.Is(stepErr, errOvertaken) {
			err = errors.Join(err, stepErr)
		}
	}
	return err
}

// show brings the view's metrics up to date.
func (p *planner) show(head *snapshot) {
	stats, now := &p.env.Stats.Plan, time.Now().UnixMilli()
	for _, rule := range head.shared.Rules {
		if rule.covers(now) && rule.Stage.read() {
			stats.WidthMillis.Store(rule.Width)
		}
	}
	stats.OwnKeys.Store(int64(len(head.keys)))
	stats.ChangingKeys.Store(int64(head.unsettledKeys()))
	stats.WidestBytes.Store(p.widest)
}

// takePost reads the feed, and reports whether there is work and it is this daemon's.
func (p *planner) takePost(ctx context.Context, head *snapshot) (bool, error) {
	var holder string
	handled := time.Now().Add(-feedLife).UnixMilli()
	if table := p.env.Catalog.Table(p.sizes.table.Keyspace, p.sizes.table.Name); table != nil {
		handled = max(handled, table.DefinedAt/1000-feedOverlap.Milliseconds())
	}
	err := p.plans.read(ctx, cql.Query{Text: "SELECT planner, handled FROM %s WHERE part = 1"}, func(row [][]byte) error {
		holder, handled = string(row[0]), max(handled, cql.Integer(row[1]))
		return nil
	})
	if err != nil {
		return false, err
	}
	if holder != "" && holder != p.id {
		p.standDown()
		p.idleUntil = time.Now().Add(idlePause)
		return false, nil
	}
	if err := p.readFeed(ctx, handled); err != nil {
		return false, err
	}
	busy := len(p.pending) > 0 || !head.shared.settled() || head.unsettledKeys() > 0
	if !busy && (!p.unsaved || len(p.seen) > 0) {
		p.idleUntil = time.Now().Add(idlePause)
		return false, nil
	}
	handled = p.readThrough
	if p.unsaved = busy; len(p.pending) > 0 {
		handled = min(handled, p.pending[0].at-1)
	}
	err = errors.Join(p.renewPost(ctx), p.setPost(ctx, "SET handled = ?", cql.BigInt(handled)))
	return busy && holder == p.id, err
}

// renewPost takes no lock: if two write at once, both learn at their next look which of them was last.
func (p *planner) renewPost(ctx context.Context) error {
	if time.Since(p.renewedAt) < shift/2 {
		return nil
	}
	p.renewedAt = time.Now()
	return p.setPost(ctx, fmt.Sprintf("USING TTL %d SET planner = ?", postSeconds), cql.Text(p.id))
}

func (p *planner) setPost(ctx context.Context, clause string, value []byte) error {
	query := cql.Query{Text: fmt.Sprintf("UPDATE %s %s WHERE part = 1 AND key = 0x00", p.plans.table, clause), Args: [][]byte{value}}
	if err := p.env.Session.Exec(ctx, query); err != nil {
		return fmt.Errorf("write %s: %w", p.plans.table, err)
	}
	return nil
}

func (p *planner) readFeed(ctx context.Context, handled int64) error {
	now := time.Now().UnixMilli()
	p.readThrough = max(p.readThrough, handled)
	through := now - feedOverlap.Milliseconds()
	err := p.sizes.feed(ctx, sinks.Span{From: p.readThrough + 1, To: now + feedOverlap.Milliseconds()}, func(one sample) error {
		if len(p.pending) >= maxPending {
			through = min(through, one.at-1)
			return errEnough
		}
		if id := (sampleID{one.at, one.hash}); !p.seen[id] {
			p.seen[id], p.pending = true, append(p.pending, one)
		}
		return nil
	})
	if ended(err) != nil {
		return fmt.Errorf("read %s: %w", p.sizes.table, err)
	}
	p.readThrough = max(p.readThrough, through)
	maps.DeleteFunc(p.seen, func(id sampleID, _ bool) bool { return id.at <= p.readThrough })
	return nil
}

// examine looks at the partitions that have grown, the most grown first. A sample
// stays pending until readers find its row in one that is not wide.
func (p *planner) examine(ctx context.Context) error {
	type spot struct {
		key   string
		piece piece
	}
	deadline := time.Now().Add(shift)
	spots, grown := make([]spot, len(p.pending)), map[spot]int64{}
	for i, one := range p.pending {
		l, err := p.layout(ctx, one.key)
		if err != nil {
			return err
		}
		spots[i] = spot{one.key, l.piece(one.millis, forReaders)}
		grown[spots[i]] += one.bytes
	}
	done := map[spot]bool{}
	if len(grown) > 0 {
		p.widest = 0
	}
	var err error
	for _, at := range slices.SortedFunc(maps.Keys(grown), func(a, b spot) int { return cmp.Compare(grown[b], grown[a]) }) {
		if done[at], err = p.weigh(ctx, at.key, at.piece); err != nil || time.Now().After(deadline) {
			break
		}
	}
	i := -1
	p.pending = slices.DeleteFunc(p.pending, func(sample) bool {
		i++
		return done[spots[i]]
	})
	return err
}

// announce adds a rule to a key's own, or to the shared ones, unless they have changed since l was read.
func (p *planner) announce(ctx context.Context, key string, l *layout, rule Rule) error {
	return p.edit(ctx, key, func(now *layout, rules *Rules) bool {
		if key != allKeys {
			rule.Shard = rules.LastShard + 1
			rules.LastShard += rule.Shards
			expired := p.retained(sinks.Always).From
			rules.Rules = slices.DeleteFunc(rules.Rules, func(old Rule) bool {
				return old.Stage == Settled && old.To+time.Hour.Milliseconds() < expired
			})
		}
		rules.Rules = append(rules.Rules, rule)
		return now.sameAs(l)
	})
}

// edit changes a copy of a key's rules, and stores it if change returns true.
func (p *planner) edit(ctx context.Context, key string, change func(*layout, *Rules) bool) error {
	head, err := p.plans.current(ctx)
	if err != nil {
		return err
	}
	l, err := p.plans.layout(ctx, head, key)
	if err != nil {
		return err
	}
	rules := l.of(key)
	if rules.Rules = slices.Clone(rules.Rules); !change(&l, &rules) {
		return errOvertaken
	}
	if key != allKeys {
		p.keys[keyHash(key)] = key
	}
	return p.plans.change(ctx, head, key, rules)
}
