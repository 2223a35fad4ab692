// Package geohash is the view that answers boxes from a Cassandra table: rows
// are partitioned by the geohash cell that they lie in, and by time.
package geohash

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/bucketed"
	"github.com/geotail/geotail/sinks/resync"
)

// Options are the view's own keys in the config file.
type Options struct {
	// Precision is the length of a cell's geohash.
	Precision int                 `yaml:"precision"`
	Columns   []config.Identifier `yaml:"columns"`
	// The rest is described in bucketed.Sizing.
	PartitionSize config.Size     `yaml:"partition_size"`
	FirstBucket   config.Duration `yaml:"first_bucket"`
	KeepOriginal  config.Duration `yaml:"keep_original"`
}

// Cells of precision 5 are about 5 km wide: small enough for a street, large enough for writes to batch.
const (
	defaultPrecision = 5
	minPrecision     = 2
	maxPrecision     = 7
)

// View is a geohash view.
type View struct {
	*bucketed.Table
	env       *resync.Env
	shape     *sinks.Shape
	precision int
	cells     *cellIndex
}

// New builds the view.
func New(env *resync.Env) (sinks.View, error) {
	options := Options{Precision: defaultPrecision, FirstBucket: config.Duration(time.Hour)}
	if err := env.View.Decode(&options); err != nil {
		return nil, err
	}
	if options.Precision < minPrecision || options.Precision > maxPrecision {
		return nil, fmt.Errorf("precision %d is outside %d to %d", options.Precision, minPrecision, maxPrecision)
	}
	if env.Source.Lat == nil {
		return nil, errors.New("a geohash view needs its source to have `position: {lat: COLUMN, lon: COLUMN}`")
	}
	shape, _, err := env.Shape(options.Columns, env.Source.Lat, env.Source.Lon)
	if err != nil {
		return nil, err
	}
	v := &View{env: env, shape: shape, precision: options.Precision}
	sizing := bucketed.Sizing{PartitionSize: options.PartitionSize, FirstBucket: options.FirstBucket, KeepOriginal: options.KeepOriginal}
	if v.Table, err = bucketed.New(env, shape, "geohash_prefix", sizing); err != nil {
		return nil, err
	}
	v.cells, err = newCellIndex(env)
	return v, err
}

// Definition implements sinks.Setup.
func (v *View) Definition() sinks.Definition {
	definition := v.Table.Definition()
	definition.Fixed["precision"] = strconv.Itoa(v.precision)
	definition.Fixed["position"] = v.shape.Lat.Name + ", " + v.shape.Lon.Name
	return definition
}

// Plan implements sinks.Setup.
func (v *View) Plan(context.Context) ([]sinks.Step, error) {
	return v.env.PlanTables(append(v.Tables(), v.cells.table)...)
}

// Locate implements sinks.Writer.
func (v *View) Locate(row *sinks.Row) sinks.Cause {
	point, cause := v.shape.Position(row)
	if cause == "" {
		row.Place = geo.Cell(point, v.precision)
	}
	return cause
}

// Write implements sinks.Writer.
func (v *View) Write(ctx context.Context, batch sinks.Batch) ([]sinks.Refusal, error) {
	if err := v.cells.record(ctx, batch.Puts); err != nil {
		return nil, err
	}
	return v.Table.Write(ctx, batch)
}
