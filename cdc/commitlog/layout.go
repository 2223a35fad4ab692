package commitlog

import (
	"bytes"
	"math"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/schema/vint"
)

// layout is what decoding needs to know of a table, worked out once.
type layout struct {
	table            *schema.Table
	wanted           bool
	keyspaceWanted   bool
	clusteringWidths []int
	keyHasUserType   bool
	byName           map[string]*columnLayout
	static, regular  columnList
}

type columnLayout struct {
	column      *schema.Column // nil if it has been dropped
	static      bool
	multiCell   bool
	hasUserType bool
	plain       bool  // one cell, which needs no check of its type or its age
	width       int   // of a cell's value
	deadUntil   int64 // cells written at or before this are discarded
}

func newLayout(t *schema.Table) *layout {
	l := &layout{table: t, byName: map[string]*columnLayout{}}
	for _, d := range t.DroppedColumns {
		l.byName[d.Name] = &columnLayout{static: d.Role == schema.Static, multiCell: d.Type.MultiCell(), width: d.Type.Width(), deadUntil: math.MaxInt64}
	}
	for _, c := range t.Columns {
		hasUserType := len(c.Type.AppendUserTypes(nil)) > 0
		if c.Role == schema.Clustering {
			l.clusteringWidths = append(l.clusteringWidths, c.Type.Width())
		}
		if c.Role < schema.Static {
			l.keyHasUserType = l.keyHasUserType || hasUserType
			continue
		}
		live := &columnLayout{column: c, static: c.Role == schema.Static, multiCell: c.Type.MultiCell(), hasUserType: hasUserType, width: c.Type.Width(), deadUntil: math.MinInt64}
		if d := t.DroppedColumn(c.Name); d != nil {
			live.deadUntil = d.DroppedAt
		}
		live.plain = !live.multiCell && !hasUserType && live.deadUntil == math.MinInt64
		l.byName[c.Name] = live
	}
	return l
}

// columnList is the list of column names in the last update to a table. The next
// update most often repeats it, and then one comparison replaces all the look-ups.
type columnList struct {
	wire    []byte
	columns []*columnLayout
}

func (l *layout) readColumns(list *columnList, b []byte, i int) (int, error) {
	if i > len(b) {
		return i, nil
	}
	if len(list.wire) > 0 && bytes.HasPrefix(b[i:], list.wire) {
		return i + len(list.wire), nil
	}
	list.wire, list.columns = list.wire[:0], list.columns[:0]
	start := i
	count, i := vint.Read(b, i)
	for ; count > 0 && i <= len(b); count-- {
		var name []byte
		if name, i = readValue(b, i, variableWidth); name == nil {
			break
		}
		c := l.byName[string(name)]
		if c == nil || c.static != (list == &l.static) {
			return i, &UnknownColumnError{Table: l.table, Column: string(name)}
		}
		if len(list.columns) == len(l.byName) {
			return len(b) + 1, nil
		}
		list.columns = append(list.columns, c)
	}
	if i <= len(b) {
		list.wire = append(list.wire, b[start:i]...)
	}
	return i, nil
}
