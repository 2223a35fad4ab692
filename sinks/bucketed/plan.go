package bucketed

import (
	"slices"

	"github.com/geotail/geotail/sinks"
)

// endOfTime bounds the event times in a plan to what any JSON parser holds exactly.
const endOfTime = 1<<53 - 1

// Stage is how far a rule has come. Writers go by a plan for a lease after they
// read it, so a rule moves on only once every data centre has shown its stage
// for that long. Two neighbouring stages are thus in use at once, and no more.
//
//	for the future:  announced → in_force → settled
//	a split:         copying → checking → switched → retiring → settled
//
// A rule that missed its time, or whose copy is wrong, goes to discarding and is
// then removed. A switched split whose copy turns out wrong goes back to copying.
type Stage string

// The stages.
const (
	Announced  Stage = "announced"
	InForce    Stage = "in_force"
	Copying    Stage = "copying"
	Checking   Stage = "checking"
	Switched   Stage = "switched"
	Retiring   Stage = "retiring"
	Discarding Stage = "discarding"
	Settled    Stage = "settled"
)

// read reports whether readers go by a rule.
func (s Stage) read() bool { return s == InForce || s == Switched || s.final() }

// final reports whether writers have stopped writing to what lies under a rule.
func (s Stage) final() bool { return s == Retiring || s == Settled }

// Rule divides a stretch of event time into buckets. Of the rules that cover a
// row, the last one counts, and a key's own come after those that all keys share.
type Rule struct {
	// From and To are both included.
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Buckets begin at From, and at each multiple of Width or else at each of Cuts.
	Width int64   `json:"width,omitempty"`
	Cuts  []int64 `json:"cuts,omitempty"`
	// Shard is the first gt_shard. No two rules of a key use the same one.
	Shard int32 `json:"shard"`
	// Shards is more than one only where a single millisecond holds too much.
	Shards int32 `json:"shards"`
	// Split is set for a rule that moves existing rows.
	Split bool  `json:"split,omitempty"`
	Stage Stage `json:"stage"`
	// Since is the version of the plan in which the rule came to its stage, and At the time.
	Since int32 `json:"since,omitempty"`
	At    int64 `json:"at,omitempty"`
	// Next is the event time from which a copy goes on.
	Next int64 `json:"next,omitempty"`
	// Stamp is the write timestamp at which the original is deleted.
	Stamp int64 `json:"stamp,omitempty"`
}

// Rules are those of one key, or those that all keys share.
type Rules struct {
	Format int `json:"format"`
	// Version is that of the plan when they last changed.
	Version int32 `json:"version"`
	// LastShard is the highest that a rule of the key has ever used.
	LastShard int32  `json:"last_shard,omitempty"`
	Rules     []Rule `json:"rules"`
}

func (r Rules) settled() bool {
	return !slices.ContainsFunc(r.Rules, func(rule Rule) bool { return rule.Stage != Settled })
}

func (r *Rule) covers(millis int64) bool { return r.From <= millis && millis <= r.To }

func (r *Rule) span() sinks.Span { return sinks.Span{From: r.From, To: r.To} }

// piece is a stretch of event time in which a key's rows are in one bucket.
type piece struct {
	from, to      int64
	bucket        int64
	shard, shards int32
}

func (p piece) span() sinks.Span { return sinks.Span{From: p.from, To: p.to} }

func (p piece) within(window sinks.Span) piece {
	p.from, p.to = max(p.from, window.From), min(p.to, window.To)
	return p
}

// holding returns the partition for a row with the given hash.
func (p piece) holding(key string, hash uint64) partition {
	return partition{key, p.bucket, p.shard + int32(uint32(hash>>32)%uint32(p.shards))}
}

func (r *Rule) piece(millis int64) piece {
	p := piece{from: r.From, to: r.To, shard: r.Shard, shards: r.Shards}
	if r.Width > 0 {
		from := millis - (millis%r.Width+r.Width)%r.Width
		p = p.within(sinks.Span{From: from, To: from + r.Width - 1})
	} else {
		i, _ := slices.BinarySearch(r.Cuts, millis+1)
		if i > 0 {
			p.from = r.Cuts[i-1]
		}
		if i < len(r.Cuts) {
			p.to = r.Cuts[i] - 1
		}
	}
	p.bucket = p.from
	return p
}

// layout says where one key's rows are: by a calendar, by rules, or else all in one partition.
type layout struct {
	calendar    *sinks.Calendar
	shared, own Rules
}

func (l *layout) sameAs(other *layout) bool {
	return l.shared.Version == other.shared.Version && l.own.Version == other.own.Version
}

// of returns the key's own rules or, for allKeys, the shared ones.
func (l *layout) of(key string) Rules {
	if key == allKeys {
		return l.shared
	}
	return l.own
}

// rules yields the rules from the last to the first.
func (l *layout) rules(yield func(*Rule) bool) {
	for _, rules := range [...][]Rule{l.own.Rules, l.shared.Rules} {
		for i := len(rules) - 1; i >= 0; i-- {
			if !yield(&rules[i]) {
				return
			}
		}
	}
}

func inTime(millis int64) int64 { return min(max(millis, -endOfTime), endOfTime) }

// A choice says which rules count.
type choice func(*Rule) bool

func forReaders(r *Rule) bool { return r.Stage.read() }

// forWriters chooses the rules that are in force, or on their way to it.
func forWriters(r *Rule) bool { return r.Stage != Discarding }

// piece returns the piece around an event time.
func (l *layout) piece(millis int64, counts choice) piece {
	millis = inTime(millis)
	free := sinks.Span{From: -endOfTime, To: endOfTime}
	if l.calendar != nil {
		free = l.calendar.Span(millis)
	}
	for rule := range l.rules {
		switch {
		case !counts(rule):
		case rule.covers(millis):
			return rule.piece(millis).within(free)
		case rule.To < millis:
			free.From = max(free.From, rule.To+1)
		default:
			free.To = min(free.To, rule.From-1)
		}
	}
	return piece{from: free.From, to: free.To, bucket: free.From, shards: 1}
}

// written appends every partition that a row is written to.
func (l *layout) written(dst []partition, key string, millis int64, hash uint64) []partition {
	if l.calendar != nil {
		return append(dst, l.piece(millis, forReaders).holding(key, hash))
	}
	millis = inTime(millis)
	for rule := range l.rules {
		if rule.covers(millis) && forWriters(rule) {
			if in := rule.piece(millis).holding(key, hash); !slices.Contains(dst, in) {
				dst = append(dst, in)
			}
			if rule.Stage.final() {
				break
			}
		}
	}
	return dst
}

// accountsFor reports whether a row has a reason to be in a partition: it is written there, or is about to be cleared away.
func (l *layout) accountsFor(in partition, millis int64, hash uint64) bool {
	millis = inTime(millis)
	for rule := range l.rules {
		switch {
		case !rule.covers(millis):
		case rule.piece(millis).holding(in.key, hash) == in:
			return true
		case rule.Stage == Settled:
			return false
		}
	}
	return l.piece(millis, forReaders).holding(in.key, hash) == in
}
