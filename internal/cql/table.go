package cql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/geotail/geotail/schema"
)

const maxTableName = 48

// Table describes a table that geotail keeps.
type Table struct {
	Keyspace, Name string
	// Columns has the key columns in key order.
	Columns []schema.Column
	// Options are WITH clauses, used only when the table is created.
	Options []string
}

// Column makes a column of a type spelled in CQL.
func Column(name, cqlType string, role schema.Role) schema.Column {
	return schema.Column{Name: name, Type: schema.MustParseType(cqlType), Role: role}
}

// String returns the name as written in CQL.
func (t Table) String() string { return schema.Quote(t.Keyspace) + "." + schema.Quote(t.Name) }

// Plan returns the statements that would create the table or add the columns
// it lacks, or an error if an existing table cannot serve. A new table's id
// follows from its definition and from seed, so that nodes asked to create it
// at the same moment create the same one.
func (t Table) Plan(catalog *schema.Catalog, seed schema.TableID) ([]string, error) {
	if len(t.Name) > maxTableName {
		return nil, fmt.Errorf("table name %s is longer than Cassandra's %d characters: shorten the view's name", t.Name, maxTableName)
	}
	want, err := schema.NewTable(seed, t.Keyspace, t.Name, t.Columns)
	if err != nil {
		return nil, err
	}
	have := catalog.Table(t.Keyspace, t.Name)
	if have == nil {
		create := t.create(want)
		id := uuid.NewSHA1(uuid.UUID(seed), []byte(create))
		return []string{create + " WITH " + strings.Join(append(t.options(want), "ID = '"+id.String()+"'"), "\n  AND ")}, nil
	}
	if have.CDC {
		return nil, fmt.Errorf("%s is a view, so it must not have cdc on: run `ALTER TABLE %[1]s WITH cdc = false`", t)
	}
	if primaryKey(have) != primaryKey(want) {
		return nil, fmt.Errorf("%s exists with PRIMARY KEY %s, but the view needs %s: give the view another name, or drop the table",
			t, primaryKey(have), primaryKey(want))
	}
	var statements []string
	for _, column := range want.Columns {
		switch existing := have.Column(column.Name); {
		case existing == nil:
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s ADD %s %s", t, schema.Quote(column.Name), column.Type))
		case existing.Type.String() != column.Type.String() || existing.Role != column.Role:
			return nil, fmt.Errorf("column %s of %s is %s %s, but the view needs %s %s: give the view another name, or drop the table",
				column.Name, t, existing.Role, existing.Type, column.Role, column.Type)
		}
	}
	return statements, nil
}

func (t Table) create(want *schema.Table) string {
	var text strings.Builder
	fmt.Fprintf(&text, "CREATE TABLE IF NOT EXISTS %s (\n", t)
	for _, column := range want.Columns {
		fmt.Fprintf(&text, "    %s %s,\n", schema.Quote(column.Name), column.Type)
	}
	fmt.Fprintf(&text, "    PRIMARY KEY %s\n)", primaryKey(want))
	return text.String()
}

func (t Table) options(want *schema.Table) []string {
	var order []string
	for _, column := range want.Clustering {
		direction := " ASC"
		if column.Descending {
			direction = " DESC"
		}
		order = append(order, schema.Quote(column.Name)+direction)
	}
	if len(order) == 0 {
		return slices.Clone(t.Options)
	}
	return append([]string{"CLUSTERING ORDER BY (" + strings.Join(order, ", ") + ")"}, t.Options...)
}

func primaryKey(t *schema.Table) string {
	key := "((" + Names(t.PartitionKey) + ")"
	if len(t.Clustering) > 0 {
		key += ", " + Names(t.Clustering)
	}
	return key + ")"
}

// Names lists columns as CQL wants them: a, "B", c.
func Names(columns []*schema.Column) string { return join(columns, "%s", ", ") }

// Equal restricts each column to a bound value: a = ? AND b = ?.
func Equal(columns []*schema.Column) string { return join(columns, "%s = ?", " AND ") }

// Lifetimes selects WRITETIME and TTL of each column, each pair after a comma.
func Lifetimes(columns []*schema.Column) string {
	return join(columns, ", WRITETIME(%[1]s), TTL(%[1]s)", "")
}

func join(columns []*schema.Column, format, separator string) string {
	parts := make([]string, len(columns))
	for i, column := range columns {
		parts[i] = fmt.Sprintf(format, schema.Quote(column.Name))
	}
	return strings.Join(parts, separator)
}

// Pointers returns the table's columns in the order given, for Names and Equal.
func (t Table) Pointers() []*schema.Column {
	columns := make([]*schema.Column, len(t.Columns))
	for i := range t.Columns {
		columns[i] = &t.Columns[i]
	}
	return columns
}

// Insert takes every column in the order given, then the write timestamp and the TTL.
func (t Table) Insert() string {
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (?%s) USING TIMESTAMP ? AND TTL ?",
		t, Names(t.Pointers()), strings.Repeat(", ?", len(t.Columns)-1))
}

// Delete takes the write timestamp, then the key columns in the order given.
func (t Table) Delete() string {
	key := slices.DeleteFunc(t.Pointers(), func(c *schema.Column) bool { return c.Role > schema.Clustering })
	return fmt.Sprintf("DELETE FROM %s USING TIMESTAMP ? WHERE %s", t, Equal(key))
}
