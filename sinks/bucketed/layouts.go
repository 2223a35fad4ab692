package bucketed

import "context"

// layouts gives those of many keys under one head of the plan. A key with no rules of its own costs next to nothing.
type layouts struct {
	plans  *plans
	head   *snapshot
	common layout
	own    map[string]*layout
}

func (s *store) layouts(ctx context.Context) (*layouts, error) {
	if s.plans == nil {
		return &layouts{common: layout{calendar: s.calendar}}, nil
	}
	head, err := s.plans.current(ctx)
	if err != nil {
		return nil, err
	}
	return &layouts{plans: s.plans, head: head, common: layout{shared: head.shared}, own: map[string]*layout{}}, nil
}

func (ls *layouts) of(ctx context.Context, key string) (*layout, error) {
	if ls.plans == nil || ls.head.keys[keyHash(key)].version == 0 {
		return &ls.common, nil
	}
	if ls.own[key] == nil {
		l, err := ls.plans.layout(ctx, ls.head, key)
		if err != nil {
			return nil, err
		}
		ls.own[key] = &l
	}
	return ls.own[key], nil
}

// moved returns nil if the plan is as it was, and otherwise a test for the keys whose rules have changed.
func (ls *layouts) moved(ctx context.Context) (func(key string) bool, error) {
	if ls.plans == nil {
		return nil, nil
	}
	now, err := ls.plans.current(ctx)
	if err != nil || now.version == ls.head.version {
		return nil, err
	}
	return func(key string) bool {
		hash := keyHash(key)
		return now.shared.Version != ls.head.shared.Version || now.keys[hash] != ls.head.keys[hash]
	}, nil
}
