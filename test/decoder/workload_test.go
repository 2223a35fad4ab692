//go:build servers

package decoder_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/fleet"
)

// createSchema makes tables that share a partition key, so that a batch puts several in one mutation.
func (g *generator) createSchema() {
	g.exec("CREATE KEYSPACE " + g.keyspace + " WITH replication = " + fleet.OneReplica)
	keyColumns := 1 + g.IntN(2)
	key := times(keyColumns, func(i int) string { return fmt.Sprintf("k%d %s", i, g.cqlType(1, true)) })
	keyNames := "(" + times(keyColumns, func(i int) string { return fmt.Sprint("k", i) }) + ")"
	create := func(name string, clustering, columns int, columnType func(i int) string, options string) {
		definitions, primaryKey, order := []string{key}, []string{keyNames}, []string{}
		for range clustering {
			column, depth := g.name("c"), 2
			if name == "deep" || name == "wide" {
				depth = 0
			}
			definitions, primaryKey = append(definitions, column+" "+g.cqlType(depth, true)), append(primaryKey, column)
			order = append(order, column+pick(g, " ASC", " DESC"))
		}
		for i := range columns {
			definition := schema.Quote(g.name(pick(g, "v", `V "é" `))) + " " + columnType(i)
			if clustering > 0 && g.oneIn(6) {
				definition += " STATIC"
			}
			definitions = append(definitions, definition)
		}
		if clustering > 0 {
			options += " AND CLUSTERING ORDER BY (" + strings.Join(order, ", ") + ")"
		}
		g.exec(fmt.Sprintf("CREATE TABLE %s.%s (%s, PRIMARY KEY (%s)) WITH %s", g.keyspace, name, strings.Join(definitions, ", "), strings.Join(primaryKey, ", "), options))
	}
	anyType := func(int) string { return g.columnType() }
	scalars := append([]string{"duration"}, orderedScalars...)
	create("mixed", 1+g.IntN(3), 10, anyType, "cdc = true")
	create("flat", 0, 5, anyType, "cdc = true AND default_time_to_live = 70000")
	create("wide", 1, 64+g.IntN(20), func(i int) string { return scalars[i%len(scalars)] }, "cdc = true")
	create("deep", 34, 1, anyType, "cdc = true") // clustering values come in groups of 32
	create("unwatched", g.IntN(3), 5, anyType, "cdc = false")
	create("counts", 1, 2, func(int) string { return "counter" }, "cdc = true")
	g.loadTables()
}

func (g *generator) columnType() string {
	if g.oneIn(2) {
		return g.multiCellType(2, false)
	}
	return g.cqlType(2, false)
}

func (g *generator) loadTables() {
	g.tables = slices.DeleteFunc(g.catalog().Tables(), func(t *schema.Table) bool { return t.Keyspace != g.keyspace })
}

func (g *generator) table(name string) *schema.Table {
	return g.tables[slices.IndexFunc(g.tables, func(t *schema.Table) bool { return t.Name == name })]
}

// run makes the given number of writes in four rounds, with schema changes between them.
func (g *generator) run(writes int) {
	// No two statements share a timestamp. All are past: Cassandra cannot read a cell that is newer than its column's drop.
	yesterday := time.Now().Add(-24 * time.Hour).UnixMicro()
	for _, slot := range g.Perm(8 * writes) {
		g.timestamps = append(g.timestamps, yesterday+int64(slot)*1000)
	}
	mixed := g.table("mixed")
	var dropped []*schema.Column
	for _, c := range valueColumns(mixed, schema.Static, schema.Regular) {
		if len(dropped) < 3 && len(c.Type.AppendUserTypes(nil)) == 0 {
			dropped = append(dropped, c)
		}
	}
	alter := func(change string) { g.exec("ALTER TABLE " + mixed.Quoted() + " " + change) }
	for round := range 4 {
		switch {
		case round == 1:
			alter("ADD added " + g.columnType())
			for _, name := range g.growable[:min(2, len(g.growable))] {
				g.exec(fmt.Sprintf("ALTER TYPE %s.%s ADD later int", g.keyspace, name))
			}
		case round == 2 && len(dropped) > 0:
			alter("DROP (" + times(len(dropped), func(i int) string { return schema.Quote(dropped[i].Name) }) + ")")
		case round == 3 && len(dropped) > 0:
			alter("ADD " + schema.Quote(dropped[0].Name) + " " + dropped[0].Type.String() + map[schema.Role]string{schema.Static: " STATIC"}[dropped[0].Role])
			for i := 0; i < len(g.timestamps); i += 2 { // only these can write to the column that is back
				g.timestamps[i] += (48 * time.Hour).Microseconds()
			}
		}
		g.loadTables()
		for range writes / 4 {
			g.exec(g.write())
		}
	}
}

func valueColumns(t *schema.Table, roles ...schema.Role) []*schema.Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c *schema.Column) bool { return !slices.Contains(roles, c.Role) })
}

func (g *generator) write() string {
	someTable := func() *schema.Table {
		return g.table(pick(g, "mixed", "mixed", "mixed", "mixed", "mixed", "flat", "flat", "wide", "wide", "unwatched", "unwatched", "deep"))
	}
	t := someTable()
	key := g.keyLiterals(t, t.PartitionKey)
	switch g.IntN(20) {
	case 0:
		t = g.table("counts")
		column := pick(g, valueColumns(t, schema.Static, schema.Regular)...)
		if column.Role == schema.Regular {
			key = append(key, g.keyLiterals(t, t.Clustering)...)
		}
		return fmt.Sprintf("UPDATE %s SET %s = %[2]s + %d WHERE %s", t.Quoted(), schema.Quote(column.Name), g.IntN(100)+1, where(t, key))
	case 1:
		// The answer describes every column, and the driver cannot read that of a vector of frozen values.
		return g.insert(g.table("wide"), key) + " IF NOT EXISTS"
	case 2, 3, 4, 5:
		statements := make([]string, 2+g.IntN(5))
		for i := range statements {
			if g.oneIn(2) {
				t = someTable()
			}
			statements[i] = g.statement(t, key)
		}
		return "BEGIN " + pick(g, "", "UNLOGGED ") + "BATCH " + strings.Join(statements, "; ") + "; APPLY BATCH"
	}
	return g.statement(t, key)
}

func (g *generator) statement(t *schema.Table, key []string) string {
	timestamp := g.timestamps[0]
	if g.timestamps = g.timestamps[1:]; g.oneIn(30) {
		timestamp = -timestamp
	}
	using := fmt.Sprint(" USING TIMESTAMP ", timestamp)
	ttl := pick(g, "", "", "", " AND TTL 0", fmt.Sprint(" AND TTL ", 1000+g.IntN(100_000)))
	if g.longTTLs && g.oneIn(8) {
		ttl = " AND TTL 630720000"
	}
	action := g.IntN(20)
	if action < 8 {
		return g.insert(t, key) + using + ttl
	}
	if action >= 17 {
		return "DELETE FROM " + t.Quoted() + using + " WHERE " + g.deletedRows(t, key)
	}
	columns := g.someColumns(t)
	if slices.ContainsFunc(columns, func(c *schema.Column) bool { return c.Role == schema.Regular }) {
		key = slices.Concat(key, g.keyLiterals(t, t.Clustering))
	}
	if action == 16 {
		return "DELETE " + times(len(columns), func(i int) string { return g.target(columns[i]) }) + " FROM " + t.Quoted() + using + " WHERE " + where(t, key)
	}
	return "UPDATE " + t.Quoted() + using + ttl + " SET " + times(len(columns), func(i int) string { return g.assignment(columns[i]) }) + " WHERE " + where(t, key)
}

// someColumns picks a few, most or all, since the log has a different form for each.
func (g *generator) someColumns(t *schema.Table) []*schema.Column {
	columns := valueColumns(t, schema.Static, schema.Regular)
	g.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
	return columns[:min(len(columns), max(1, pick(g, 1, 2, 3, 3, len(columns)-2, len(columns))))]
}

func (g *generator) insert(t *schema.Table, key []string) string {
	columns, values := slices.Concat(t.PartitionKey, t.Clustering), slices.Concat(key, g.keyLiterals(t, t.Clustering))
	if !g.oneIn(10) {
		for _, c := range g.someColumns(t) {
			columns, values = append(columns, c), append(values, g.cellLiteral(c.Type))
		}
	}
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", t.Quoted(), times(len(columns), func(i int) string { return schema.Quote(columns[i].Name) }), strings.Join(values, ", "))
}

func (g *generator) assignment(c *schema.Column) string {
	name, t := schema.Quote(c.Name), c.Type
	switch {
	case !t.MultiCell() || g.oneIn(3):
		return name + " = " + g.cellLiteral(t)
	case t.Kind == schema.UDT:
		field := g.IntN(len(t.Fields))
		return name + "." + schema.Quote(t.Fields[field]) + " = " + g.cellLiteral(t.Elems[field])
	case t.Kind == schema.List && g.oneIn(3):
		return name + " = " + g.literal(t) + " + " + name
	case t.Kind != schema.Map && g.oneIn(3):
		return name + " = " + name + " - " + g.literal(t)
	}
	return name + " = " + name + " + " + g.literal(t)
}

// target names a column, or a part of one, to delete.
func (g *generator) target(c *schema.Column) string {
	name := schema.Quote(c.Name)
	switch {
	case c.Type.MultiCell() && c.Type.Kind == schema.Map && g.oneIn(2):
		return name + "[" + g.literal(c.Type.Elems[0]) + "]"
	case c.Type.MultiCell() && c.Type.Kind == schema.UDT && g.oneIn(2):
		return name + "." + schema.Quote(pick(g, c.Type.Fields...))
	}
	return name
}

// deletedRows selects a partition, a row or a range of rows.
func (g *generator) deletedRows(t *schema.Table, key []string) string {
	if g.oneIn(8) {
		return where(t, key)
	}
	fixed := g.IntN(len(t.Clustering) + 1)
	condition := where(t, slices.Concat(key, g.keyLiterals(t, t.Clustering[:fixed])))
	if fixed < len(t.Clustering) {
		c := t.Clustering[fixed]
		for _, operator := range pick(g, []string{">"}, []string{"<"}, []string{">", "<"}) {
			condition += fmt.Sprintf(" AND %s %s%s %s", c.Name, operator, pick(g, "", "="), g.keyLiteral(t, c))
		}
	}
	return condition
}

func (g *generator) keyLiterals(t *schema.Table, columns []*schema.Column) (literals []string) {
	for _, c := range columns {
		literals = append(literals, g.keyLiteral(t, c))
	}
	return literals
}

func where(t *schema.Table, key []string) string {
	conditions := make([]string, len(key))
	for i, literal := range key {
		conditions[i] = t.Columns[i].Name + " = " + literal
	}
	return strings.Join(conditions, " AND ")
}
