package latest

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/geotail/geotail/sinks"
)

const (
	// auditInterval is how often the whole table is held against the registry. It is done
	// after a removal too, and at start, which covers what changed while the daemon was down.
	auditInterval = time.Hour
	// landingTime is how long a first row may take from the ledger to the table.
	landingTime = 500 * time.Millisecond
	checkStep   = 5000
)

// Upkeep implements sinks.Writer. It follows the registry.
func (v *View) Upkeep(ctx context.Context, mend func([]sinks.Row) error) error {
	if v.registry == nil {
		return nil
	}
	if err := v.registry.Refresh(ctx); err != nil {
		return err
	}
	v.env.Stats.Unregistered.Store(int64(v.registry.Unregistered()))
	changes := v.registry.Changes(v.env.View.Name)
	if v.unchecked = slices.AppendSeq(v.unchecked, maps.Keys(changes.Entities)); changes.Removals {
		v.auditedAt = time.Time{}
	}
	if time.Since(v.auditedAt) >= auditInterval {
		if err := v.audit(ctx, mend); err != nil {
			return err
		}
		v.auditedAt = time.Now()
	}
	for len(v.unchecked) > 0 {
		step := min(checkStep, len(v.unchecked))
		misfiled, err := v.misfiled(ctx, v.unchecked[:step])
		if err == nil {
			err = mend(misfiled)
		}
		if err != nil {
			return err
		}
		v.unchecked = v.unchecked[step:]
	}
	v.unchecked = nil
	return nil
}

// audit mends the rows listed in a wrong group, and has the entities that are not listed checked.
func (v *View) audit(ctx context.Context, mend func([]sinks.Row) error) error {
	var listed sinks.EntityMap[bool]
	var wrong []sinks.Row
	err := v.Scan(ctx, []sinks.Span{sinks.Always}, func(held sinks.Row) (err error) {
		listed.Set(held.Entity, true)
		if group, _ := v.registered(v.shape.EntityKey(&held)); group != held.Place {
			wrong = append(wrong, held)
		}
		if len(wrong) >= checkStep {
			wrong, err = nil, mend(wrong)
		}
		return err
	})
	if err != nil {
		return err
	}
	err = v.registry.Scan(ctx, func(entity []byte, _ [][]byte) {
		if has, _ := listed.Get(v.shape.EntityRow(entity).Entity); !has {
			v.unchecked = append(v.unchecked, string(entity))
		}
	})
	if err != nil {
		return err
	}
	return mend(wrong)
}

// misfiled returns the entities that have pinged, and are not listed in their group and only there.
func (v *View) misfiled(ctx context.Context, entities []string) ([]sinks.Row, error) {
	subjects := v.subjects(entities)
	hashes := make([]uint64, len(subjects))
	for i, subject := range subjects {
		hashes[i] = subject.Key.Entity
	}
	periods, err := v.ledger.Periods(ctx, hashes)
	if err != nil {
		return nil, err
	}
	subjects = slices.DeleteFunc(subjects, func(subject *sinks.Subject) bool { return periods[subject.Key.Entity] == nil })
	for look := 0; len(subjects) > 0 && look < 2; look++ {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Duration(look) * landingTime):
		}
		if err := v.Holds(ctx, subjects); err != nil {
			return nil, err
		}
		subjects = slices.DeleteFunc(subjects, func(subject *sinks.Subject) bool {
			group, cause := v.registered(v.shape.EntityKey(&subject.Key))
			return cause != "" && len(subject.Held) == 0 || len(subject.Held) == 1 && subject.Held[0].Place == group
		})
	}
	rows := make([]sinks.Row, len(subjects))
	for i, subject := range subjects {
		rows[i] = subject.Key
	}
	return rows, nil
}
