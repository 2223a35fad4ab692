package geo

import (
	"fmt"
	"iter"
	"math/bits"

	"github.com/mmcloughlin/geohash"
)

// MaxPrecision is the length of the longest geohash. The shortest is 1.
const MaxPrecision = 12

const bitsPerChar = 5

// CellID is a geohash as a number: its bits, below a leading 1 that marks their count.
// The ids of one precision sort as their texts do. The zero value is no cell.
type CellID uint64

// CellIDOf returns the cell that holds p, without allocating, or 0 if p or the
// precision is not valid. A cell holds its south and west edges; those at the north
// pole and at longitude 180 hold that edge too. The result is the same on every CPU.
func CellIDOf(p Point, precision int) CellID {
	if !p.Valid() || !validPrecision(precision) {
		return 0
	}
	g := gridOf(precision)
	return g.cell(g.lat.index(p.Lat), g.lon.index(p.Lon))
}

// Cell returns the text of CellIDOf, which is empty if p or the precision is not valid.
func Cell(p Point, precision int) string { return CellIDOf(p, precision).String() }

// String returns the geohash.
func (id CellID) String() string {
	return geohash.ConvertIntToString(uint64(id), uint(bits.Len64(uint64(id))/bitsPerChar))
}

// CellBox returns the outline of a cell.
func CellBox(cell string) (Box, error) {
	if !validPrecision(len(cell)) {
		return Box{}, fmt.Errorf("geohash %q must have 1 to %d characters", cell, MaxPrecision)
	}
	if err := geohash.Validate(cell); err != nil {
		return Box{}, fmt.Errorf("geohash %q: %w", cell, err)
	}
	outline := geohash.BoundingBox(cell)
	return Box{West: outline.MinLng, South: outline.MinLat, East: outline.MaxLng, North: outline.MaxLat}, nil
}

// CellCount returns how many cells Cells yields, without visiting them.
func (b Box) CellCount(precision int) int64 {
	c := b.cover(precision)
	return c.rows * c.columns
}

// Cells yields once each cell that holds a point of b, west to east in rows from
// south to north. It yields none if b or the precision is not valid.
func (b Box) Cells(precision int) iter.Seq[string] {
	c := b.cover(precision)
	return func(yield func(string) bool) {
		for row := range c.rows {
			for column := range c.columns {
				if !yield(c.cell(c.firstRow+row, (c.firstColumn+column)%c.lon.count).String()) {
					return
				}
			}
		}
	}
}

// Touches reports whether cell is one of b's Cells.
func (b Box) Touches(cell string) bool {
	outline, err := CellBox(cell)
	if err != nil {
		return false
	}
	c := b.cover(len(cell))
	if c.rows == 0 {
		return false
	}
	row := c.lat.index(outline.South) - c.firstRow
	column := (c.lon.index(outline.West) - c.firstColumn + c.lon.count) % c.lon.count
	return 0 <= row && row < c.rows && column < c.columns
}

// Covers reports whether the whole outline of cell is in b, so that its points need no filtering.
func (b Box) Covers(cell string) bool {
	outline, err := CellBox(cell)
	return err == nil && b.encloses(outline)
}

func validPrecision(precision int) bool { return 1 <= precision && precision <= MaxPrecision }

// cover is a block of cells, whose columns may wrap round the antimeridian.
type cover struct {
	grid
	firstRow, rows       int64
	firstColumn, columns int64
}

func (b Box) cover(precision int) cover {
	if b.Validate() != nil || !validPrecision(precision) {
		return cover{}
	}
	g := gridOf(precision)
	c := cover{grid: g, firstRow: g.lat.index(b.South), firstColumn: g.lon.index(b.West)}
	c.rows = g.lat.index(b.North) - c.firstRow + 1
	c.columns = g.lon.index(b.East) - c.firstColumn + 1
	if b.West > b.East {
		c.columns = min(c.columns+g.lon.count, g.lon.count) // both ends may be in one column
	}
	return c
}

// grid is the cells of one precision.
type grid struct {
	bits     uint
	lat, lon axis
}

func gridOf(precision int) grid {
	n := uint(precision * bitsPerChar)
	return grid{bits: n, lat: newAxis(maxLat, n/2), lon: newAxis(maxLon, n-n/2)}
}

// cell encodes the middle of a cell, because near an edge the library's rounding
// differs between CPUs, and at the north pole and longitude 180 it wraps.
func (g grid) cell(row, column int64) CellID {
	lat, lon := g.lat.edge(row)+g.lat.step/2, g.lon.edge(column)+g.lon.step/2
	return CellID(1<<g.bits | geohash.EncodeIntWithPrecision(lat, lon, g.bits))
}

// axis divides -limit..limit into count equal steps.
type axis struct {
	limit, step float64
	count       int64
}

func newAxis(limit float64, bits uint) axis {
	count := int64(1) << bits
	return axis{limit: limit, step: 2 * limit / float64(count), count: count}
}

// edge is where step i begins. It is exact: the product needs at most 36 bits.
func (a axis) edge(i int64) float64 { return float64(i)*a.step - a.limit }

func (a axis) index(degrees float64) int64 {
	i := min(int64((degrees+a.limit)/a.step), a.count-1)
	if degrees < a.edge(i) { // rounding carried it up to an edge
		i--
	}
	return i
}
