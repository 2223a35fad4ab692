package rig

import (
	"context"
	"errors"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/geotail/geotail/test/fleet"
)

// Probe is a depot whose vehicles ping on request, to see how soon FleetLatest shows it.
type Probe struct {
	session  *gocql.Session
	keyspace string
	vehicles []gocql.UUID
	turn     int
}

// NewProbe registers enough vehicles to meet each node of a small ring, and has each ping once.
func NewProbe(ctx context.Context, session *gocql.Session, keyspace string) (*Probe, error) {
	p := &Probe{session: session, keyspace: keyspace}
	for range 12 {
		p.vehicles = append(p.vehicles, gocql.MustRandomUUID())
		register := session.Query("INSERT INTO "+keyspace+".vehicles (vehicle_id, depot_id) VALUES (?, 'probe')", p.vehicles[len(p.vehicles)-1])
		if err := register.ExecContext(ctx); err != nil {
			return nil, err
		}
	}
	for range p.vehicles {
		if _, err := p.Ping(ctx); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Ping writes one, and returns as soon as the latest table has it, with the time at which the INSERT was acknowledged.
func (p *Probe) Ping(ctx context.Context) (acknowledged time.Time, err error) {
	ctx, cancel := patient(ctx)
	defer cancel()
	p.turn++
	ping := fleet.Ping{Vehicle: p.vehicles[p.turn%len(p.vehicles)], Time: time.Now().Truncate(time.Millisecond)}
	err = p.session.Query("INSERT INTO "+p.keyspace+".telemetry (vehicle_id, bucket, event_time, lat, lon, speed) VALUES (?, ?, ?, 1, 1, 0)",
		ping.Vehicle, ping.Bucket(), ping.Time).ExecContext(ctx)
	acknowledged = time.Now()
	for seen := (time.Time{}); (err == nil || errors.Is(err, gocql.ErrNotFound)) && !seen.Equal(ping.Time); {
		time.Sleep(2 * time.Millisecond)
		err = p.session.Query("SELECT last_seen FROM "+p.keyspace+"."+FleetLatest+" WHERE depot_id = 'probe' AND vehicle_id = ?", ping.Vehicle).ScanContext(ctx, &seen)
	}
	return acknowledged, err
}
