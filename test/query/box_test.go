//go:build servers

package query

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/rig"
)

func sorted(values []string) []string { return slices.Sorted(slices.Values(values)) }

// numbers returns the n of each row, sorted as text.
func numbers(rows []string) []string {
	found := make([]string, len(rows))
	for i, row := range rows {
		found[i] = gjson.Get(row, "n").Raw
	}
	return sorted(found)
}

// randomBox has sides from none to the globe's. Many of its edges pass through a point, or one step beside it.
func (w *world) randomBox(random *rand.Rand) geo.Box {
	centre := w.points[random.IntN(len(w.points))].Point
	if random.IntN(3) == 0 {
		centre = hotSpots[random.IntN(len(hotSpots))]
	}
	reach := func() float64 { return math.Pow(10, -5+3.5*random.Float64()) }
	if random.IntN(8) == 0 {
		reach = func() float64 { return math.Pow(10, -1+3.2*random.Float64()) }
	}
	edge := func(degrees, outward float64) float64 {
		switch random.IntN(6) {
		case 0:
			return degrees
		case 1:
			return math.Nextafter(degrees, -outward*1000)
		}
		return degrees + outward*reach()
	}
	lats := []float64{min(max(edge(centre.Lat, -1), -90), 90), min(max(edge(centre.Lat, 1), -90), 90)}
	return geo.Box{West: wrap(edge(centre.Lon, -1)), South: slices.Min(lats), East: wrap(edge(centre.Lon, 1)), North: slices.Max(lats)}
}

func TestBoxesEqualAPlainScan(t *testing.T) {
	w := theWorld(t)
	random := rand.New(rand.NewPCG(8, 2))
	boxes := []geo.Box{
		geo.World, {}, {West: 180, South: -90, East: -180, North: 90}, {West: 180, South: -90, East: 180, North: 90},
		{West: -180, South: 90, East: 180, North: 90}, {West: -180, South: -90, East: 180, North: -90},
		{West: -180, East: 180}, {South: -90, North: 90}, {West: -180, South: 51.4, East: 180, North: 51.6},
		{West: 0.01, South: -0.01, East: -0.01, North: 0.01}, {West: -100, South: 20, East: -99.999, North: 20.001},
	}
	fixed := len(boxes)
	for len(boxes) < 1000 {
		boxes = append(boxes, w.randomBox(random))
	}
	var rows, empty int
	for i, box := range boxes {
		from, to := int64(math.MinInt64), int64(math.MaxInt64)
		values := url.Values{"bbox": {fmt.Sprintf("%v,%v,%v,%v", box.West, box.South, box.East, box.North)}}
		if i >= fixed && random.IntN(3) > 0 {
			from = max(w.points[random.IntN(len(w.points))].millis, 1e12) + random.Int64N(2)
			values.Set("from", strconv.FormatInt(from, 10))
			if random.IntN(4) > 0 {
				to = max(w.points[random.IntN(len(w.points))].millis-random.Int64N(2), from)
				values.Set("to", time.UnixMilli(to).UTC().Format(time.RFC3339Nano))
			}
		}
		want := sorted(w.scan(box, from, to))
		if rows += len(want); len(want) == 0 {
			empty++
		}
		paging := ""
		if i%4 == 0 {
			paging = "&limit=" + strconv.Itoa(1+len(want)/(1+random.IntN(4)))
		}
		var answers [][]string
		for _, view := range w.views() {
			path := "/v1/box?view=" + view + "&" + values.Encode()
			got, _ := allPages(t, w.Site, path+paging)
			require.Equal(t, want, numbers(got), path+paging)
			if answers = append(answers, sorted(got)); i < fixed || i%5 == 0 {
				require.EqualValues(t, len(want), fetch(t, w.Site, path+"&count").page(t).Count, path)
			}
		}
		require.Equal(t, answers[0], answers[1], values.Encode())
	}
	t.Logf("%d rows in all; %d boxes were empty", rows, empty)
	assert.Less(t, empty, 700)
}

func TestBoxCommand(t *testing.T) {
	w := theWorld(t)
	everything := sorted(w.scan(geo.World, math.MinInt64, math.MaxInt64))
	for _, view := range w.views() {
		box := func(args ...string) rig.Result {
			result := w.Try(t, append([]string{"query", "box", "--view", view}, args...)...)
			require.Zero(t, result.Code, result)
			return result
		}
		across := box("--bbox", "179,-17,-179,-17")
		assert.Equal(t, []string{"east", "west"}, sorted(column(t, lines(across.Stdout), "v")))
		assert.Contains(t, across.Stdout, `{"v":"west","ts":"2026-03-03T22:00:00.000Z","lat":-17.0,"lon":-179.9,"n":2}`+"\n")
		assert.Empty(t, across.Stderr)

		band := w.scan(geo.Box{West: -180, South: 51.4, East: 180, North: 51.6}, worldStart.UnixMilli(), worldStart.Add(2*time.Hour).UnixMilli())
		assert.Equal(t, fmt.Sprintln(len(band)), box("--lat", "51.4:51.6", "--from", "2026-03-03 22:00", "--to", "2026-03-04", "--count").Stdout)
		assert.Contains(t, box("--lon", "0.1:-0.1", "--lat", "1:2").Stderr, "are they swapped?")

		assert.Equal(t, everything, numbers(lines(box("--lat", "-90:90").Stdout)), "with no limit, all rows stream")
		first := box("--lat", "-90:90", "--limit", "7000")
		require.Len(t, lines(first.Stdout), 7000)
		rest := box("--lat", "-90:90", "--limit", "7000", "--cursor", cursorIn(first.Stderr))
		assert.Empty(t, rest.Stderr)
		assert.Equal(t, everything, numbers(lines(first.Stdout+rest.Stdout)))

		other := w.Try(t, "query", "box", "--lat", "0:90", "--cursor", cursorIn(first.Stderr))
		assert.Equal(t, 1, other.Code)
		assert.Contains(t, other.Stderr, "another query")
	}
	explained := w.Try(t, "query", "box", "--bbox", "179,-17,179.91,-17", "--explain")
	assert.Contains(t, explained.Stderr, "view "+tableView+": 1 rows of ")
	assert.Contains(t, explained.Stderr, geo.Cell(geo.Point{Lat: -17, Lon: 179.9}, 5))
	assert.Contains(t, explained.Stderr, "partitions (")
}

func TestOnlyCellsWithRowsAreRead(t *testing.T) {
	w := theWorld(t)
	band, from := geo.Box{West: -180, South: 50, East: 180, North: 52}, worldStart.Add(3*time.Hour)
	occupied := map[string]bool{}
	for _, p := range awkwardPoints() { // with those since deleted
		if cell := geo.Cell(p.Point, 5); band.Touches(cell) && p.millis >= from.UnixMilli() {
			occupied[cell] = true
		}
	}
	explained := get(t, w.Site, "/v1/box?lat=50:52&explain&from="+from.Format(time.RFC3339)).page(t).Explain
	var read []string
	for _, cell := range explained.Cells {
		read = append(read, cell.Geohash)
	}
	assert.Equal(t, slices.Sorted(maps.Keys(occupied)), read)
	assert.Len(t, explained.Partitions, len(read), "each has one hour of rows")
}

func TestFileFormatsOverHTTP(t *testing.T) {
	w := theWorld(t)
	everything := sorted(w.scan(geo.World, math.MinInt64, math.MaxInt64))
	for _, view := range w.views() {
		path := "/v1/box?lat=-90:90&view=" + view
		first := fetch(t, w.Site, path).page(t)
		assert.Len(t, first.Rows, 10_000)
		assert.NotEmpty(t, first.Cursor)

		whole := get(t, w.Site, path+"&format=jsonl")
		assert.Equal(t, everything, numbers(lines(whole.body)))
		assert.Equal(t, view, whole.header.Get("Geotail-View"))

		var paged string
		for next := path + "&format=jsonl&limit=5000"; next != "/v1/box"; {
			part := get(t, w.Site, next)
			assert.Equal(t, "false", part.header.Get("Geotail-Partial"))
			link, _, _ := strings.Cut(strings.TrimPrefix(part.header.Get("Link"), "<"), ">")
			paged, next = paged+part.body, "/v1/box"+link
		}
		assert.Equal(t, whole.body, paged)

		feature := gjson.Get(get(t, w.Site, "/v1/box?bbox=-179.9,-17,-179.9,-17&format=geojson&explain&view="+view).body, "features.0")
		assert.JSONEq(t, `{"type":"Point","coordinates":[-179.9,-17]}`, feature.Get("geometry").Raw)
		assert.Equal(t, "v,ts,lat,lon,n\nwest,2026-03-03T22:00:00.000Z,-17.0,-179.9,2\n",
			get(t, w.Site, "/v1/box?bbox=-179.9,-17,-179.9,-17&format=csv&view="+view).body)
	}
}

// A timeuuid, an entity of two columns and coordinates that are not doubles each take another path in both readers.
func TestBoxesOnAnotherSchema(t *testing.T) {
	keyspace := bed.Keyspace(t)
	bed.Exec(t, "CREATE TABLE "+keyspace+`.r (tenant int, "Unit" bigint, at timeuuid, seq int, y float, x decimal, n int,
		PRIMARY KEY ((tenant, "Unit"), at, seq)) WITH cdc = true`)
	site := bed.Site(t, rig.Options{Sources: fmt.Sprintf(`
- table: %s.r
  entity: [Unit, tenant]
  time: at
  position: {lat: "y", lon: x}
  views:
    - {kind: geohash, name: coarse, precision: 2}
    - {kind: geohash, name: fine, precision: 7}
    - {kind: elasticsearch, name: %[1]s}`, keyspace)})
	site.MustRun(t, "init")
	var want []string
	for n := range 60 {
		at, y := gocql.UUIDFromTime(worldStart.Add(time.Duration(n%3)*100*time.Microsecond)), []string{"51.4", "51.6", "51.39999", "51.60001"}[n%4]
		bed.Exec(t, fmt.Sprintf(`INSERT INTO %s.r (tenant, "Unit", at, seq, y, x, n) VALUES (%d, %d, %s, %d, %s, 0.10, %d)`, keyspace, n%5-2, 1<<60+n%7, at, -n%2, y, n))
		if n%4 < 2 {
			want = append(want, strconv.Itoa(n))
		}
	}
	site.MustStart(t)
	site.MustCatchUp(t)
	refresh(t, keyspace)
	for _, view := range []string{"coarse", "fine", keyspace} {
		path := "/v1/box?bbox=0.1,51.4,0.1,51.6&from=2026-03-03T22:00:00Z&to=2026-03-03T22:00:00Z&view=" + view
		rows, pages := allPages(t, site, path+"&limit=1")
		assert.Equal(t, sorted(want), numbers(rows), view)
		assert.Equal(t, len(want), pages, view)
		assert.EqualValues(t, len(want), get(t, site, path+"&count=true").page(t).Count, view)
	}
}
