package elastic

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/elastic/go-elasticsearch/v8/esapi"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// boxPadding, in degrees, is more than a geo_point is rounded by when it is
// indexed, and more than a float column differs from its shortest spelling.
const boxPadding = 2e-5

// Box implements sinks.BoxReader. Rows come in order of time and then of key,
// which needs no state on the server between pages.
func (v *View) Box(ctx context.Context, box geo.Box, read sinks.Read) error {
	window, after := read.Window, ""
	if read.After != nil {
		window.From, after = max(window.From, read.After.Millis), v.sortValues(read.After)
	}
	size := pageRows
	if read.Limit > 0 {
		size = min(size, read.Limit)
	}
	for {
		body := fmt.Appendf(nil, `{"size":%d,"track_total_hits":false,"sort":%s,"query":%s`, size, v.sortFields(), v.boxQuery(box, window))
		if after != "" {
			body = append(append(body, `,"search_after":`...), after...)
		}
		answer, err := v.client.do(ctx, esapi.SearchRequest{
			Index: []string{v.alias}, AllowPartialSearchResults: new(false), Body: bytes.NewReader(append(body, '}')),
		})
		if err != nil {
			return err
		}
		var (
			hits int
			last gjson.Result
		)
		answer.Get("hits.hits").ForEach(func(_, hit gjson.Result) bool {
			hits, last = hits+1, hit
			doc := parseHit(hit)
			read.Trace.Index(doc.index)
			if row, live := v.row(doc); live {
				err = read.Sift(v.shape, box, row)
			}
			return err == nil
		})
		if err != nil || hits < size {
			return err
		}
		// Moving the window on spares each page the documents of those before it.
		window.From, after, size = last.Get("sort.0").Int(), last.Get("sort").Raw, pageRows
	}
}

// CountBox implements sinks.BoxCounter.
func (v *View) CountBox(ctx context.Context, box geo.Box, window sinks.Span) (int64, error) {
	answer, err := v.client.do(ctx, esapi.SearchRequest{
		Index: []string{v.alias}, AllowPartialSearchResults: new(false),
		Body: strings.NewReader(`{"size":0,"track_total_hits":true,"query":` + v.boxQuery(box, window) + "}"),
	})
	return answer.Get("hits.total.value").Int(), err
}

// boxQuery matches exactly the rows in the box. The geo_point, which is rounded,
// finds those near enough, and the coordinates' own fields decide.
func (v *View) boxQuery(box geo.Box, window sinks.Span) string {
	var parts []string
	for _, part := range box.Split() {
		parts = append(parts, fmt.Sprintf(
			`{"bool":{"filter":[{"geo_bounding_box":{%s:{"left":%v,"bottom":%v,"right":%v,"top":%v}}},%s,%s]}}`,
			schema.AppendJSONString(nil, []byte(v.options.LocationAs)),
			max(part.West-boxPadding, geo.World.West), max(part.South-boxPadding, geo.World.South),
			min(part.East+boxPadding, geo.World.East), min(part.North+boxPadding, geo.World.North),
			degreesQuery(v.shape.Lat, part.South, part.North), degreesQuery(v.shape.Lon, part.West, part.East)))
	}
	query := `{"bool":{"should":[` + strings.Join(parts, ",") + "]}}"
	if window != sinks.Always {
		query += "," + v.timeQuery(window)
	}
	return `{"bool":{"filter":[` + query + "]}}"
}

func degreesQuery(column *schema.Column, low, high float64) string {
	// To Lucene, negative zero is below zero.
	if low == 0 {
		low = math.Copysign(0, -1)
	}
	if high == 0 {
		high = 0
	}
	bits := 64
	if column.Type.Kind == schema.Float {
		bits = 32 // as the documents spell it
	}
	return fmt.Sprintf(`{"range":{%s:{"gte":%s,"lte":%s}}}`, schema.AppendJSONString(nil, []byte(column.Name)),
		strconv.FormatFloat(low, 'e', -1, bits), strconv.FormatFloat(high, 'e', -1, bits))
}

// tieBreakers returns the key columns that order the rows of one millisecond.
func (v *View) tieBreakers() []int {
	var columns []int
	for i, column := range v.shape.Columns[:v.shape.KeyColumns] {
		if column.Name != v.dateField() {
			columns = append(columns, i)
		}
	}
	return columns
}

func (v *View) sortFields() []byte {
	fields := schema.AppendJSONString([]byte{'['}, []byte(v.dateField()))
	for _, i := range v.tieBreakers() {
		fields = schema.AppendJSONString(append(fields, ','), []byte(v.shape.Columns[i].Name))
	}
	return append(fields, ']')
}

// sortValues spells a row's place in the order of sortFields.
func (v *View) sortValues(row *sinks.Row) string {
	values := strconv.AppendInt([]byte{'['}, row.Millis, 10)
	for _, i := range v.tieBreakers() {
		values = appendValue(append(values, ','), v.shape.Columns[i].Type, row.Value(i))
	}
	return string(values) + "]"
}
