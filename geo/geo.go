// Package geo has points, boxes and the geohash cells that cover them.
//
// Coordinates are degrees. Longitudes 180 and -180 are distinct values, as they
// are to a comparison in CQL: the first is the east edge of the map and the second the west.
package geo

import (
	"errors"
	"fmt"
	"math"
)

const maxLat, maxLon = 90, 180

// The causes that Validate wraps.
var (
	ErrNotANumber = errors.New("not a number")
	ErrOutOfRange = errors.New("out of range")
)

// Point is a place on the globe.
type Point struct {
	Lat, Lon float64
}

// Valid reports whether Validate would return nil, and never allocates.
func (p Point) Valid() bool {
	return math.Abs(p.Lat) <= maxLat && math.Abs(p.Lon) <= maxLon
}

// Validate returns an error that wraps ErrNotANumber or ErrOutOfRange, or nil.
func (p Point) Validate() error {
	if err := checkDegrees("latitude", p.Lat, maxLat); err != nil {
		return err
	}
	return checkDegrees("longitude", p.Lon, maxLon)
}

func checkDegrees(name string, degrees, limit float64) error {
	switch {
	case math.IsNaN(degrees):
		return fmt.Errorf("%s is %w", name, ErrNotANumber)
	case math.Abs(degrees) > limit:
		return fmt.Errorf("%s %v is %w: it must be from %v to %v", name, degrees, ErrOutOfRange, -limit, limit)
	}
	return nil
}

// Box is an area that includes its edges. West > East means that it crosses the antimeridian.
type Box struct {
	West, South, East, North float64
}

// World contains every valid point.
var World = Box{West: -maxLon, South: -maxLat, East: maxLon, North: maxLat}

// Validate names the first edge that is wrong. A box may be a line or a point.
func (b Box) Validate() error {
	for _, err := range [...]error{
		checkDegrees("west longitude", b.West, maxLon),
		checkDegrees("south latitude", b.South, maxLat),
		checkDegrees("east longitude", b.East, maxLon),
		checkDegrees("north latitude", b.North, maxLat),
	} {
		if err != nil {
			return err
		}
	}
	if b.South > b.North {
		return fmt.Errorf("south latitude %v is above north latitude %v: give the smaller one first", b.South, b.North)
	}
	return nil
}

// Contains reports whether p is a valid point inside b or on its edge.
func (b Box) Contains(p Point) bool {
	return p.Valid() && b.encloses(Box{West: p.Lon, South: p.Lat, East: p.Lon, North: p.Lat})
}

// encloses reports whether all of inner, which does not cross the antimeridian, is in b.
func (b Box) encloses(inner Box) bool {
	withinLats := b.South <= inner.South && inner.North <= b.North
	if b.West > b.East {
		return withinLats && (b.West <= inner.West || inner.East <= b.East)
	}
	return withinLats && b.West <= inner.West && inner.East <= b.East
}

// Split returns b, or its parts on each side of the antimeridian if it crosses it.
func (b Box) Split() []Box {
	if b.West <= b.East {
		return []Box{b}
	}
	toAntimeridian, fromAntimeridian := b, b
	toAntimeridian.East, fromAntimeridian.West = maxLon, -maxLon
	return []Box{toAntimeridian, fromAntimeridian}
}
