//go:build servers

package query

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

func TestPageShowsTheFleet(t *testing.T) {
	const keyspace = "telemetry" // it shows in the screenshot
	site, pings := recentFleet(t, keyspace, 14_400, 22)
	b := openTab(t, site.URL+"/#group=london&stale=600")
	b.await("#live-summary", "london: 360 listed, 40 stale")
	b.await("#status", rig.FleetGeohash+" lag 0.0 s, backlog")
	b.await(".leaflet-control-attribution", "Natural Earth")
	assert.Equal(t, 360, b.count("#live-rows tbody tr"))
	assert.Equal(t, 40, b.count("#live-rows tr.stale"))
	b.screenshot("page-live")

	b.click("#only-stale")
	silent := b.await("#live-rows tbody td:nth-child(2)", "-")
	assert.Equal(t, 40, b.count("#live-rows tbody tr"))
	ping := pings[slices.IndexFunc(pings, func(p fleet.Ping) bool { return p.Vehicle.String() == silent })]
	ping.Time = time.Now().UTC().Truncate(time.Millisecond)
	_, err := fleet.Write(t.Context(), bed.Session, keyspace, slices.Values([]fleet.Ping{ping}))
	require.NoError(t, err)
	b.await("#live-summary", "39 stale")
	site.MustCatchUp(t)
	refresh(t, keyspace)

	b.click("#box-tab")
	b.click("#draw")
	b.do(chromedp.DragAndDropXY(190, 240, 440, 430))
	shown := b.await("#box-summary", "partitions")
	var box geo.Box
	_, err = fmt.Sscanf(evaluate[string](b, "bbox.value"), "%f,%f,%f,%f", &box.West, &box.South, &box.East, &box.North)
	require.NoError(t, err)
	inBox := countPings(append(pings, ping), func(p fleet.Ping) bool { return box.Contains(p.Point) })
	require.Greater(t, inBox, int64(100))
	assert.Regexp(t, "^"+humanize.Comma(inBox)+` rows in [\d.]+ ms, of [\d,]+ read from \d+ cells`, shown)
	b.screenshot("page")
	assert.Len(t, lines(b.download("#downloads [value=csv]", rig.FleetGeohash+".csv")), int(inBox)+1)

	b.set("#box-view", keyspace)
	b.await("#box-summary", " ms. ")
	assert.Equal(t, inBox, gjson.Get(b.download("#downloads [value=geojson]", keyspace+".geojson"), "features.#").Int())

	b.set("#bbox", "0,52,1,51")
	b.click("#search")
	b.await("#box-notice", "south latitude 52 is above north latitude 51")

	b.click("#live-tab")
	site.MustStop(t)
	b.await("#live-notice", "Not up to date")
	b.await("#status", "No status")
}

func TestPageCrossesTheAntimeridianAndOwnsUpToAPart(t *testing.T) {
	w := theWorld(t)
	b := openTab(t, w.URL+"/#bbox=170,-25,-170,-10&from=")
	want := w.scan(geo.Box{West: 170, South: -25, East: -170, North: -10}, 0, 1<<60)
	b.await("#box-summary", humanize.Comma(int64(len(want)))+" rows")
	b.await(".leaflet-control-attribution", "Natural Earth")
	b.screenshot("page-antimeridian")
	b.click("#draw")
	b.do(chromedp.DragAndDropXY(300, 300, 380, 420))
	assert.Regexp(t, `^17\d[\d.]*,-[\d.]+,-17\d`, evaluate[string](b, "bbox.value"))

	b.set("#bbox", "-180,-90,180,90")
	b.click("#search")
	b.await("#box-notice", "only the first 10,000 rows")
	b.screenshot("page-world")
}

func TestPageKeepsTextAsTextAndAsksForItsToken(t *testing.T) {
	var tiles atomic.Int32
	tileServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		tiles.Add(1)
		w.WriteHeader(http.StatusNoContent)
	}))
	t.Cleanup(tileServer.Close)
	const token = "a token of the test's own, long enough"
	site, put := depots(t, fmt.Sprintf("http: {token: %q, tile_url: '%s/{z}/{x}/{y}.png'}", token, tileServer.URL))
	site.MustRun(t, "init")
	site.MustStart(t)
	for _, name := range awkwardNames {
		put(name, name, time.Now())
	}
	site.MustConverge(t)

	b := openTab(t, site.URL)
	b.await("#token-prompt", "needs http.token")
	b.set("#token", "wrong")
	b.click("dialog button")
	b.await("#token-prompt", "refused")
	b.set("#token", token)
	b.click("dialog button")
	b.await("#live-summary", "1 listed")
	for _, name := range []string{"=1+1", scriptName} {
		b.set("#group", name)
		b.await("#live-summary", name+": 1 listed")
		b.click("#live-rows tbody tr")
		b.await(".leaflet-popup-pane", "depot: "+name)
	}
	b.screenshot("page-text")
	b.click("#box-tab")
	b.set("#bbox", "-14,52,-13,53")
	b.click("#search")
	b.await("#box-rows", scriptName)
	saved := b.download("#downloads [value=csv]", "by_cell.csv")
	assert.Equal(t, 2, strings.Count(saved, "'=1+1"))
	assert.Equal(t, 2, strings.Count(saved, "=1+1"))

	assert.False(t, evaluate[bool](b, "'ran' in window"))
	assert.Zero(t, b.count("body script, img[src=x]"))
	assert.Positive(t, tiles.Load())
}

func TestAnotherSiteCannotReadTheAPI(t *testing.T) {
	w := theWorld(t)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>") }))
	t.Cleanup(elsewhere.Close)
	b := openTab(t, elsewhere.URL)
	for _, mode := range []string{"cors", "no-cors"} {
		script := fmt.Sprintf(`fetch(%q, {mode: %q}).then(() => "answered", () => "refused")`, w.URL+"/v1/box?lat=0:1", mode)
		outcome, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
		require.NoError(t, err)
		assert.Equal(t, "refused", outcome, mode)
	}
}
