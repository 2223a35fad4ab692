package sinks

import (
	"context"
	"sync"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/schema"
)

// Read is what all reads of a view have in common. Each reader gives its rows
// in a fixed order, so that a read can go on from the last row of another.
type Read struct {
	// Window limits the event time.
	Window Span
	// After, if set, has the key and Place of the last row of an earlier read.
	After *Row
	// Limit, unless zero, is the most rows that Visit will take.
	Limit int
	// Trace may be nil.
	Trace *Trace
	// Visit is called for one row at a time, until it returns an error.
	Visit func(Row) error
	// Pass is called in place of Visit for a row that a BoxReader read and found
	// outside the box, so that a read which finds nothing still gets somewhere.
	Pass func(Row)
}

// Sift hands a row to Visit if it lies in the box, and otherwise to Pass.
func (r *Read) Sift(shape *Shape, box geo.Box, row Row) error {
	if point, cause := shape.Position(&row); cause == "" && box.Contains(point) {
		return r.Visit(row)
	}
	r.Pass(row)
	return nil
}

// BoxReader is a view that finds the rows in a box.
type BoxReader interface {
	Shape() *Shape
	Box(ctx context.Context, box geo.Box, read Read) error
}

// BoxCounter is a BoxReader whose store can count rows without sending them.
type BoxCounter interface {
	CountBox(ctx context.Context, box geo.Box, window Span) (int64, error)
}

// GroupReader is a view that lists a group's entities. Groups are serialized.
type GroupReader interface {
	Shape() *Shape
	// Fields returns the view's columns, the group first.
	Fields() []Field
	Group(ctx context.Context, group []byte, read Read) error
	// Groups returns up to limit groups, in no order.
	Groups(ctx context.Context, limit int) ([][]byte, error)
}

// Field is a column of an answer.
type Field struct {
	Name string
	Type *schema.Type
	// Index is its place in a Row, or -1 if the value is the row's Place.
	Index int
}

// EntityReader reads the rows of one entity, given as Source.EntityKey packs it.
type EntityReader interface {
	Shape() *Shape
	// Recent visits the newest rows first.
	Recent(ctx context.Context, entity []byte, read Read) error
	// Range visits the oldest rows first.
	Range(ctx context.Context, entity []byte, read Read) error
}

// maxTraced bounds the names that a Trace keeps of each kind.
const maxTraced = 5000

// Trace collects what a read touched. It is safe for concurrent use, and a nil one takes nothing.
type Trace struct {
	mu sync.Mutex
	// Partitions has the first of the PartitionCount that were read.
	Partitions     []string
	PartitionCount int
	Cells, Indices map[string]bool
}

// Partition notes a partition that was read, spelled for people.
func (t *Trace) Partition(name string) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.PartitionCount++; len(t.Partitions) < maxTraced {
		t.Partitions = append(t.Partitions, name)
	}
}

// Cell notes a geohash cell that was read.
func (t *Trace) Cell(cell string) {
	if t != nil {
		t.note(&t.Cells, cell)
	}
}

// Index notes an Elasticsearch index that rows came from.
func (t *Trace) Index(name string) {
	if t != nil {
		t.note(&t.Indices, name)
	}
}

func (t *Trace) note(set *map[string]bool, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if *set == nil {
		*set = map[string]bool{}
	}
	if len(*set) < maxTraced {
		(*set)[name] = true
	}
}
