package elastic

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// maxIDBytes keeps an id under Elasticsearch's 512 characters.
const maxIDBytes = 256

// appendID spells the id of a row's document. The time comes first, so that new
// ids sort after old ones and the check for an existing one is quick; in this
// base64, Elasticsearch stores an id as the bytes it stands for.
func (v *View) appendID(dst []byte, row *sinks.Row) []byte {
	var (
		buffer [96]byte
		values [8][]byte
	)
	id := binary.BigEndian.AppendUint64(buffer[:0], uint64(row.Millis))
	for i, value := range row.Values(values[:0], v.shape.KeyColumns) {
		if implied := i == v.shape.Time && v.shape.Columns[i].Type.Kind == schema.Timestamp || v.shape.Derives(i); !implied {
			id = append(binary.AppendUvarint(id, uint64(len(value))), value...)
		}
	}
	if len(id) > maxIDBytes {
		sum := sha256.Sum256(id)
		id = append(id[:8], sum[:]...)
	}
	return base64.RawURLEncoding.AppendEncode(dst, id)
}

// A document that is not where its key calls for was put there by hand. Its
// Place is its index and its id, with this between them.
const strayMark = "/"

// appendAddress appends the `"_index":…,"_id":…` of a row's document in a place.
func (v *View) appendAddress(dst []byte, row *sinks.Row, place, indexSuffix string) []byte {
	index, id, stray := strings.Cut(place, strayMark)
	dst = append(append(dst, `"_index":"`...), index...)
	if stray {
		return schema.AppendJSONString(append(dst, `","_id":`...), []byte(id))
	}
	dst = append(append(dst, indexSuffix...), `","_id":"`...)
	return append(v.appendID(dst, row), '"')
}

// appendValue spells a value as SELECT JSON does, but a timestamp as Elasticsearch reads it.
func appendValue(dst []byte, cqlType *schema.Type, value []byte) []byte {
	if millis, ok := schema.Millis(cqlType, value); ok && cqlType.Kind == schema.Timestamp {
		return appendTime(dst, millis)
	}
	spelled, err := schema.AppendJSON(dst, cqlType, value)
	if err != nil {
		return append(dst, "null"...)
	}
	return spelled
}

func appendTime(dst []byte, millis int64) []byte {
	const yearOne, year10000 = -62_135_596_800_000, 253_402_300_800_000
	if millis < yearOne || millis >= year10000 {
		return strconv.AppendInt(dst, millis, 10)
	}
	return append(time.UnixMilli(millis).UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// appendFields appends each value that is not null, with a comma after it.
func (v *View) appendFields(dst []byte, columns []*schema.Column, fields, values [][]byte) []byte {
	for i, value := range values {
		if value != nil {
			dst = append(appendValue(append(dst, fields[i]...), columns[i].Type, value), ',')
		}
	}
	return dst
}

func (v *View) appendDocument(dst []byte, row *sinks.Row) []byte {
	var buffer [16][]byte
	values := row.Values(buffer[:0], len(v.shape.Columns))
	dst = append(dst, '{')
	var lat, lon []byte
	for i, column := range v.shape.Columns {
		if v.shape.Derives(i) {
			continue
		}
		start := len(dst) + len(v.fields[i])
		switch dst = v.appendFields(dst, v.shape.Columns[i:], v.fields[i:], values[i:i+1]); column {
		case v.shape.Lat:
			lat = dst[start : len(dst)-1]
		case v.shape.Lon:
			lon = dst[start : len(dst)-1]
		}
	}
	if lat != nil {
		dst = append(schema.AppendJSONString(dst, []byte(v.options.LocationAs)), `:{"lat":`...)
		dst = append(append(append(append(dst, lat...), `,"lon":`...), lon...), "},"...)
	}
	if v.registry != nil {
		if entry := v.registry.Get(v.shape.EntityKey(row)); entry != nil {
			dst = v.appendFields(dst, v.registry.Columns, v.fields[len(values):], entry.Values)
		}
	}
	if v.dateField() == timeField {
		dst = append(appendTime(append(dst, `"`+timeField+`":`...), row.Millis), ',')
	}
	if row.Expires != 0 {
		dst = append(strconv.AppendInt(append(dst, `"`+expiresField+`":`...), row.Expires, 10), ',')
	}
	dst[len(dst)-1] = '}'
	return dst
}

func appendTombstone(dst []byte) []byte {
	return fmt.Appendf(dst, `{"%s":true,"%s":%d}`, deletedField, expiresField, time.Now().Unix())
}

// Digest implements sinks.Lister. It goes by the values as a document spells them, which is less than their bytes.
func (v *View) Digest(row *sinks.Row) uint64 {
	var (
		buffer [256]byte
		values [16][]byte
	)
	spelled := buffer[:0]
	for i, value := range row.Values(values[:0], len(v.shape.Columns)) {
		// These types spell each value in one way, and nearly all values are of them.
		switch cqlType := v.shape.Columns[i].Type; cqlType.Kind {
		case schema.UUID, schema.TimeUUID, schema.Timestamp, schema.Int, schema.BigInt:
			spelled = sinks.AppendValue(spelled, value)
		case schema.Double:
			if number, _ := schema.Float64(cqlType, value); math.IsNaN(number) || math.IsInf(number, 0) {
				value = nil
			}
			spelled = sinks.AppendValue(spelled, value)
		default:
			spelled = append(appendValue(spelled, cqlType, value), ',')
		}
	}
	return xxhash.Sum64(spelled)
}

// document is a hit of a search, or an answer to a get.
type document struct {
	index, id string
	version   int64
	source    gjson.Result
	failure   gjson.Result
}

func parseHit(hit gjson.Result) (doc document) {
	hit.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "_index":
			doc.index = value.Str
		case "_id":
			doc.id = value.Str
		case "_version":
			doc.version = value.Int()
		case "_source":
			doc.source = value
		case "error":
			doc.failure = value
		}
		return true
	})
	return doc
}

// row is the inverse of appendDocument. It reports false for a tombstone or an expired row.
func (v *View) row(doc document) (row sinks.Row, live bool) {
	var buffer [16][]byte
	values := append(buffer[:0], make([][]byte, len(v.shape.Columns))...)
	var (
		expires  int64
		location gjson.Result
	)
	live = doc.source.Exists()
	doc.source.ForEach(func(key, value gjson.Result) bool {
		switch i, known := v.byField[key.Str]; {
		case known && i < len(values):
			// A value that does not parse was changed by hand; as a null, it shows as a difference.
			values[i], _ = schema.ParseJSON(v.shape.Columns[i].Type, []byte(value.Raw))
		case key.Str == deletedField:
			live = !value.Bool()
		case key.Str == expiresField:
			expires = value.Int()
		case key.Str == v.options.LocationAs:
			location = value
		}
		return live
	})
	if !live || expires != 0 && expires <= time.Now().Unix() {
		return row, false
	}
	if lat := v.shape.Index(v.shape.Lat); lat >= 0 && !v.locationAgrees(location, doc.source) {
		values[lat] = nil
	}
	row = v.shape.PackStored(values)
	row.Stamp, row.Expires, row.Place = doc.version, expires, v.index(row.Millis)
	var id [128]byte
	if doc.index != row.Place || doc.id != string(v.appendID(id[:0], &row)) {
		row.Place = doc.index + strayMark + doc.id
	}
	return row, true
}

// locationAgrees reports whether the geo_point still repeats the coordinates' own fields.
func (v *View) locationAgrees(location, source gjson.Result) bool {
	return location.Get("lat").Num == source.Get(gjson.Escape(v.shape.Lat.Name)).Num &&
		location.Get("lon").Num == source.Get(gjson.Escape(v.shape.Lon.Name)).Num
}
