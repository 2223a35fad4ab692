//go:build servers

package query

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/test/rig"
)

const scriptName = `<script>window.ran=1</script><img src=x onerror="window.ran=1">`

var awkwardNames = []string{scriptName, "=1+1", `a'b", c`, "two\nlines \x1b[31m", "Zürich & 東京"}

// depots makes a table whose rows name their depot, and a site with a latest and a geohash view of it.
func depots(t *testing.T, extra string) (site *rig.Site, put func(v, depot string, at time.Time)) {
	table := bed.Keyspace(t) + ".r"
	bed.Exec(t, "CREATE TABLE "+table+" (v text, ts timestamp, depot text, lat double, lon double, PRIMARY KEY (v, ts)) WITH cdc = true")
	site = bed.Site(t, rig.Options{Extra: extra, Sources: fmt.Sprintf(`
- table: %s
  entity: v
  time: ts
  position: {lat: lat, lon: lon}
  views:
    - {kind: latest, name: by_depot, group: depot, time_as: last_seen}
    - {kind: geohash, name: by_cell}`, table)})
	return site, func(v, depot string, at time.Time) {
		bed.Exec(t, "INSERT INTO "+table+" (v, ts, depot, lat, lon) VALUES (?, ?, ?, 52.52, -13.4)", v, at, depot)
	}
}

func TestLatest(t *testing.T) {
	site, put := depots(t, "")
	site.MustRun(t, "init")
	site.MustStart(t)
	hourAgo := time.Now().Add(-time.Hour).Truncate(time.Second)
	var want []string
	for i := range 25 {
		want = append(want, fmt.Sprintf("v%02d", i))
		put(want[i], "B", hourAgo.Add(-time.Hour))
		put(want[i], "A", hourAgo.Add(-time.Duration(i)*time.Second))
	}
	for _, name := range awkwardNames {
		put(name, name, hourAgo)
	}
	site.MustConverge(t)

	before := time.Since(hourAgo).Truncate(time.Millisecond).Seconds()
	rows := lines(site.MustRun(t, "query", "latest", "--group", "A"))
	assert.Equal(t, want, column(t, rows, "v"))
	assert.Equal(t, `["depot","v","last_seen","lat","lon","age_seconds"]`, gjson.Get(rows[0], "@keys").Raw)
	age, err := strconv.ParseFloat(column(t, rows, "age_seconds")[0], 64)
	require.NoError(t, err)
	assert.True(t, before <= age && age <= time.Since(hourAgo).Seconds(), age)

	rows, pages := allPages(t, site, "/v1/latest?group=A&limit=5")
	assert.Equal(t, want, column(t, rows, "v"))
	assert.Equal(t, 5, pages, "a full last page has no cursor")
	assert.Empty(t, get(t, site, "/v1/latest?group=B").page(t).Rows)
	assert.EqualValues(t, 5, get(t, site, fmt.Sprint("/v1/latest?group=A&count&to=", hourAgo.Unix()-20)).page(t).Count)
	assert.Len(t, gjson.Get(get(t, site, "/v1/groups").body, "groups").Array(), 1+len(awkwardNames))

	for _, name := range awkwardNames {
		path := "/v1/latest?explain&group=" + url.QueryEscape(name)
		assert.Equal(t, []string{name}, column(t, get(t, site, path).page(t).lines(), "depot"))
		assert.Equal(t, name, gjson.Get(get(t, site, path+"&format=geojson").body, "features.0.properties.v").Str)

		records, err := csv.NewReader(strings.NewReader(site.MustRun(t, "query", "latest", "--group", name, "--format", "csv"))).ReadAll()
		require.NoError(t, err)
		assert.Equal(t, []string{strings.Replace(name, "=1+1", "'=1+1", 1), "-13.4"}, []string{records[1][0], records[1][4]})

		table := site.MustRun(t, "query", "latest", "--group", name, "--format", "table")
		assert.Len(t, lines(table), 2)
		assert.NotContains(t, table, "\x1b")
	}
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/openapi.yaml", "/v1/views", "/v1/status"} {
		assert.Equal(t, http.StatusOK, get(t, site, path).status, path)
	}
}

func TestServeFollowsInitBackfillAndNewColumns(t *testing.T) {
	site, put := depots(t, "")
	put("a", "A", time.Now())
	serve(t, site)
	assert.Equal(t, http.StatusOK, get(t, site, "/readyz").status)
	early := get(t, site, "/v1/latest?group=A")
	assert.Equal(t, http.StatusServiceUnavailable, early.status)
	assert.Contains(t, early.body, "geotail init")

	await := func(path, want string) {
		t.Helper()
		rig.MustEventually(t, func() error {
			if got := get(t, site, path); !strings.Contains(got.body, want) {
				return fmt.Errorf("%s lacks %s", got.body, want)
			}
			return nil
		})
	}
	site.MustRun(t, "init")
	await("/v1/latest?group=A", `"incomplete":true`)
	assert.Equal(t, "true", get(t, site, "/v1/box?lat=0:90&format=csv").header.Get("Geotail-Incomplete"))
	assert.Contains(t, site.Try(t, "query", "box", "--lat", "0:90").Stderr, "geotail backfill --view by_cell")

	table := gjson.Get(get(t, site, "/v1/views").body, "views.0.source").Str
	bed.Exec(t, "ALTER TABLE "+table+" ADD soc int")
	bed.Exec(t, "INSERT INTO "+table+" (v, ts, depot, soc) VALUES ('b', 1000, 'A', 80)")
	site.MustRun(t, "init")
	site.MustRun(t, "backfill")
	await("/v1/latest?group=A", `"soc":80`)
	await("/v1/latest?group=A", `"incomplete":false`)
	assert.Equal(t, gjson.Null, gjson.Get(get(t, site, "/v1/latest?group=A&format=geojson").body, "features.1.geometry").Type)
	assert.Empty(t, site.Try(t, "query", "box", "--lat", "0:90").Stderr)

	assert.False(t, gjson.Get(get(t, site, "/v1/status").body, "nodes.0.live").Bool())
	_, err := os.Stat(site.StateDir + "/status.json")
	assert.ErrorIs(t, err, os.ErrNotExist, "serve tails nothing")
}
