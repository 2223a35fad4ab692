package geohash

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// maxAreas is the most reads of the index, for each period, that a box is cut into below the size of a region.
const maxAreas = 4

// stop is a cell that holds rows in a slot.
type stop struct {
	cell string
	slot int32
}

func stopOf(row *sinks.Row) stop { return stop{row.Place, resync.Slot(row.Millis)} }

func (s stop) begins() int64 { return int64(s.slot) * resync.SlotMillis }

// search finds a box's stops in the cell index. They come by period, then by
// area, then by slot and cell. An area is a region or a shorter stretch of the
// index: the cells that begin with one prefix.
type search struct {
	*cellIndex
	box         geo.Box
	precision   int
	first, last int32 // slots
	// resume, if set, is the first stop to visit.
	resume *stop

	areaLength int
}

func (s *search) run(ctx context.Context, visit func(stop) error) error {
	for s.areaLength = regionLength; s.areaLength < s.precision && s.box.CellCount(s.areaLength+1) <= maxAreas; {
		s.areaLength++
	}
	plan := func(ctx context.Context, start func(sinks.Fetch) error) error {
		return s.regions(ctx, func(period int32, region string) error {
			for _, area := range s.areasIn(region) {
				err := start(func(ctx context.Context, visit func(sinks.Row) error) error {
					return s.stopsIn(ctx, period, area, func(at stop) error { return visit(sinks.Row{Place: at.cell, Millis: at.begins()}) })
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return sinks.InOrder(ctx, maxAreas, plan, func(row sinks.Row) error { return visit(stopOf(&row)) })
}

// regions visits the box's regions in each period in which they may hold rows.
func (s *search) regions(ctx context.Context, visit func(period int32, region string) error) error {
	first, last := resync.Period(s.first), resync.Period(s.last)
	if s.resume != nil {
		first = max(first, resync.Period(s.resume.slot))
	}
	// For one region and period, asking the root costs as much as looking.
	if first == last && s.box.CellCount(regionLength) == 1 {
		return visit(first, s.corner(s.box.South, s.box.West)[:regionLength])
	}
	root := [][]byte{cql.Int(rootPeriod), cql.Text(""), cql.Int(first), cql.Int(last)}
	return s.entries(ctx, "slot >= ? AND slot <= ?", root, func(entry stop) error { return visit(entry.slot, entry.cell) })
}

func (s *search) areasIn(region string) []string {
	if s.areaLength == regionLength {
		return []string{region}
	}
	return slices.DeleteFunc(slices.Sorted(s.box.Cells(s.areaLength)), func(area string) bool { return area[:regionLength] != region })
}

func (s *search) corner(lat, lon float64) string {
	return geo.Cell(geo.Point{Lat: lat, Lon: lon}, s.precision)
}

func (s *search) stopsIn(ctx context.Context, period int32, area string, visit func(stop) error) error {
	stretch := resync.InPeriod(0, period)
	first, last := max(s.first, stretch.From), min(s.last, stretch.To)
	var resume *stop
	if s.resume != nil && period == resync.Period(s.resume.slot) {
		switch cmp.Compare(area, s.resume.cell[:s.areaLength]) {
		case -1:
			return nil
		case 0:
			resume, first = s.resume, max(first, s.resume.slot)
		}
	}
	var slots [][]byte
	for slot := int64(first); slot <= int64(last); slot++ {
		slots = append(slots, cql.Int(int32(slot)))
	}
	// A geohash grows with both coordinates, so the corners bound those of a box.
	low, high := area, area+"~"
	if s.box.West <= s.box.East {
		low, high = max(low, s.corner(s.box.South, s.box.West)), min(high, s.corner(s.box.North, s.box.East))
	}
	args := [][]byte{cql.Int(period), cql.Text(area[:regionLength]), cql.List(slots), cql.Text(low), cql.Text(high)}
	return s.entries(ctx, "slot IN ? AND cell >= ? AND cell <= ?", args, func(entry stop) error {
		if resume != nil && entry.slot == resume.slot && entry.cell < resume.cell {
			return nil
		}
		return visit(entry)
	})
}

// entries visits, once each, the entries of one partition of the index that touch the box.
func (s *search) entries(ctx context.Context, restriction string, args [][]byte, visit func(stop) error) error {
	var previous stop
	text := fmt.Sprintf("SELECT slot, cell FROM %s WHERE period = ? AND region = ? AND %s", s.table, restriction)
	return s.session.Select(ctx, cql.Query{Text: text, Args: args}, func(row [][]byte) error {
		entry := stop{cell: string(row[1]), slot: int32(cql.Integer(row[0]))}
		if entry == previous || !s.box.Touches(entry.cell) {
			return nil
		}
		previous = entry
		return visit(entry)
	})
}
