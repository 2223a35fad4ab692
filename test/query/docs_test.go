//go:build servers

package query

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

// recentFleet starts a daemon on the fleet's three views, and writes pings that end about now.
func recentFleet(t *testing.T, keyspace string, vehicles, pingsEach int) (site *rig.Site, pings []fleet.Ping) {
	require.NoError(t, fleet.CreateSchema(t.Context(), bed.Session, keyspace, fleet.OneReplica))
	site = bed.Site(t, rig.Options{Sources: rig.FleetSources(keyspace)})
	site.MustRun(t, "init")
	simulated := fleet.New(fleet.Config{Seed: 8, Vehicles: vehicles, Buses: -1, Start: time.Now().Add(-time.Duration(pingsEach) * fleet.SlowInterval)})
	require.NoError(t, simulated.Register(t.Context(), bed.Session, keyspace))
	site.MustStart(t)
	// Only London's and Bristol's are written, and one vehicle in nine falls silent after its first.
	drivers := map[string]int{}
	for i, vehicle := range simulated.Vehicles {
		if vehicle.Depot == "london" || vehicle.Depot == "bristol" {
			drivers[vehicle.ID.String()] = map[bool]int{true: 1, false: pingsEach}[i/len(fleet.Depots)%9 == 0]
		}
	}
	for ping := range simulated.Pings(vehicles * pingsEach) {
		if id := ping.Vehicle.String(); drivers[id] > 0 {
			drivers[id]--
			pings = append(pings, ping)
		}
	}
	_, err := fleet.Write(t.Context(), bed.Session, keyspace, slices.Values(pings))
	require.NoError(t, err)
	site.MustCatchUp(t)
	refresh(t, keyspace)
	return site, pings
}

func countPings(pings []fleet.Ping, where func(fleet.Ping) bool) int64 {
	return int64(len(slices.DeleteFunc(slices.Clone(pings), func(p fleet.Ping) bool { return !where(p) })))
}

func TestTheElasticsearchGuide(t *testing.T) {
	alias := rig.Name(t)
	_, pings := recentFleet(t, alias, 2000, 6)
	guide, err := os.ReadFile("../../docs/elasticsearch.md")
	require.NoError(t, err)
	var answers []gjson.Result
	for _, request := range regexp.MustCompile("(?s)```http\n(GET|POST) (\\S+)\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		answer, err := bed.Search.Request(t.Context(), request[1], strings.Replace(request[2], "telemetry", alias, 1), request[3])
		require.NoError(t, err, request[0])
		answers = append(answers, gjson.ParseBytes(answer))
	}
	require.Len(t, answers, 5)

	mapped := answers[0].Get("*.mappings.properties").Map()
	assert.Len(t, regexp.MustCompile("(?m)^\\| `\\w+` \\| `\\w+` \\|").FindAll(guide, -1), len(mapped))
	for name, field := range mapped {
		assert.Contains(t, string(guide), fmt.Sprintf("| `%s` | `%s` |", name, field.Get("type").Str))
	}

	inBox := countPings(pings, func(p fleet.Ping) bool {
		return geo.Box{West: -0.2, South: 51.45, East: 0, North: 51.55}.Contains(p.Point)
	})
	require.Positive(t, inBox)
	assert.Equal(t, inBox, answers[1].Get("hits.total.value").Int())
	assert.Equal(t, inBox, answers[2].Get("count").Int())

	const kmPerDegree = 111.195
	near := countPings(pings, func(p fleet.Ping) bool {
		return math.Hypot(p.Lat-51.51, (p.Lon+0.13)*math.Cos(51.51*math.Pi/180))*kmPerDegree <= 2
	})
	require.Positive(t, near)
	assert.Equal(t, near, answers[3].Get("hits.total.value").Int())
	assert.LessOrEqual(t, answers[3].Get("hits.hits.0.sort.0").Num, answers[3].Get("hits.hits.1.sort.0").Num)

	want, got := map[string]int64{}, map[string]int64{}
	for _, ping := range pings {
		if ping.Lon > -1 {
			want[geo.Cell(ping.Point, 5)]++
		}
	}
	for _, bucket := range answers[4].Get("aggregations.cells.buckets").Array() {
		got[bucket.Get("key").Str] = bucket.Get("doc_count").Int()
	}
	assert.Equal(t, want, got)
}
