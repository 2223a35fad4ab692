package fleet

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"golang.org/x/sync/errgroup"
)

// OneReplica is the replication of a keyspace on a lone node.
const OneReplica = "{'class': 'SimpleStrategy', 'replication_factor': 1}"

const inFlight = 256

// Schema returns the statements that create the keyspace, its telemetry table and
// its vehicles registry. replication is a CQL map such as OneReplica.
func Schema(keyspace, replication string) []string {
	name := quote(keyspace)
	return []string{
		`CREATE KEYSPACE IF NOT EXISTS ` + name + ` WITH replication = ` + replication,
		`CREATE TABLE IF NOT EXISTS ` + name + `.telemetry (
	vehicle_id uuid, bucket text, event_time timestamp, lat double, lon double, speed int,
	PRIMARY KEY ((vehicle_id, bucket), event_time)
) WITH CLUSTERING ORDER BY (event_time DESC) AND cdc = true`,
		`CREATE TABLE IF NOT EXISTS ` + name + `.vehicles (vehicle_id uuid PRIMARY KEY, depot_id text)`,
	}
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// CreateSchema runs the statements of Schema.
func CreateSchema(ctx context.Context, session *gocql.Session, keyspace, replication string) error {
	for _, statement := range Schema(keyspace, replication) {
		if err := session.Query(statement).ExecContext(ctx); err != nil {
			return fmt.Errorf("create the fleet's schema in %s: %w", keyspace, err)
		}
	}
	return session.AwaitSchemaAgreement(ctx)
}

// Register writes every vehicle to the registry.
func (f *Fleet) Register(ctx context.Context, session *gocql.Session, keyspace string) error {
	insert := `INSERT INTO ` + quote(keyspace) + `.vehicles (vehicle_id, depot_id) VALUES (?, ?)`
	_, err := writeAll(ctx, session, insert, slices.Values(f.Vehicles), func(v Vehicle) []any { return []any{v.ID, v.Depot} })
	return err
}

// WriteN writes the next n pings as fast as Cassandra takes them.
func (f *Fleet) WriteN(ctx context.Context, session *gocql.Session, keyspace string, n int) error {
	_, err := Write(ctx, session, keyspace, f.Pings(n))
	return err
}

// Live writes pings until ctx ends, which is not an error, and returns how many it wrote.
// With perSecond 0, each is written when the clock reaches its event time. Otherwise
// they go at that pace, and event time runs at perSecond/Rate times the clock's speed.
// After a stall it catches up.
func (f *Fleet) Live(ctx context.Context, session *gocql.Session, keyspace string, perSecond float64) (int, error) {
	began := time.Now()
	paced := func(yield func(Ping) bool) {
		for sent := 0; ctx.Err() == nil; sent++ {
			due := f.start.Add(f.nextRota().due())
			if perSecond > 0 {
				due = began.Add(time.Duration(float64(sent) / perSecond * float64(time.Second)))
			}
			if !sleepUntil(ctx, due) || !yield(f.Next()) {
				return
			}
		}
	}
	// Writes in flight are left to finish, so that the count is exact.
	return Write(context.WithoutCancel(ctx), session, keyspace, paced)
}

func sleepUntil(ctx context.Context, t time.Time) (reached bool) {
	wait := time.Until(t)
	if wait <= 0 {
		return true
	}
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// Write inserts pings, one statement each and many at once, so they may land out of
// order. It stops at the first error, with no retry, and returns how many were acknowledged.
func Write(ctx context.Context, session *gocql.Session, keyspace string, pings iter.Seq[Ping]) (int, error) {
	insert := `INSERT INTO ` + quote(keyspace) + `.telemetry (vehicle_id, bucket, event_time, lat, lon, speed) VALUES (?, ?, ?, ?, ?, ?)`
	return writeAll(ctx, session, insert, pings, func(p Ping) []any {
		return []any{p.Vehicle, p.Bucket(), p.Time, p.Lat, p.Lon, p.Speed}
	})
}

func writeAll[Row any](ctx context.Context, session *gocql.Session, insert string, rows iter.Seq[Row], values func(Row) []any) (int, error) {
	var written atomic.Int64
	queue := make(chan Row, inFlight)
	group, ctx := errgroup.WithContext(ctx)
	for range inFlight {
		group.Go(func() error {
			for row := range queue {
				if err := session.Query(insert, values(row)...).Idempotent(true).ExecContext(ctx); err != nil {
					return fmt.Errorf("%s: %w", insert, err)
				}
				written.Add(1)
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(queue)
		for row := range rows {
			select {
			case queue <- row:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	err := group.Wait()
	return int(written.Load()), err
}
