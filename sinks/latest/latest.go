// Package latest is the view that keeps each entity's newest row, partitioned
// by a group, so that a screen reads a whole depot with one plain query.
//
// Rows are ordered by event time, not write time, since an entity's source
// partitions have different replicas: a row's write timestamp is its event
// time in milliseconds times 1000, plus a hash of the row to break ties whole.
package latest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/registry"
	"github.com/geotail/geotail/sinks/resync"
)

// Options are the view's own keys in the config file.
type Options struct {
	// Group is a column of the source or, failing that, of its lookup table.
	Group config.Identifier `yaml:"group" config:"required"`
	// TimeAs renames the event time.
	TimeAs        config.Identifier   `yaml:"time_as"`
	Columns       []config.Identifier `yaml:"columns"`
	FlushInterval config.Duration     `yaml:"flush_interval"`
}

// View is a latest view. A row's Place is its group, serialized.
type View struct {
	env    *resync.Env
	shape  *sinks.Shape
	source *resync.SourceReader
	ledger *resync.Ledger
	table  cql.Table

	// The group is column groupAt of a row or, if that is -1, comes from the registry.
	groupAt  int
	registry *registry.Registry
	// order has, for each column after the group, its index in a row: the
	// entity's (clustering of them), the time, then the listed ones.
	order                   []int
	clustering              int
	insert, delete, columns string

	mu          sync.Mutex
	unconfirmed map[string]written

	// Only Upkeep uses these.
	auditedAt time.Time
	unchecked []string
}

// New builds the view.
func New(env *resync.Env) (sinks.View, error) {
	var options Options
	if err := env.View.Decode(&options); err != nil {
		return nil, err
	}
	v := &View{env: env, unconfirmed: map[string]written{}}
	group, err := v.resolveGroup(options.Group)
	if err != nil {
		return nil, fmt.Errorf("group: %w", err)
	}
	inSource := group
	if v.registry != nil {
		inSource = nil
	}
	shape, listed, err := env.Shape(options.Columns, inSource)
	if err != nil {
		return nil, err
	}
	shape.Newest, shape.FlushInterval = true, options.FlushInterval.Std()
	if options.Columns == nil {
		listed = slices.Concat(shape.Table.Clustering[1:], listed)
	}
	v.shape, v.source, v.groupAt = shape, resync.NewSourceReader(env, shape), shape.Index(inSource)
	if v.ledger, err = resync.NewLedger(env); err != nil {
		return nil, err
	}
	return v, v.layOut(group, options.TimeAs, listed)
}

func (v *View) resolveGroup(name config.Identifier) (*schema.Column, error) {
	source := v.env.Source
	group, err := sinks.FindColumn(source.Table, name)
	if err != nil {
		lookup, lookupErr := registry.Table(source, v.env.Catalog, name.Name())
		if lookupErr != nil {
			return nil, lookupErr
		}
		if lookup == nil {
			return nil, fmt.Errorf("%w If it is in another table, name that as the source's `lookup`", err)
		}
		if group, lookupErr = sinks.FindColumn(lookup, name); lookupErr != nil {
			return nil, errors.Join(err, lookupErr)
		}
		v.registry = v.env.Registries.Get(v.env.Session, source, lookup, []*schema.Column{group})
	}
	switch {
	case group == source.TimeColumn():
		return nil, fmt.Errorf("%s is the event time, which cannot be a group", group.Name)
	case !group.Type.Scalar() || group.Type.Kind == schema.Duration || group.Type.Kind == schema.Counter:
		return nil, fmt.Errorf("%s is of type %s, which is not supported as a group", group.Name, group.Type)
	}
	return group, sinks.Copyable(group)
}

func (v *View) layOut(group *schema.Column, timeAs config.Identifier, listed []*schema.Column) (err error) {
	if v.table, err = v.env.Table(""); err != nil {
		return err
	}
	v.table.Columns = []schema.Column{{Name: group.Name, Type: group.Type, Role: schema.PartitionKey}}
	add := func(i int, name string, role schema.Role) {
		if i != v.groupAt && !slices.Contains(v.order, i) {
			v.order = append(v.order, i)
			v.table.Columns = append(v.table.Columns, schema.Column{Name: name, Type: v.shape.Columns[i].Type, Role: role})
		}
	}
	for _, i := range v.shape.Entity {
		add(i, v.shape.Columns[i].Name, schema.Clustering)
	}
	v.clustering = len(v.order)
	timeName := v.shape.TimeColumn().Name
	if timeAs != "" {
		timeName = timeAs.Name()
	}
	add(v.shape.Time, timeName, schema.Regular)
	for _, column := range listed {
		add(v.shape.Index(column), column.Name, schema.Regular)
	}
	columns := v.table.Pointers()
	if slices.ContainsFunc(slices.Delete(slices.Clone(columns), 1+v.clustering, 2+v.clustering), func(c *schema.Column) bool { return c.Name == timeName }) {
		return fmt.Errorf("the view already has a column %s: give the event time another name with `time_as`", timeName)
	}
	v.insert, v.delete = v.table.Insert(), v.table.Delete()
	v.columns = cql.Names(columns) + cql.Lifetimes(columns[1+v.clustering:])
	return nil
}

// Shape implements sinks.Setup.
func (v *View) Shape() *sinks.Shape { return v.shape }

// Definition implements sinks.Setup.
func (v *View) Definition() sinks.Definition {
	columns := v.table.Pointers()
	definition := v.env.Definition(columns[2+v.clustering:])
	definition.Fixed["group"], definition.Fixed["time_as"] = columns[0].Name, columns[1+v.clustering].Name
	if v.registry != nil {
		definition.Fixed["lookup"] = v.shape.Config.Lookup.String()
	}
	return definition
}

// Plan implements sinks.Setup.
func (v *View) Plan(context.Context) ([]sinks.Step, error) {
	return v.env.PlanTables(v.table, v.ledger.Table)
}

// Identity implements sinks.Setup.
func (v *View) Identity(context.Context) (string, error) { return v.env.TableIdentity(v.table) }

// Locate implements sinks.Writer. A group from the registry is looked up later, with the rest of its batch.
func (v *View) Locate(row *sinks.Row) (cause sinks.Cause) {
	if v.registry == nil {
		row.Place, cause = asPlace(row.Value(v.groupAt))
	}
	return cause
}

// registered returns an entity's group as the registry last showed it.
func (v *View) registered(entity []byte) (string, sinks.Cause) {
	entry := v.registry.Get(entity)
	if entry == nil {
		return "", sinks.Unregistered
	}
	return asPlace(entry.Values[0])
}

func asPlace(group []byte) (string, sinks.Cause) {
	if len(group) == 0 || len(group) > math.MaxUint16 {
		return "", sinks.NoGroup // no partition key can hold it
	}
	return string(group), ""
}

// Digest implements sinks.Lister. It covers what the table stores, which is not all of the source's key.
func (v *View) Digest(row *sinks.Row) uint64 {
	var (
		values [16][]byte
		buffer [128]byte
	)
	all, stored := row.Values(values[:0], len(v.shape.Columns)), buffer[:0]
	for _, i := range v.order {
		stored = sinks.AppendValue(stored, all[i])
	}
	return xxhash.Sum64(stored)
}

func (v *View) stampAt(millis int64, row *sinks.Row) int64 {
	if row == nil {
		return millis*1000 + 999
	}
	return millis*1000 + int64(v.Digest(row)%1000)
}

// Stamp implements sinks.Lister: a millisecond past every stamp and event time seen.
func (v *View) Stamp(subject *sinks.Subject, put *sinks.Row, atLeast int64) int64 {
	millis, now := max(subject.Stamp, atLeast)/1000, time.Now().UnixMilli()
	for _, held := range subject.Held {
		millis = max(millis, held.Stamp/1000)
	}
	seen := slices.Concat(subject.Held, subject.Named, []sinks.Row{subject.Key})
	if subject.Source != nil {
		seen = append(seen, subject.Source.Row)
	}
	for _, row := range seen {
		if sinks.Due(row.Millis, now) {
			millis = max(millis, row.Millis)
		}
	}
	return v.stampAt(min(millis+1, math.MaxInt64/1000-1), put)
}
