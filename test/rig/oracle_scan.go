package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/config"
)

const null = "null"

// column is a row of system_schema.columns.
type column struct{ kind, cqlType string }

func (c column) bits() int {
	if c.cqlType == "float" {
		return 32
	}
	return 64
}

type columns map[string]column

func (o Oracle) describe(ctx context.Context, table config.TableName) (columns, error) {
	rows := o.Session.Query("SELECT column_name, kind, type FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?",
		table.Keyspace, table.Name).IterContext(ctx)
	found := columns{}
	var (
		name string
		c    column
	)
	for rows.Scan(&name, &c.kind, &c.cqlType) {
		found[name] = c
	}
	if err := rows.Close(); err != nil || len(found) > 0 {
		return found, err
	}
	return nil, fmt.Errorf("there is no table %s", table)
}

// find returns the columns' names as Cassandra has them.
func (c columns) find(typed ...config.Identifier) []string {
	names := make([]string, len(typed))
	for i, id := range typed {
		if names[i] = id.Exact(); c[names[i]] == (column{}) {
			names[i] = id.Name()
		}
	}
	return names
}

// ofKind leaves out tuples and collections that are not frozen, which no view copies.
func (c columns) ofKind(kinds ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool {
		outer, _, nested := strings.Cut(c[name].cqlType, "<")
		return !slices.Contains(kinds, c[name].kind) || nested && outer != "frozen" || strings.HasPrefix(c[name].cqlType, "frozen<tuple")
	})
}

// cell takes a value of any type, as text that is equal for equal values.
type cell struct{ text *string }

func (c cell) UnmarshalCQL(info gocql.TypeInfo, data []byte) error {
	if data == nil {
		*c.text = null
		return nil
	}
	target := reflect.New(reflect.TypeOf(info.Zero()))
	if err := gocql.Unmarshal(info, data, target.Interface()); err != nil {
		return err
	}
	switch value := target.Elem().Interface().(type) {
	case string:
		*c.text = strconv.Quote(value)
	case time.Time:
		*c.text = value.UTC().Format(time.RFC3339Nano)
	case []byte:
		*c.text = fmt.Sprintf("0x%x", value)
	case fmt.Stringer:
		*c.text = value.String()
	default:
		if kind := target.Elem().Kind(); kind != reflect.Slice && kind != reflect.Map {
			*c.text = fmt.Sprint(value)
			return nil
		}
		text, err := json.Marshal(value)
		*c.text = string(text)
		return err
	}
	return nil
}

// eventTime reads a cell that was a timestamp or a timeuuid.
func eventTime(text string) time.Time {
	if at, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return at
	}
	if id, err := gocql.ParseUUID(text); err == nil {
		return id.Time()
	}
	return time.Time{}.AddDate(-1, 0, 0) // a year that does not have four digits
}

// scanTable visits each row's values, in a slice that it then reuses.
func (o Oracle) scanTable(ctx context.Context, table config.TableName, names []string, visit func([]string)) error {
	values, cells, quoted := make([]string, len(names)), make([]any, len(names)), make([]string, len(names))
	for i, name := range names {
		cells[i], quoted[i] = cell{&values[i]}, `"`+strings.ReplaceAll(name, `"`, `""`)+`"`
	}
	// The driver keeps a prepared statement's result types, which a table made anew may not have.
	statement := fmt.Sprintf(`SELECT %s FROM "%s"."%s"`, strings.Join(quoted, ", "), table.Keyspace, table.Name)
	rows := o.Session.Query(statement).NoSkipMetadata().PageSize(10_000).IterContext(ctx)
	for rows.Scan(cells...) {
		visit(values)
	}
	if err := rows.Close(); err != nil {
		return fmt.Errorf("%s: %w", statement, err)
	}
	return nil
}

// scanIndex is scanTable for what a search of the view's alias returns.
func (o Oracle) scanIndex(ctx context.Context, s *source, spec viewSpec, names []string, visit func([]string)) error {
	const page = 10_000
	if _, err := o.Search.Request(ctx, http.MethodPost, "/"+spec.Name+"/_refresh", ""); err != nil {
		return err
	}
	const wanted = "scroll=1m" // with a filter_path, decimals would come back as doubles
	path, body := "/"+spec.Name+"/_search?"+wanted, fmt.Sprintf(`{"size":%d,"sort":["_doc"]}`, page)
	for {
		text, err := o.Search.Request(ctx, http.MethodPost, path, body)
		if err != nil {
			return err
		}
		answer := gjson.ParseBytes(text)
		if answer.Get("_shards.failed").Int() > 0 {
			return fmt.Errorf("a search of %s failed on some shards", spec.Name)
		}
		hits := answer.Get("hits.hits").Array()
		for _, hit := range hits {
			visit(s.document(hit.Get("_source").Map(), names, cmp.Or(spec.LocationAs, "location")))
		}
		scroll := answer.Get("_scroll_id").Raw
		if len(hits) < page {
			_, err := o.Search.Request(ctx, http.MethodDelete, "/_search/scroll", `{"scroll_id":`+scroll+`}`)
			return err
		}
		path, body = "/_search/scroll?"+wanted, `{"scroll_id":`+scroll+`}`
	}
}

// document spells fields as cell does. A geo_point that does not repeat the coordinates is one value too many.
func (s *source) document(fields map[string]gjson.Result, names []string, location string) []string {
	values := make([]string, len(names), len(names)+1)
	for i, name := range names {
		values[i] = spellField(fields[name], s.columns[name])
	}
	if point := fields[location]; s.lat != "" && (point.Get("lat").Num != fields[s.lat].Num || point.Get("lon").Num != fields[s.lon].Num) {
		values = append(values, location+" "+point.Raw)
	}
	return values
}

func spellField(field gjson.Result, c column) string {
	switch {
	case field.Type == gjson.Null:
		return null
	case c.cqlType == "text" || c.cqlType == "ascii":
		return strconv.Quote(field.Str)
	case c.cqlType == "double":
		return fmt.Sprint(field.Num)
	case c.cqlType == "float":
		return fmt.Sprint(float32(field.Num))
	case c.cqlType == "date":
		return field.Str + "T00:00:00Z"
	case field.Type == gjson.String:
		return field.Str
	case field.Type == gjson.Number:
		return field.Raw
	}
	return field.Get("@ugly").Raw
}
