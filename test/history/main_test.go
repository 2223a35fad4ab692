//go:build servers

// Package history tests the history view, partition plans, splits and the cutover, through the real binary.
package history

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

var bed *rig.Bed

func TestMain(m *testing.M) {
	rig.Patience = 2 * time.Minute
	flag.DurationVar(&rig.Patience, "patience", rig.Patience, "how long a test waits for anything")
	// Most of the time goes on waiting out leases. The command line overrides this.
	if err := flag.Set("test.parallel", "7"); err != nil {
		panic(err)
	}
	rig.Main(m, &bed, rig.BedOptions{})
}

// The names of a fleet's planned views.
const (
	byVehicle = "by_vehicle"
	byCell    = "by_cell"
)

// planned returns the two kinds of view that have a plan, with some options.
func planned(options string) []string {
	return []string{"{kind: history, name: " + byVehicle + ", bucket: auto, " + options + "}", "{kind: geohash, name: " + byCell + ", " + options + "}"}
}

// world is a fleet's keyspace with a site that is set up, but not running.
type world struct {
	*rig.Site
	t        *testing.T
	bed      *rig.Bed
	keyspace string
	sources  string
}

func newWorld(t *testing.T, views ...string) *world {
	return worldOn(t, bed, bed.FleetKeyspace(t), views...)
}

func worldOn(t *testing.T, bed *rig.Bed, keyspace string, views ...string) *world {
	w := &world{t: t, bed: bed, keyspace: keyspace, sources: rig.FleetSource(keyspace, views...)}
	w.Site = w.another()
	w.MustRun(t, "init")
	return w
}

// another returns one more site with the same views.
func (w *world) another() *rig.Site { return w.bed.Site(w.t, rig.Options{Sources: w.sources}) }

func (w *world) write(pings ...fleet.Ping) {
	w.t.Helper()
	_, err := fleet.Write(w.t.Context(), w.bed.Session, w.keyspace, slices.Values(pings))
	require.NoError(w.t, err)
}

func (w *world) remove(ctx context.Context, p fleet.Ping) error {
	return w.bed.Session.Query("DELETE FROM "+w.keyspace+".telemetry WHERE vehicle_id = ? AND bucket = ? AND event_time = ?", p.Vehicle, p.Bucket(), p.Time).ExecContext(ctx)
}

// source returns the source's rows that pass a test, the oldest first.
func (w *world) source(where func(fleet.Ping) bool) []fleet.Ping {
	w.t.Helper()
	pings, err := w.selectPings("FROM " + w.keyspace + ".telemetry")
	require.NoError(w.t, err)
	return inOrder(only(pings, where))
}

func (w *world) selectPings(from string, values ...any) (pings []fleet.Ping, err error) {
	rows := w.bed.Session.Query("SELECT vehicle_id, event_time, lat, lon, speed "+from, values...).IterContext(w.t.Context())
	for p := (fleet.Ping{}); rows.Scan(&p.Vehicle, &p.Time, &p.Lat, &p.Lon, &p.Speed); {
		pings = append(pings, p)
	}
	return pings, rows.Close()
}

func only(pings []fleet.Ping, where func(fleet.Ping) bool) []fleet.Ping {
	return slices.DeleteFunc(slices.Clone(pings), func(p fleet.Ping) bool { return !where(p) })
}

func inOrder(pings []fleet.Ping) []fleet.Ping {
	return slices.SortedFunc(slices.Values(pings), func(a, b fleet.Ping) int {
		if order := a.Time.Compare(b.Time); order != 0 {
			return order
		}
		return slices.Compare(a.Vehicle[:], b.Vehicle[:])
	})
}

func newest(pings []fleet.Ping, n int) []fleet.Ping {
	pings = slices.Clone(pings[max(len(pings)-n, 0):])
	slices.Reverse(pings)
	return pings
}

func vehicle(n int) gocql.UUID {
	return gocql.UUID{0: 0xee, 6: 0x40, 8: 0x80, 14: byte(n >> 8), 15: byte(n)}
}

func of(id gocql.UUID) func(fleet.Ping) bool {
	return func(p fleet.Ping) bool { return p.Vehicle == id }
}

func everything(fleet.Ping) bool { return true }

// square is in the middle of a cell that no simulated vehicle visits.
var square = geo.Point{Lat: 10.5, Lon: 20.5}

// track returns n pings of a vehicle on the square, a step apart. Their speeds count them.
func track(id gocql.UUID, from time.Time, step time.Duration, n int) []fleet.Ping {
	pings := make([]fleet.Ping, n)
	for i := range pings {
		pings[i] = fleet.Ping{Vehicle: id, Time: from.Add(time.Duration(i) * step).UTC().Truncate(time.Millisecond), Point: square, Speed: i}
	}
	return pings
}

// yesterday is an hour into the day before, so that a short track lies in one of any first bucket.
func yesterday() time.Time { return time.Now().UTC().Truncate(24 * time.Hour).Add(-23 * time.Hour) }

// page is an answer over HTTP.
type page struct {
	Rows []struct {
		Vehicle  gocql.UUID `json:"vehicle_id"`
		Time     time.Time  `json:"event_time"`
		Lat, Lon float64
		Speed    int
	}
	Partial bool
	Cursor  string `json:"next_cursor"`
	Explain struct {
		Partitions int `json:"partitions_read"`
	}
}

func (p page) pings() (pings []fleet.Ping) {
	for _, row := range p.Rows {
		pings = append(pings, fleet.Ping{Vehicle: row.Vehicle, Time: row.Time, Point: geo.Point{Lat: row.Lat, Lon: row.Lon}, Speed: row.Speed})
	}
	return pings
}

func getPage(ctx context.Context, site *rig.Site, path string) (p page, err error) {
	code, body, err := site.Get(ctx, path)
	if err == nil && code != http.StatusOK {
		err = fmt.Errorf("%s: %d %s", path, code, body)
	}
	if err == nil {
		err = json.Unmarshal([]byte(body), &p)
	}
	return p, err
}

// ask returns all pages of an answer.
func ask(ctx context.Context, site *rig.Site, path string) (pings []fleet.Ping, err error) {
	for next := path; ; {
		p, err := getPage(ctx, site, next)
		if pings = append(pings, p.pings()...); err != nil || p.Cursor == "" {
			return pings, err
		}
		next = path + "&cursor=" + url.QueryEscape(p.Cursor)
	}
}

func stamp(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

// same is Equal for lists too long to print.
func same(what string, want, have []fleet.Ping) error {
	for i := range max(len(want), len(have)) {
		if i >= len(want) || i >= len(have) || want[i] != have[i] {
			return fmt.Errorf("%s: want %d rows, have %d; at %d want %v, have %v", what, len(want), len(have), i, want[i:min(i+1, len(want))], have[i:min(i+1, len(have))])
		}
	}
	return nil
}

// answersEqual compares a vehicle's range and recent answers, and the square's box, with some rows, leaving others out.
func answersEqual(ctx context.Context, site *rig.Site, id gocql.UUID, rows []fleet.Ping, where func(fleet.Ping) bool) error {
	const recent = 1_000_000
	own, window := only(rows, of(id)), "&to="+stamp(time.Now().Add(time.Hour))
	for path, want := range map[string][]fleet.Ping{
		fmt.Sprintf("/v1/range?view=%s&entity=%s&limit=700", byVehicle, id):       own,
		fmt.Sprintf("/v1/recent?view=%s&entity=%s&n=%d", byVehicle, id, recent):   newest(own, recent),
		fmt.Sprintf("/v1/box?view=%s&bbox=20.4,10.4,20.6,10.6&limit=900", byCell): only(rows, func(p fleet.Ping) bool { return p.Point == square }),
	} {
		have, err := ask(ctx, site, path+window)
		if err == nil {
			err = same(path, want, only(have, where))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mustAnswerAsSource waits for a daemon to catch up, and then allows no difference.
func (w *world) mustAnswerAsSource(site *rig.Site, id gocql.UUID) {
	w.t.Helper()
	site.MustCatchUp(w.t)
	require.NoError(w.t, answersEqual(w.t.Context(), site, id, w.source(everything), everything))
}

// repeat does something each pause until stop is called, which fails the test if it failed or never ran.
func repeat(t *testing.T, pause time.Duration, do func(ctx context.Context, round int) error) (stop func()) {
	stopping, done := make(chan struct{}), make(chan error, 1)
	go func() {
		ticks := time.NewTicker(pause)
		defer ticks.Stop()
		for round := 0; ; round++ {
			if err := do(context.WithoutCancel(t.Context()), round); err != nil {
				done <- err
				return
			}
			select {
			case <-stopping:
				done <- nil
				return
			case <-ticks.C:
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(stopping)
		assert.NoError(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

// lines runs a query, and returns its rows as sorted JSON.
func lines(t *testing.T, statement string, values ...any) (rows []string) {
	t.Helper()
	result := bed.Session.Query(strings.Replace(statement, "SELECT ", "SELECT JSON ", 1), values...).IterContext(t.Context())
	for row := ""; result.Scan(&row); {
		rows = append(rows, row)
	}
	require.NoError(t, result.Close(), statement)
	slices.Sort(rows)
	return rows
}
