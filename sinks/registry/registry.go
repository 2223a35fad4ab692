// Package registry keeps a source's lookup table in memory. The table's changes
// are not all in this node's log, so it is polled.
package registry

import (
	"bytes"
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// RefreshInterval bounds how long a change to a registry goes unnoticed, on top of one scan of it.
const RefreshInterval = 15 * time.Second

// maxUnregistered bounds the memory that unknown entities can take.
const maxUnregistered = 200_000

// Registry maps entities, by Source.EntityKey, to some columns of the lookup table.
type Registry struct {
	session *cql.Session
	source  *sinks.Source
	table   *schema.Table
	// Columns are those kept, in the order of an Entry.
	Columns []*schema.Column

	refreshing  sync.Mutex
	refreshedAt atomic.Int64 // Unix nanoseconds

	mu sync.RWMutex
	// Entities are kept by a hash with a seed of its own, so that no one can choose two keys that share a depot.
	seed         maphash.Seed
	entities     sinks.EntityMap[registration]
	unregistered map[uint64]struct{}
	changes      map[string]*Changes // by watcher
	generation   uint32
	// shared lets the many entities with equal values share one Entry.
	shared map[string]*Entry
}

// Entry is an entity's values, serialized. It must not be changed.
type Entry struct{ Values [][]byte }

// Changes is what has happened to a registry.
type Changes struct {
	// Entities have appeared or changed.
	Entities map[string]struct{}
	// Removals is set if some have gone. Their keys are not kept.
	Removals bool
}

type registration struct {
	// entry is nil once the entity has been removed.
	entry *Entry
	// generation is that of the last refresh to have started when the entity was read.
	generation uint32
}

// Table returns a source's lookup table, or nil if it has none. If the table is
// missing, the error holds the statement that creates it with the given columns.
func Table(source *sinks.Source, catalog *schema.Catalog, columns ...string) (*schema.Table, error) {
	name := source.Config.Lookup
	if name == nil {
		return nil, nil
	}
	entity := source.EntityColumns()
	table := catalog.Table(name.Keyspace, name.Name)
	if table == nil {
		var definitions string
		for _, column := range entity {
			definitions += fmt.Sprintf("%s %s, ", schema.Quote(column.Name), column.Type)
		}
		for _, column := range columns {
			definitions += schema.Quote(column) + " text, "
		}
		return nil, fmt.Errorf("the lookup table %s does not exist; create it with `CREATE TABLE %s.%s (%sPRIMARY KEY ((%s)));`",
			name, schema.Quote(name.Keyspace), schema.Quote(name.Name), definitions, cql.Names(entity))
	}
	keyedByEntity := len(table.PartitionKey)+len(table.Clustering) == len(entity) &&
		!slices.ContainsFunc(entity, func(want *schema.Column) bool {
			have := table.Column(want.Name)
			return have == nil || have.Role > schema.Clustering || have.Type.Kind != want.Type.Kind
		})
	if !keyedByEntity {
		return nil, fmt.Errorf("the lookup table %s must have the entity (%s) as its primary key, with the same names and types", table, cql.Names(entity))
	}
	return table, nil
}

// Pool lets views that need the same columns share one registry. The zero Pool is ready.
type Pool struct {
	mu         sync.Mutex
	registries map[string]*Registry
}

// Get returns the registry of the given columns of a lookup table.
func (p *Pool) Get(session *cql.Session, source *sinks.Source, table *schema.Table, columns []*schema.Column) *Registry {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := fmt.Sprint(table.ID, source.Table.ID, source.Entity, cql.Names(columns))
	if p.registries == nil {
		p.registries = map[string]*Registry{}
	}
	if p.registries[key] == nil {
		p.registries[key] = newRegistry(session, source, table, columns)
	}
	return p.registries[key]
}

func newRegistry(session *cql.Session, source *sinks.Source, table *schema.Table, columns []*schema.Column) *Registry {
	return &Registry{
		session: session, source: source, table: table, Columns: columns,
		seed: maphash.MakeSeed(), unregistered: map[uint64]struct{}{}, changes: map[string]*Changes{}, shared: map[string]*Entry{},
	}
}

// Get returns an entity's entry, or nil if it is not registered.
func (r *Registry) Get(entity []byte) *Entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	_, known := r.find(entity)
	return known.entry
}

func (r *Registry) find(entity []byte) (hash uint64, known registration) {
	hash = maphash.Bytes(r.seed, entity)
	known, _ = r.entities.Get(hash)
	return hash, known
}

// Load makes Get right for the rows' entities, also for one registered since the last refresh.
func (r *Registry) Load(ctx context.Context, rows []*sinks.Row) error {
	// A daemon refreshes in the background; a command has no one else to do it.
	if r.age() > 2*RefreshInterval {
		if err := r.Refresh(ctx); err != nil {
			return err
		}
	}
	unknown := map[uint64]*sinks.Row{}
	r.mu.RLock()
	for _, row := range rows {
		if hash, known := r.find(r.source.EntityKey(row)); known.entry == nil {
			if _, asked := r.unregistered[hash]; !asked {
				unknown[hash] = row
			}
		}
	}
	r.mu.RUnlock()
	return r.Reread(ctx, slices.Collect(maps.Values(unknown)))
}

// Reread reads the rows' entities from the table now.
func (r *Registry) Reread(ctx context.Context, rows []*sinks.Row) error {
	text := r.selectAll() + " WHERE " + cql.Equal(r.source.EntityColumns())
	return cql.Each(ctx, rows, func(ctx context.Context, row *sinks.Row) error {
		entity := r.source.EntityKey(row)
		var found [][]byte
		if sinks.Addressable(r.source.EntityValues(entity)) {
			err := r.session.Select(ctx, cql.Query{Text: text, Args: r.source.EntityValues(entity)}, func(values [][]byte) error {
				found = slices.Clone(values)
				return nil
			})
			if err != nil {
				return fmt.Errorf("read %s: %w", r.table, err)
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if found != nil {
			r.set(entity, found[len(r.source.Entity):])
			return nil
		}
		hash, known := r.find(entity)
		if known.entry != nil {
			r.entities.Set(hash, registration{})
			r.noteChange(entity)
		}
		if len(r.unregistered) < maxUnregistered {
			r.unregistered[hash] = struct{}{}
		}
		return nil
	})
}

// Refresh scans the table, if that is due.
func (r *Registry) Refresh(ctx context.Context) error {
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	started := time.Now()
	if r.age() < RefreshInterval {
		return nil
	}
	r.mu.Lock()
	r.generation++
	r.mu.Unlock()

	err := r.Scan(ctx, func(entity []byte, values [][]byte) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.set(entity, values)
	})
	if err != nil {
		return err
	}
	r.dropUnseen()
	r.refreshedAt.Store(started.UnixNano())
	return nil
}

// Scan reads the table. The visitor's arguments are borrowed.
func (r *Registry) Scan(ctx context.Context, visit func(entity []byte, values [][]byte)) error {
	var entity []byte
	err := r.session.Select(ctx, cql.Query{Text: r.selectAll()}, func(values [][]byte) error {
		entity = entity[:0]
		for _, value := range values[:len(r.source.Entity)] {
			entity = sinks.AppendValue(entity, value)
		}
		visit(entity, values[len(r.source.Entity):])
		return nil
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", r.table, err)
	}
	return nil
}

// dropUnseen removes the entities that the last scan did not come across.
func (r *Registry) dropUnseen() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.shared) > 2*r.entities.Len() {
		clear(r.shared) // most are values that no entity has any more
	}
	removals := false
	for _, known := range r.entities.All() {
		removals = removals || known.generation != r.generation
	}
	if !removals {
		return
	}
	var kept sinks.EntityMap[registration]
	for hash, known := range r.entities.All() {
		if known.generation == r.generation {
			kept.Set(hash, known)
		}
	}
	r.entities = kept
	for _, changes := range r.changes {
		changes.Removals = true
	}
}

func (r *Registry) age() time.Duration { return time.Since(time.Unix(0, r.refreshedAt.Load())) }

func (r *Registry) selectAll() string {
	return fmt.Sprintf("SELECT %s FROM %s", cql.Names(append(r.source.EntityColumns(), r.Columns...)), r.table.Quoted())
}

func (r *Registry) set(entity []byte, values [][]byte) {
	var buffer [128]byte
	packed := buffer[:0]
	for _, value := range values {
		packed = sinks.AppendValue(packed, value)
	}
	entry := r.shared[string(packed)]
	if entry == nil {
		entry = &Entry{}
		for _, value := range values {
			entry.Values = append(entry.Values, bytes.Clone(value))
		}
		r.shared[string(packed)] = entry
	}
	hash, known := r.find(entity)
	if known.entry != entry {
		delete(r.unregistered, hash)
		r.noteChange(entity)
	}
	r.entities.Set(hash, registration{entry, r.generation})
}

func (r *Registry) noteChange(entity []byte) {
	for _, changes := range r.changes {
		changes.Entities[string(entity)] = struct{}{}
	}
}

// Changes returns those since the watcher's last call. None is recorded before its first.
func (r *Registry) Changes(watcher string) (changes Changes) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if recorded := r.changes[watcher]; recorded != nil {
		changes = *recorded
	}
	r.changes[watcher] = &Changes{Entities: map[string]struct{}{}}
	return changes
}

// Unregistered counts the entities that were asked for and are not in the table.
func (r *Registry) Unregistered() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.unregistered)
}
