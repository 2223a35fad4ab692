package schema

import (
	"bytes"
	"cmp"
	"math"
	"slices"
)

// Catalog is a set of tables. It never changes once built, so goroutines can share it.
// The zero Catalog is empty.
type Catalog struct {
	tables []*Table
	byID   map[TableID]*Table
	live   map[[2]string]*Table
}

// NewCatalog makes a catalog of the given tables.
func NewCatalog(tables ...*Table) *Catalog {
	c := &Catalog{tables: slices.Clone(tables), byID: map[TableID]*Table{}, live: map[[2]string]*Table{}}
	slices.SortStableFunc(c.tables, func(a, b *Table) int {
		return cmp.Or(cmp.Compare(a.Keyspace, b.Keyspace), cmp.Compare(a.Name, b.Name), bytes.Compare(a.ID[:], b.ID[:]))
	})
	for _, t := range c.tables {
		c.byID[t.ID] = t
		if !t.Dropped {
			c.live[[2]string{t.Keyspace, t.Name}] = t
		}
	}
	return c
}

// Table returns the live table with exactly this name, or nil.
func (c *Catalog) Table(keyspace, name string) *Table { return c.live[[2]string{keyspace, name}] }

// ByID returns the table with this id, live or dropped, or nil.
func (c *Catalog) ByID(id TableID) *Table { return c.byID[id] }

// Tables returns all tables, dropped ones included, ordered by keyspace and name.
func (c *Catalog) Tables() []*Table { return slices.Clone(c.tables) }

// Merge returns newer together with the tables and columns that only c knows, marked as dropped,
// since the log may still hold writes to them. c may be nil.
func (c *Catalog) Merge(newer *Catalog) *Catalog {
	if c == nil {
		return newer
	}
	var tables []*Table
	for _, t := range newer.tables {
		if old := c.byID[t.ID]; old != nil {
			t = t.withColumnsOf(old)
		}
		tables = append(tables, t)
	}
	for _, old := range c.tables {
		if newer.byID[old.ID] == nil {
			gone := *old
			gone.Dropped = true
			tables = append(tables, &gone)
		}
	}
	return NewCatalog(tables...)
}

// withColumnsOf returns t, with any column that only old knows added as a dropped one.
func (t *Table) withColumnsOf(old *Table) *Table {
	merged := *t
	if merged.IDReusedAt = max(t.IDReusedAt, old.IDReusedAt); !t.canFollow(old) {
		merged.IDReusedAt = t.DefinedAt
		return &merged
	}
	merged.DroppedColumns = slices.Clone(t.DroppedColumns)
	for _, d := range old.DroppedColumns {
		if t.DroppedColumn(d.Name) == nil {
			merged.DroppedColumns = append(merged.DroppedColumns, d)
		}
	}
	for _, c := range old.Columns {
		if c.Role >= Static && t.Column(c.Name) == nil && merged.DroppedColumn(c.Name) == nil {
			// The server has no record of a drop, so no cell is dead should the column come back.
			merged.DroppedColumns = append(merged.DroppedColumns, DroppedColumn{c.Name, c.Type, c.Role, math.MinInt64})
		}
	}
	return &merged
}

// canFollow reports whether ALTER TABLE could have made t out of old.
func (t *Table) canFollow(old *Table) bool {
	sameType := func(a, b *Column) bool {
		return a.Role == b.Role && a.Descending == b.Descending && a.Type.String() == b.Type.String()
	}
	if !slices.EqualFunc(t.PartitionKey, old.PartitionKey, sameType) || !slices.EqualFunc(t.Clustering, old.Clustering, sameType) {
		return false
	}
	return !slices.ContainsFunc(old.Columns, func(before *Column) bool {
		now := t.Column(before.Name)
		return before.Role >= Static && now != nil && !sameType(before, now) && t.DroppedColumn(before.Name) == nil
	})
}
