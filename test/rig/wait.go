package rig

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Patience bounds a wait whose context has no deadline.
var Patience = time.Minute

// Eventually repeats check until it returns nil, and otherwise returns its last error.
// A slow check is repeated less often, so that it leaves the machine to what it waits for.
func Eventually(ctx context.Context, check func() error) error {
	ctx, cancel := patient(ctx)
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		began := time.Now()
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pause + min(4*time.Since(began), 2*time.Second)):
		}
	}
}

func patient(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, has := ctx.Deadline(); has {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, Patience)
}

// chosen returns the items with one of the names, or all if there are no names.
func chosen[T any](items []T, names []string, name func(T) string) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return len(names) > 0 && !slices.Contains(names, name(item)) })
}

// Differences compares the named views of the site's config file, or all, with their sources.
func (s *Site) Differences(ctx context.Context, views ...string) (Differences, error) {
	return Oracle{Session: s.bed.Session, Search: s.bed.Search}.Compare(ctx, s.ConfigFile, views...)
}

// Equal returns an error that shows the Differences, if there are any.
func (s *Site) Equal(ctx context.Context, views ...string) error {
	differences, err := s.Differences(ctx, views...)
	if err == nil && len(differences) > 0 {
		err = fmt.Errorf("%s", differences)
	}
	return err
}

// Converge waits for CatchUp, and then until the views equal their sources.
func (s *Site) Converge(ctx context.Context, views ...string) error {
	if err := s.CatchUp(ctx, views...); err != nil {
		return err
	}
	return Eventually(ctx, func() error { return s.Equal(context.WithoutCancel(ctx), views...) })
}
