package bucketed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
)

// outwait covers a lease, also on a machine whose clock runs slow.
const outwait = lease + lease/10

// jobID names a rule in one of its stages.
type jobID struct {
	key          string
	shard, since int32
}

// job is the planner's work on a rule in one of its stages.
type job struct {
	key  string
	rule Rule
	// shown is when every data centre was seen to have the stage.
	shown time.Time
	// next is the event time that a copy or a check has come to, and highest the highest stamp that it met.
	next, highest int64
}

// advance takes each rule that is not settled as far as it can go now. Splits and
// rules for the future get a shift each, so that many of one kind do not hold up the other.
func (p *planner) advance(ctx context.Context) error {
	if err := p.listJobs(ctx); err != nil {
		return err
	}
	// The oldest come first, so that one gets done.
	queue := slices.SortedFunc(maps.Values(p.jobs), func(a, b *job) int { return cmp.Compare(a.rule.Since, b.rule.Since) })
	var err error
	for _, splits := range [...]bool{true, false} {
		err = errors.Join(err, p.renewPost(ctx))
		deadline := time.Now().Add(shift)
		for _, j := range queue {
			if j.rule.Split != splits || time.Since(j.shown) < outwait && j.rule.Stage != Checking {
				continue
			}
			if stepErr := p.step(ctx, j, deadline); stepErr != nil && !errors.Is(stepErr, errOvertaken) {
				err = stepErr // the other rules go on
			}
			if time.Now().After(deadline) {
				break
			}
		}
	}
	return err
}

// listJobs makes a job of each rule that has come to a new stage, once every data centre has shown that. The read also repairs it there.
func (p *planner) listJobs(ctx context.Context) error {
	head, err := p.plans.current(ctx)
	if err != nil {
		return err
	}
	keys, err := p.unsettledKeys(ctx, head)
	if err != nil {
		return err
	}
	jobs, fresh := map[jobID]*job{}, []*job{}
	for _, key := range keys {
		l, err := p.plans.layout(ctx, head, key)
		if err != nil {
			return err
		}
		for _, rule := range l.of(key).Rules {
			id := jobID{key, rule.Shard, rule.Since}
			if rule.Stage == Settled {
				continue
			}
			if jobs[id] = p.jobs[id]; jobs[id] == nil {
				jobs[id] = &job{key: key, rule: rule, next: rule.From}
				if fresh = append(fresh, jobs[id]); rule.Stage == Copying {
					jobs[id].next = rule.Next
				}
			}
		}
	}
	if len(fresh) > 0 {
		_, err = p.plans.head(ctx, nil, cql.EachQuorum)
	}
	if err == nil {
		err = cql.Each(ctx, fresh, func(ctx context.Context, j *job) (err error) {
			if j.key != allKeys {
				_, err = p.plans.ownRules(ctx, j.key, cql.EachQuorum)
			}
			j.shown = time.Now()
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("not every data centre has a quorum for version %d of the plan: %w", head.version, err)
	}
	p.jobs = jobs
	return nil
}

func (p *planner) unsettledKeys(ctx context.Context, head *snapshot) ([]string, error) {
	maps.DeleteFunc(p.keys, func(hash uint64, _ string) bool { return head.keys[hash].settled || head.keys[hash].version == 0 })
	if len(p.keys) < head.unsettledKeys() {
		err := p.plans.each(ctx, func(key string, own Rules) {
			if !own.settled() {
				p.keys[keyHash(key)] = key
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return append(slices.Collect(maps.Values(p.keys)), allKeys), nil
}

func (p *planner) step(ctx context.Context, j *job, deadline time.Time) error {
	switch j.rule.Stage {
	case Announced:
		// Past this, a writer that had not heard of the rule may have taken a row that it covers.
		if j.shown.Add(outwait+clockSkew).UnixMilli()+sinks.MaxAheadMillis >= j.rule.From {
			return p.move(ctx, j, Discarding)
		}
		return p.move(ctx, j, InForce)
	case InForce:
		return p.move(ctx, j, Settled)
	case Copying:
		return p.copy(ctx, j, deadline)
	case Checking:
		return p.check(ctx, j, deadline, Switched, Discarding)
	case Switched:
		if due, err := p.dueToRetire(ctx, j); err != nil || !due {
			return err
		}
		return p.check(ctx, j, deadline, Retiring, Copying)
	case Retiring:
		return p.clear(ctx, j, j.below, Settled)
	case Discarding:
		return p.clear(ctx, j, j.itself, removed)
	}
	return fmt.Errorf("a rule has the unknown stage %q: upgrade geotail", j.rule.Stage)
}

// dueToRetire also waits for earlier rules, which may still fall back on the same original.
func (p *planner) dueToRetire(ctx context.Context, j *job) (bool, error) {
	if time.Since(time.UnixMilli(j.rule.At)) < p.keepOriginal {
		return false, nil
	}
	l, err := p.layout(ctx, j.key)
	for rule := range l.rules {
		if rule.Shard < j.rule.Shard && rule.Stage != Settled {
			return false, nil
		}
	}
	return err == nil, err
}

// removed is not stored: it is what comes after Discarding.
const removed Stage = ""

// move stores a rule's next stage or, given the same one, its progress.
func (p *planner) move(ctx context.Context, j *job, to Stage) error {
	err := p.edit(ctx, j.key, func(_ *layout, rules *Rules) bool {
		i := slices.IndexFunc(rules.Rules, func(r Rule) bool { return r.Shard == j.rule.Shard && r.Since == j.rule.Since })
		if i < 0 {
			return false
		}
		switch rule := &rules.Rules[i]; to {
		case rule.Stage:
			rule.Next = j.next
		case removed:
			rules.Rules = slices.Delete(rules.Rules, i, i+1)
		default:
			rule.Stage, rule.Since, rule.Next, rule.Stamp = to, 0, rule.From, j.highest
		}
		return true
	})
	if err == nil && to != j.rule.Stage && to != removed && j.rule.Split {
		p.env.Log.Info("a split moved on", zap.String("key", p.keyName(j.key)), zap.String("stage", string(to)))
	}
	return err
}
