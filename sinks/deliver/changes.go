package deliver

import (
	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// translator turns the log's changes into a view's terms.
type translator struct {
	shape *sinks.Shape
	// places maps the columns of table, which may be newer than the shape's, to a row's; -1 for none.
	table  *schema.Table
	places []int

	values  [][]byte
	packed  []byte
	cleared []int
}

// write is an INSERT or UPDATE of one row. It borrows from the translator.
type write struct {
	resync.Claim
	// whole is set if it gives every column that the view needs.
	whole bool
	// plain is set if, as a row's first version, it is the row: one timestamp, one life, and a cell to show them.
	plain bool
}

func (t *translator) row(c *commitlog.Change, values [][]byte) sinks.Row {
	t.packed = t.packed[:0]
	for _, part := range [...][][]byte{c.PartitionKey, c.Clustering, values} {
		for _, value := range part {
			t.packed = sinks.AppendValue(t.packed, value)
		}
	}
	row := t.shape.Row(t.packed)
	row.Stamp = c.Timestamp
	return row
}

func (t *translator) write(c *commitlog.Change) write {
	if c.Table != t.table {
		t.adopt(c.Table)
	}
	clear(t.values)
	t.cleared = t.cleared[:0]
	w := write{plain: c.Timestamp > 0}
	given, live, expires := 0, false, c.ExpiresAt
	for i := range c.Cells {
		cell := &c.Cells[i]
		place := t.places[cell.Column.Index]
		if !cell.Deleted {
			if !live && c.Op == commitlog.Update {
				expires = cell.ExpiresAt
			}
			live, w.plain = true, w.plain && cell.ExpiresAt == expires
		}
		if place < 0 {
			continue
		}
		given++
		if w.plain = w.plain && cell.Timestamp == c.Timestamp; cell.Deleted {
			t.cleared = append(t.cleared, place)
		} else {
			t.values[place-t.shape.KeyColumns] = cell.Value
		}
	}
	w.Row, w.Cleared, w.Insert = t.row(c, t.values), t.cleared, c.Op == commitlog.Insert
	w.Expires, w.whole = expires, given == len(t.values)
	w.plain = w.plain && live && (w.Insert || w.whole)
	return w
}

func (t *translator) adopt(table *schema.Table) {
	t.table, t.places, t.values = table, make([]int, len(table.Columns)), make([][]byte, len(t.shape.Regular()))
	for i, column := range table.Columns {
		t.places[i] = t.shape.Index(t.shape.Table.Column(column.Name))
	}
}

// deletion returns the claim of a delete of any kind. It borrows from the translator.
func (t *translator) deletion(c *commitlog.Change) resync.Claim {
	claim := resync.Claim{Row: t.row(c, nil), Delete: true}
	switch c.Op {
	case commitlog.DeletePartition:
		claim.Span = new(sinks.Always)
	case commitlog.DeleteRange:
		low, high := c.Start, c.End
		if t.shape.TimeColumn().Descending {
			low, high = high, low
		}
		claim.Span = &sinks.Span{From: t.bound(low, sinks.Always.From, +1), To: t.bound(high, sinks.Always.To, -1)}
	}
	return claim
}

// bound returns the furthest millisecond that a range can reach at one end.
func (t *translator) bound(bound commitlog.Bound, open, inward int64) int64 {
	if len(bound.Prefix) == 0 {
		return open
	}
	timeType := t.shape.TimeColumn().Type
	millis, ok := schema.Millis(timeType, bound.Prefix[0])
	switch {
	case !ok:
		return open
	case !bound.Inclusive && len(bound.Prefix) == 1 && timeType.Kind == schema.Timestamp:
		return millis + inward
	}
	return millis
}
