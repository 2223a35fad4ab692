package query

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"strconv"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// flushBytes is how much output gathers before it is written.
const flushBytes = 64 << 10

// encoder appends an answer in one format.
type encoder interface {
	begin(dst []byte) []byte
	// row takes a value for each field.
	row(dst []byte, row *sinks.Row, values [][]byte) []byte
	end(dst []byte, summary *Summary) []byte
}

// output streams an answer.
type output struct {
	encoder encoder
	w       io.Writer
	buffer  []byte
	// sent counts the bytes written to w, and err is why it takes no more.
	sent int
	err  error

	fields  []sinks.Field
	columns int
	// all and values are those of the row in hand, by column and by field.
	all, values [][]byte
	// ageAt is the time, in milliseconds, from which the last field counts a row's age; zero for no such field.
	ageAt int64
	age   []byte
}

// The age is a decimal with three places, whose serialized form is that scale and then the milliseconds.
var (
	ageType  = schema.MustParseType("decimal")
	ageScale = []byte{0, 0, 0, 3}
)

func newOutput(r *Request, target *Target, w io.Writer) (*output, error) {
	shape := target.Reader.Shape()
	o := &output{w: w, fields: target.Fields(), columns: len(shape.Columns)}
	fields := o.fields
	if r.Kind == Latest {
		o.ageAt, fields = r.now.UnixMilli(), append(slices.Clip(fields), sinks.Field{Name: target.AgeField(), Type: ageType})
	}
	switch {
	case r.Count:
		o.encoder = countEncoder{withSummary: r.Format == JSON}
	case r.Format == Table:
		o.encoder = newTableEncoder(fields)
	case r.Format == CSV:
		o.encoder = newCSVEncoder(fields)
	case r.Format == JSONLines:
		o.encoder = linesEncoder{newObjects(fields)}
	case r.Format == JSON:
		o.encoder = &jsonEncoder{objects: newObjects(fields)}
	case shape.Index(shape.Lat) < 0 || shape.Index(shape.Lon) < 0:
		return nil, invalidf("format: geojson needs a position, and the rows of %s have none; give its source a `position`, and the view those columns", target.Name)
	default:
		o.encoder = &geoJSONEncoder{objects: newObjects(fields), shape: shape}
	}
	o.buffer = o.encoder.begin(nil)
	return o, nil
}

func (o *output) size() int { return o.sent + len(o.buffer) }

func (o *output) row(row *sinks.Row) error {
	o.all, o.values = row.Values(o.all[:0], o.columns), o.values[:0]
	for _, field := range o.fields {
		if field.Index < 0 {
			o.values = append(o.values, []byte(row.Place))
		} else {
			o.values = append(o.values, o.all[field.Index])
		}
	}
	if o.ageAt != 0 {
		o.values = append(o.values, o.ageOf(row))
	}
	if o.buffer = o.encoder.row(o.buffer, row, o.values); len(o.buffer) >= flushBytes {
		return o.flush()
	}
	return nil
}

func (o *output) ageOf(row *sinks.Row) []byte {
	if row.Millis == sinks.NoTime {
		return nil
	}
	o.age = binary.BigEndian.AppendUint64(append(o.age[:0], ageScale...), uint64(o.ageAt-row.Millis))
	return o.age
}

func (o *output) finish(summary *Summary) error {
	o.buffer = o.encoder.end(o.buffer, summary)
	return o.flush()
}

func (o *output) flush() error {
	_, o.err = o.w.Write(o.buffer)
	o.sent, o.buffer = o.sent+len(o.buffer), o.buffer[:0]
	return o.err
}

// appendJSON spells a value as SELECT JSON does, but a timestamp in RFC 3339, which more tools read.
func appendJSON(dst []byte, cqlType *schema.Type, value []byte) []byte {
	spelled, err := schema.AppendJSON(dst, cqlType, value)
	if err != nil {
		return append(dst, "null"...)
	}
	if cqlType.Kind == schema.Timestamp {
		if space := bytes.IndexByte(spelled[len(dst):], ' '); space >= 0 {
			spelled[len(dst)+space] = 'T'
		}
	}
	return spelled
}

// Text spells a value as a user would type it. A null is empty.
func Text(cqlType *schema.Type, value []byte) string {
	if cqlType.Kind == schema.Text || cqlType.Kind == schema.ASCII {
		return string(value)
	}
	var buffer [64]byte
	spelled := appendJSON(buffer[:0], cqlType, value)
	if string(spelled) == "null" {
		return ""
	}
	// The strings of other types have nothing escaped in them.
	return string(bytes.Trim(spelled, `"`))
}

// countEncoder writes the number of rows in place of them.
type countEncoder struct{ withSummary bool }

func (countEncoder) begin(dst []byte) []byte                         { return dst }
func (countEncoder) row(dst []byte, _ *sinks.Row, _ [][]byte) []byte { return dst }

func (e countEncoder) end(dst []byte, summary *Summary) []byte {
	if e.withSummary {
		return appendSummary(append(dst, '{'), summary)
	}
	return append(strconv.AppendInt(dst, summary.Count, 10), '\n')
}
