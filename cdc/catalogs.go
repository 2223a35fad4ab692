package cdc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/geotail/geotail/schema"
)

// maxDroppedTables is how many dropped tables are remembered. The first dropped are the first forgotten.
const maxDroppedTables = 256

// Catalogs holds the cluster's schema together with the tables and columns that have been dropped
// from it, which a backlog may still need. It is safe for concurrent use.
type Catalogs struct {
	path    string
	load    func(context.Context) (*schema.Catalog, error)
	current atomic.Pointer[schema.Catalog]
	// begun counts the loads.
	begun atomic.Uint64

	// turn is a lock that a context can stop waiting for. It guards the rest.
	turn chan struct{}
	// loaded is the number of the last load that succeeded.
	loaded  uint64
	dropped []schema.TableID
	// encoded is the current catalog's JSON.
	encoded []byte
	unsaved bool
}

type catalogRecord struct {
	Catalog json.RawMessage `json:"catalog"`
	// Dropped lists the dropped tables in the order in which they went.
	Dropped []schema.TableID `json:"dropped,omitempty"`
}

// OpenCatalogs reads the catalog saved in a state directory whose Store is open. It does not call load,
// which must return the schema as this node has it now, with the system keyspaces: every table that it leaves
// out costs a refresh whenever it is written to.
func OpenCatalogs(dir string, load func(context.Context) (*schema.Catalog, error)) (*Catalogs, error) {
	state := stateDir(dir)
	c := &Catalogs{path: filepath.Join(state.catalogs(), "catalog"), load: load, turn: make(chan struct{}, 1)}
	if err := state.create(); err != nil {
		return nil, err
	}
	var record catalogRecord
	catalog := schema.NewCatalog()
	err := readRecord(c.path, &record)
	if err == nil {
		err = json.Unmarshal(record.Catalog, catalog)
	}
	// Without the file only dropped tables are unknown, and an entry that one of them hides opens a gap.
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errDamagedFile) {
		return nil, fmt.Errorf("read the saved catalog: %w", err)
	}
	c.current.Store(catalog)
	c.dropped, c.encoded = record.Dropped, record.Catalog
	return c, removeExcept(state.catalogs(), func(path string) bool { return path == c.path })
}

// Current returns the latest catalog, which is empty if none was ever loaded.
// The pointer changes only when the schema does.
func (c *Catalogs) Current() *schema.Catalog { return c.current.Load() }

// Refresh returns a catalog that was loaded after the call began. Callers that wait together share a load.
func (c *Catalogs) Refresh(ctx context.Context) (*schema.Catalog, error) {
	before := c.begun.Load()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.loaded <= before {
		number := c.begun.Add(1)
		newer, err := c.load(ctx)
		if err == nil {
			err = c.merge(newer)
		}
		if err != nil {
			return nil, fmt.Errorf("refresh the catalog: %w", err)
		}
		c.loaded = number
	}
	return c.Current(), nil
}

func (c *Catalogs) merge(newer *schema.Catalog) error {
	merged := c.forgetOldest(c.Current().Merge(newer))
	encoded, err := json.Marshal(merged)
	if err != nil {
		return err
	}
	changed := !bytes.Equal(encoded, c.encoded)
	if changed || c.unsaved {
		// A full disk must not stop the cursors. The store reports it, and the next refresh tries again.
		c.unsaved = writeRecord(c.path, catalogRecord{encoded, c.dropped}) != nil
	}
	if changed {
		c.encoded = encoded
		c.current.Store(merged)
	}
	return nil
}

func (c *Catalogs) forgetOldest(catalog *schema.Catalog) *schema.Catalog {
	c.dropped = slices.DeleteFunc(c.dropped, func(id schema.TableID) bool {
		t := catalog.ByID(id)
		return t == nil || !t.Dropped
	})
	var tables []*schema.Table
	for _, t := range catalog.Tables() {
		if !t.Dropped {
			tables = append(tables, t)
		} else if !slices.Contains(c.dropped, t.ID) {
			c.dropped = append(c.dropped, t.ID)
		}
	}
	c.dropped = c.dropped[max(len(c.dropped)-maxDroppedTables, 0):]
	for _, id := range c.dropped {
		tables = append(tables, catalog.ByID(id))
	}
	return schema.NewCatalog(tables...)
}
