// Package resync keeps a view equal to its source by reading both. It holds the
// one diff that serves late and partial changes, deletes, backfill, verify and
// the healing of gaps, and the pieces that views build on: the source reader
// and the ledger.
package resync

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/registry"
)

// Env is what a view is built from.
type Env struct {
	Config  *config.Config
	View    config.View
	Source  *sinks.Source
	Session *cql.Session
	Catalog *schema.Catalog
	Stats   *status.View
	Log     *zap.Logger
	// Registries is shared by all views.
	Registries *registry.Pool
	// Stored, if set, is the definition that init stored. Columns that it lacks
	// are not copied, since the view has no room for them yet.
	Stored *sinks.Definition
	// OnTable, if set, is told of each table that PlanTables is given.
	OnTable func(cql.Table)

	// formerSource names the table that the view was set up on, after a cutover.
	formerSource string
}

// Columns resolves a `columns` option against a table. Without the option it
// takes every regular column, and names those that cannot be copied.
func Columns(table *schema.Table, names []config.Identifier) (columns []*schema.Column, leftOut []string, err error) {
	if names == nil {
		for _, column := range table.Columns {
			if column.Role != schema.Regular {
				continue
			}
			if err := sinks.Copyable(column); err != nil {
				leftOut = append(leftOut, err.Error())
			} else {
				columns = append(columns, column)
			}
		}
	}
	for _, name := range names {
		column, err := sinks.FindColumn(table, name)
		if err != nil && (table.DroppedColumn(name.Exact()) != nil || table.DroppedColumn(name.Name()) != nil) {
			leftOut = append(leftOut, fmt.Sprintf("%s was dropped from %s", name, table))
			continue
		}
		if err == nil {
			err = sinks.Copyable(column)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("columns: %w", err)
		}
		if !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
	}
	return columns, leftOut, nil
}

// Shape resolves a view's `columns` option. The shape also carries the needed
// columns, whether listed or not; nil ones are ignored.
func (e *Env) Shape(names []config.Identifier, needed ...*schema.Column) (shape *sinks.Shape, listed []*schema.Column, err error) {
	listed, leftOut, err := Columns(e.Source.Table, names)
	if err != nil {
		return nil, nil, err
	}
	listed = slices.DeleteFunc(listed, func(c *schema.Column) bool { return e.Stored != nil && e.Stored.Columns[c.Name] == "" })
	needed = slices.DeleteFunc(needed, func(c *schema.Column) bool { return c == nil })
	shape = sinks.NewShape(e.Source, append(needed, listed...)...)
	shape.Retention, shape.LeftOut = e.View.Retention.Std(), leftOut
	if shape.Retention > maxRetention {
		return nil, nil, fmt.Errorf("retention %s is past the longest TTL that Cassandra takes; leave it out to keep rows for good", e.View.Retention)
	}
	return shape, listed, nil
}

// Cassandra refuses an expiry after January 2038, unless its storage compatibility mode is changed.
const maxRetention = 10 * 365 * 24 * time.Hour

// Definition returns what all kinds have in common, for the given copied columns.
func (e *Env) Definition(columns []*schema.Column) sinks.Definition {
	d := sinks.Definition{Columns: map[string]string{}, Fixed: map[string]string{
		"kind":      e.View.Kind,
		"source":    cmp.Or(e.formerSource, e.Source.Table.String()),
		"entity":    cql.Names(e.Source.EntityColumns()),
		"time":      e.Source.TimeColumn().Name,
		"retention": e.View.Retention.String(),
	}}
	for _, column := range columns {
		d.Columns[column.Name] = column.Type.String()
	}
	return d
}

// Table returns a table, with no columns yet, named after the view.
func (e *Env) Table(suffix string) (cql.Table, error) {
	name, err := e.View.Table(e.Source.Table.Keyspace)
	return cql.Table{Keyspace: name.Keyspace, Name: name.Name + suffix}, err
}

// Shared returns one of the tables that all views of a keyspace share.
func Shared(keyspace, name string, columns ...schema.Column) cql.Table {
	return cql.Table{Keyspace: keyspace, Name: "geotail_" + name, Columns: columns}
}

// PlanTables lists the steps that bring tables into being.
func (e *Env) PlanTables(tables ...cql.Table) ([]sinks.Step, error) {
	var steps []sinks.Step
	for _, table := range tables {
		if e.OnTable != nil {
			e.OnTable(table)
		}
		statements, err := table.Plan(e.Catalog, e.Source.Table.ID)
		if err != nil {
			return nil, err
		}
		for _, statement := range statements {
			steps = append(steps, sinks.Step{Text: statement + ";", Apply: func(ctx context.Context) error {
				return e.Session.AlterSchema(ctx, statement)
			}})
		}
	}
	return steps, nil
}

// TableIdentity returns the id of a view's table, as sinks.Setup.Identity wants it.
func (e *Env) TableIdentity(table cql.Table) (string, error) {
	existing := e.Catalog.Table(table.Keyspace, table.Name)
	if existing == nil {
		return "", fmt.Errorf("table %s does not exist: run `geotail init`", table)
	}
	return existing.ID.String(), nil
}
