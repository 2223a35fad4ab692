package cql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/geotail/geotail/schema"
)

// Catalog reads the definition of every table and materialized view, Cassandra's own included.
// All of it comes from one node: the one on this machine if it answers, since that one writes our log.
func (s *Session) Catalog(ctx context.Context) (*schema.Catalog, error) {
	err := errors.New("no node is up")
	for _, host := range s.schemaHosts(ctx) {
		var catalog *schema.Catalog
		if catalog, err = s.catalogOf(ctx, host); err == nil {
			return catalog, nil
		}
		if !Transient(err) {
			break
		}
	}
	return nil, fmt.Errorf("read the schema from system_schema: %w", err)
}

// schemaHosts lists the nodes in a fixed order, so that one catalog is not older than the one before it.
func (s *Session) schemaHosts(ctx context.Context) []string {
	var hosts []string
	for _, host := range s.driver.GetHosts() {
		if host.IsUp() && host.DataCenter() == s.localDC {
			hosts = append(hosts, host.HostID())
		}
	}
	if slices.Sort(hosts); len(hosts) < 2 {
		return hosts
	}
	if ring, err := s.Ring(ctx); err == nil {
		if local, err := s.LocalNode(ctx, ring); err == nil {
			if i := slices.Index(hosts, local.ID); i > 0 {
				hosts[0], hosts[i] = hosts[i], hosts[0]
			}
		}
	}
	return hosts
}

// catalogOf accepts each table once two reads in a row agree on it. A definition is spread over several
// tables, which DDL changes one by one, and schema_version moves only afterwards.
func (s *Session) catalogOf(ctx context.Context, host string) (*schema.Catalog, error) {
	const maxReads, pause = 20, 5 * time.Millisecond
	pending, err := s.readDefinitions(ctx, host)
	if err != nil {
		return nil, err
	}
	var tables []*schema.Table
	for reads := 1; len(pending) > 0; reads++ {
		if reads == maxReads {
			return nil, err
		}
		if reads > 1 {
			time.Sleep(time.Duration(reads) * pause)
		}
		current, readErr := s.readDefinitions(ctx, host)
		if readErr != nil {
			return nil, readErr
		}
		maps.DeleteFunc(pending, func(name tableName, _ *definition) bool { return current[name] == nil })
		for name, before := range pending {
			pending[name] = current[name]
			table, tableErr := current[name].table(name)
			if tableErr != nil || !reflect.DeepEqual(before, current[name]) {
				err = cmp.Or(tableErr, fmt.Errorf("table %s keeps changing", table))
				continue
			}
			tables = append(tables, table)
			delete(pending, name)
		}
	}
	return schema.NewCatalog(tables...), nil
}

type tableName struct{ keyspace, name string }

// definition is a table's rows in system_schema.
type definition struct {
	id               gocql.UUID
	cdc              bool
	defaultTTL       int32
	definedAt        int64
	columns, dropped []columnRow
	userTypes        []schema.UserType
}

type columnRow struct {
	name, kind, cqlType, order string
	position                   int
	droppedMillis              int64
}

func (s *Session) readDefinitions(ctx context.Context, host string) (map[tableName]*definition, error) {
	var (
		err       error
		at        tableName
		table     definition
		column    columnRow
		userType  schema.UserType
		tables    = map[tableName]*definition{}
		userTypes = map[string][]schema.UserType{}
	)
	scan := func(columns string, into []any, keep func()) {
		if err != nil {
			return
		}
		rows := s.query(Query{Text: "SELECT keyspace_name, " + columns, Consistency: LocalOne, Host: host}).IterContext(ctx)
		for into = append([]any{&at.keyspace}, into...); rows.Scan(into...); {
			keep()
		}
		err = rows.Close()
	}
	scan("type_name, field_names, field_types FROM system_schema.types", []any{&userType.Name, &userType.FieldNames, &userType.FieldTypes}, func() {
		userTypes[at.keyspace], userType = append(userTypes[at.keyspace], userType), schema.UserType{}
	})
	for _, kind := range []string{"table", "view"} {
		scan(kind+"_name, id, cdc, default_time_to_live, WRITETIME(id) FROM system_schema."+kind+"s",
			[]any{&at.name, &table.id, &table.cdc, &table.defaultTTL, &table.definedAt}, func() {
				table.userTypes = userTypes[at.keyspace]
				tables[at] = new(table)
			})
	}
	scan("table_name, column_name, kind, type, clustering_order, position FROM system_schema.columns",
		[]any{&at.name, &column.name, &column.kind, &column.cqlType, &column.order, &column.position}, func() {
			if t := tables[at]; t != nil {
				t.columns = append(t.columns, column)
			}
		})
	column = columnRow{}
	scan("table_name, column_name, kind, type, dropped_time FROM system_schema.dropped_columns",
		[]any{&at.name, &column.name, &column.kind, &column.cqlType, &column.droppedMillis}, func() {
			if t := tables[at]; t != nil {
				t.dropped = append(t.dropped, column)
			}
		})
	return tables, err
}

func (d *definition) table(name tableName) (*schema.Table, error) {
	var columns []schema.Column
	var dropped []schema.DroppedColumn
	inKeyOrder := slices.SortedStableFunc(slices.Values(d.columns), func(a, b columnRow) int { return cmp.Compare(a.position, b.position) })
	for i, row := range append(inKeyOrder, d.dropped...) {
		cqlType, typeErr := schema.ParseType(row.cqlType, d.userTypes...)
		role, roleErr := schema.ParseRole(cmp.Or(row.kind, "regular")) // columns dropped under 3.0 have no kind
		switch err := cmp.Or(typeErr, roleErr); {
		case err != nil && i >= len(d.columns):
			// Such a record outlives the types that it names. It must not hold up every other table.
		case err != nil:
			return nil, fmt.Errorf("table %s.%s, column %s: %w", name.keyspace, name.name, schema.Quote(row.name), err)
		case i < len(d.columns):
			columns = append(columns, schema.Column{Name: row.name, Type: cqlType, Role: role, Descending: row.order == "desc"})
		default:
			dropped = append(dropped, schema.DroppedColumn{Name: row.name, Type: cqlType, Role: role, DroppedAt: row.droppedMillis * 1000})
		}
	}
	t, err := schema.NewTable(schema.TableID(d.id), name.keyspace, name.name, columns)
	if err != nil {
		return nil, err
	}
	t.CDC, t.DefaultTTL, t.DroppedColumns, t.DefinedAt = d.cdc, d.defaultTTL, dropped, d.definedAt
	return t, nil
}
