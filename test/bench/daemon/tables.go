package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/mmcloughlin/geohash"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

// drainToTables times a backlog into the geohash and latest tables. Ours is a whole `run --once`,
// from start-up to exit. The rival has the pings and the registry in memory before it is timed.
func (b *bench) drainToTables(ctx context.Context) error {
	count := scaled(1_000_000)
	f := newFleet(fleet.Config{Vehicles: vehicles}, count)
	keyspace, err := b.keyspace(ctx, f)
	if err != nil {
		return err
	}
	sites := make([]*rig.Site, *rounds+1) // the first warms the node up
	for i := range sites {
		if sites[i], err = b.site(ctx, rig.Options{Sources: rig.FleetSource(keyspace,
			fmt.Sprintf("{kind: latest, name: latest%d, group: depot_id, columns: [lat, lon]}", i), fmt.Sprintf("{kind: geohash, name: cells%d}", i))}); err != nil {
			return err
		}
	}
	rival := rowByRow{session: b.Session, keyspace: keyspace, pings: slices.Collect(f.Pings(count)), depots: map[gocql.UUID]string{}}
	for _, vehicle := range f.Vehicles {
		rival.depots[vehicle.ID] = vehicle.Depot
	}
	if err := b.backlog(ctx, keyspace, rival.pings, sites); err != nil {
		return err
	}
	if _, err := sites[0].Output(ctx, "run", "--once"); err != nil {
		return err
	}
	if err := rival.tune(ctx); err != nil {
		return err
	}

	ours, theirs := make([]measure.Usage, *rounds), make([]measure.Usage, *rounds)
	for i, site := range sites[1:] {
		if err := inTurn(
			func() error { return rival.newTables(ctx) },
			func() error { return b.settle(ctx) },
			func() (err error) { ours[i], err = b.drain(ctx, keyspace, site); return err },
			func() error { return b.settle(ctx) },
			func() (err error) {
				theirs[i], err = measure.Job(b.Bed, func() error { return rival.write(ctx, rival.pings) })
				return err
			},
			func() error { return b.sameRows(ctx, keyspace, fmt.Sprint("cells", i+1), rival.table("cells")) },
			func() error { return b.sameRows(ctx, keyspace, fmt.Sprint("latest", i+1), rival.table("latest")) },
		); err != nil {
			return err
		}
	}
	our, their := measure.MedianUsage(ours), measure.MedianUsage(theirs)
	printUsageHeader()
	printUsage(fmt.Sprintf("geotail, %d pings", count), count, our)
	printUsage(fmt.Sprintf("row by row, %d in flight", rival.inFlight), count, their)
	fmt.Printf("%.1fx the rate, at %.2f of Cassandra's CPU\n", ratio(their.Wall, our.Wall), ratio(our.ServerCPU, their.ServerCPU))
	return nil
}

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// rowByRow fills the two tables the usual way: a token-aware INSERT for each ping and table.
type rowByRow struct {
	session  *gocql.Session
	keyspace string
	pings    []fleet.Ping
	depots   map[gocql.UUID]string
	inFlight int
	round    int
}

func (r *rowByRow) table(kind string) string { return fmt.Sprint("rival_", kind, r.round) }

func (r *rowByRow) newTables(ctx context.Context) error {
	r.round++
	const create = "CREATE TABLE %s.%s (vehicle_id uuid, event_time timestamp, lat double, lon double, %s)"
	for kind, rest := range map[string]string{
		"cells":  "speed int, cell text, hour text, PRIMARY KEY ((cell, hour), event_time, vehicle_id)",
		"latest": "depot_id text, PRIMARY KEY (depot_id, vehicle_id)",
	} {
		if err := r.session.Query(fmt.Sprintf(create, r.keyspace, r.table(kind), rest)).ExecContext(ctx); err != nil {
			return err
		}
	}
	return nil
}

// tune picks the number in flight that writes a tenth of the pings soonest.
func (r *rowByRow) tune(ctx context.Context) error {
	if err := r.newTables(ctx); err != nil {
		return err
	}
	best, bestTime := 0, time.Duration(math.MaxInt64)
	for _, r.inFlight = range []int{512, 64, 256, 512, 1024, 2048} { // the first warms up
		started := time.Now()
		if err := r.write(ctx, r.pings[:len(r.pings)/10]); err != nil {
			return err
		}
		if took := time.Since(started); took < bestTime {
			best, bestTime = r.inFlight, took
		}
	}
	r.inFlight = best
	return nil
}

func (r *rowByRow) write(ctx context.Context, pings []fleet.Ping) error {
	const into = "INSERT INTO %s.%s (vehicle_id, event_time, lat, lon, "
	toCell := fmt.Sprintf(into+"speed, cell, hour) VALUES (?, ?, ?, ?, ?, ?, ?)", r.keyspace, r.table("cells"))
	toDepot := fmt.Sprintf(into+"depot_id) VALUES (?, ?, ?, ?, ?) USING TIMESTAMP ?", r.keyspace, r.table("latest"))
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range r.inFlight {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < int64(2*len(pings)); i = next.Add(1) - 1 {
				var query *gocql.Query
				if p := pings[i/2]; i%2 == 0 {
					query = r.session.Query(toCell, p.Vehicle, p.Time, p.Lat, p.Lon, p.Speed, geohash.EncodeWithPrecision(p.Lat, p.Lon, 5), p.Bucket())
				} else {
					query = r.session.Query(toDepot, p.Vehicle, p.Time, p.Lat, p.Lon, r.depots[p.Vehicle], p.Time.UnixMicro())
				}
				if err := query.ExecContext(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (b *bench) sameRows(ctx context.Context, keyspace, ours, theirs string) error {
	var sums [2]measure.PingSum
	for i, table := range []string{ours, theirs} {
		var err error
		if sums[i], err = measure.SumPings(ctx, b.Session, keyspace+"."+table, ""); err != nil {
			return err
		}
	}
	if sums[0] != sums[1] || sums[0].Rows == 0 {
		return fmt.Errorf("%s holds %+v, but %s holds %+v", ours, sums[0], theirs, sums[1])
	}
	return nil
}
