//go:build servers

// Package faults_test breaks what the daemon depends on, and checks that the views end up equal to the source.
package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

// app is an application that writes a fleet's telemetry.
type app struct {
	session  *gocql.Session
	keyspace string
	fleet    *fleet.Fleet
	random   *rand.Rand
	// recent has the pings that later statements change.
	recent []fleet.Ping
	// refused counts the attempts that failed.
	refused, written atomic.Int64
}

func newApp(t *testing.T, session *gocql.Session, replication string, vehicles int) *app {
	t.Helper()
	a := &app{
		session: session, keyspace: rig.Name(t), random: rand.New(rand.NewPCG(*seed, 1)),
		fleet: fleet.New(fleet.Config{Seed: *seed, Vehicles: vehicles, Buses: -1}),
	}
	require.NoError(t, fleet.CreateSchema(t.Context(), session, a.keyspace, replication))
	require.NoError(t, a.fleet.Register(t.Context(), session, a.keyspace))
	return a
}

type statement struct {
	text   string
	values []any
}

func (a *app) insert(p fleet.Ping) statement {
	return statement{"INSERT INTO %s.telemetry (lat, lon, speed, vehicle_id, bucket, event_time) VALUES (?, ?, ?, ?, ?, ?)",
		[]any{p.Lat, p.Lon, p.Speed, p.Vehicle, p.Bucket(), p.Time}}
}

// ping is the next vehicle's report, as of now.
func (a *app) ping() statement {
	const remembered = 2000
	p := a.fleet.Next()
	p.Time = time.Now().UTC().Truncate(time.Millisecond)
	a.recent = append(a.recent[max(len(a.recent)-remembered, 0):], p)
	return a.insert(p)
}

// anything is mostly a ping, and otherwise a change to an earlier one.
func (a *app) anything() statement {
	const where = " WHERE vehicle_id = ? AND bucket = ?"
	kind := a.random.IntN(30)
	if kind > 5 || len(a.recent) == 0 {
		return a.ping()
	}
	p := a.recent[a.random.IntN(len(a.recent))]
	key := []any{p.Vehicle, p.Bucket(), p.Time}
	switch p.Lat += a.random.Float64() - 0.5; kind {
	case 0:
		return a.insert(p)
	case 1:
		p.Time = p.Time.Add(-time.Duration(a.random.IntN(7_200_000)) * time.Millisecond)
		return a.insert(p)
	case 2:
		return statement{"UPDATE %s.telemetry SET lat = ?" + where + " AND event_time = ?", append([]any{p.Lat}, key...)}
	case 3:
		return statement{"DELETE FROM %s.telemetry" + where + " AND event_time = ?", key}
	case 4:
		return statement{"DELETE FROM %s.telemetry" + where + " AND event_time >= ?", key}
	}
	return statement{"DELETE FROM %s.telemetry" + where, key[:2]}
}

func (a *app) try(ctx context.Context, s statement, timestamp int64) error {
	err := a.session.Query(fmt.Sprintf(s.text, a.keyspace), s.values...).WithTimestamp(timestamp).ExecContext(ctx)
	if err != nil {
		a.refused.Add(1)
	}
	return err
}

// write runs n statements, a few at a time, each until it is acknowledged.
func (a *app) write(t *testing.T, n int, next func() statement) {
	for ; n > 0; n -= 25 {
		var writing sync.WaitGroup
		for range min(n, 25) {
			s, timestamp := next(), time.Now().UnixMicro()
			writing.Go(func() {
				assert.NoError(t, rig.Eventually(t.Context(), func() error { return a.try(t.Context(), s, timestamp) }))
				a.written.Add(1)
			})
		}
		writing.Wait()
	}
}

// keepWriting writes at up to a rate until stop is called.
func (a *app) keepWriting(t *testing.T, perSecond int, next func() statement) (stop func()) {
	const ticks = 20
	ctx, cancel := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for tick := time.Tick(time.Second / ticks); ctx.Err() == nil; <-tick {
			a.write(t, perSecond/ticks, next)
		}
	})
	stop = func() {
		cancel()
		writing.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// awaitWrites returns once n more statements have been written.
func (a *app) awaitWrites(t *testing.T, n int64) {
	t.Helper()
	goal := a.written.Load() + n
	rig.MustEventually(t, func() error {
		if written := a.written.Load(); written < goal {
			return fmt.Errorf("%d of %d written", written, goal)
		}
		return nil
	})
}

func (a *app) exec(t *testing.T, text string, values ...any) {
	t.Helper()
	require.NoError(t, a.try(t.Context(), statement{text, values}, time.Now().UnixMicro()))
}
