package sinks

import "time"

// Cause says why a view does not hold a source row. The empty Cause means that it does.
type Cause string

// The causes. All but Expired and Unregistered make the row a dead letter.
const (
	Expired      Cause = "expired"
	Unregistered Cause = "unregistered"
	NoPosition   Cause = "no_position"
	NotANumber   Cause = "not_a_number"
	OutOfRange   Cause = "out_of_range"
	NoGroup      Cause = "no_group"
	BadTime      Cause = "bad_time"
	ClockAhead   Cause = "clock_ahead"
	TooLarge     Cause = "too_large"
	Misfiled     Cause = "misfiled"
	Rejected     Cause = "rejected"
	Stuck        Cause = "stuck"
)

var remedies = map[Cause]string{
	NoPosition: "the latitude or the longitude is missing",
	NotANumber: "the latitude or the longitude is NaN",
	OutOfRange: "the latitude is outside -90 to 90 or the longitude outside -180 to 180; are they swapped?",
	NoGroup:    "the group column is null, empty or over 64 KiB",
	BadTime:    "the event time is empty or before the year 1",
	ClockAhead: "the event time is over 5 minutes ahead; the row is delivered when it is due",
	TooLarge:   "the row is over 8 MiB",
	Misfiled:   "the bucket column does not hold what the source's `bucket:` block gives for the event time",
	Stuck:      "the view holds a write or a delete stamped in the future, which hides ours; rebuild the view under a new name",
}

// Detail explains the cause to an operator.
func (c Cause) Detail() string { return remedies[c] }

// DeadLetter reports whether the cause is a fault of the row.
func (c Cause) DeadLetter() bool { return c != "" && c != Expired && c != Unregistered }

const (
	// MaxAheadMillis is how far ahead of our clock an event time may be and still be due.
	MaxAheadMillis = int64(5 * time.Minute / time.Millisecond)
	yearOneMillis  = -62_135_596_800_000
	maxRowBytes    = 8 << 20
)

// Due reports whether an event time is not too far ahead of the clock.
func Due(millis, nowMillis int64) bool { return millis <= nowMillis+MaxAheadMillis }

// Admit decides whether a view holds a row at the given time. If so, it sets
// the row's Place, and shortens its life to the view's retention.
func Admit(view View, row *Row, nowMillis int64) Cause {
	switch {
	case row.Millis < yearOneMillis:
		return BadTime
	case !Due(row.Millis, nowMillis):
		return ClockAhead
	case row.Size() > maxRowBytes:
		return TooLarge
	case view.Shape().Misfiled(row):
		return Misfiled
	}
	if retention := view.Shape().Retention; retention > 0 {
		if end := max((row.Millis+retention.Milliseconds())/1000, 1); row.Expires == 0 || end < row.Expires {
			row.Expires = end
		}
	}
	if row.Expires != 0 && row.Expires <= nowMillis/1000 {
		return Expired
	}
	return view.Locate(row)
}
