// Package elastic is the view that copies rows into Elasticsearch, in indices by
// event time behind one alias.
//
// Stamps are external versions. Elasticsearch forgets a delete's version after
// a minute, so a removed row becomes a tombstone document that the alias hides;
// those versions do the ledger's job.
package elastic

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/registry"
	"github.com/geotail/geotail/sinks/resync"
)

// Options are the view's own keys in the config file.
type Options struct {
	Columns []config.Identifier `yaml:"columns"`
	// LookupColumns are the registry's columns to put in each document.
	LookupColumns []config.Identifier `yaml:"lookup_columns"`
	// LocationAs names the geo_point field.
	LocationAs string `yaml:"location_as"`
	// IndexPer is how much event time one index holds.
	IndexPer string `yaml:"index_per" oneof:"day,month"`
	// Shards is the number of primary shards of each new index.
	Shards int `yaml:"shards"`
}

// Fields of our own.
const (
	deletedField = "gt_deleted"
	expiresField = "gt_expires"
	// timeField is added where the time column is a timeuuid, which is no date to Elasticsearch.
	timeField = "gt_time"
)

var aliasName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]{0,199}$`)

// View is an Elasticsearch view. A row's Place is the name of its index.
type View struct {
	resync.Mirror
	env      *resync.Env
	shape    *sinks.Shape
	options  Options
	client   *client
	alias    string
	registry *registry.Registry // nil if documents have no registry columns

	// fields has each column's `"name":`, those of the shape and then the registry's.
	fields  [][]byte
	byField map[string]int

	indexNames sync.Map // by day
	created    sync.Map // the indices known to exist
	creating   sync.Mutex
	sweptAt    time.Time
}

// New builds the view.
func New(env *resync.Env) (sinks.View, error) {
	v := &View{env: env, alias: env.View.Name, options: Options{LocationAs: "location", IndexPer: "day", Shards: 1}, byField: map[string]int{}}
	if err := env.View.Decode(&v.options); err != nil {
		return nil, err
	}
	if !aliasName.MatchString(v.alias) || strings.Contains(v.alias, indexInfix) {
		return nil, fmt.Errorf("the name is the alias, so it takes lower-case letters, digits, _, . and - only, and no %q", indexInfix)
	}
	if v.options.Shards < 1 || v.options.Shards > 1024 {
		return nil, fmt.Errorf("shards is %d, outside 1 to 1024", v.options.Shards)
	}
	var err error
	if v.shape, _, err = env.Shape(v.options.Columns, env.Source.Lat, env.Source.Lon); err != nil {
		return nil, err
	}
	v.Mirror = resync.NewMirror(env, v.shape)
	if err := v.resolveRegistry(); err != nil {
		return nil, err
	}
	for i, column := range v.columns() {
		if err := v.checkField(column.Name); err != nil {
			return nil, err
		}
		v.fields = append(v.fields, append(schema.AppendJSONString(nil, []byte(column.Name)), ':'))
		v.byField[column.Name] = i
	}
	v.client, err = newClient(env.Config.Elasticsearch)
	return v, err
}

func (v *View) resolveRegistry() error {
	lookup, err := registry.Table(v.shape.Source, v.env.Catalog)
	if err != nil {
		return err
	}
	if lookup == nil {
		if len(v.options.LookupColumns) > 0 {
			return fmt.Errorf("lookup_columns needs the source to have a `lookup` table")
		}
		return nil
	}
	columns, _, err := resync.Columns(lookup, v.options.LookupColumns)
	if err != nil {
		return fmt.Errorf("lookup_%w", err)
	}
	// Where names clash, the source's column wins.
	columns = slices.DeleteFunc(columns, func(c *schema.Column) bool {
		return v.shape.Table.Column(c.Name) != nil || v.options.LookupColumns == nil && v.checkField(c.Name) != nil
	})
	if len(columns) > 0 {
		v.registry = v.env.Registries.Get(v.env.Session, v.shape.Source, lookup, columns)
	}
	return nil
}

// columns returns those of the shape, then the registry's.
func (v *View) columns() []*schema.Column {
	if v.registry == nil {
		return v.shape.Columns
	}
	return slices.Concat(v.shape.Columns, v.registry.Columns)
}

func (v *View) checkField(name string) error {
	switch {
	case name == v.options.LocationAs && v.shape.Lat != nil:
		return fmt.Errorf("column %s has the name of the geo_point field: name that otherwise with `location_as`", name)
	case strings.HasPrefix(name, "_") || strings.Contains(name, ".") || slices.Contains([]string{deletedField, expiresField, timeField}, name):
		return fmt.Errorf("column %s cannot be a field, since the name is reserved or has a dot: list the `columns` without it", name)
	}
	return nil
}

// Definition implements sinks.Setup. Registry columns are no part of it: they are as of indexing.
func (v *View) Definition() sinks.Definition {
	definition := v.env.Definition(v.shape.Regular())
	definition.Fixed["key"] = cql.Names(v.shape.StoredKey())
	definition.Fixed["index_per"] = v.options.IndexPer
	if v.shape.Lat != nil {
		definition.Fixed["position"] = v.shape.Lat.Name + ", " + v.shape.Lon.Name
		definition.Fixed["location_as"] = v.options.LocationAs
	}
	return definition
}

// Locate implements sinks.Writer.
func (v *View) Locate(row *sinks.Row) sinks.Cause {
	if v.shape.Lat != nil {
		if _, cause := v.shape.Position(row); cause != "" {
			return cause
		}
	}
	row.Place = v.index(row.Millis)
	return ""
}

// dateField names the field that holds the event time as a date.
func (v *View) dateField() string {
	if v.shape.TimeColumn().Type.Kind == schema.TimeUUID {
		return timeField
	}
	return v.shape.TimeColumn().Name
}
