package sinks

import (
	"encoding/binary"
	"math"
	"slices"
)

// Row is one source row as a view sees it: the values of Shape.Columns, packed.
type Row struct {
	// packed holds each value behind its length, -1 for null. The primary key
	// comes first, so a prefix of it identifies the partition or the row.
	packed []byte
	// Entity is a hash of the entity's columns.
	Entity uint64
	// Millis is the event time.
	Millis int64
	// Stamp is the write timestamp, or the document version.
	Stamp int64
	// Expires is a Unix time in seconds, or zero for never.
	Expires int64
	// Place says where in the view the row lives. Only the view knows what it means.
	Place string
}

// NoTime is the Millis of a row whose time column holds no value.
const NoTime = math.MinInt64

const lengthBytes = 4

// AppendValue packs one more serialized value.
func AppendValue(packed, value []byte) []byte {
	if value == nil {
		return binary.BigEndian.AppendUint32(packed, math.MaxUint32)
	}
	return append(binary.BigEndian.AppendUint32(packed, uint32(len(value))), value...)
}

// next splits off the first value. Past the end all values are null, so a row
// that holds only its key is a whole row of nulls.
func next(packed []byte) (value, rest []byte) {
	if len(packed) < lengthBytes {
		return nil, nil
	}
	length := int(int32(binary.BigEndian.Uint32(packed)))
	packed = packed[lengthBytes:]
	if length < 0 || length > len(packed) {
		return nil, packed
	}
	return packed[:length:length], packed[length:]
}

// prefix returns the packed form of the first n values.
func (r *Row) prefix(n int) []byte {
	rest := r.packed
	for range n {
		_, rest = next(rest)
	}
	return r.packed[:len(r.packed)-len(rest)]
}

// Value returns the serialized value of column i; nil is null.
func (r *Row) Value(i int) []byte {
	value, _ := next(r.packed[len(r.prefix(i)):])
	return value
}

// Values appends the first n values to dst.
func (r *Row) Values(dst [][]byte, n int) [][]byte {
	rest := r.packed
	for range n {
		var value []byte
		value, rest = next(rest)
		dst = append(dst, value)
	}
	return dst
}

// Size is roughly the memory that the row takes.
func (r *Row) Size() int {
	const header = 80
	return header + len(r.packed)
}

// Clone returns a row that no longer borrows its bytes.
func (r *Row) Clone() Row {
	clone := *r
	clone.packed = append([]byte(nil), r.packed...)
	return clone
}

// Addressable reports whether CQL can ask for a key. One read back from a view
// that was edited by hand may have a null in it, or be empty.
func Addressable(key [][]byte) bool {
	return !slices.ContainsFunc(key, func(value []byte) bool { return value == nil }) && (len(key) > 1 || len(key[0]) > 0)
}

// Span is a stretch of event time, both ends included, in one source partition or in all.
type Span struct {
	// Of is a row of the partition, or nil for all partitions.
	Of       *Row
	From, To int64
}

// Always is the whole source.
var Always = Span{From: math.MinInt64, To: math.MaxInt64}

// Covers reports whether an event time is in the span.
func (s Span) Covers(millis int64) bool { return s.From <= millis && millis <= s.To }

// Covered returns a test of whether a row is in any of some spans of single partitions.
func Covered(source *Source, spans []Span) func(*Row) bool {
	byPartition := map[string][]Span{}
	for _, span := range spans {
		partition := string(source.Partition(span.Of))
		byPartition[partition] = append(byPartition[partition], span)
	}
	return func(row *Row) bool {
		return slices.ContainsFunc(byPartition[string(source.Partition(row))], func(span Span) bool { return span.Covers(row.Millis) })
	}
}
