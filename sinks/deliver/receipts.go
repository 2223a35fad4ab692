package deliver

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

const (
	// grace is how long a row waits for each daemon that goes before us. It covers that daemon's checkpoint.
	grace = 3 * time.Second
	// maxHeld bounds the rows that wait. Past it they are delivered, perhaps twice.
	maxHeld = 8 << 20
	// pollInterval is how often receipts are fetched while rows wait. Each fetch goes back by
	// pollOverlap more, for clocks that differ and writes under way.
	pollInterval, pollOverlap = 500 * time.Millisecond, 1500 * time.Millisecond
	// maxReceived is the size of each of two generations of receipts kept in memory.
	maxReceived = 1 << 17

	receiptLife     = time.Minute
	receiptBytes    = 8
	maxReceiptsBlob = 16_384 * receiptBytes
	// receiptTimeout keeps a slow exchange of receipts from holding up delivery.
	receiptTimeout = time.Second
)

// ReceiptsTable is each daemon's inbox. A partition is read only within its minute, so expired rows cost nothing.
func ReceiptsTable(keyspace string) cql.Table {
	table := resync.Shared(keyspace, "receipts",
		cql.Column("name", "text", schema.PartitionKey),
		cql.Column("recipient", "text", schema.PartitionKey),
		cql.Column("minute", "bigint", schema.PartitionKey),
		cql.Column("sent", "timestamp", schema.Clustering),
		cql.Column("id", "uuid", schema.Clustering),
		cql.Column("hashes", "blob", schema.Regular))
	table.Options = []string{"gc_grace_seconds = 0", "read_repair = 'NONE'"}
	return table
}

// receipts lets one of a row's replicas deliver it, and the others know. Every failure ends in a duplicate.
type receipts struct {
	env   *resync.Env
	shape *sinks.Shape
	table cql.Table
	// seed keeps daemons that write other rows, or to another place, from trusting each other.
	seed uint64
	// peers is nil while all rows are to be delivered at once.
	peers *Peers

	held      []held
	heldBytes int
	outbox    map[string][]byte // by recipient

	received, receivedBefore map[uint64]struct{}
	polledAt                 time.Time
}

// held is a row that another daemon should deliver.
type held struct {
	row  sinks.Row
	hash uint64
	due  time.Time
	// from is where to read again to meet the row.
	from commitlog.Position
}

func newReceipts(env *resync.Env, view sinks.View, identity string) *receipts {
	return &receipts{
		env: env, shape: view.Shape(), table: ReceiptsTable(env.Source.Table.Keyspace),
		seed:   xxhash.Sum64String(fmt.Sprint(view.Definition(), env.Source.Config.Lookup, identity)),
		outbox: map[string][]byte{}, received: map[uint64]struct{}{},
	}
}

func (r *receipts) hash(row *sinks.Row) uint64 {
	var buffer [96]byte
	packed := buffer[:0]
	for _, part := range [...]uint64{r.seed, r.shape.Digest(row), uint64(row.Stamp), uint64(row.Expires)} {
		packed = binary.BigEndian.AppendUint64(packed, part)
	}
	return xxhash.Sum64(append(packed, row.Place...))
}

// ours reports whether a row is to be delivered now. If not, it is kept until its receipt or its turn comes.
func (r *receipts) ours(row *sinks.Row, from commitlog.Position) bool {
	if !r.peers.shared() {
		return true
	}
	rank, after := r.peers.rank(r.shape.Token(row))
	if rank == 0 {
		r.promise(r.hash(row), after)
		return true
	}
	r.held = append(r.held, held{row.Clone(), r.hash(row), time.Now().Add(time.Duration(rank) * grace), from})
	r.heldBytes += row.Size()
	return false
}

// promise adds a receipt for a row that will have been delivered by the next publish.
func (r *receipts) promise(hash uint64, to []*cql.Node) {
	for _, node := range to {
		if r.peers.Live[node] {
			r.outbox[node.ID] = binary.BigEndian.AppendUint64(r.outbox[node.ID], hash)
		}
	}
}

func (r *receipts) full() bool { return r.heldBytes >= maxHeld }

// oldest returns the position that the cursor may not be saved past, if rows wait.
func (r *receipts) oldest() (position commitlog.Position, holding bool) {
	if len(r.held) == 0 {
		return position, false
	}
	return r.held[0].from, true
}

// collect drops the rows whose receipts have come, and puts those whose turn has.
func (r *receipts) collect(ctx context.Context, put func(*sinks.Row)) error {
	now, full := time.Now(), r.full()
	if len(r.held) == 0 || now.Sub(r.polledAt) < pollInterval && !full {
		return nil
	}
	err := r.fetch(ctx, now)
	r.release(func(h *held) bool { return !h.due.After(now) }, put)
	if full {
		r.release(func(*held) bool { return r.heldBytes > maxHeld/2 }, put)
	}
	return err
}

// release drops the rows that have a receipt, and puts those of the others that are chosen, oldest first.
func (r *receipts) release(chosen func(*held) bool, put func(*sinks.Row)) {
	kept := r.held[:0]
	for i := range r.held {
		switch h := &r.held[i]; {
		case r.has(h.hash):
			r.env.Stats.Skipped.Add(1)
		case chosen(h):
			if put(&h.row); r.peers.shared() {
				_, after := r.peers.rank(r.shape.Token(&h.row))
				r.promise(h.hash, after)
			}
		default:
			kept = append(kept, *h)
			continue
		}
		r.heldBytes -= r.held[i].row.Size()
	}
	clear(r.held[len(kept):])
	r.held = kept
}

// forget drops what will be read from the log again.
func (r *receipts) forget() {
	r.held, r.heldBytes = nil, 0
	clear(r.outbox)
}

func (r *receipts) has(hash uint64) bool {
	_, has := r.received[hash]
	if !has {
		_, has = r.receivedBefore[hash]
	}
	return has
}

func (r *receipts) fetch(ctx context.Context, now time.Time) error {
	from := max(r.polledAt.Add(-pollOverlap).UnixMilli(), now.Add(-receiptLife/2).UnixMilli())
	if r.polledAt = now; r.peers == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, receiptTimeout)
	defer cancel()
	text := fmt.Sprintf("SELECT hashes FROM %s WHERE name = ? AND recipient = ? AND minute = ? AND sent >= ?", r.table)
	for minute := minuteOf(from); minute <= minuteOf(now.UnixMilli()); minute++ {
		args := [][]byte{cql.Text(r.env.View.Name), cql.Text(r.peers.Self.ID), cql.BigInt(minute), cql.BigInt(from)}
		err := r.env.Session.Select(ctx, cql.Query{Text: text, Args: args, PageSize: 32}, func(row [][]byte) error {
			if len(r.received) >= maxReceived {
				r.received, r.receivedBefore = map[uint64]struct{}{}, r.received
			}
			for hashes := row[0]; len(hashes) >= receiptBytes; hashes = hashes[receiptBytes:] {
				r.received[binary.BigEndian.Uint64(hashes)] = struct{}{}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("read %s: %w", r.table, err)
		}
	}
	return nil
}

func minuteOf(millis int64) int64 { return millis / time.Minute.Milliseconds() }

// publish sends the receipts promised so far. It tries once: a late one is of no use.
func (r *receipts) publish(ctx context.Context) error {
	if len(r.outbox) == 0 {
		return nil
	}
	defer clear(r.outbox)
	type message struct {
		recipient string
		hashes    []byte
	}
	var messages [][]message
	count := 0
	for recipient, hashes := range r.outbox {
		count += len(hashes) / receiptBytes
		for hashes := range slices.Chunk(hashes, maxReceiptsBlob) {
			messages = append(messages, []message{{recipient, hashes}})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, receiptTimeout)
	defer cancel()
	insert, now := r.table.Insert(), time.Now()
	err := cql.Write(ctx, r.env.Session, messages, func(b *cql.Batch, m message) {
		id := uuid.New()
		b.Add(insert)
		b.Text(r.env.View.Name)
		b.Text(m.recipient)
		b.BigInt(minuteOf(now.UnixMilli()))
		b.BigInt(now.UnixMilli())
		b.Value(id[:])
		b.Value(m.hashes)
		b.BigInt(now.UnixMicro())
		b.TTL(now.Add(receiptLife).Unix())
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", r.table, err)
	}
	r.env.Stats.Receipts.Add(int64(count))
	return nil
}
