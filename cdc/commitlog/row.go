package commitlog

import (
	"math"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/schema/vint"
)

// Flags of a row.
const (
	endOfPartition        = 0x01
	rangeMarker           = 0x02
	rowHasTimestamp       = 0x04
	rowHasTTL             = 0x08
	rowHasDeletion        = 0x10
	rowHasAllColumns      = 0x20
	rowHasColumnDeletions = 0x40
	rowHasExtendedFlags   = 0x80

	extendedStatic = 0x01
)

// Flags of a cell.
const (
	cellDeleted      = 0x01
	cellExpires      = 0x02
	cellEmpty        = 0x04
	cellRowTimestamp = 0x08
	cellRowTTL       = 0x10
)

func (d *Decoder) readRow(b []byte, i int, static bool) (_ int, err error) {
	c, l := &d.change, d.layout
	flags, i := readByte(b, i)
	var extended byte
	if flags&rowHasExtendedFlags != 0 {
		extended, i = readByte(b, i)
	}
	if flags&(endOfPartition|rangeMarker) != 0 || static != (extended&extendedStatic != 0) {
		return len(b) + 1, nil
	}
	columns := l.regular.columns
	if c.Static = static; static {
		columns, c.Clustering = l.static.columns, nil
	} else {
		if i, err = d.readClustering(b, i, len(l.clusteringWidths)); err != nil {
			return i, err
		}
		c.Clustering = d.clustering
	}

	var timestamp, expiresAt int64
	var ttl int32
	if flags&rowHasTimestamp != 0 {
		timestamp, i = d.readTimestamp(b, i)
		if flags&rowHasTTL != 0 {
			ttl, i = d.readTTL(b, i)
			expiresAt, i = d.readExpiry(b, i)
		}
	}
	if flags&rowHasDeletion != 0 {
		var deletedAt int64
		if deletedAt, i = d.readDeletion(b, i); i > len(b) {
			return i, nil
		}
		if err := d.emitDeletion(Delete, deletedAt); err != nil {
			return i, err
		}
	}
	if flags&rowHasAllColumns == 0 {
		columns, i = d.readPresent(b, i, columns)
	}
	c.Op, c.Timestamp, c.TTL, c.ExpiresAt = Insert, timestamp, ttl, expiresAt
	if i, err = d.readCells(b, i, columns, flags&rowHasColumnDeletions != 0); err != nil || i > len(b) {
		return i, err
	}
	if c.Cells = d.cells; flags&rowHasTimestamp == 0 {
		if len(c.Cells) == 0 {
			return i, nil
		}
		c.Op, c.Timestamp = Update, math.MinInt64
		for k := range c.Cells {
			c.Timestamp = max(c.Timestamp, c.Cells[k].Timestamp)
		}
	}
	return i, d.emit(c)
}

// readClustering reads the first count clustering values into d.clustering.
// Each group of 32 starts with two bits for each value: empty, and null.
func (d *Decoder) readClustering(b []byte, i, count int) (int, error) {
	values := d.clustering[:0]
	var bits uint64
	for k, width := range d.layout.clusteringWidths[:count] {
		if k%32 == 0 {
			bits, i = vint.Read(b, i)
		}
		var value []byte
		switch bits & 3 {
		case 0:
			value, i = readValue(b, i, width)
		case 1:
			value = b[:0:0]
		}
		values, bits = append(values, value), bits>>2
	}
	if d.clustering = values; d.layout.keyHasUserType {
		return i, d.checkKey(d.layout.table.Clustering, values)
	}
	return i, nil
}

// readPresent reads which of an update's columns a row has.
func (d *Decoder) readPresent(b []byte, i int, listed []*columnLayout) ([]*columnLayout, int) {
	missing, i := vint.Read(b, i)
	n, present := uint64(len(listed)), d.present[:0]
	switch {
	case missing == 0:
		return listed, i
	case n < 64: // a bit for each missing column
		for k, column := range listed {
			if missing>>k&1 == 0 {
				present = append(present, column)
			}
		}
	case missing > n:
		return nil, len(b) + 1
	case n-missing < n/2: // the indexes of those present
		for range n - missing {
			var k uint64
			if k, i = vint.Read(b, i); k >= n || i > len(b) {
				return nil, len(b) + 1
			}
			present = append(present, listed[k])
		}
	default: // the indexes of those missing
		var from uint64
		for range missing {
			var k uint64
			if k, i = vint.Read(b, i); k < from || k >= n || i > len(b) {
				return nil, len(b) + 1
			}
			present, from = append(present, listed[from:k]...), k+1
		}
		present = append(present, listed[from:]...)
	}
	d.present = present
	return present, i
}

// readCells reads a row's cells into d.cells. The row's liveness is already in d.change.
func (d *Decoder) readCells(b []byte, i int, columns []*columnLayout, hasDeletions bool) (_ int, err error) {
	d.cells = d.cells[:0]
	row := &d.change
	// The flags of a cell that INSERT wrote with its row, which is nearly every cell.
	usual := byte(cellRowTimestamp)
	if row.TTL != 0 {
		usual |= cellExpires | cellRowTTL
	}
	for _, column := range columns {
		if i+1 < len(b) && b[i] == usual && column.plain {
			start, n := i+1, column.width
			if n < 0 {
				start, n = i+2, int(int8(b[i+1])) // negative if the length takes several bytes
			}
			if end := start + n; n >= 0 && end <= len(b) {
				cell := d.newCell()
				cell.Column, cell.Path, cell.Value, cell.Deleted = column.column, nil, b[start:end:end], false
				cell.Timestamp, cell.ExpiresAt, cell.TTL = row.Timestamp, row.ExpiresAt, row.TTL
				i = end
				continue
			}
		}
		if i, err = d.readColumn(b, i, column, hasDeletions); err != nil || i > len(b) {
			break
		}
	}
	return i, err
}

// newCell adds a cell to d.cells, every field of which the caller must set.
// Filling it in place takes half the time of appending a finished one.
func (d *Decoder) newCell() *Cell {
	n := len(d.cells)
	if n < cap(d.cells) {
		d.cells = d.cells[:n+1]
	} else {
		d.cells = append(d.cells, Cell{})
	}
	return &d.cells[n]
}

// readColumn reads the cells of one column, in any of their forms.
func (d *Decoder) readColumn(b []byte, i int, column *columnLayout, hasDeletions bool) (int, error) {
	count := uint64(1)
	if column.multiCell {
		if hasDeletions {
			var deletedAt int64
			if deletedAt, i = d.readDeletion(b, i); deletedAt > column.deadUntil {
				*d.newCell() = Cell{Column: column.column, Timestamp: deletedAt, Deleted: true}
			}
		}
		count, i = vint.Read(b, i)
	}
	for ; count > 0; count-- {
		if uint(i) >= uint(len(b)) {
			return len(b) + 1, nil
		}
		flags := b[i]
		i++
		cell := d.newCell()
		cell.Column, cell.Path, cell.Deleted = column.column, nil, flags&cellDeleted != 0
		cell.Timestamp, cell.ExpiresAt, cell.TTL = d.change.Timestamp, 0, 0
		if flags&cellRowTimestamp == 0 {
			cell.Timestamp, i = d.readTimestamp(b, i)
		}
		switch {
		case flags&cellRowTTL != 0:
			cell.ExpiresAt, cell.TTL = d.change.ExpiresAt, d.change.TTL
		case flags&cellExpires != 0:
			cell.ExpiresAt, i = d.readExpiry(b, i)
			cell.TTL, i = d.readTTL(b, i)
		case cell.Deleted:
			_, i = vint.Read(b, i)
		}
		if column.multiCell {
			cell.Path, i = readValue(b, i, variableWidth)
		}
		if cell.Value = b[:0:0]; flags&cellEmpty == 0 {
			cell.Value, i = readValue(b, i, column.width)
		}
		if cell.Deleted {
			cell.Value = nil
		}
		if cell.Timestamp <= column.deadUntil {
			d.cells = d.cells[:len(d.cells)-1]
		} else if column.hasUserType && i <= len(b) && d.layout.wanted && hasUnknownField(cell) {
			return i, &UnknownColumnError{d.layout.table, column.column.Name, true}
		}
	}
	return i, nil
}

// hasUnknownField catches a user-defined type that has grown since the catalog was read.
func hasUnknownField(cell *Cell) bool {
	if t := cell.Column.Type; t.Kind == schema.UDT && cell.Path != nil && (len(cell.Path) != 2 || cell.Field() >= len(t.Elems)) {
		return true
	}
	path, value := cell.Types()
	return path != nil && schema.HasUnknownField(path, cell.Path) || value != nil && schema.HasUnknownField(value, cell.Value)
}
