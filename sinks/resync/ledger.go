package resync

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

const (
	// SlotMillis is the length of a slot, the unit of event time in a ledger.
	SlotMillis = int64(time.Hour / time.Millisecond)
	// A partition holds one period for a 128th of the entities: about 4 MB at 60,000.
	periodSlots   = 96
	periodSeconds = periodSlots * SlotMillis / 1000
	ledgerShards  = 128
	// rootPeriod holds what is not tied to a time, and lists each entity's periods.
	rootPeriod = math.MinInt32
	// Timeless is the slot of a place that does not depend on the event time.
	Timeless = math.MinInt32
	// maxRemembered bounds the memory spent on skipping entries that are already written.
	maxRemembered = 1 << 20
)

// Slot returns the slot of an event time.
func Slot(millis int64) int32 {
	return int32(min(max(floorDiv(millis, SlotMillis), Timeless+1), math.MaxInt32))
}

// Period returns the period of a slot.
func Period(slot int32) int32 {
	if slot == Timeless {
		return rootPeriod
	}
	return int32(floorDiv(int64(slot), periodSlots))
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// Until rounds an expiry up to a step of a few days, so that the rows of one
// place share an entry that outlives them all. Zero stays zero: never.
func Until(expires int64) int64 {
	if expires == 0 {
		return 0
	}
	if until := (expires/periodSeconds + 2) * periodSeconds; until < math.MaxInt32 {
		return until
	}
	return 0
}

// Ledger lists the places where each entity's rows may be in a view. It is
// written before the view. An entry's write time is the highest stamp used
// there, which is how a stamp outlives its rows.
type Ledger struct {
	session *cql.Session
	// Table is for init to create.
	Table        cql.Table
	insert, read string

	mu sync.Mutex
	// last holds, by entity, the hash of the entry of each kind last written. An
	// entity moves on through time and space, so that is all it will need again.
	last sinks.EntityMap[recent]
}

type recent struct{ place, period, timeless uint64 }

// Entry is one place of one entity in one slot.
type Entry struct {
	Entity uint64
	Slot   int32
	Place  string
	// Expires is when the row that it stands for does.
	Expires int64
	// Stamp is zero for an entry that only lists a place.
	Stamp int64
}

// NewLedger returns the view's ledger.
func NewLedger(env *Env) (*Ledger, error) {
	table, err := env.Table("_ledger")
	table.Columns = []schema.Column{
		cql.Column("period", "int", schema.PartitionKey),
		cql.Column("shard", "int", schema.PartitionKey),
		cql.Column("entity", "bigint", schema.Clustering),
		cql.Column("slot", "int", schema.Clustering),
		cql.Column("place", "blob", schema.Clustering),
		// Entries of one place with different lives must not overwrite each other.
		cql.Column("until", "int", schema.Clustering),
		cql.Column("stamped", "boolean", schema.Regular),
	}
	return &Ledger{
		session: env.Session, Table: table, insert: table.Insert(),
		read: fmt.Sprintf("SELECT entity, slot, place, WRITETIME(stamped) FROM %s WHERE period = ? AND shard = ? AND entity IN ? AND slot >= ? AND slot <= ?", table),
	}, err
}

type ledgerPartition struct{ period, shard int32 }

func partitionOf(entity uint64, period int32) ledgerPartition {
	return ledgerPartition{period, int32(entity % ledgerShards)}
}

// ledgerRow is an entry as stored, with Expires rounded by Until.
type ledgerRow struct {
	Entry
	period int32
}

func (r ledgerRow) hash() uint64 {
	var buffer [64]byte
	packed := binary.BigEndian.AppendUint32(buffer[:0], uint32(r.Slot))
	packed = binary.BigEndian.AppendUint32(packed, uint32(r.Expires))
	return xxhash.Sum64(append(packed, r.Place...))
}

// Entries collects what one call of Record writes.
type Entries struct {
	ledger *Ledger
	rows   []ledgerRow
	last   map[uint64]recent
}

// Entries starts a collection.
func (l *Ledger) Entries() *Entries { return &Entries{ledger: l, last: map[uint64]recent{}} }

// Add lists an entry, unless it is known to be there.
func (e *Entries) Add(entry Entry) {
	last, touched := e.last[entry.Entity]
	if !touched {
		e.ledger.mu.Lock()
		last, _ = e.ledger.last.Get(entry.Entity)
		e.ledger.mu.Unlock()
	}
	before := last
	add := func(known *uint64, row ledgerRow) {
		if hash := row.hash(); hash != *known || row.Stamp != 0 {
			*known = hash
			e.rows = append(e.rows, row)
		}
	}
	entry.Expires = Until(entry.Expires)
	if period := Period(entry.Slot); period == rootPeriod {
		add(&last.timeless, ledgerRow{entry, rootPeriod})
	} else {
		add(&last.period, ledgerRow{Entry{Entity: entry.Entity, Slot: period, Expires: entry.Expires}, rootPeriod})
		add(&last.place, ledgerRow{entry, period})
	}
	if last != before {
		e.last[entry.Entity] = last
	}
}

// Record writes the entries.
func (e *Entries) Record(ctx context.Context) error {
	l := e.ledger
	// Stamped entries of one place come in runs, of which only the highest counts.
	rows := make([]*ledgerRow, 0, len(e.rows))
	for i := range e.rows {
		row := &e.rows[i]
		if n := len(rows); n > 0 && rows[n-1].period == row.period && rows[n-1].Entity == row.Entity && rows[n-1].hash() == row.hash() {
			rows[n-1].Stamp = max(rows[n-1].Stamp, row.Stamp)
		} else {
			rows = append(rows, row)
		}
	}
	partitions := cql.GroupBy(rows, func(row *ledgerRow) ledgerPartition { return partitionOf(row.Entity, row.period) })
	stamped := cql.Boolean(true)
	err := cql.Write(ctx, l.session, partitions, func(b *cql.Batch, row *ledgerRow) {
		partition := partitionOf(row.Entity, row.period)
		b.Add(l.insert)
		b.Int(partition.period)
		b.Int(partition.shard)
		b.BigInt(int64(row.Entity))
		b.Int(row.Slot)
		b.Text(row.Place)
		b.Int(int32(row.Expires))
		b.Value(stamped)
		b.BigInt(row.Stamp)
		b.TTL(row.Expires)
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", l.Table, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last.Len() > maxRemembered {
		l.last = sinks.EntityMap[recent]{}
	}
	for entity, last := range e.last {
		l.last.Set(entity, last)
	}
	return nil
}

// Stretch is an entity's slots From to To, both included, within one period.
type Stretch struct {
	Entity   uint64
	From, To int32
}

// At returns the stretch of one slot.
func At(entity uint64, slot int32) Stretch { return Stretch{entity, slot, slot} }

// InPeriod returns the stretch of a whole period.
func InPeriod(entity uint64, period int32) Stretch {
	first := int64(period) * periodSlots
	return Stretch{entity, int32(max(first, Timeless+1)), int32(min(first+periodSlots-1, math.MaxInt32))}
}

// Read visits the entries in the stretches, one at a time. It may also visit
// others of the same entities, and one entry more than once.
func (l *Ledger) Read(ctx context.Context, stretches []Stretch, visit func(Entry)) error {
	return l.readIn(ctx, stretches, func(s Stretch) int32 { return Period(s.From) }, visit)
}

// Periods returns the periods in which each entity has entries, newest first.
func (l *Ledger) Periods(ctx context.Context, entities []uint64) (map[uint64][]int32, error) {
	stretches := make([]Stretch, len(entities))
	for i, entity := range entities {
		stretches[i] = Stretch{entity, Timeless + 1, math.MaxInt32}
	}
	periods := make(map[uint64][]int32, len(entities))
	err := l.readIn(ctx, stretches, func(Stretch) int32 { return rootPeriod }, func(entry Entry) {
		periods[entry.Entity] = append(periods[entry.Entity], entry.Slot)
	})
	for entity, list := range periods {
		slices.Sort(list)
		slices.Reverse(list)
		periods[entity] = slices.Compact(list)
	}
	return periods, err
}

func (l *Ledger) readIn(ctx context.Context, stretches []Stretch, period func(Stretch) int32, visit func(Entry)) error {
	var visiting sync.Mutex
	partitions := cql.GroupBy(slices.Compact(stretches), func(s Stretch) ledgerPartition { return partitionOf(s.Entity, period(s)) })
	err := cql.Each(ctx, cql.Chunks(partitions, cql.MaxIn), func(ctx context.Context, stretches []Stretch) error {
		from, to := stretches[0].From, stretches[0].To
		entities := make([][]byte, len(stretches))
		for i, s := range stretches {
			from, to, entities[i] = min(from, s.From), max(to, s.To), cql.BigInt(int64(s.Entity))
		}
		partition := partitionOf(stretches[0].Entity, period(stretches[0]))
		args := [][]byte{cql.Int(partition.period), cql.Int(partition.shard), cql.List(entities), cql.Int(from), cql.Int(to)}
		return l.session.Select(ctx, cql.Query{Text: l.read, Args: args, PageSize: 1000}, func(row [][]byte) error {
			visiting.Lock()
			defer visiting.Unlock()
			visit(Entry{Entity: uint64(cql.Integer(row[0])), Slot: int32(cql.Integer(row[1])), Place: string(row[2]), Stamp: cql.Integer(row[3])})
			return nil
		})
	})
	if err != nil {
		return fmt.Errorf("read %s: %w", l.Table, err)
	}
	return nil
}
