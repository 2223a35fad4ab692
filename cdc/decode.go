package cdc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
)

// maxSkippedTables bounds the memory of the tables that no catalog knew.
const maxSkippedTables = 1024

// decoding is a cursor's decoder, and what it needs to follow the catalog.
type decoding struct {
	catalogs *Catalogs
	wanted   func(*schema.Table) bool

	catalog   *schema.Catalog
	decoder   *commitlog.Decoder
	wantedIDs []schema.TableID
	// fresh is how far the log had been written when the cursor last refreshed the catalog.
	// Another refresh cannot help with an entry before it.
	fresh commitlog.Position
	// skipped holds the tables whose entries were passed over because even a fresh catalog lacked them.
	skipped map[schema.TableID]bool

	// The current entry's visitor and its error. Of the entry's changes, this attempt has emitted
	// some, and visited counts those that any attempt has given to the visitor.
	visit            func(*commitlog.Change) error
	visitErr         error
	emitted, visited int
	emit             func(*commitlog.Change) error
	// sawCDC says that the entry changes a table for which Cassandra leaves the segment in cdc_raw.
	sawCDC bool
}

func (d *decoding) init(catalogs *Catalogs, wanted func(*schema.Table) bool) {
	d.catalogs, d.wanted, d.skipped = catalogs, wanted, map[schema.TableID]bool{}
	d.emit = func(change *commitlog.Change) error {
		d.sawCDC = d.sawCDC || change.Table.CDC
		if d.emitted++; d.emitted > d.visited {
			d.visited, d.visitErr = d.emitted, d.visit(change)
		}
		return d.visitErr
	}
}

// decode returns nil if the cursor may pass the current entry.
func (c *Cursor) decode(ctx context.Context, visit func(*commitlog.Change) error) error {
	d := &c.decoding
	d.visit, d.visitErr, d.visited, d.sawCDC = visit, nil, 0, false
	err := c.attempt()
	if err != nil && d.visitErr == nil && d.fresh.Compare(c.entry.End) < 0 {
		written := later(c.store.knownEnd(), c.entry.End)
		if _, refreshErr := d.catalogs.Refresh(ctx); refreshErr != nil {
			return fmt.Errorf("%s: %w", err.Error(), refreshErr)
		}
		d.fresh = written
		err = c.attempt()
	}
	if d.sawCDC && c.witness != c.segment.id {
		c.setWitness(c.segment.id)
	}
	if err != nil && d.visitErr == nil {
		c.passUndecodable(err)
	}
	return d.visitErr
}

func (c *Cursor) attempt() error {
	d := &c.decoding
	if catalog := d.catalogs.Current(); catalog != d.catalog {
		c.useCatalog(catalog)
	}
	d.emitted = 0
	return d.decoder.Decode(c.entry.Mutation, d.emit)
}

func (c *Cursor) useCatalog(catalog *schema.Catalog) {
	d := &c.decoding
	d.catalog, d.wantedIDs = catalog, nil
	d.decoder = commitlog.NewDecoder(catalog, func(t *schema.Table) bool {
		if d.wanted != nil && !d.wanted(t) {
			return false
		}
		d.wantedIDs = append(d.wantedIDs, t.ID)
		if d.skipped[t.ID] {
			// The catalog came from a node that had yet to learn of the table.
			delete(d.skipped, t.ID)
			c.progress.openGap(CauseUndecodable, fmt.Sprintf("writes to %s before %s came before the catalog had that table", t, c.position))
		}
		return true
	})
}

// passUndecodable opens a gap unless the entry cannot hold a wanted table: each update begins with its table's id.
func (c *Cursor) passUndecodable(cause error) {
	d := &c.decoding
	unknown, unknownTable := errors.AsType[*commitlog.UnknownTableError](cause)
	if unknownTable {
		if len(d.skipped) >= maxSkippedTables {
			clear(d.skipped)
		}
		d.skipped[unknown.ID] = true
		if !unknown.HidesOthers {
			return
		}
	}
	if slices.ContainsFunc(d.wantedIDs, func(id schema.TableID) bool { return bytes.Contains(c.entry.Mutation, id[:]) }) {
		c.damaged(CauseUndecodable, fmt.Errorf("the entry that ends at offset %d: %w", c.entry.End.Offset, cause))
	}
}
