//go:build servers

package history

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

const meters = 20

// cutover follows the guide, beside an application that writes all the time.
type cutover struct {
	*rig.Site
	t        *testing.T
	keyspace string
	began    time.Time
	// Meters below moved are written with insert, and the others to the old table.
	moved   atomic.Int64
	insert  string
	written atomic.Int64
}

func (c *cutover) local(text string) string {
	return strings.NewReplacer("grid.", c.keyspace+".", "EXISTS grid ", "EXISTS "+c.keyspace+" ", "meter_readings", c.keyspace).Replace(text)
}

// reading returns the nth that the application writes. The first are months old, and the rest live.
func (c *cutover) reading(n int) (meter int, at time.Time) {
	const old = 30 * meters
	if n < old {
		return n % meters, c.began.Add(-time.Duration(old-n) * 4 * time.Hour)
	}
	return n % meters, c.began.Add(time.Duration(n) * time.Millisecond)
}

func (c *cutover) write(ctx context.Context, _ int) (err error) {
	n := int(c.written.Load())
	if meter, at := c.reading(n); int64(meter) < c.moved.Load() {
		err = bed.Session.Query(c.insert, vehicle(meter), at.Format("2006-01"), at, n).ExecContext(ctx)
	} else {
		err = bed.Session.Query(c.local("INSERT INTO grid.readings (meter_id, reading_time, watts) VALUES (?, ?, ?)"), vehicle(meter), at, n).ExecContext(ctx)
	}
	c.written.Add(1)
	return err
}

// awaitWrites lets the application write each meter a few more times.
func (c *cutover) awaitWrites() {
	enough := c.written.Load() + 3*meters
	rig.MustEventually(c.t, func() error {
		if c.written.Load() < enough {
			return fmt.Errorf("the application has written %d rows", c.written.Load())
		}
		return nil
	})
}

func (c *cutover) follow(language, line string) {
	t := c.t
	switch words := strings.Fields(line); {
	case line == "sudo systemctl restart geotail":
		c.MustStop(t)
		c.MustStart(t)
	case words[0] == "geotail":
		c.MustRun(t, words[1:]...)
	case words[0] == "SELECT":
		meter, at := c.reading(10 * meters)
		month := time.Date(at.Year(), at.Month(), 1, 0, 0, 0, 0, time.UTC)
		want := lines(t, c.local("SELECT reading_time, watts FROM grid.readings WHERE meter_id = ? AND reading_time >= ? AND reading_time < ?"), vehicle(meter), month, month.AddDate(0, 1, 0))
		require.NotEmpty(t, want)
		require.Equal(t, want, lines(t, line, vehicle(meter), at.Format("2006-01")))
	case words[0] == "INSERT":
		c.insert = line
		for _, moved := range []int64{meters / 2, meters} {
			c.moved.Store(moved)
			c.awaitWrites()
		}
	default:
		require.Equal(t, "cql", language, line)
		bed.Exec(t, line)
	}
}

// mustConverge checks the index by itself: the rig expects a month in each document, and those of a cutover have none.
func (c *cutover) mustConverge() {
	t := c.t
	c.MustConverge(t, "meter_latest_by_feeder")
	var rows, sum int64
	require.NoError(t, bed.Session.Query(c.local("SELECT COUNT(*), SUM(CAST(watts AS bigint)) FROM grid.readings_by_meter")).ScanContext(t.Context(), &rows, &sum))
	rig.MustEventually(t, func() error {
		answer, err := bed.Search.Request(t.Context(), http.MethodPost, "/"+c.keyspace+"/_search", `{"size":0,"aggs":{"watts":{"stats":{"field":"watts"}}}}`)
		if stats := gjson.GetBytes(answer, "aggregations.watts"); err == nil && (stats.Get("count").Int() != rows || stats.Get("sum").Int() != sum) {
			err = fmt.Errorf("the table has %d rows that add up to %d, and the index %s", rows, sum, stats)
		}
		return err
	})
}

func TestCutover(t *testing.T) {
	t.Parallel()
	guide, err := os.ReadFile("../../docs/cutover.md")
	require.NoError(t, err)
	steps := strings.Split(string(guide), "\n## ")[1:]
	require.Len(t, steps, 6)
	for name, order := range map[string][]int{"as written": {1, 2, 3, 4, 5, 6}, "writers first": {1, 2, 3, 5, 4, 6}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startLegacy(t)
			stop := repeat(t, 10*time.Millisecond, c.write)
			for _, step := range order {
				for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)\n```").FindAllStringSubmatch(c.local(steps[step-1]), -1) {
					if block[1] == "yaml" {
						require.NoError(t, c.SetSources(strings.TrimPrefix(block[2], "sources:\n")))
						continue
					}
					for line := range strings.SplitSeq(block[2], "\n") {
						c.follow(block[1], line)
					}
				}
				c.awaitWrites()
				require.Len(t, lines(t, c.local("SELECT meter_id FROM grid.meter_latest_by_feeder")), meters, "after step %d", step)
			}
			stop()

			c.mustConverge()
			var want []string
			for n := range int(c.written.Load()) {
				meter, at := c.reading(n)
				want = append(want, fmt.Sprintf(`{"meter_id": "%s", "month": "%s", "reading_time": "%s", "watts": %d}`, vehicle(meter), at.Format("2006-01"), at.Format("2006-01-02 15:04:05.000Z"), n))
			}
			slices.Sort(want)
			assert.Equal(t, want, lines(t, c.local("SELECT meter_id, month, reading_time, watts FROM grid.readings_by_meter")))

			// Rows that reached the views before the cutover can still be deleted from them.
			_, at := c.reading(0)
			for _, month := range []time.Time{at, c.began} {
				bed.Exec(t, c.local("DELETE FROM grid.readings_by_meter WHERE meter_id = ? AND month = ?"), vehicle(0), month.Format("2006-01"))
			}
			c.mustConverge()
			c.MustRun(t, "verify")
		})
	}
}

func startLegacy(t *testing.T) *cutover {
	c := &cutover{t: t, keyspace: rig.Name(t), began: time.Now().UTC().Truncate(time.Second)}
	schema, err := os.ReadFile("../../examples/meters-legacy.cql")
	require.NoError(t, err)
	for statement := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(c.local(string(schema))), ";"), ";\n") {
		bed.Exec(t, statement)
	}
	for meter := range meters {
		bed.Exec(t, c.local("INSERT INTO grid.meters (meter_id, feeder_id) VALUES (?, ?)"), vehicle(meter), fmt.Sprint("feeder", meter%3))
	}
	c.Site = bed.Site(t, rig.Options{Sources: c.local(`- {table: grid.readings, entity: meter_id, time: reading_time, lookup: grid.meters, views: [
    {kind: latest, name: meter_latest_by_feeder, group: feeder_id, time_as: last_reading_time},
    {kind: elasticsearch, name: meter_readings, index_per: month}]}`)})
	c.MustRun(t, "init")
	c.MustStart(t)
	for range 30 * meters {
		require.NoError(t, c.write(t.Context(), 0))
	}
	c.MustCatchUp(t)
	return c
}

func TestPlannedViewsFollowACutover(t *testing.T) {
	t.Parallel()
	w := &world{t: t, bed: bed, keyspace: bed.FleetKeyspace(t)}
	bed.Exec(t, "ALTER TABLE "+w.keyspace+".telemetry WITH cdc = false")
	bed.Exec(t, "CREATE TABLE "+w.keyspace+".old (vehicle_id uuid, event_time timestamp, lat double, lon double, speed int, PRIMARY KEY (vehicle_id, event_time)) WITH cdc = true")
	old := func(views ...string) string {
		views = append(views, "{kind: history, name: telemetry, bucket: {column: bucket, unit: hour}}")
		return fmt.Sprintf("- {table: %s.old, entity: vehicle_id, time: event_time, position: {lat: lat, lon: lon}, views: [%s]}\n", w.keyspace, strings.Join(views, ", "))
	}
	pings, views := track(vehicle(0), yesterday(), time.Minute, 300), planned("partition_size: 1MiB")
	writeOld := func(pings []fleet.Ping) {
		for _, p := range pings {
			bed.Exec(t, "INSERT INTO "+w.keyspace+".old (vehicle_id, event_time, lat, lon, speed) VALUES (?, ?, ?, ?, ?)", p.Vehicle, p.Time, p.Lat, p.Lon, p.Speed)
		}
	}
	// init adopts the application's own table, which is sorted the other way.
	w.Site = bed.Site(t, rig.Options{Sources: old(views...)})
	w.MustRun(t, "init")
	w.MustStart(t)
	writeOld(pings[:150])
	w.MustConverge(t)

	bed.Exec(t, "ALTER TABLE "+w.keyspace+".telemetry WITH cdc = true")
	require.NoError(t, w.SetSources(old()+rig.FleetSource(w.keyspace, views...)))
	w.MustStop(t)
	w.MustRun(t, "init")
	w.MustStart(t)
	writeOld(pings[150:200])
	w.write(pings[200:]...)
	require.NoError(t, w.remove(t.Context(), pings[299]))
	bed.Exec(t, "DELETE FROM "+w.keyspace+".old WHERE vehicle_id = ? AND event_time < ?", vehicle(0), pings[70].Time)
	rig.MustEventually(t, func() error { return answersEqual(t.Context(), w.Site, vehicle(0), pings[70:299], everything) })
	have, err := ask(t.Context(), w.Site, fmt.Sprint("/v1/recent?n=999&view=telemetry&entity=", vehicle(0)))
	require.NoError(t, err)
	assert.NoError(t, same("the table that both write", newest(pings[70:299], 999), have))

	bed.Exec(t, "DELETE FROM "+w.keyspace+".telemetry WHERE vehicle_id = ? AND bucket = ?", vehicle(0), pings[70].Bucket())
	rig.MustEventually(t, func() error { return answersEqual(t.Context(), w.Site, vehicle(0), pings[120:299], everything) })
	w.MustRun(t, "verify", "--view", byVehicle, "--view", byCell)
}

func TestHistoryOutlivesItsSource(t *testing.T) {
	t.Parallel()
	site, keyspace := legacy(t, "", "{kind: history, name: by_month, bucket: {column: month, unit: month}}")
	site.MustRun(t, "init")
	site.MustStart(t)
	putReadings(t, keyspace, 1, yesterday(), time.Minute, 10)
	site.MustConverge(t)
	for _, step := range [][2]string{{"TRUNCATE", "incomplete"}, {"DROP TABLE", "source_gone"}} {
		bed.Exec(t, step[0]+" "+keyspace+".readings")
		require.NoError(t, site.Await(t.Context(), func(report status.Report) error {
			if view := rig.View(report, "by_month"); !strings.Contains(view.Notices[step[1]], "keeps its rows") {
				return fmt.Errorf("after %s the notices are %v", step[0], view.Notices)
			}
			return nil
		}))
		site.Try(t, "verify", "--fix", "--settle", "0")
		assert.Len(t, lines(t, "SELECT watts FROM "+keyspace+".by_month"), 10)
	}
}
