package latest

import (
	"context"
	"fmt"
	"strings"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// Fields implements sinks.GroupReader.
func (v *View) Fields() []sinks.Field {
	fields := make([]sinks.Field, len(v.table.Columns))
	for i, column := range v.table.Columns {
		fields[i] = sinks.Field{Name: column.Name, Type: column.Type, Index: -1}
		if i > 0 {
			fields[i].Index = v.order[i-1]
		}
	}
	return fields
}

// Group implements sinks.GroupReader. Rows come in the order of their entities.
func (v *View) Group(ctx context.Context, group []byte, read sinks.Read) error {
	columns := v.table.Pointers()
	query := cql.Query{
		Text: fmt.Sprintf("SELECT %s FROM %s WHERE %s", cql.Names(columns[1:]), v.table, cql.Equal(columns[:1])),
		Args: [][]byte{group},
	}
	if read.After != nil {
		if v.clustering == 0 {
			return nil // the group is the entity, and its one row has been read
		}
		query.Text += fmt.Sprintf(" AND (%s) > (?%s)", cql.Names(columns[1:1+v.clustering]), strings.Repeat(", ?", v.clustering-1))
		for _, i := range v.order[:v.clustering] {
			query.Args = append(query.Args, read.After.Value(i))
		}
	}
	if read.Trace != nil {
		spelled, _ := schema.AppendJSON(nil, columns[0].Type, group) // the caller parsed it as this type
		read.Trace.Partition(fmt.Sprintf("%s (%s)", v.table, spelled))
	}
	place, values := string(group), make([][]byte, len(v.shape.Columns))
	if v.groupAt >= 0 {
		values[v.groupAt] = group
	}
	return v.env.Session.Select(ctx, query, func(selected [][]byte) error {
		for at, i := range v.order {
			values[i] = selected[at]
		}
		row := v.shape.Pack(values)
		if row.Place = place; !read.Window.Covers(row.Millis) {
			return nil
		}
		return read.Visit(row)
	})
}

// Groups implements sinks.GroupReader.
func (v *View) Groups(ctx context.Context, limit int) ([][]byte, error) {
	var groups [][]byte
	text := fmt.Sprintf("SELECT DISTINCT %s FROM %s LIMIT ?", cql.Names(v.table.Pointers()[:1]), v.table)
	err := v.env.Session.Select(ctx, cql.Query{Text: text, Args: [][]byte{cql.Int(int32(limit))}}, func(row [][]byte) error {
		groups = append(groups, row[0])
		return nil
	})
	return groups, err
}
