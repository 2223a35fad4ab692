package resync

import (
	"bytes"
	"slices"
	"time"

	"github.com/geotail/geotail/sinks"
)

// Claim is what one change in the log says of the source. It is never merged
// into a read of the source: it only tells whether that read was recent enough.
type Claim struct {
	// Row has the key, the values written and the change's timestamp and expiry.
	sinks.Row
	// Cleared lists the columns set to null.
	Cleared []int
	// Insert is set if the change also made the row exist by itself.
	Insert bool
	// Delete is set if the change deleted the row or, with a Span, several.
	Delete bool
	// Span is the stretch of event time deleted from the row's partition.
	Span *sinks.Span
}

// reflectedBy reports whether a subject's source row, nil for none, is certain
// to have been read from a replica that had applied the claim.
func (c *Claim) reflectedBy(shape *sinks.Shape, source *sinks.Reading, nowMillis int64) bool {
	if c.Delete {
		return source == nil || !c.deletes(shape, &source.Row) || source.Oldest > c.Stamp
	}
	// Once it has expired, a write still hides what it overwrote.
	expired := c.Expires != 0 && c.Expires <= nowMillis/1000+1
	if source == nil || !bytes.Equal(shape.Key(&c.Row), shape.Key(&source.Row)) {
		return expired || shape.Newest && (!sinks.Due(c.Millis, nowMillis) || source != nil && source.Millis >= c.Millis)
	}
	for i := range shape.Regular() {
		column, stamp := shape.KeyColumns+i, source.Stamps[i]
		written := c.Value(column)
		switch {
		case stamp > c.Stamp:
		case slices.Contains(c.Cleared, column) || written != nil && expired:
			if stamp != sinks.NoStamp {
				return false
			}
		case written != nil && (stamp < c.Stamp || !bytes.Equal(written, source.Value(column))):
			return false
		}
	}
	return true
}

func (c *Claim) deletes(shape *sinks.Shape, row *sinks.Row) bool {
	if c.Span == nil {
		return bytes.Equal(shape.Key(&c.Row), shape.Key(row))
	}
	return c.Span.Covers(row.Millis) && bytes.Equal(shape.Partition(&c.Row), shape.Partition(row))
}

// Work collects subjects to resync, each once. It keeps the rows that it is given.
type Work struct {
	view  sinks.View
	shape *sinks.Shape
	tasks []*task
	byID  map[string]*task
	// spans are the deletes of many rows.
	spans []Claim
	bytes int
}

// task is a subject on its way through a resync.
type task struct {
	sinks.Subject
	claims []Claim
	// force writes the subject even if the view looks right: an older write may still be on its way.
	force bool
	// everywhere reads the source at ALL from the start.
	everywhere bool
	// unsure means that the source should have been read at ALL, and could not be.
	unsure bool

	// want is the admitted source row, or nil with the reason in Cause.
	want   *sinks.Row
	reason string
	// wrote is the last attempt, and repeats how often it had to be made again.
	wrote   *attempt
	repeats int
}

type attempt struct {
	version version
	millis  int64
}

// NewWork returns an empty collection.
func NewWork(view sinks.View) *Work {
	return &Work{view: view, shape: view.Shape(), byID: map[string]*task{}}
}

// Size is roughly the memory that resyncing the work will take.
func (w *Work) Size() int { return w.bytes }

func (w *Work) task(row *sinks.Row) *task {
	const overhead = 400
	w.bytes += overhead + 2*row.Size()
	id := w.shape.Subject(row)
	t := w.byID[string(id)]
	if t == nil {
		t = &task{Subject: sinks.Subject{Key: *row}}
		w.byID[string(id)] = t
		w.tasks = append(w.tasks, t)
	}
	return t
}

// Claim adds the subject of a change in the log.
func (w *Work) Claim(claim Claim) {
	if claim.Span != nil {
		w.bytes += 4 * claim.Size()
		if w.spans = append(w.spans, claim); !w.shape.Newest {
			return // its subjects have yet to be looked up in the view
		}
	}
	t := w.task(&claim.Row)
	t.claims, t.force, t.Written = append(t.claims, claim), true, max(t.Written, claim.Stamp)
	if !claim.Delete {
		w.name(t, claim.Row)
	}
}

// name adds a version of a subject, with its place if it has one.
func (w *Work) name(t *task, version sinks.Row) {
	if version.Millis == sinks.NoTime {
		return
	}
	version.Place = ""
	sinks.Admit(w.view, &version, time.Now().UnixMilli())
	t.Named = append(t.Named, version)
}

// Check adds a subject that is written only if it differs. The row has a Place if it was found in the view.
func (w *Work) Check(row sinks.Row) {
	if t := w.task(&row); row.Place != "" && !slices.Contains(t.Found, row.Place) {
		t.Found = append(t.Found, row.Place)
	}
}

// inSource adds a subject that a scan of the source came across.
func (w *Work) inSource(row sinks.Row) *task {
	t := w.task(&row)
	if w.shape.Newest {
		w.name(t, row)
	}
	return t
}

func subjects(tasks []*task) []*sinks.Subject {
	list := make([]*sinks.Subject, len(tasks))
	for i, t := range tasks {
		list[i] = &t.Subject
	}
	return list
}
