package resync

import (
	"context"
	"slices"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
)

// expirySlack is how far, in seconds, a copy's expiry may be from its source's.
// Both are whole seconds counted from when a request arrived.
const expirySlack = 5

// allDownPause spares each batch the wait for a replica that was just found to be down.
const allDownPause = 3 * time.Second

// version is a row as far as a diff cares. The zero version is no row.
type version struct {
	place  string
	digest uint64
}

func (r *Resyncer) version(row *sinks.Row) version {
	if row == nil {
		return version{}
	}
	return version{row.Place, r.view.Digest(row)}
}

func sameExpiry(a, b int64) bool {
	return (a == 0) == (b == 0) && max(a-b, b-a) <= expirySlack
}

func (r *Resyncer) same(a, b *sinks.Row) bool {
	return r.version(a) == r.version(b) && sameExpiry(a.Expires, b.Expires)
}

// right reports whether the view holds the subject as it should.
func (r *Resyncer) right(t *task) bool {
	if t.want == nil {
		return len(t.Held) == 0
	}
	return len(t.Held) == 1 && r.same(t.want, &t.Held[0])
}

// compare reads the view and then the source. In that order, a stamp above all
// that was read belongs to a read of the source at least as new as any before.
func (r *Resyncer) compare(ctx context.Context, tasks []*task) error {
	if err := r.readView(ctx, tasks); err != nil {
		return err
	}
	return r.readSource(ctx, tasks, cql.LocalQuorum)
}

func (r *Resyncer) readView(ctx context.Context, tasks []*task) error {
	for _, t := range tasks {
		t.Held = nil
	}
	return r.view.Holds(ctx, subjects(tasks))
}

func (r *Resyncer) readSource(ctx context.Context, tasks []*task, level cql.Consistency) error {
	err := r.view.Should(ctx, subjects(tasks), level)
	now := time.Now().UnixMilli()
	for _, t := range tasks {
		r.admit(t, now)
	}
	return err
}

func (r *Resyncer) admit(t *task, nowMillis int64) {
	t.want = nil
	if t.Source == nil || t.Cause != "" {
		return
	}
	want := t.Source.Row
	if t.Cause = sinks.Admit(r.view, &want, nowMillis); t.Cause == "" {
		t.want = &want
	}
}

// settleDoubts reads the source again, at ALL, wherever a quorum may have missed a write.
func (r *Resyncer) settleDoubts(ctx context.Context, tasks []*task) error {
	now := time.Now()
	doubted := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !r.doubt(t, now.UnixMilli()) })
	if len(doubted) == 0 {
		return nil
	}
	reached := now.UnixNano() > r.allDownUntil.Load()
	if reached {
		if err := r.readSource(ctx, doubted, cql.All); err != nil {
			if !cql.Transient(err) {
				return err
			}
			reached = false
			r.allDownUntil.Store(time.Now().Add(allDownPause).UnixNano())
		}
	}
	for _, t := range doubted {
		t.unsure = !reached
	}
	return nil
}

func (r *Resyncer) doubt(t *task, nowMillis int64) bool {
	if t.everywhere {
		return true
	}
	if len(t.claims) == 0 {
		// No change in our log explains the difference, so the view may know better than the quorum.
		return len(t.Held) > 0 && !r.right(t) && !r.merelyBehind(t)
	}
	return slices.ContainsFunc(t.claims, func(c Claim) bool { return !c.reflectedBy(r.shape, t.Source, nowMillis) })
}

// merelyBehind reports whether all that is wrong is that a newer ping has come.
func (r *Resyncer) merelyBehind(t *task) bool {
	return r.shape.Newest && t.want != nil && len(t.Held) == 1 && t.Held[0].Place == t.want.Place && t.Held[0].Millis < t.want.Millis
}
