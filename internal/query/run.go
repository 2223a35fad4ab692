package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// Summary is what an answer says besides its rows.
type Summary struct {
	View  string `json:"view"`
	Count int64  `json:"count"`
	// Partial is set if the deadline or an error cut the answer short.
	Partial bool `json:"partial"`
	// Error is that error.
	Error string `json:"error,omitempty"`
	// Cursor is set if there may be more rows.
	Cursor string `json:"next_cursor,omitempty"`
	// Incomplete is set if the view has yet to be backfilled.
	Incomplete bool         `json:"incomplete"`
	Warnings   []string     `json:"warnings,omitempty"`
	Explain    *Explanation `json:"explain,omitempty"`
}

// Explanation is what a query touched. Of a very large one, the lists hold the first part.
type Explanation struct {
	Milliseconds   float64     `json:"elapsed_ms"`
	RowsRead       int64       `json:"rows_read"`
	PartitionCount int         `json:"partitions_read"`
	Partitions     []string    `json:"partitions,omitempty"`
	Box            *[4]float64 `json:"bbox,omitempty"`
	Cells          []Cell      `json:"cells,omitempty"`
	Indices        []string    `json:"indices,omitempty"`
}

// Cell is a geohash cell, with its outline in the order of a bbox.
type Cell struct {
	Geohash string     `json:"geohash"`
	Box     [4]float64 `json:"bbox"`
}

var (
	errPageFull = errors.New("the page is full, and a row is left")
	errComplete = errors.New("all rows asked for are given")
)

// run is one request being answered.
type run struct {
	*Request
	target *Target
	shape  *sinks.Shape
	out    *output
	// at is where the read has got to, but for the row, which is last.
	at    cursor
	last  *sinks.Row
	held  sinks.Row // what last points to, once a row is read
	trace *sinks.Trace

	count, read int64
}

// Run answers the request from the target that Choose gave. Rows stream to w. If it fails
// before it has written any, the summary is nil; if later, the output is still
// well formed, and the summary says where to go on from. Passing the request's
// timeout is no error, but makes the answer partial.
func (r *Request) Run(ctx context.Context, target *Target, w io.Writer) (*Summary, error) {
	started := time.Now()
	q, err := r.start(target, w)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, cmp.Or(r.Timeout, math.MaxInt64))
	defer cancel()
	err = q.fetch(limited)

	summary := &Summary{View: q.target.Name, Count: q.count, Incomplete: q.target.Incomplete != "", Warnings: append(q.target.warnings(), swapWarning(r.box)...)}
	switch {
	case q.out.err != nil:
		return nil, q.out.err
	case err == nil || errors.Is(err, errComplete):
		err = nil
	case errors.Is(err, errPageFull):
		summary.Cursor, err = q.cursorText(), nil
	case limited.Err() != nil && ctx.Err() == nil && !errors.Is(err, ErrInvalid):
		summary.Cursor, summary.Partial, err = q.cursorText(), !q.full(), nil
	case errors.Is(err, ErrInvalid):
		return nil, err
	default:
		if err = fmt.Errorf("read %s: %w", q.target.Name, err); q.out.sent == 0 {
			return nil, err
		}
		summary.Cursor, summary.Partial, summary.Error = q.cursorText(), true, err.Error()
	}
	if r.Explain {
		summary.Explain = q.explain(time.Since(started))
	}
	return summary, cmp.Or(err, q.out.finish(summary))
}

// Choose returns the target that is to answer the request.
func (r *Request) Choose(targets []Target) (*Target, error) {
	if r.cursor == nil {
		return Choose(targets, r.Kind, r.View)
	}
	target, err := Choose(targets, r.Kind, r.cursor.View)
	if err == nil && r.View != "" && !target.goesBy(r.View) {
		return nil, invalidf("cursor: it belongs to view %s; repeat the query that gave it", target.Name)
	}
	return target, err
}

func (r *Request) start(target *Target, w io.Writer) (*run, error) {
	q := &run{Request: r, target: target, shape: target.Reader.Shape(), at: cursor{View: target.Name, From: r.window.From, To: r.window.To}}
	if r.cursor != nil {
		q.at = *r.cursor
	}
	var err error
	if q.last, err = q.at.row(q.shape.Source); err != nil {
		return nil, err
	}
	if r.Explain {
		q.trace = &sinks.Trace{}
	}
	q.out, err = newOutput(r, q.target, w)
	return q, err
}

func (q *run) fetch(ctx context.Context) error {
	read := sinks.Read{Window: sinks.Span{From: q.at.From, To: q.at.To}, After: q.last, Trace: q.trace, Visit: q.visit, Pass: q.pass}
	if q.Limit > 0 {
		read.Limit = q.Limit + 1 // one more shows whether there is another page
	}
	if q.Total > 0 {
		left := q.Total - q.at.Given
		if read.Limit = min(cmp.Or(read.Limit, left), left); left <= 0 {
			return nil
		}
	}
	switch reader := q.target.Reader; q.Kind {
	case Box:
		box := asStored(q.box, q.shape.Source)
		if counter, ok := reader.(sinks.BoxCounter); ok && q.Count && read.After == nil {
			var err error
			q.count, err = counter.CountBox(ctx, box, read.Window)
			return err
		}
		return reader.(sinks.BoxReader).Box(ctx, box, read)
	case Latest:
		field := q.target.Fields()[0]
		group, err := parseKey("group", field.Name, field.Type, q.group)
		if err != nil {
			return err
		}
		return reader.(sinks.GroupReader).Group(ctx, group, read)
	}
	entity, err := q.entityKey()
	if err != nil {
		return err
	}
	if q.Kind == Recent {
		return q.target.Reader.(sinks.EntityReader).Recent(ctx, entity, read)
	}
	return q.target.Reader.(sinks.EntityReader).Range(ctx, entity, read)
}

func (q *run) entityKey() (key []byte, err error) {
	columns := q.shape.EntityColumns()
	if len(q.entity) != len(columns) {
		var names []string
		for _, column := range columns {
			names = append(names, column.Name)
		}
		return nil, invalidf("entity: give it once for each of its columns, in this order: %s", strings.Join(names, ", "))
	}
	for i, column := range columns {
		value, err := parseKey("entity", column.Name, column.Type, q.entity[i])
		if err != nil {
			return nil, err
		}
		key = sinks.AppendValue(key, value)
	}
	return key, nil
}

func parseKey(parameter, column string, cqlType *schema.Type, text string) ([]byte, error) {
	value, err := schema.ParseValue(cqlType, text)
	if err == nil && len(value) > math.MaxUint16 {
		err = errors.New("it is over 64 KiB, which no key is")
	}
	if err != nil {
		return nil, invalidf("%s (%s): %w", parameter, column, err)
	}
	return value, nil
}

func (q *run) full() bool {
	return q.Limit > 0 && q.count >= int64(q.Limit) || q.MaxBytes > 0 && q.out.size() >= q.MaxBytes
}

func (q *run) visit(row sinks.Row) error {
	if q.full() {
		return errPageFull
	}
	q.pass(row)
	q.count++
	if !q.Count {
		if err := q.out.row(q.last); err != nil {
			return err
		}
	}
	if q.Total > 0 && q.at.Given+int(q.count) == q.Total {
		return errComplete
	}
	return nil
}

func (q *run) pass(row sinks.Row) {
	q.held, q.last = row, &q.held
	q.read++
}

func (q *run) cursorText() string {
	next := q.at
	if next.Given += int(q.count); q.last != nil {
		next.Key, next.Place = q.shape.Key(q.last), []byte(q.last.Place)
	}
	return next.text(q.question)
}

func (q *run) explain(elapsed time.Duration) *Explanation {
	e := &Explanation{
		Milliseconds: float64(elapsed.Microseconds()) / 1000, RowsRead: q.read, PartitionCount: q.trace.PartitionCount,
		Partitions: slices.Sorted(slices.Values(q.trace.Partitions)), Indices: slices.Sorted(maps.Keys(q.trace.Indices)),
	}
	if q.Kind == Box {
		e.Box = new(edges(q.box))
	}
	for _, cell := range slices.Sorted(maps.Keys(q.trace.Cells)) {
		if box, err := geo.CellBox(cell); err == nil {
			e.Cells = append(e.Cells, Cell{cell, edges(box)})
		}
	}
	return e
}

func edges(box geo.Box) [4]float64 { return [4]float64{box.West, box.South, box.East, box.North} }
