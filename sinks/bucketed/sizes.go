package bucketed

import (
	"context"
	"fmt"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

const (
	// samplesPerTarget sets how exact a size is: to an eighth, for a partition at the target.
	samplesPerTarget = 64
	// feedLife is how long the planner may be away without missing a sample.
	feedLife = 7 * 24 * time.Hour
)

// sizes lets every process that writes the view tell how much it wrote, and where.
//
// A row's hash decides whether it is a sample, with odds that follow its size. So
// the samples are the same whoever writes a row, and however often, and no writer
// keeps a count. Each is stored twice: under its key, by event time, where they
// add up to the size of any stretch; and in the feed, by time of writing, where
// the planner finds what has grown.
type sizes struct {
	session *cql.Session
	table   cql.Table
	// grain is the bytes that a sample stands for.
	grain int64
}

type sample struct {
	key           string
	millis, bytes int64
	hash          uint64
	// at is when it was written.
	at      int64
	expires int64
}

func newSizes(env *resync.Env, target int64) (*sizes, error) {
	table, err := env.Table("_sizes")
	table.Columns = []schema.Column{
		// The feed has the empty owner, and an hour in each slice. A key has a ledger's period in each.
		cql.Column("owner", "blob", schema.PartitionKey),
		cql.Column("slice", "int", schema.PartitionKey),
		cql.Column("at", "bigint", schema.Clustering),
		cql.Column("hash", "bigint", schema.Clustering),
		cql.Column("key", "blob", schema.Regular),
		cql.Column("event_time", "bigint", schema.Regular),
		cql.Column("bytes", "bigint", schema.Regular),
	}
	return &sizes{session: env.Session, table: table, grain: target / samplesPerTarget}, err
}

// draw appends the row if it is a sample.
func (s *sizes) draw(samples []sample, row *sinks.Row, hash uint64, bytes int64) []sample {
	if int64(uint32(hash))*s.grain>>32 >= bytes {
		return samples
	}
	return append(samples, sample{key: row.Place, millis: row.Millis, bytes: max(bytes, s.grain), hash: hash, expires: row.Expires})
}

func period(millis int64) int32 { return resync.Period(resync.Slot(millis)) }

// record writes the feed last, so that the planner finds what it lists.
func (s *sizes) record(ctx context.Context, samples []sample) error {
	type slice struct {
		owner  string
		number int32
	}
	insert := s.table.Insert()
	write := func(place func(sample) (in slice, at, expires int64)) error {
		partitions := cql.GroupBy(samples, func(one sample) slice {
			in, _, _ := place(one)
			return in
		})
		return cql.Write(ctx, s.session, partitions, func(b *cql.Batch, one sample) {
			in, at, expires := place(one)
			b.Add(insert)
			b.Text(in.owner)
			b.Int(in.number)
			b.BigInt(at)
			b.BigInt(int64(one.hash))
			b.Text(one.key)
			b.BigInt(one.millis)
			b.BigInt(one.bytes)
			b.BigInt(time.Now().UnixMicro())
			b.TTL(expires)
		})
	}
	err := write(func(one sample) (slice, int64, int64) {
		return slice{one.key, period(one.millis)}, one.millis, one.expires
	})
	if now := time.Now(); err == nil {
		err = write(func(sample) (slice, int64, int64) {
			return slice{allKeys, resync.Slot(now.UnixMilli())}, now.UnixMilli(), now.Add(feedLife).Unix()
		})
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", s.table, err)
	}
	return nil
}

func (s *sizes) read(ctx context.Context, owner string, slice int32, window sinks.Span, order string, visit func(sample) error) error {
	query := cql.Query{
		Text: fmt.Sprintf("SELECT key, event_time, bytes, hash, at FROM %s WHERE owner = ? AND slice = ? AND at >= ? AND at <= ? ORDER BY at %s", s.table, order),
		Args: [][]byte{cql.Text(owner), cql.Int(slice), cql.BigInt(window.From), cql.BigInt(window.To)}, PageSize: timedPageRows,
	}
	return s.session.Select(ctx, query, func(row [][]byte) error {
		return visit(sample{key: string(row[0]), millis: cql.Integer(row[1]), bytes: cql.Integer(row[2]), hash: uint64(cql.Integer(row[3])), at: cql.Integer(row[4])})
	})
}

// of returns a key's samples in a stretch of event time, in order, and their bytes.
func (s *sizes) of(ctx context.Context, key string, window sinks.Span) (samples []sample, bytes int64, err error) {
	for slice := period(window.From); err == nil && slice <= period(window.To); slice++ {
		err = s.read(ctx, key, slice, window, "ASC", func(one sample) error {
			one.key = key
			samples, bytes = append(samples, one), bytes+one.bytes
			return nil
		})
	}
	return samples, bytes, err
}

// feed visits the samples that were written in a window, the oldest first.
func (s *sizes) feed(ctx context.Context, window sinks.Span, visit func(sample) error) (err error) {
	for slice := resync.Slot(window.From); err == nil && slice <= resync.Slot(window.To); slice++ {
		err = s.read(ctx, allKeys, slice, window, "ASC", visit)
	}
	return err
}

// feedBackwards is feed, the newest first.
func (s *sizes) feedBackwards(ctx context.Context, window sinks.Span, visit func(sample) error) (err error) {
	for slice := resync.Slot(window.To); err == nil && slice >= resync.Slot(window.From); slice-- {
		err = s.read(ctx, allKeys, slice, window, "DESC", visit)
	}
	return err
}
