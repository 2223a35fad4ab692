//go:build servers

package history

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

// A rule for the future begins five and a half minutes ahead. A clock that is
// just under five minutes fast is still believed, and gets there in half a minute.
const fastClock = 5*time.Minute - time.Second

// crossInto writes a vehicle's pings across the beginning of a rule, some before they are due, and then late ones and deletes.
// A daemon is killed meanwhile. The answers must be the source's, and plain CQL must find the rows where the plan says.
func (w *world) crossInto(view string, first time.Duration, r rule, id int, sites ...*rig.Site) {
	t, begins := w.t, time.UnixMilli(r.From)
	pings := track(vehicle(id), begins.Add(-2*time.Second), 40*time.Millisecond, 100)
	w.write(pings[:75]...)
	sites[0].Kill()
	sites[0].MustStart(t)
	time.Sleep(time.Until(pings[99].Time.Add(-fastClock)))
	w.write(pings[75:]...)
	w.write(track(vehicle(id), begins.Add(-time.Millisecond), 2*time.Millisecond, 2)...)
	require.NoError(t, w.remove(t.Context(), pings[10]))
	require.NoError(t, w.remove(t.Context(), pings[60]))
	for _, site := range sites {
		site.MustConverge(t)
		w.mustAnswerAsSource(site, vehicle(id))
	}

	p, err := w.plan(view)
	require.NoError(t, err)
	want := w.source(func(p fleet.Ping) bool { return !p.Time.Before(pings[0].Time) })
	partitions, err := w.partitions(view, p, first, want, geo.Cell(square, 5))
	require.NoError(t, err)
	assert.NoError(t, same("plain CQL", want, inOrder(slices.Concat(partitions...))))
	assert.Equal(t, r.From, p.stretch(keyIn(view, want[0]), first, r.From).bucket)
}

// twoDaemons starts them, and writes some vehicles' pings on time until stop.
func (w *world) twoDaemons(pause time.Duration, ping func(now time.Time) []fleet.Ping) (sites []*rig.Site, stop func()) {
	sites = []*rig.Site{w.Site, w.another()}
	for _, site := range sites {
		site.MustStart(w.t)
	}
	return sites, repeat(w.t, pause, func(ctx context.Context, _ int) error {
		_, err := fleet.Write(ctx, bed.Session, w.keyspace, slices.Values(ping(time.Now())))
		return err
	})
}

func TestBucketsNarrow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "{kind: history, name: by_vehicle, bucket: auto, partition_size: 16KiB}", "{kind: geohash, name: by_cell}")
	// More vehicles than could have buckets of their own would each fill a partition in minutes.
	sites, stop := w.twoDaemons(500*time.Millisecond, func(now time.Time) (pings []fleet.Ping) {
		for n := range 500 {
			pings = append(pings, fleet.Ping{Vehicle: vehicle(1 + n), Time: now.Truncate(time.Millisecond)})
		}
		return pings
	})
	narrower := w.await(byVehicle, "", func(r rule) bool { return r.From > 0 && r.read() })
	stop()
	assert.Less(t, narrower.Width, time.Hour.Milliseconds())
	w.crossInto(byVehicle, firstBuckets[byVehicle], narrower, 0, sites...)
}

func TestBucketsWiden(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "{kind: history, name: by_vehicle, bucket: auto}", "{kind: geohash, name: by_cell, partition_size: 64KiB, first_bucket: 2s}")
	sites, stop := w.twoDaemons(50*time.Millisecond, func(now time.Time) []fleet.Ping { return track(vehicle(1), now, 0, 1) })
	wider := w.await(byCell, "", func(r rule) bool { return r.From > 0 && r.read() })
	stop()
	assert.Greater(t, wider.Width, int64(2000))
	w.crossInto(byCell, 2*time.Second, wider, 0, sites...)
}

func TestHotKeyGetsBucketsAhead(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "{kind: history, name: by_vehicle, bucket: auto, partition_size: 32KiB, first_bucket: 5m}", "{kind: geohash, name: by_cell}")
	sites, stop := w.twoDaemons(20*time.Millisecond, func(now time.Time) []fleet.Ping { return track(vehicle(0), now, 0, 1) })
	w.write(track(vehicle(1), time.Now().Add(-time.Minute), 30*time.Second, 3)...)
	wrong := track(vehicle(2), time.Now().AddDate(30, 0, 0), time.Millisecond, 1500)
	w.write(wrong...)
	own := w.await(byVehicle, entityKey(vehicle(0)), func(r rule) bool { return !r.Split && r.read() })
	stop()
	p, err := w.plan(byVehicle)
	require.NoError(t, err)
	assert.Equal(t, []string{entityKey(vehicle(0))}, slices.Collect(maps.Keys(p)), "neither the quiet vehicle nor the one with a wrong clock has rules")
	for _, bucket := range []string{wrong[0].Bucket(), wrong[len(wrong)-1].Bucket()} {
		bed.Exec(t, "DELETE FROM "+w.keyspace+".telemetry WHERE vehicle_id = ? AND bucket = ?", vehicle(2), bucket)
	}
	w.crossInto(byVehicle, 5*time.Minute, own, 0, sites...)
}
