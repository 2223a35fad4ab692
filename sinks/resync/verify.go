package resync

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/geotail/geotail/sinks"
)

const (
	maxExamples = 5
	// maxSuspects bounds the memory of differences that wait for the daemons to catch up.
	maxSuspects = 50_000
)

// Differences counts where a view departs from its source.
type Differences struct {
	Missing, Extra, Different Tally
}

// Tally counts one kind of difference, and has the keys of the first few.
type Tally struct {
	Count    int64
	Examples []json.RawMessage
}

// Total counts all kinds.
func (d Differences) Total() int64 { return d.Missing.Count + d.Extra.Count + d.Different.Count }

// Settle waits until the changes made before a time have had their chance to
// reach the view. It is called with rising effort while it returns true and
// differences remain.
type Settle func(ctx context.Context, since time.Time, effort int) (waited bool, err error)

type verifier struct {
	r        *Resyncer
	settle   Settle
	examined examined

	mu       sync.Mutex
	suspects []*task
	since    time.Time
	found    Differences
	// counted keeps an entity with many source partitions from counting once for each.
	counted map[string]bool
}

// Differences looks up the suspect rows and changes nothing. A difference counts
// only if it is still there, with the view unchanged, after settle.
func (s *Survey) Differences(ctx context.Context, settle Settle) (Differences, error) {
	if s.clean() {
		return Differences{}, nil
	}
	v := &verifier{r: s.r, settle: settle, counted: map[string]bool{}}
	fromSource, fromView := s.suspect, s.suspect
	if s.r.shape.Newest {
		fromSource, fromView = v.examined.news, v.examined.mayBeExtra
	}
	err := s.eachSuspect(ctx, func(reading *sinks.Reading) (bool, error) { return fromSource(&reading.Row), nil }, fromView, v.examine)
	if err == nil {
		err = v.confirm(ctx)
	}
	return v.found, err
}

// tally returns the kind of a task's difference, or nil. A row found in the
// view can only be extra: the scan of the source answers for the rest.
func (v *verifier) tally(t *task) *Tally {
	for i, held := range t.Held {
		wanted := t.want != nil && held.Place == t.want.Place
		switch {
		case t.Found != nil && !wanted && slices.Contains(t.Found, held.Place):
			return &v.found.Extra
		case t.Found == nil && wanted && v.r.same(t.want, &t.Held[i]):
			return nil
		case t.Found == nil && wanted:
			return &v.found.Different
		}
	}
	if t.Found == nil && t.want != nil {
		return &v.found.Missing
	}
	return nil
}

func (v *verifier) examine(ctx context.Context, work *Work) error {
	if err := v.r.compare(ctx, work.tasks); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, t := range work.tasks {
		if t.want != nil {
			v.examined.belongs(t.want)
		}
		if v.tally(t) != nil {
			v.suspects, v.since = append(v.suspects, t), time.Now()
		}
	}
	if len(v.suspects) < maxSuspects {
		return nil
	}
	return v.confirm(ctx)
}

func (v *verifier) confirm(ctx context.Context) error {
	for effort := 0; len(v.suspects) > 0; effort++ {
		waited, err := v.settle(ctx, v.since, effort)
		if err != nil {
			return err
		}
		if !waited {
			break
		}
		before := make(map[*task]uint64, len(v.suspects))
		for _, t := range v.suspects {
			before[t] = v.heldState(t)
		}
		if err := v.r.compare(ctx, v.suspects); err != nil {
			return err
		}
		// A subject that the view has moved on since is being delivered.
		v.suspects = slices.DeleteFunc(v.suspects, func(t *task) bool { return v.tally(t) == nil || v.heldState(t) != before[t] })
	}
	for _, t := range v.suspects {
		v.count(t)
	}
	v.suspects = nil
	return nil
}

// heldState sums up the held rows that the task's difference is about.
func (v *verifier) heldState(t *task) (state uint64) {
	for i, held := range t.Held {
		if t.Found == nil || slices.Contains(t.Found, held.Place) {
			state += v.r.view.Digest(&t.Held[i])
		}
	}
	return state
}

func (v *verifier) count(t *task) {
	row := &t.Key
	if v.r.shape.Newest && t.Found == nil {
		entity := string(v.r.shape.Subject(row))
		if v.counted[entity] {
			return
		}
		v.counted[entity], row = true, t.want
	}
	tally := v.tally(t)
	tally.Count += int64(max(len(t.Found), 1))
	if tally == &v.found.Extra && t.want != nil && slices.Contains(t.Found, t.want.Place) {
		tally.Count--
	}
	if len(tally.Examples) < maxExamples {
		tally.Examples = append(tally.Examples, v.r.shape.KeyJSON(row))
	}
}
