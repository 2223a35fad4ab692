//go:build servers

package query

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/rig"
)

// point is a row of the world's table. Its n is unique.
type point struct {
	n      int
	v      string
	millis int64
	geo.Point
}

// world is one table of awkward points, delivered by a daemon. Tests share it, and only read it.
type world struct {
	*rig.Site
	keyspace string
	// points is what a plain scan of the source gave.
	points []point
}

// worldStart is two hours before the cell index begins a new period.
var worldStart = time.Date(2026, 3, 3, 22, 0, 0, 0, time.UTC)

const (
	worldPoints = 12_000
	tableView   = "r_by_cell"
)

// views names the table and the index.
func (w *world) views() []string { return []string{tableView, w.keyspace} }

var (
	sharedWorld *world
	makeWorld   sync.Once
)

func theWorld(t *testing.T) *world {
	t.Helper()
	makeWorld.Do(func() { sharedWorld = newWorld(t) })
	require.NotNil(t, sharedWorld, "an earlier test failed to make the world")
	return sharedWorld
}

func newWorld(t *testing.T) *world {
	w := &world{keyspace: bed.Keyspace(t)}
	table := w.keyspace + ".r"
	bed.Exec(t, "CREATE TABLE "+table+" (v text, ts timestamp, lat double, lon double, n int, PRIMARY KEY (v, ts)) WITH CLUSTERING ORDER BY (ts DESC) AND cdc = true")
	var err error
	w.Site, err = bed.NewSite(rig.Options{Sources: w.sources()})
	require.NoError(t, err)
	w.MustRun(t, "init")
	w.MustStart(t)

	var writes errgroup.Group
	writes.SetLimit(64)
	for _, p := range awkwardPoints() {
		writes.Go(func() error {
			return bed.Session.Query("INSERT INTO "+table+" (v, ts, lat, lon, n) VALUES (?, ?, ?, ?, ?)", p.v, p.millis, p.Lat, p.Lon, p.n).ExecContext(t.Context())
		})
	}
	require.NoError(t, writes.Wait())
	w.MustCatchUp(t)
	// These leave tombstone documents, and entries in the cell index with no rows.
	bed.Exec(t, "DELETE FROM "+table+" WHERE v = 'v7'")
	bed.Exec(t, "UPDATE "+table+" SET lat = 12.5 WHERE v = 'east' AND ts = ?", worldStart.Add(time.Minute))
	w.MustConverge(t)
	refresh(t, w.keyspace)

	scan := bed.Session.Query("SELECT n, v, ts, lat, lon FROM " + table).IterContext(t.Context())
	for p := (point{}); scan.Scan(&p.n, &p.v, &p.millis, &p.Lat, &p.Lon); {
		w.points = append(w.points, p)
	}
	require.NoError(t, scan.Close())
	require.Greater(t, len(w.points), 11_000)
	return w
}

func (w *world) sources() string {
	return fmt.Sprintf(`
- table: %s.r
  entity: v
  time: ts
  position: {lat: lat, lon: lon}
  views:
    - {kind: geohash, name: %s}
    - {kind: elasticsearch, name: %[1]s}`, w.keyspace, tableView)
}

func refresh(t *testing.T, alias string) {
	t.Helper()
	_, err := bed.Search.Request(t.Context(), "POST", "/"+alias+"/_refresh", "")
	require.NoError(t, err)
}

// hotSpots are where cells, regions and hemispheres meet.
var hotSpots = []geo.Point{{}, {Lat: 51.5}, {Lat: -17, Lon: 180}, {Lat: 90, Lon: 10}, {Lat: -90, Lon: -180}, {Lat: 45, Lon: 11.25}}

func awkwardPoints() []point {
	random := rand.New(rand.NewPCG(8, 1))
	var points []point
	add := func(v string, at time.Time, lat, lon float64) {
		points = append(points, point{len(points), v, at.UnixMilli(), geo.Point{Lat: min(max(lat, -90), 90), Lon: wrap(lon)}})
	}
	add("east", worldStart, -17, 179.9)
	add("east", worldStart.Add(time.Minute), -17, 179.95)
	add("west", worldStart, -17, -179.9)
	add("middle", worldStart, -17, 0)
	add("unset-clock", time.UnixMilli(-5), 51.5, 0.01)
	negativeZero := math.Copysign(0, -1)
	for _, lat := range []float64{-90, -45, negativeZero, 0, math.SmallestNonzeroFloat64, 45, math.Nextafter(45, 0), 90} {
		for _, lon := range []float64{-180, math.Nextafter(-180, 0), negativeZero, 0, 11.25, math.Nextafter(180, 0), 180} {
			add("edge"+strconv.Itoa(len(points)), worldStart.Add(2*time.Hour-time.Duration(len(points)%2)*time.Millisecond), lat, lon)
		}
	}
	// More rows in one millisecond than Elasticsearch is asked for at once.
	for i := range 2600 {
		add("tied"+strconv.Itoa(i), worldStart.Add(time.Hour), 48.85+random.Float64()/100, 2.35+random.Float64()/100)
	}
	for len(points) < worldPoints {
		v, at := "v"+strconv.Itoa(len(points)%200), worldStart.Add(time.Duration(len(points)-2000)*1400*time.Millisecond)
		if spot := hotSpots[random.IntN(len(hotSpots))]; random.IntN(12) > 0 {
			add(v, at, spot.Lat+random.NormFloat64()/40, spot.Lon+random.NormFloat64()/40)
		} else {
			add(v, at.AddDate(0, 0, -random.IntN(2)*9), 180*random.Float64()-90, 360*random.Float64()-180)
		}
	}
	return points
}

func wrap(lon float64) float64 {
	if math.Abs(lon) > 180 {
		return lon - math.Copysign(360, lon)
	}
	return lon
}

// scan returns the n of each point in a box and a window, by plain comparisons.
func (w *world) scan(box geo.Box, from, to int64) []string {
	found := []string{}
	for _, p := range w.points {
		inLon := box.West <= p.Lon && p.Lon <= box.East || box.West > box.East && (box.West <= p.Lon || p.Lon <= box.East)
		if inLon && box.South <= p.Lat && p.Lat <= box.North && from <= p.millis && p.millis <= to {
			found = append(found, strconv.Itoa(p.n))
		}
	}
	return found
}
