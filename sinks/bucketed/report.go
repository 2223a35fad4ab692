package bucketed

import (
	"context"
	"slices"
	"strings"

	"github.com/geotail/geotail/sinks"
)

// KeyRules are the rules of a key, spelled for people, or with no Key the shared ones.
type KeyRules struct {
	Key   string `json:"key,omitempty"`
	Rules []Rule `json:"rules"`
}

// PlanInForce returns the shared rules and then each key's own; nothing for a table with a calendar.
func (t *Table) PlanInForce(ctx context.Context) ([]KeyRules, error) {
	if t.plans == nil {
		return nil, nil
	}
	head, err := t.plans.current(ctx)
	if err != nil {
		return nil, err
	}
	all := []KeyRules{{Rules: head.shared.Rules}}
	err = t.plans.each(ctx, func(key string, own Rules) {
		if len(own.Rules) > 0 {
			all = append(all, KeyRules{t.keyName(key), own.Rules})
		}
	})
	slices.SortFunc(all, func(a, b KeyRules) int { return strings.Compare(a.Key, b.Key) })
	return all, err
}

// Calendar is nil for a table with a plan.
func (t *Table) Calendar() *sinks.Calendar { return t.calendar }

// Closes returns the event time after which a partition grows no more, given its key and the time of
// one of its rows, and whether readers use it for that row. One with a plan is split before it grows far.
func (t *Table) Closes(ctx context.Context, partitionKey [][]byte, millis int64) (int64, bool, error) {
	if t.plans == nil {
		return t.calendar.Span(inTime(millis)).To, true, nil
	}
	key := string(partitionKey[0])
	if t.byEntity() {
		row := t.row(partitionKey, make([][]byte, len(t.order)), 0)
		key = string(t.shape.EntityKey(&row))
	}
	l, err := t.layout(ctx, key)
	in, at := t.planned(key, partitionKey), l.piece(millis, forReaders)
	return millis, in.bucket == at.bucket && at.shard <= in.shard && in.shard < at.shard+at.shards, err
}

func (s *store) keyName(key string) string {
	if key == allKeys {
		return ""
	}
	values := s.partitionKey(partition{key: key})
	return s.name(values[:len(values)-2])
}
