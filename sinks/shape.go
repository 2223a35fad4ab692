package sinks

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/schema"
)

// Shape says which of a source's columns a view's rows carry, and how many rows it keeps.
type Shape struct {
	*Source
	// Columns holds the source's primary key, then the regular columns that the view needs.
	Columns []*schema.Column
	// Newest is set for a view that keeps one row per entity instead of every row.
	Newest bool
	// Archive is set for a view that may be the only copy left of its rows, so
	// that it does not follow a source that was emptied until it is told to.
	Archive bool
	// Retention is zero for a view that mirrors its source.
	Retention time.Duration
	// FlushInterval is how long changes may wait to be written; zero for not at all.
	FlushInterval time.Duration
	// LeftOut names the columns that the view would copy by default, but cannot.
	LeftOut []string

	lat, lon int
}

// NewShape returns a shape that carries the primary key and the given columns.
func NewShape(source *Source, columns ...*schema.Column) *Shape {
	s := &Shape{Source: source, Columns: slices.Clone(source.Table.Columns[:source.KeyColumns])}
	for _, column := range columns {
		if s.Index(column) < 0 {
			s.Columns = append(s.Columns, column)
		}
	}
	s.lat, s.lon = s.Index(source.Lat), s.Index(source.Lon)
	return s
}

// Copyable returns an error that names why a view cannot carry a column.
func Copyable(column *schema.Column) error {
	switch {
	case column.Role == schema.Static:
		return fmt.Errorf("%s is a static column, which belongs to no single row", column.Name)
	case column.Type.MultiCell():
		return fmt.Errorf("%s is a non-frozen %s, whose elements are written and expire apart", column.Name, column.Type)
	case column.Type.Kind == schema.Tuple:
		return fmt.Errorf("%s is a tuple, which the driver cannot pass on whole", column.Name)
	}
	return nil
}

// Index returns a column's place in a Row, or -1.
func (s *Shape) Index(column *schema.Column) int { return slices.Index(s.Columns, column) }

// Regular returns the columns outside the primary key.
func (s *Shape) Regular() []*schema.Column { return s.Columns[s.KeyColumns:] }

// Subject identifies what the view holds at most one row for.
func (s *Shape) Subject(row *Row) []byte {
	if s.Newest {
		return s.EntityKey(row)
	}
	return s.Key(row)
}

// Digest hashes all of the row's values.
func (s *Shape) Digest(row *Row) uint64 { return xxhash.Sum64(row.packed) }

// Position returns the row's coordinates, or why it has no usable ones.
func (s *Shape) Position(row *Row) (geo.Point, Cause) {
	if s.lat < 0 || s.lon < 0 {
		return geo.Point{}, NoPosition
	}
	lat, hasLat := schema.Float64(s.Lat.Type, row.Value(s.lat))
	lon, hasLon := schema.Float64(s.Lon.Type, row.Value(s.lon))
	switch point := (geo.Point{Lat: lat, Lon: lon}); {
	case !hasLat || !hasLon:
		return point, NoPosition
	case point.Valid():
		return point, ""
	case math.IsNaN(lat) || math.IsNaN(lon):
		return point, NotANumber
	default:
		return point, OutOfRange
	}
}
