package commitlog

import (
	"encoding/binary"

	"github.com/geotail/geotail/schema"
)

// Op is what a Change does.
type Op uint8

const (
	// Insert writes cells and marks the row as existing, even with no cell, as INSERT does.
	// The log does not tell whether the row was there before.
	Insert Op = iota + 1
	// Update writes cells or cell tombstones only.
	Update
	// Delete deletes one row.
	Delete
	// DeleteRange deletes the rows from Start to End.
	DeleteRange
	// DeletePartition deletes all rows of a partition, and its static cells.
	DeletePartition
)

var opNames = [...]string{Insert: "insert", Update: "update", Delete: "delete", DeleteRange: "delete_range", DeletePartition: "delete_partition"}

func (op Op) String() string { return opNames[op] }

// Change is one write to one row, or one deletion. A row that is both deleted and written in one
// mutation gives two. It and all that it points to, but for Table and the columns, are valid only
// during the call that receives it, and must not be modified.
type Change struct {
	Table        *schema.Table
	Op           Op
	Static       bool     // the change is to the partition's static row
	PartitionKey [][]byte // one value for each of Table.PartitionKey
	Clustering   [][]byte // one for each of Table.Clustering; none for a static row, a range or a partition

	// Timestamp is that of the row's liveness for an Insert, the highest among the cells for an
	// Update, and otherwise that of the deletion, which covers all written at or before it.
	Timestamp int64
	TTL       int32 // of an Insert's liveness, in seconds; 0 for none
	ExpiresAt int64 // when that TTL runs out, in Unix seconds; 0 for never

	Cells      []Cell // of an Insert or Update; a column that was not written has none
	Start, End Bound  // of a DeleteRange
}

// Bound is one end of a range of rows. Start and end are in storage order, so under a descending
// column Start holds the greater value.
type Bound struct {
	Prefix    [][]byte // values of the first clustering columns; none if the range is open at this end
	Inclusive bool     // whether rows that begin with Prefix are in the range
}

// Cell is a write to one column, or to one element of a column whose type is MultiCell.
type Cell struct {
	Column *schema.Column
	// Path names the element: a set's member, a map's key, the timeuuid that orders a list, or a UDT
	// field's position in two bytes. It is nil for a cell that stands for the whole column, which
	// under a MultiCell type is always the deletion of all its elements, and precedes the new ones.
	Path []byte
	// Value is nil if Deleted, and empty for a set's member. For a counter, see AppendCounterShards.
	Value     []byte
	Timestamp int64
	ExpiresAt int64 // Unix seconds; 0 for never
	TTL       int32 // seconds; 0 for none
	Deleted   bool
}

// Types returns the types of Path and Value. path is nil if the cell has none, and value for a set's member.
func (c *Cell) Types() (path, value *schema.Type) {
	switch t := c.Column.Type; {
	case c.Path == nil:
		return nil, t
	case t.Kind == schema.List:
		return listPathType, t.Elems[0]
	case t.Kind == schema.Set:
		return t.Elems[0], nil
	case t.Kind == schema.Map:
		return t.Elems[0], t.Elems[1]
	default:
		return fieldPathType, t.Elems[c.Field()]
	}
}

// Field returns the position of the UDT field that Path names.
func (c *Cell) Field() int { return int(binary.BigEndian.Uint16(c.Path)) }

var listPathType, fieldPathType = schema.MustParseType("timeuuid"), schema.MustParseType("smallint")

// CounterShard is one node's running share of a counter. The log holds neither the increment nor the
// total; the total is the sum, over all ids, of the Count with the highest Clock.
type CounterShard struct {
	ID           [16]byte
	Clock, Count int64
}

// AppendCounterShards appends the shards in the Value of a counter's cell.
func AppendCounterShards(dst []CounterShard, value []byte) ([]CounterShard, error) {
	const shardSize = 32
	if len(value) < 2 {
		return dst, ErrMalformed
	}
	flagged := int(int16(binary.BigEndian.Uint16(value)))
	start := 2 + 2*max(flagged, -flagged)
	if start > len(value) || (len(value)-start)%shardSize != 0 {
		return dst, ErrMalformed
	}
	for b := value[start:]; len(b) > 0; b = b[shardSize:] {
		dst = append(dst, CounterShard{[16]byte(b), int64(binary.BigEndian.Uint64(b[16:])), int64(binary.BigEndian.Uint64(b[24:]))})
	}
	return dst, nil
}
