package commitlog

import (
	"fmt"
	"math"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/schema/vint"
)

// Flags of a partition update.
const (
	updateEmpty       = 0x01
	updateHasDeletion = 0x04
	updateHasStatic   = 0x08
	updateHasEstimate = 0x10
)

const (
	epochSeconds = 1_442_880_000 // 2015-09-22, from which an update's bases count
	notDeleted   = math.MinInt64 // the timestamp of a deletion that is only a placeholder
	maxIdleCells = 1 << 14       // room for more is given back after the mutation that needed it
)

// Decoder turns mutations into changes. To follow a schema change, make a new one.
type Decoder struct {
	catalog         *schema.Catalog
	wanted          map[schema.TableID]bool
	wantedKeyspaces map[string]bool
	layouts         map[schema.TableID]*layout

	// The update being read.
	layout        *layout
	emit          func(*Change) error
	baseTimestamp int64
	baseExpiry    uint32
	baseTTL       int32

	change     Change
	clustering [][]byte
	cells      []Cell
	present    []*columnLayout
	open       openRange
}

// NewDecoder decodes the tables of a catalog for which wanted returns true, or all if wanted is nil.
// wanted is called here, once for each table, dropped ones included.
func NewDecoder(catalog *schema.Catalog, wanted func(*schema.Table) bool) *Decoder {
	d := &Decoder{catalog: catalog, wanted: map[schema.TableID]bool{}, wantedKeyspaces: map[string]bool{}, layouts: map[schema.TableID]*layout{}}
	for _, t := range catalog.Tables() {
		if wanted == nil || wanted(t) {
			d.wanted[t.ID], d.wantedKeyspaces[t.Keyspace] = true, true
		}
	}
	return d
}

// Decode calls emit with each change that a mutation makes to a wanted table, and stops at the first
// error from emit. Its own errors are *UnknownTableError, *UnknownColumnError and ones that wrap
// ErrMalformed. The changes before an error have been emitted, and come again if the mutation is
// decoded again. Cells of dropped columns are left out, as is an Update that has no others.
func (d *Decoder) Decode(mutation []byte, emit func(*Change) error) error {
	const idSize = len(schema.TableID{})
	updates, i := vint.Read(mutation, 0)
	if updates == 0 {
		return ErrMalformed
	}
	if cap(d.cells) > maxIdleCells {
		d.cells, d.change.Cells = nil, nil
	}
	for ; updates > 0; updates-- {
		if len(mutation)-i < idSize {
			return ErrMalformed
		}
		id := (*schema.TableID)(mutation[i:])
		if (d.layout == nil || d.layout.table.ID != *id) && !d.selectTable(*id) {
			return &UnknownTableError{*id, updates > 1}
		}
		if d.emit = emit; !d.layout.wanted {
			// All updates of a mutation are in one keyspace. Only one that hides another has to be walked.
			if updates == 1 || !d.layout.keyspaceWanted {
				return nil
			}
			d.emit = discard
		}
		var err error
		if i, err = d.readUpdate(mutation, i+idSize); err != nil {
			return err
		}
		if i > len(mutation) || updates == 1 && i < len(mutation) {
			return fmt.Errorf("%w: it does not fit the catalog's definition of %s", ErrMalformed, d.layout.table)
		}
	}
	return nil
}

func discard(*Change) error { return nil }

func (d *Decoder) selectTable(id schema.TableID) bool {
	l := d.layouts[id]
	if l == nil {
		t := d.catalog.ByID(id)
		if t == nil {
			return false
		}
		l = newLayout(t)
		l.wanted, l.keyspaceWanted = d.wanted[id], d.wantedKeyspaces[t.Keyspace]
		d.layouts[id] = l
	}
	d.layout, d.change.Table = l, l.table
	return true
}

// readUpdate reads a partition update from its key on. Like the functions
// that it calls, it reports malformed bytes by an index past len(b).
func (d *Decoder) readUpdate(b []byte, i int) (_ int, err error) {
	l := d.layout
	key, i := readValue(b, i, variableWidth)
	flags, i := readByte(b, i)
	if i > len(b) || flags&updateEmpty != 0 {
		return i, nil
	}
	if d.change.PartitionKey, err = schema.SplitPartitionKey(d.change.PartitionKey[:0], key, len(l.table.PartitionKey)); err != nil {
		return len(b) + 1, nil //nolint:nilerr // reported by the index
	}
	if l.keyHasUserType {
		if err := d.checkKey(l.table.PartitionKey, d.change.PartitionKey); err != nil {
			return i, err
		}
	}
	timestamp, i := vint.Read(b, i)
	expiry, i := vint.Read(b, i)
	ttl, i := vint.Read(b, i)
	d.baseTimestamp, d.baseExpiry, d.baseTTL = int64(timestamp)+epochSeconds*1e6, uint32(expiry)+epochSeconds, int32(ttl)
	if reusedAt := l.table.IDReusedAt; reusedAt != 0 && d.baseTimestamp < reusedAt {
		return i, fmt.Errorf("%w: it is older than %s, whose id another table had before", ErrMalformed, l.table)
	}

	if flags&updateHasStatic != 0 {
		if i, err = l.readColumns(&l.static, b, i); err != nil {
			return i, err
		}
	}
	if i, err = l.readColumns(&l.regular, b, i); err != nil {
		return i, err
	}
	if flags&updateHasDeletion != 0 {
		var deletedAt int64
		if deletedAt, i = d.readDeletion(b, i); i > len(b) {
			return i, nil
		}
		d.change.Static, d.change.Clustering = false, nil
		if err := d.emitDeletion(DeletePartition, deletedAt); err != nil {
			return i, err
		}
	}
	if flags&updateHasStatic != 0 {
		if i, err = d.readRow(b, i, true); err != nil {
			return i, err
		}
	}
	if flags&updateHasEstimate != 0 {
		_, i = vint.Read(b, i)
	}
	d.open.isOpen = false
	for i < len(b) && err == nil {
		switch {
		case b[i] == endOfPartition && !d.open.isOpen:
			return i + 1, nil
		case b[i] == rangeMarker:
			i, err = d.readRangeMarker(b, i+1)
		default:
			i, err = d.readRow(b, i, false)
		}
	}
	return len(b) + 1, err
}

func (d *Decoder) readTimestamp(b []byte, i int) (int64, int) {
	delta, i := vint.Read(b, i)
	return d.baseTimestamp + int64(delta), i
}

// readExpiry takes the 32 bits as unsigned, as version 8 does. Version 7 stops at 2038, where the two agree.
func (d *Decoder) readExpiry(b []byte, i int) (int64, int) {
	delta, i := vint.Read(b, i)
	return int64(d.baseExpiry + uint32(delta)), i
}

func (d *Decoder) readTTL(b []byte, i int) (int32, int) {
	delta, i := vint.Read(b, i)
	return d.baseTTL + int32(delta), i
}

// readDeletion returns a deletion's timestamp. Its local time matters only to compaction.
func (d *Decoder) readDeletion(b []byte, i int) (int64, int) {
	timestamp, i := d.readTimestamp(b, i)
	_, i = vint.Read(b, i)
	return timestamp, i
}

func (d *Decoder) emitDeletion(op Op, timestamp int64) error {
	if timestamp == notDeleted {
		return nil
	}
	c := &d.change
	c.Op, c.Timestamp, c.TTL, c.ExpiresAt, c.Cells = op, timestamp, 0, 0, nil
	return d.emit(c)
}

// checkKey catches a user-defined type in the key that has grown since the catalog was read.
func (d *Decoder) checkKey(columns []*schema.Column, values [][]byte) error {
	for k, value := range values {
		if d.layout.wanted && schema.HasUnknownField(columns[k].Type, value) {
			return &UnknownColumnError{d.layout.table, columns[k].Name, true}
		}
	}
	return nil
}
