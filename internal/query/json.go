package query

import (
	"encoding/json"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// objects spells rows as flat JSON objects.
type objects struct {
	fields []sinks.Field
	// keys has what goes before each value.
	keys [][]byte
}

func newObjects(fields []sinks.Field) objects {
	keys, before := make([][]byte, len(fields)), byte('{')
	for i, field := range fields {
		keys[i], before = append(schema.AppendJSONString([]byte{before}, []byte(field.Name)), ':'), ','
	}
	return objects{fields, keys}
}

func (o objects) append(dst []byte, values [][]byte) []byte {
	for i, value := range values {
		dst = appendJSON(append(dst, o.keys[i]...), o.fields[i].Type, value)
	}
	return append(dst, '}')
}

// appendSummary ends an object with the summary's members.
func appendSummary(dst []byte, summary *Summary) []byte {
	members, _ := json.Marshal(summary) // it holds no NaN
	return append(append(dst, members[1:]...), '\n')
}

type linesEncoder struct{ objects }

func (linesEncoder) begin(dst []byte) []byte           { return dst }
func (linesEncoder) end(dst []byte, _ *Summary) []byte { return dst }

func (e linesEncoder) row(dst []byte, _ *sinks.Row, values [][]byte) []byte {
	return append(e.append(dst, values), '\n')
}

// array is an array with an element on each line, and the summary after it.
type array struct{ started bool }

func (a *array) next(dst []byte) []byte {
	if a.started {
		dst = append(dst, ',')
	}
	a.started = true
	return append(dst, '\n')
}

func (*array) end(dst []byte, summary *Summary) []byte {
	return appendSummary(append(dst, "\n],"...), summary)
}

type jsonEncoder struct {
	objects
	array
}

func (*jsonEncoder) begin(dst []byte) []byte { return append(dst, `{"rows":[`...) }

func (e *jsonEncoder) row(dst []byte, _ *sinks.Row, values [][]byte) []byte {
	return e.append(e.next(dst), values)
}

type geoJSONEncoder struct {
	objects
	array
	shape *sinks.Shape
}

func (*geoJSONEncoder) begin(dst []byte) []byte {
	return append(dst, `{"type":"FeatureCollection","features":[`...)
}

func (e *geoJSONEncoder) row(dst []byte, row *sinks.Row, values [][]byte) []byte {
	dst = append(e.next(dst), `{"type":"Feature","geometry":`...)
	if _, cause := e.shape.Position(row); cause == "" {
		dst = append(dst, `{"type":"Point","coordinates":[`...)
		dst = append(appendJSON(dst, e.shape.Lon.Type, row.Value(e.shape.Index(e.shape.Lon))), ',')
		dst = append(appendJSON(dst, e.shape.Lat.Type, row.Value(e.shape.Index(e.shape.Lat))), "]}"...)
	} else {
		dst = append(dst, "null"...)
	}
	return append(e.append(append(dst, `,"properties":`...), values), '}')
}
