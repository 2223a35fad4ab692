package schema

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/google/uuid"
)

// TableID identifies a table in the commit log. A table that is dropped and created again gets a new one.
type TableID [16]byte

func (id TableID) String() string { return uuid.UUID(id).String() }

// MarshalText spells the id as a UUID.
func (id TableID) MarshalText() ([]byte, error) { return uuid.UUID(id).MarshalText() }

// UnmarshalText reads a UUID.
func (id *TableID) UnmarshalText(text []byte) error { return (*uuid.UUID)(id).UnmarshalText(text) }

// Role is the part that a column plays in its table.
type Role uint8

// The roles, in the order in which their columns stand in Table.Columns.
const (
	PartitionKey Role = iota + 1
	Clustering
	Static
	Regular
)

var roleNames = []string{PartitionKey: "partition_key", Clustering: "clustering", Static: "static", Regular: "regular"}

// String returns the role as the kind column of system_schema.columns spells it.
func (r Role) String() string { return roleNames[r] }

// ParseRole is the inverse of Role.String.
func ParseRole(text string) (Role, error) {
	if i := slices.Index(roleNames, text); i > 0 {
		return Role(i), nil
	}
	return 0, fmt.Errorf("unknown column kind %q", text)
}

// Column is a column of one Table.
type Column struct {
	Name       string
	Type       *Type
	Role       Role
	Descending bool // a clustering column in DESC order
	Index      int  // its place in Table.Columns; this can differ between two catalogs
}

// DroppedColumn is what remains of a column after ALTER TABLE DROP: enough to step over its cells.
type DroppedColumn struct {
	Name string
	Type *Type
	Role Role
	// DroppedAt is a write timestamp. Cells written at or before it are dead, even if the column was added again.
	DroppedAt int64
}

// Table is the definition of a table or materialized view. Make one with NewTable,
// and do not change it once it is in a Catalog.
type Table struct {
	ID       TableID
	Keyspace string
	Name     string

	// Columns holds the partition key, the clustering columns, then the static and the regular columns by name.
	Columns      []*Column
	PartitionKey []*Column
	Clustering   []*Column

	CDC            bool
	DefaultTTL     int32 // seconds; 0 for none
	DroppedColumns []DroppedColumn
	Dropped        bool // the table is gone, and is kept to decode what it left in the log

	// DefinedAt is the write timestamp of the table's last CREATE or ALTER, if known.
	DefinedAt int64
	// IDReusedAt is set by Merge if a table of another shape had this ID before, as CREATE TABLE WITH ID
	// and use_deterministic_table_id allow. Writes with an earlier timestamp may be that table's.
	IDReusedAt int64

	byName map[string]*Column
}

// NewTable makes a table from its columns, of which it sets the Index. Key columns must come in key order.
func NewTable(id TableID, keyspace, name string, columns []Column) (*Table, error) {
	t := &Table{ID: id, Keyspace: keyspace, Name: name, byName: make(map[string]*Column, len(columns))}
	columns = slices.Clone(columns)
	slices.SortStableFunc(columns, func(a, b Column) int {
		if a.Role != b.Role || a.Role < Static {
			return cmp.Compare(a.Role, b.Role)
		}
		return cmp.Compare(a.Name, b.Name)
	})
	for i := range columns {
		c := &columns[i]
		switch {
		case c.Type == nil || c.Role < PartitionKey || c.Role > Regular:
			return nil, fmt.Errorf("table %s: column %s needs a type and a role", t, Quote(c.Name))
		case t.byName[c.Name] != nil:
			return nil, fmt.Errorf("table %s has two columns named %s", t, Quote(c.Name))
		case c.Role == PartitionKey:
			t.PartitionKey = append(t.PartitionKey, c)
		case c.Role == Clustering:
			t.Clustering = append(t.Clustering, c)
		}
		c.Index = i
		t.Columns = append(t.Columns, c)
		t.byName[c.Name] = c
	}
	if len(t.PartitionKey) == 0 {
		return nil, fmt.Errorf("table %s has no partition key", t)
	}
	return t, nil
}

// Column returns the live column with exactly this name, or nil.
func (t *Table) Column(name string) *Column { return t.byName[name] }

// DroppedColumn returns the record of the last time a column of this name was dropped, or nil.
func (t *Table) DroppedColumn(name string) *DroppedColumn {
	for i := range t.DroppedColumns {
		if t.DroppedColumns[i].Name == name {
			return &t.DroppedColumns[i]
		}
	}
	return nil
}

// String returns keyspace.name, unquoted.
func (t *Table) String() string { return t.Keyspace + "." + t.Name }

// Quoted returns keyspace.name as it must be written in CQL.
func (t *Table) Quoted() string { return Quote(t.Keyspace) + "." + Quote(t.Name) }
