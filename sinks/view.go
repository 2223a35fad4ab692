// Package sinks is the contract between the daemon and each kind of view.
package sinks

import (
	"context"

	"github.com/geotail/geotail/internal/cql"
)

// View is a copy of a source, laid out for one question. All methods are safe
// for concurrent use.
type View interface {
	Setup
	Writer
	Lister
}

// Setup is how a view comes to exist.
type Setup interface {
	Shape() *Shape
	// Definition is stored by init; a later config must agree with it.
	Definition() Definition
	// Plan lists what init would do now: nothing, if the view is set up. It
	// fails if what exists cannot serve.
	Plan(ctx context.Context) ([]Step, error)
	// Identity changes when the view's storage is replaced by another, or lost.
	Identity(ctx context.Context) (string, error)
}

// Adviser is a view that has more for init to say than its steps.
type Adviser interface {
	// Advice returns warnings and, with estimates set, what the view will cost; a line each.
	Advice(ctx context.Context, estimates bool) ([]string, error)
}

// Definition is what decides a view's contents.
type Definition struct {
	// Fixed holds the settings that cannot change under one name.
	Fixed map[string]string `json:"fixed"`
	// Columns maps each copied column to its type. Columns may be added.
	Columns map[string]string `json:"columns"`
}

// Step is one change that init makes.
type Step struct {
	// Text is the statement or request, as an operator could send it.
	Text  string
	Apply func(context.Context) error
}

// Writer is how rows get into a view. Any row may come again after a crash.
type Writer interface {
	// Locate sets the row's Place, or says why the view cannot hold it.
	Locate(row *Row) Cause
	// Write returns nil once the whole batch is durable, but for the rows it
	// refuses. It must not keep the rows. After an error it is called again.
	Write(ctx context.Context, batch Batch) ([]Refusal, error)
	// Confirm returns the subjects whose fast writes since the last call did not
	// take. The cursor is not saved past those writes until they are resynced.
	Confirm(ctx context.Context) ([]Row, error)
	// Upkeep is called about once a second for the view's periodic work. It hands
	// subjects that need a resync to mend.
	Upkeep(ctx context.Context, mend func([]Row) error) error
}

// Batch is a set of writes, each at its row's Stamp.
type Batch struct {
	// Puts are admitted rows.
	Puts []*Row
	// Removals are rows to take out of their Place.
	Removals []*Row
	// Seen are source rows that are not put, for a view that keeps track of source partitions.
	Seen []*Row
	// Resync is set if the puts may replace other versions, and were stamped by Lister.Stamp.
	// Otherwise they are the first versions of their rows, with the source's timestamps.
	Resync bool
}

// Refusal is a write that the view's store turned down.
type Refusal struct {
	Row *Row
	// Cause is empty if nothing is wrong with the row, but the store holds a higher stamp.
	Cause  Cause
	Reason string
}

// Lister is how a resync compares a view with its source.
type Lister interface {
	// Holds sets Held and Stamp of each subject.
	Holds(ctx context.Context, subjects []*Subject) error
	// Should reads the source, and sets Source, Cause and Waiting of each subject.
	Should(ctx context.Context, subjects []*Subject, level cql.Consistency) error
	// Scan visits the rows that the view holds in the spans, one at a time. They
	// are one span of all partitions or, unless Shape.Newest, many of single ones.
	Scan(ctx context.Context, spans []Span, visit func(Row) error) error
	// Digest is equal for a source row and the view's right copy of it.
	Digest(row *Row) uint64
	// Stamp returns a stamp that beats everything known of the subject, and at
	// least the given time in microseconds. put is nil if nothing will be put.
	Stamp(subject *Subject, put *Row, atLeast int64) int64
}

// Subject is what a view holds at most one row for: a source row, or with
// Shape.Newest an entity.
type Subject struct {
	// Key is any row that names the subject.
	Key Row
	// Named are versions that the log or a scan of the source showed.
	Named []Row
	// Found are places where a scan of the view came across the subject.
	Found []string
	// Written is the highest source write timestamp that the log showed.
	Written int64

	// Held is what the view holds, in any place.
	Held []Row
	// Stamp is the highest one used for the subject, as far as the view knows.
	Stamp int64

	// Source is the source row that the view should hold, if it can; nil for none.
	Source *Reading
	// Cause is set if the view already knows that it cannot.
	Cause Cause
	// Waiting is the next source row that is not due yet.
	Waiting *Row
}

// Reading is a row read from the source. Its Stamp is the highest of its cells.
type Reading struct {
	Row
	// Stamps has the write timestamp of each regular column of the shape; NoStamp for a null.
	Stamps []int64
	// Oldest is the lowest write timestamp of any cell, or NoStamp if there is none.
	Oldest int64
	// ChangesAt is when the first cell expires, if that is before the last does.
	ChangesAt int64
}

// NoStamp is below every write timestamp.
const NoStamp = NoTime
