//go:build servers

package views

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

func TestRegistry(t *testing.T) {
	t.Parallel()
	const createOwners = "CREATE TABLE $ks.owners (v text, yard text, PRIMARY KEY ((v)))"
	sources := strings.Replace(readings("{kind: latest, name: r_latest, group: yard}", searchView), "views:", "lookup: owners, views:", 1)
	w := newWorld(t, sources, createReadings)
	refusal := w.Try(t, "init")
	require.Equal(t, 1, refusal.Code)
	require.Contains(t, refusal.Stderr, w.expand(createOwners))

	w.exec(createOwners)
	w.MustRun(t, "init")
	w.MustStart(t)
	w.epoch = time.Now().UnixMilli()
	register := func(v, yard string) { w.exec("INSERT INTO $ks.owners (v, yard) VALUES (?, ?)", v, yard) }
	expect := func(want ...string) {
		t.Helper()
		w.converge()
		var listed []string
		for _, row := range w.selectJSON("yard, v FROM $ks.r_latest") {
			listed = append(listed, row.Get("v").Str+" in "+row.Get("yard").Str)
		}
		require.ElementsMatch(t, want, listed)
	}
	for _, v := range []string{"returns", "leaves", "silent"} {
		register(v, "A")
	}
	for _, v := range []string{"returns", "leaves", "joins"} {
		w.put(reading{v: v, ts: 1})
	}
	expect("returns in A", "leaves in A")
	w.awaitView("r_latest", "one unregistered", func(view status.ViewReport) bool { return view.Unregistered == 1 })
	require.Len(t, w.search(`{"term":{"yard":"A"}}`), 2)

	register("returns", "B")
	register("joins", "B")
	w.exec("DELETE FROM $ks.owners WHERE v = 'leaves'")
	expect("returns in B", "joins in B")
	require.Len(t, w.search(`{"term":{"yard":"A"}}`), 2, "a document keeps the registry's columns as of indexing")
	w.MustRun(t, "verify")

	w.MustStop(t)
	register("returns", "A")
	w.MustStart(t)
	expect("returns in A", "joins in B")
}

func TestLatestFallsBackToAnEarlierBucket(t *testing.T) {
	t.Parallel()
	keyspace := bed.FleetKeyspace(t)
	site := bed.Site(t, rig.Options{Sources: rig.FleetSource(keyspace, "{kind: latest, name: newest, group: depot_id}")})
	site.MustRun(t, "init")
	site.MustStart(t)
	vehicles := fleet.New(fleet.Config{Vehicles: 1, Buses: -1})
	require.NoError(t, vehicles.Register(t.Context(), bed.Session, keyspace))
	var pings []fleet.Ping
	for _, ago := range []time.Duration{0, time.Hour, 30 * time.Hour, 400 * 24 * time.Hour} { // a buffered upload
		ping := vehicles.Next()
		ping.Time = time.Now().UTC().Add(-ago).Truncate(time.Millisecond)
		pings = append(pings, ping)
		bed.Exec(t, "INSERT INTO "+keyspace+".telemetry (vehicle_id, bucket, event_time, lat, lon, speed) VALUES (?, ?, ?, 1, 2, 3)",
			ping.Vehicle, ping.Bucket(), ping.Time)
	}
	for _, ping := range pings {
		site.MustConverge(t)
		var listed time.Time
		require.NoError(t, bed.Session.Query("SELECT event_time FROM "+keyspace+".newest").ScanContext(t.Context(), &listed))
		require.Equal(t, ping.Time, listed.UTC())
		bed.Exec(t, "DELETE FROM "+keyspace+".telemetry WHERE vehicle_id = ? AND bucket = ?", ping.Vehicle, ping.Bucket())
	}
	site.MustConverge(t)
}

func TestFlushIntervalLosesNothingInACrash(t *testing.T) {
	t.Parallel()
	every := func(interval string) string {
		return readings("{kind: latest, name: r_latest, group: depot, flush_interval: "+interval+"}", geohashView)
	}
	w := startWorld(t, every("1h"), createReadings)
	w.epoch = time.Now().UnixMilli()
	w.put(reading{v: "a", ts: 1})
	w.put(reading{v: "a", ts: 2, depot: "B"})
	w.converge("r_geohash")
	require.Zero(t, w.count("r_latest"), "it was written before its time")

	w.Kill()
	w.configure(every("2s"))
	w.MustStart(t)
	w.converge()
	require.Equal(t, "B", w.selectJSON("depot FROM $ks.r_latest")[0].Get("depot").Str)

	// A clean stop writes what is waiting.
	w.MustStop(t)
	w.configure(every("1h"))
	w.MustStart(t)
	w.put(reading{v: "b", ts: 1})
	w.converge("r_geohash")
	w.MustStop(t)
	require.NoError(t, w.Equal(t.Context()))
}

// The first ping's expiry is what would have had the daemon look at the vehicle again.
func TestLatestFallsBackToAPingThatWasMadeLasting(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	w.epoch = time.Now().UnixMilli()
	w.put(reading{v: "a", ts: 1, using: "USING TTL 2"})
	w.put(reading{v: "a", ts: 1})
	w.converge()
	time.Sleep(4 * time.Second)
	w.put(reading{v: "a", ts: 2, depot: "B", using: "USING TTL 2"})
	time.Sleep(3 * time.Second)
	w.expect("a", "A@1", 1)
}
