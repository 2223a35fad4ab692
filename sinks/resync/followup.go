package resync

import (
	"bytes"
	"context"
	"math/bits"
	"time"

	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

const (
	// recheckSeconds is how long a subject waits for a replica that is down, or for its writers to pause.
	recheckSeconds = 10
	// maxHandedOver is as many dead letters as a daemon lists for one view.
	maxHandedOver = 1000
)

// reminders appends the times at which a resynced subject will change with no entry in any log.
func (r *Resyncer) reminders(later []Reminder, t *task) []Reminder {
	now := time.Now().Unix()
	if t.unsure {
		later = append(later, Reminder{Row: t.Key, Due: now + recheckSeconds, Everywhere: true})
	}
	if waiting := t.waiting(); waiting != nil {
		later = append(later, Reminder{Row: *waiting, Due: (waiting.Millis-sinks.MaxAheadMillis)/1000 + 1})
	}
	source := t.Source
	if source == nil {
		return later
	}
	at := func(expires int64) {
		if expires != 0 {
			later = append(later, Reminder{Row: source.Row, Due: expires + 1})
		}
	}
	at(source.ChangesAt)
	// CQL does not tell when a row's own existence expires, only when its cells do.
	for _, claim := range t.claims {
		switch {
		case claim.Delete || claim.Expires == 0 || !bytes.Equal(r.shape.Key(&claim.Row), r.shape.Key(&source.Row)):
		case !claim.Insert:
			at(source.Expires)
		case !sameExpiry(claim.Expires, source.Expires) && claim.Expires >= now:
			at(claim.Expires)
		}
	}
	if r.shape.Newest && source.Expires != 0 {
		later = append(later, BeforeExpiry(source.Row))
	}
	return later
}

// heldReminders keeps the expiry of a row that is about to be replaced: it may
// be that of the source row's own existence, which no cell shows any more.
func (r *Resyncer) heldReminders(later []Reminder, t *task) []Reminder {
	for _, held := range t.Held {
		if t.Source != nil && held.Millis == t.Source.Millis && held.Expires != 0 &&
			(t.Source.Oldest == sinks.NoStamp || t.Source.Expires != 0 && t.Source.Expires < held.Expires-expirySlack) {
			later = append(later, Reminder{Row: t.Source.Row, Due: held.Expires + 1})
		}
	}
	return later
}

// BeforeExpiry schedules a look at an entity whose newest row expires, in case
// an older row outlives it. Each look schedules the next. Times are drawn from
// a grid of powers of two, so that all chains of looks at one entity merge.
func BeforeExpiry(row sinks.Row) Reminder {
	now, due := time.Now().Unix(), row.Expires+1
	if left := due - now; left > 60 {
		step := int64(1) << (bits.Len64(uint64(left)) - 1)
		due -= (due + int64(row.Entity>>32)) % step
	}
	return Reminder{Row: row, Due: due}
}

func (t *task) waiting() *sinks.Row {
	if t.Cause == sinks.ClockAhead {
		return &t.Source.Row
	}
	return t.Waiting
}

// giveUp sets aside the subjects whose writes never show, and puts off those that only keep changing.
func (r *Resyncer) giveUp(later []Reminder, tasks []*task) []Reminder {
	for _, t := range tasks {
		if t.repeats >= maxPasses-2 {
			t.Cause = sinks.Stuck
		} else {
			later = append(later, Reminder{Row: t.Key, Due: time.Now().Unix() + recheckSeconds})
		}
	}
	return later
}

// report brings the record of dead letters up to date for a resynced subject.
func (r *Resyncer) report(later []Reminder, t *task) []Reminder {
	row := &t.Key
	if t.Source != nil {
		row = &t.Source.Row
	}
	if !t.Cause.DeadLetter() {
		r.Resolve(row)
	}
	for i := range t.claims {
		switch other := &t.claims[i]; {
		case bytes.Equal(r.shape.Key(&other.Row), r.shape.Key(row)):
		case !other.Delete && t.Waiting != nil && other.Millis >= t.Waiting.Millis:
			later = r.SetAside(later, &other.Row, sinks.ClockAhead, "")
		default:
			r.Resolve(&other.Row)
		}
	}
	if t.Waiting != nil {
		later = r.SetAside(later, t.Waiting, sinks.ClockAhead, "")
	}
	if t.Cause.DeadLetter() {
		later = r.SetAside(later, row, t.Cause, t.reason)
	}
	return later
}

// Resolve takes a row off the list of dead letters.
func (r *Resyncer) Resolve(row *sinks.Row) {
	if r.Letters != nil && r.Letters.Any(r.env.View.Name) {
		r.Letters.Resolve(r.env.View.Name, r.shape.KeyJSON(row))
	}
}

// resolveGone takes off the list the dead letters that the source no longer has, of those that
// a delete of many rows may have taken. The view never held them, so nothing else would.
func (r *Resyncer) resolveGone(ctx context.Context, mayBeGone func(*sinks.Row) bool) error {
	if r.Letters == nil {
		return nil
	}
	var listed []*sinks.Subject
	for _, key := range r.Letters.Keys(r.env.View.Name) {
		fields, values := gjson.ParseBytes(key).Map(), make([][]byte, r.shape.KeyColumns)
		for i, column := range r.shape.Columns[:len(values)] {
			values[i], _ = schema.ParseJSON(column.Type, []byte(fields[column.Name].Raw)) // a key that was cut short stays listed
		}
		if row := r.shape.Pack(values); sinks.Addressable(values) && mayBeGone(&row) {
			listed = append(listed, &sinks.Subject{Key: row})
		}
	}
	if err := r.source.Should(ctx, listed, cql.LocalQuorum); err != nil {
		return err
	}
	for _, subject := range listed {
		if subject.Source == nil {
			r.Resolve(&subject.Key)
		}
	}
	return nil
}

// SetAside counts and lists a row that the view cannot hold. Outside a daemon
// there is no list, so it appends a reminder that makes the daemons list it.
func (r *Resyncer) SetAside(later []Reminder, row *sinks.Row, cause sinks.Cause, detail string) []Reminder {
	if r.Letters == nil {
		r.env.Stats.CountDeadLetter(string(cause))
		if r.handedOver.Add(1) <= maxHandedOver {
			later = append(later, Reminder{Row: *row})
		}
		return later
	}
	if detail == "" {
		detail = cause.Detail()
	}
	if r.Letters.Add(status.DeadLetter{View: r.env.View.Name, Cause: string(cause), Key: r.shape.KeyJSON(row), Detail: detail}) {
		r.env.Stats.CountDeadLetter(string(cause))
	}
	return later
}
