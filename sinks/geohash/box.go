package geohash

import (
	"context"
	"fmt"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// cellsInFlight keeps a node's cores busy, and bounds a query's memory to as many pages.
const cellsInFlight = 8

// Box implements sinks.BoxReader. Rows come an hour of a cell at a time, in the
// order of the cell index, and within that by time.
func (v *View) Box(ctx context.Context, box geo.Box, read sinks.Read) error {
	cells := search{cellIndex: v.cells, box: box, precision: v.precision, first: resync.Slot(read.Window.From), last: resync.Slot(read.Window.To)}
	if after := read.After; after != nil {
		if len(after.Place) != v.precision {
			return fmt.Errorf("the cursor names cell %.20q, which is not of this view: start again without it", after.Place)
		}
		cells.resume = new(stopOf(after))
	}
	plan := func(ctx context.Context, start func(sinks.Fetch) error) error {
		return cells.run(ctx, func(at stop) error {
			var after *sinks.Row
			if cells.resume != nil && at == *cells.resume {
				after = read.After
			}
			return start(v.fetch(at, read.Window, after, read.Trace))
		})
	}
	return sinks.InOrder(ctx, cellsInFlight, plan, func(row sinks.Row) error { return read.Sift(v.shape, box, row) })
}

// fetch reads a stop's rows that are in the window and, if after is set, past it.
func (v *View) fetch(at stop, window sinks.Span, after *sinks.Row, trace *sinks.Trace) sinks.Fetch {
	window.From, window.To = max(window.From, at.begins()), min(window.To, at.begins()+resync.SlotMillis-1)
	if after != nil {
		window.From = max(window.From, after.Millis)
	}
	return func(ctx context.Context, visit func(sinks.Row) error) error {
		trace.Cell(at.cell)
		return v.Read(ctx, at.cell, window, trace, func(row sinks.Row) error {
			if after != nil && row.Millis == after.Millis && v.Compare(&row, after) <= 0 {
				return nil
			}
			return visit(row)
		})
	}
}
