package decode

import (
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
)

// Lines spells changes as JSON Lines. The zero value is ready to use.
type Lines struct {
	buf    []byte
	err    error // the first value of the current line that could not be spelled
	table  *schema.Table
	names  *tableNames
	known  map[*schema.Table]*tableNames
	items  [][]byte
	shards []commitlog.CounterShard

	// The cells of a row mostly share one timestamp.
	timestamp     int64
	timestampText []byte
}

// tableNames holds the parts of a line that depend on the table alone.
type tableNames struct {
	opening []byte
	members [][]byte // `"name":` by Column.Index
}

// Append appends one line for a change in the entry that ends at a position.
// On an error dst is returned as it was.
func (l *Lines) Append(dst []byte, c *commitlog.Change, end commitlog.Position) ([]byte, error) {
	if c.Table != l.table {
		l.selectTable(c.Table)
	}
	l.buf, l.err = dst, nil
	l.buf = append(l.buf, l.names.opening...)
	l.text(c.Op.String())
	l.text(`","key":{`)
	l.members(c.Table.PartitionKey, c.PartitionKey)
	if len(c.Clustering) > 0 {
		l.text(",")
		l.members(c.Table.Clustering, c.Clustering)
	}
	l.text("}")
	if c.Static {
		l.text(`,"static":true`)
	}
	if c.Op == commitlog.DeleteRange {
		l.bound(`,"start":`, c.Start)
		l.bound(`,"end":`, c.End)
	}
	l.times(c.Timestamp, c.TTL, c.ExpiresAt)
	l.text(`,"cells":{`)
	for cells := c.Cells; len(cells) > 0; {
		n := 1
		for n < len(cells) && cells[n].Column == cells[0].Column {
			n++
		}
		l.column(cells[:n])
		if cells = cells[n:]; len(cells) > 0 {
			l.text(",")
		}
	}
	l.text(`},"position":"`)
	l.buf = end.Append(l.buf)
	l.text("\"}\n")
	if l.err != nil {
		return dst, l.err
	}
	return l.buf, nil
}

func (l *Lines) selectTable(t *schema.Table) {
	if l.known == nil {
		l.known = map[*schema.Table]*tableNames{}
	}
	if l.table, l.names = t, l.known[t]; l.names != nil {
		return
	}
	l.names = &tableNames{opening: append(schema.AppendJSONString([]byte(`{"table":`), []byte(t.String())), `,"op":"`...)}
	for _, c := range t.Columns {
		l.names.members = append(l.names.members, append(schema.AppendJSONString(nil, []byte(c.Name)), ':'))
	}
	l.known[t] = l.names
}

func (l *Lines) text(s string) { l.buf = append(l.buf, s...) }

func (l *Lines) number(prefix string, n int64) {
	l.buf = strconv.AppendInt(append(l.buf, prefix...), n, 10)
}

func (l *Lines) boolean(prefix string, b bool) {
	l.buf = strconv.AppendBool(append(l.buf, prefix...), b)
}

func (l *Lines) value(c *schema.Column, t *schema.Type, value []byte) {
	var err error
	if l.buf, err = schema.AppendJSON(l.buf, t, value); err != nil {
		l.fail(c, err)
	}
}

func (l *Lines) fail(c *schema.Column, err error) {
	if l.err == nil {
		l.err = fmt.Errorf("column %s of %s: %w", schema.Quote(c.Name), l.table, err)
	}
}

func (l *Lines) members(columns []*schema.Column, values [][]byte) {
	for i, value := range values {
		if i > 0 {
			l.text(",")
		}
		l.buf = append(l.buf, l.names.members[columns[i].Index]...)
		l.value(columns[i], columns[i].Type, value)
	}
}

func (l *Lines) bound(name string, b commitlog.Bound) {
	if l.text(name); len(b.Prefix) == 0 {
		l.text("null")
		return
	}
	l.text(`{"key":{`)
	l.members(l.table.Clustering, b.Prefix)
	l.boolean(`},"inclusive":`, b.Inclusive)
	l.text("}")
}

func (l *Lines) times(timestamp int64, ttl int32, expiresAt int64) {
	if timestamp != l.timestamp || l.timestampText == nil {
		l.timestamp, l.timestampText = timestamp, strconv.AppendInt(append(l.timestampText[:0], `,"timestamp":`...), timestamp, 10)
	}
	if l.buf = append(l.buf, l.timestampText...); ttl == 0 {
		l.text(`,"ttl":null`)
		return
	}
	l.number(`,"ttl":`, int64(ttl))
	l.number(`,"expires_at":`, expiresAt)
}

func (l *Lines) state(cell *commitlog.Cell) {
	l.times(cell.Timestamp, cell.TTL, cell.ExpiresAt)
	l.boolean(`,"deleted":`, cell.Deleted)
}

// column spells all the cells that a row has for one column.
func (l *Lines) column(cells []commitlog.Cell) {
	cell, c := &cells[0], cells[0].Column
	l.buf = append(append(l.buf, l.names.members[c.Index]...), `{"value":`...)
	switch {
	case c.Type.MultiCell():
		l.collection(cells)
	case c.Type.Kind == schema.Counter && !cell.Deleted:
		l.counter(cell)
	default:
		l.value(c, c.Type, cell.Value)
		l.state(cell)
	}
	l.text("}")
}

func (l *Lines) counter(cell *commitlog.Cell) {
	var err error
	if l.shards, err = commitlog.AppendCounterShards(l.shards[:0], cell.Value); err != nil {
		l.fail(cell.Column, err)
	}
	l.text("null")
	l.state(cell)
	l.text(`,"counter_shards":[`)
	for i, shard := range l.shards {
		if i > 0 {
			l.text(",")
		}
		l.buf = hex.AppendEncode(append(l.buf, `{"id":"`...), shard.ID[:])
		l.number(`","clock":`, shard.Clock)
		l.number(`,"count":`, shard.Count)
		l.text("}")
	}
	l.text("]")
}

// collection spells the elements that were written as one value, and then each cell by itself.
func (l *Lines) collection(cells []commitlog.Cell) {
	c, first := cells[0].Column, &cells[0]
	cleared := first.Path == nil
	if cleared {
		cells = cells[1:]
	}
	value, newest := l.join(cells), *first
	for i := range cells {
		if cells[i].Timestamp > newest.Timestamp {
			newest = cells[i]
		}
	}
	newest.Deleted = cleared && value == nil
	l.value(c, c.Type, value)
	if l.state(&newest); cleared {
		l.number(`,"cleared_at":`, first.Timestamp)
	}
	l.text(`,"elements":[`)
	for i := range cells {
		if i > 0 {
			l.text(",")
		}
		l.element(&cells[i])
	}
	l.text("]")
}

// join serializes the live cells of one column as SELECT would, or returns nil if there is none.
func (l *Lines) join(cells []commitlog.Cell) []byte {
	l.items = l.items[:0]
	for i := range cells {
		switch cell := &cells[i]; {
		case cell.Deleted:
		case cell.Column.Type.Kind == schema.List:
			l.items = append(l.items, cell.Value)
		case cell.Column.Type.Kind == schema.Set:
			l.items = append(l.items, cell.Path)
		case cell.Column.Type.Kind == schema.Map:
			l.items = append(l.items, cell.Path, cell.Value)
		default:
			for len(l.items) <= cell.Field() {
				l.items = append(l.items, nil)
			}
			l.items[cell.Field()] = cell.Value
		}
	}
	if len(l.items) == 0 {
		return nil
	}
	return schema.Join(cells[0].Column.Type, l.items)
}

func (l *Lines) element(cell *commitlog.Cell) {
	c := cell.Column
	pathType, valueType := cell.Types()
	if l.text(`{"path":`); c.Type.Kind == schema.UDT {
		l.buf = schema.AppendJSONString(l.buf, []byte(c.Type.Fields[cell.Field()]))
	} else {
		l.value(c, pathType, cell.Path)
	}
	if valueType != nil {
		l.text(`,"value":`)
		l.value(c, valueType, cell.Value)
	}
	l.state(cell)
	l.text("}")
}
