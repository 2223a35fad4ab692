// Package history is the view that keeps each entity's rows in partitions of
// bounded size, and the reader of a source that already does.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/bucketed"
	"github.com/geotail/geotail/sinks/resync"
)

// Options are the view's own keys in the config file.
type Options struct {
	Bucket  config.Bucket       `yaml:"bucket" config:"required"`
	Columns []config.Identifier `yaml:"columns"`
	// The rest is for `bucket: auto`, and is described in bucketed.Sizing.
	PartitionSize config.Size     `yaml:"partition_size"`
	FirstBucket   config.Duration `yaml:"first_bucket"`
	KeepOriginal  config.Duration `yaml:"keep_original"`
}

// A day of pings every 30 seconds is small, and a day of one a second is still under the default target.
const defaultFirstBucket = config.Duration(24 * time.Hour)

// View is a history view. A row's Place is its entity.
type View struct {
	*bucketed.Table
	env      *resync.Env
	shape    *sinks.Shape
	entities *bucketed.Entities
}

// New builds the view.
func New(env *resync.Env) (sinks.View, error) {
	var options Options
	if err := env.View.Decode(&options); err != nil {
		return nil, err
	}
	shape, _, err := env.Shape(options.Columns)
	if err != nil {
		return nil, err
	}
	shape.Archive = true
	v := &View{env: env, shape: shape}
	sizing := bucketed.Sizing{PartitionSize: options.PartitionSize, FirstBucket: options.FirstBucket, KeepOriginal: options.KeepOriginal}
	switch {
	case options.Bucket.Auto:
		if sizing.FirstBucket == 0 {
			sizing.FirstBucket = defaultFirstBucket
		}
		v.Table, err = bucketed.New(env, shape, "", sizing)
	case sizing != bucketed.Sizing{}:
		err = errors.New("partition_size, first_bucket and keep_original are for `bucket: auto`: a calendar's partitions are never split")
	default:
		v.Table, err = v.calendarTable(options.Bucket)
	}
	if err != nil {
		return nil, err
	}
	if v.entities = v.Entities(); v.handedOver(env.Catalog) {
		v.entities = v.entities.Unlisted()
	}
	return v, nil
}

func (v *View) calendarTable(bucket config.Bucket) (*bucketed.Table, error) {
	table, err := v.env.Table("")
	if err != nil {
		return nil, err
	}
	// What exists decides what the config leaves open, so that the application's own table can be adopted.
	have := v.env.Catalog.Table(table.Keyspace, table.Name)
	var columnType *schema.Type
	name := bucket.Column.Name()
	if have != nil {
		if column, err := sinks.FindColumn(have, bucket.Column); err == nil {
			name, columnType = column.Name, column.Type
		}
	}
	calendar, err := sinks.NewCalendar(bucket, columnType)
	if err != nil {
		return nil, fmt.Errorf("bucket: %w", err)
	}
	if source := v.env.Source; source.Bucket != nil {
		source.Derived = source.Derived || have == nil || source.Bucket.Name == name || have.Column(source.Bucket.Name) == nil
	}
	return bucketed.NewCalendar(v.env, v.shape, name, calendar)
}

// handedOver reports whether a cutover has begun: with cdc on, the table is the application's to write to as well.
func (v *View) handedOver(catalog *schema.Catalog) bool {
	data := v.Tables()[0]
	have := catalog.Table(data.Keyspace, data.Name)
	return have != nil && have.CDC && v.Calendar() != nil
}

// Plan implements sinks.Setup.
func (v *View) Plan(context.Context) ([]sinks.Step, error) {
	env := *v.env
	if v.handedOver(env.Catalog) {
		data := v.Tables()[0]
		plain := *env.Catalog.Table(data.Keyspace, data.Name)
		plain.CDC = false
		others := slices.DeleteFunc(slices.Clone(env.Catalog.Tables()), func(t *schema.Table) bool { return t.ID == plain.ID })
		env.Catalog = schema.NewCatalog(append(others, &plain)...)
	}
	return env.PlanTables(v.Tables()...)
}

// Locate implements sinks.Writer.
func (v *View) Locate(row *sinks.Row) sinks.Cause {
	row.Place = string(v.shape.EntityKey(row))
	return ""
}

// Scan implements sinks.Lister. During a cutover a row that the source lacks is
// the application's, so no sweep may come across it and take it for an extra.
func (v *View) Scan(ctx context.Context, spans []sinks.Span, visit func(sinks.Row) error) error {
	if spans[0].Of == nil && v.Calendar() != nil {
		// A sweep can outlast the catalog that the view was built on.
		if catalog, err := v.env.Session.Catalog(ctx); err != nil || v.handedOver(catalog) {
			return err
		}
	}
	return v.Table.Scan(ctx, spans, visit)
}

// Recent implements sinks.EntityReader.
func (v *View) Recent(ctx context.Context, entity []byte, read sinks.Read) error {
	return v.entities.Recent(ctx, entity, read)
}

// Range implements sinks.EntityReader.
func (v *View) Range(ctx context.Context, entity []byte, read sinks.Read) error {
	return v.entities.Range(ctx, entity, read)
}
