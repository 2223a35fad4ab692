package sinks

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
)

// Calendar turns an event time into the value of a bucket column.
type Calendar struct {
	// Type is the column's.
	Type *schema.Type
	// Unit is hour, day or month.
	Unit string

	zone *time.Location
	// format is empty for a value that counts from the epoch. It has the fields of formatFields.
	format string
}

// formatFields stand for the year, month, day and hour. No format may hold them as text.
const formatFields = "\x01\x02\x03\x04"

var (
	calendarUnits = map[string]struct {
		fields int
		format string
		length time.Duration
	}{
		"month": {2, "yyyy-MM", 31 * 24 * time.Hour},
		"day":   {3, "yyyy-MM-dd", 24 * time.Hour},
		"hour":  {4, "yyyy-MM-ddTHH", time.Hour},
	}
	// Formats are taken as Java, strftime or Go spells them.
	parseFormat = strings.NewReplacer("yyyy", "\x01", "YYYY", "\x01", "%Y", "\x01", "2006", "\x01", "MM", "\x02", "%m", "\x02", "01", "\x02",
		"dd", "\x03", "DD", "\x03", "%d", "\x03", "02", "\x03", "HH", "\x04", "%H", "\x04", "15", "\x04", "'", "")
	spellFormat = strings.NewReplacer("\x01", "yyyy", "\x02", "MM", "\x03", "dd", "\x04", "HH")
	numberOnly  = regexp.MustCompile("^[" + formatFields + "]*$")
)

// NewCalendar describes a bucket whose column has the given type; nil means the one that the config names.
func NewCalendar(bucket config.Bucket, columnType *schema.Type) (*Calendar, error) {
	declared := schema.MustParseType(cmp.Or(bucket.Type, "text"))
	c := &Calendar{Type: cmp.Or(columnType, declared), Unit: bucket.Unit}
	if bucket.Type != "" && declared.Kind != c.Type.Kind {
		return nil, fmt.Errorf("type is %s, but column %s is %s: leave type out", bucket.Type, bucket.Column, c.Type)
	}
	var err error
	if c.zone, err = bucket.Location(); err != nil {
		return nil, err
	}
	unit, format := calendarUnits[c.Unit], bucket.Format
	switch c.Type.Kind {
	case schema.Text, schema.ASCII:
		format = cmp.Or(format, unit.format)
	case schema.Int, schema.BigInt:
		if c.Unit == "month" {
			format = cmp.Or(format, "yyyyMM")
		}
		if !numberOnly.MatchString(parseFormat.Replace(format)) {
			return nil, fmt.Errorf("format %q does not give a number: write it like yyyyMMdd", format)
		}
	case schema.Date, schema.Timestamp:
		if format != "" {
			return nil, fmt.Errorf("a %s has no format: leave it out", c.Type)
		}
		if c.Type.Kind == schema.Date && c.Unit == "hour" {
			return nil, fmt.Errorf("a date cannot tell hours apart: use unit day, or type timestamp")
		}
	default:
		return nil, fmt.Errorf("column %s is of type %s, and only text, ascii, int, bigint, date and timestamp are supported", bucket.Column, c.Type)
	}
	c.format = parseFormat.Replace(format)
	for i, field := range formatFields {
		if count := strings.Count(c.format, string(field)); format != "" && (count > 1 || (count == 1) != (i < unit.fields)) {
			return nil, fmt.Errorf("format %q does not fit unit %s: it needs each field of %s once, and no other", format, c.Unit, unit.format)
		}
	}
	return c, nil
}

// String tells calendars apart that give different values.
func (c *Calendar) String() string {
	return strings.Join(strings.Fields(fmt.Sprint(c.Unit, " ", c.Type, " ", spellFormat.Replace(c.format), " ", c.zone)), " ")
}

// Length is that of a long bucket.
func (c *Calendar) Length() time.Duration { return calendarUnits[c.Unit].length }

// Span returns the bucket around an event time.
func (c *Calendar) Span(millis int64) Span {
	t := time.UnixMilli(millis).In(c.zone)
	year, month, day := t.Date()
	switch c.Unit {
	case "day":
		return Span{From: c.midnight(year, month, day), To: c.midnight(year, month, day+1) - 1}
	case "month":
		return Span{From: c.midnight(year, month, 1), To: c.midnight(year, month+1, 1) - 1}
	}
	from := millis - int64(t.Minute()*60_000+t.Second()*1000+t.Nanosecond()/1e6)
	span := Span{From: from, To: from + time.Hour.Milliseconds() - 1}
	// Some clocks change by half an hour.
	begins, ends := t.ZoneBounds()
	if !begins.IsZero() {
		span.From = max(span.From, begins.UnixMilli())
	}
	if ends.After(t) {
		span.To = min(span.To, ends.UnixMilli()-1)
	}
	return span
}

// midnight returns when a day begins, also where the clocks skip or repeat that hour.
func (c *Calendar) midnight(year int, month time.Month, day int) int64 {
	t := time.Date(year, month, day, 0, 0, 0, 0, c.zone)
	begins, ends := t.ZoneBounds()
	switch {
	case t.Hour() > 12:
		return ends.UnixMilli()
	case t.Equal(begins) && t.Add(-time.Millisecond).Day() == t.Day():
		return t.Add(-time.Hour).UnixMilli()
	}
	return t.UnixMilli()
}

// Value returns the serialized bucket of an event time.
func (c *Calendar) Value(millis int64) []byte {
	t := time.UnixMilli(millis).In(c.zone)
	year, month, day := t.Date()
	text := make([]byte, 0, len(c.format)+8)
	for _, b := range []byte(c.format) {
		if i := strings.IndexByte(formatFields, b); i >= 0 {
			n := [...]int{year, int(month), day, t.Hour()}[i]
			if n < 10 {
				text = append(text, '0')
			}
			text = strconv.AppendInt(text, int64(n), 10)
		} else {
			text = append(text, b)
		}
	}
	if c.Unit == "month" {
		day = 1
	}
	count := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / (24 * 3600)
	switch c.Type.Kind {
	case schema.Text, schema.ASCII:
		return text
	case schema.Timestamp:
		return cql.BigInt(c.Span(millis).From)
	case schema.Date:
		return cql.Int(int32(count + 1<<31))
	}
	if c.format != "" {
		count, _ = strconv.ParseInt(string(text), 10, 64) // NewCalendar saw that it is all digits
	} else if c.Unit == "hour" {
		count = count*24 + int64(t.Hour())
	}
	if c.Type.Kind == schema.Int {
		return cql.Int(int32(count))
	}
	return cql.BigInt(count)
}
