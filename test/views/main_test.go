//go:build servers

// Package views checks, through the binary and on real servers, that views equal their source.
package views

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/rig"
)

var bed *rig.Bed

func TestMain(m *testing.M) {
	flag.DurationVar(&rig.Patience, "patience", rig.Patience, "how long a test waits for anything")
	// Most tests spend their time waiting for an expiry or a poll. The command line overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	rig.Main(m, &bed, rig.BedOptions{})
}

// The views of a world's table. In statements and configs, $ks stands for the keyspace.
const (
	latestView  = "{kind: latest, name: r_latest, group: depot}"
	geohashView = "{kind: geohash, name: r_geohash}"
	searchView  = "{kind: elasticsearch, name: $ks}"
)

const createReadings = `CREATE TABLE $ks.r (v text, ts timestamp, depot text, lat double, lon double, kwh double, model text STATIC,
	PRIMARY KEY (v, ts)) WITH CLUSTERING ORDER BY (ts DESC) AND cdc = true`

// readings configures the table of createReadings with some views, by default all three.
func readings(views ...string) string {
	if len(views) == 0 {
		views = []string{latestView, geohashView, searchView}
	}
	return "- {table: $ks.r, entity: v, time: ts, position: {lat: lat, lon: lon}, views: [" + strings.Join(views, ", ") + "]}\n"
}

// world is a keyspace with a site.
type world struct {
	*rig.Site
	t        *testing.T
	keyspace string
	// epoch is added to the event times that tests give, in milliseconds.
	epoch int64
}

// newWorld makes a keyspace with some tables, and a site that has yet to run init.
func newWorld(t *testing.T, sources string, tables ...string) *world {
	t.Helper()
	w := &world{t: t, keyspace: bed.Keyspace(t)}
	for _, statement := range tables {
		w.exec(statement)
	}
	return w.another(sources)
}

// startWorld is newWorld, then init and run.
func startWorld(t *testing.T, sources string, tables ...string) *world {
	t.Helper()
	w := newWorld(t, sources, tables...)
	w.MustRun(t, "init")
	w.MustStart(t)
	return w
}

// another returns the same keyspace with a second site, as on another replica.
func (w *world) another(sources string) *world {
	other := *w
	other.Site = bed.Site(w.t, rig.Options{Sources: w.expand(sources)})
	return &other
}

// in returns the world as a subtest uses it.
func (w *world) in(t *testing.T) *world {
	sub := *w
	sub.t = t
	return &sub
}

func (w *world) expand(text string) string { return strings.ReplaceAll(text, "$ks", w.keyspace) }

func (w *world) configure(sources string) {
	w.t.Helper()
	require.NoError(w.t, w.SetSources(w.expand(sources)))
}

func (w *world) exec(statement string, values ...any) {
	w.t.Helper()
	bed.Exec(w.t, w.expand(statement), values...)
}

// reading is a row of createReadings. Zeros stand for depot A, at 52.52, 13.40.
type reading struct {
	v        string
	ts       int64
	depot    string
	lat, lon float64
	// using is a clause such as "USING TTL 3".
	using string
}

func (w *world) put(r reading) {
	w.t.Helper()
	w.exec("INSERT INTO $ks.r (v, ts, depot, lat, lon, kwh) VALUES (?, ?, ?, ?, ?, 1) "+r.using,
		r.v, w.epoch+r.ts, cmp.Or(r.depot, "A"), cmp.Or(r.lat, 52.52), cmp.Or(r.lon, 13.40))
}

// fill writes rows for each of some vehicles, a second apart and ending an hour ago.
func (w *world) fill(prefix string, vehicles, rowsEach int) {
	w.t.Helper()
	const rowsPerBatch = 500
	insert := w.expand("INSERT INTO $ks.r (v, ts, depot, lat, lon, kwh) VALUES (?, ?, ?, ?, ?, ?)")
	end := time.Now().Add(-time.Hour)
	for v := range vehicles {
		for first := 0; first < rowsEach; first += rowsPerBatch {
			batch := bed.Session.Batch(gocql.UnloggedBatch)
			for i := first; i < min(first+rowsPerBatch, rowsEach); i++ {
				batch.Query(insert, fmt.Sprint(prefix, v), end.Add(-time.Duration(i)*time.Second), fmt.Sprint("depot", v%5),
					52+float64(v%20)/50, 13+float64(i%7)/100, float64(i))
			}
			require.NoError(w.t, batch.ExecContext(w.t.Context()))
		}
	}
}

func (w *world) converge(views ...string) {
	w.t.Helper()
	w.MustConverge(w.t, views...)
}

// differences counts the rows that each view has wrong.
func (w *world) differences() map[string]int {
	w.t.Helper()
	found, err := w.Differences(w.t.Context())
	require.NoError(w.t, err)
	counts := map[string]int{}
	for _, difference := range found {
		counts[difference.View]++
	}
	return counts
}

// selectJSON runs SELECT JSON with the rest of a statement.
func (w *world) selectJSON(rest string) []gjson.Result {
	w.t.Helper()
	var (
		rows []gjson.Result
		row  string
	)
	found := bed.Session.Query(w.expand("SELECT JSON " + rest)).IterContext(w.t.Context())
	for found.Scan(&row) {
		rows = append(rows, gjson.Parse(row))
	}
	require.NoError(w.t, found.Close(), rest)
	return rows
}

func (w *world) count(table string) int {
	w.t.Helper()
	return int(w.selectJSON("count(*) FROM $ks." + table)[0].Get("count").Int())
}

func (w *world) request(method, path, body string) gjson.Result {
	w.t.Helper()
	answer, err := bed.Search.Request(w.t.Context(), method, w.expand(path), w.expand(body))
	require.NoError(w.t, err)
	return gjson.ParseBytes(answer)
}

// search returns the hits of a query on the keyspace's alias.
func (w *world) search(query string) []gjson.Result {
	w.t.Helper()
	w.request(http.MethodPost, "/$ks/_refresh", "")
	return w.request(http.MethodPost, "/$ks/_search", `{"size":10000,"version":true,"query":`+query+`}`).Get("hits.hits").Array()
}

// held returns a vehicle's rows in the latest table, the geohash table and the index.
func (w *world) held(v string) (latest, geohash, index []gjson.Result) {
	w.t.Helper()
	others := func(row gjson.Result) bool { return row.Get("v").Str != v }
	for _, hit := range w.search(fmt.Sprintf(`{"term":{"v":%q}}`, v)) {
		index = append(index, hit.Get("_source"))
	}
	return slices.DeleteFunc(w.selectJSON("* FROM $ks.r_latest"), others), slices.DeleteFunc(w.selectJSON("* FROM $ks.r_geohash"), others), index
}

// expect waits for the views to equal the source. Then it checks where a vehicle
// is listed, as "depot@time" or "", and the times that it has on the map.
func (w *world) expect(v, listed string, onMap ...int64) {
	w.t.Helper()
	w.converge()
	latest, geohash, index := w.held(v)
	var listings []string
	for i, ts := range w.times(latest) {
		listings = append(listings, fmt.Sprint(latest[i].Get("depot"), "@", ts))
	}
	require.Equal(w.t, listed, strings.Join(listings, " "), "in the latest table")
	require.ElementsMatch(w.t, onMap, w.times(geohash), "in the geohash table")
	require.ElementsMatch(w.t, onMap, w.times(index), "in the index")
}

func (w *world) times(rows []gjson.Result) []int64 {
	w.t.Helper()
	var times []int64
	for _, row := range rows {
		times = append(times, w.millis(row.Get("ts"))-w.epoch)
	}
	return times
}

// millis reads a timestamp as Cassandra or the index spells it.
func (w *world) millis(timestamp gjson.Result) int64 {
	w.t.Helper()
	at, err := time.Parse(time.RFC3339, strings.Replace(timestamp.Str, " ", "T", 1))
	require.NoError(w.t, err)
	return at.UnixMilli()
}

// awaitView waits until a view's report passes a test.
func (w *world) awaitView(name, what string, passes func(status.ViewReport) bool) {
	w.t.Helper()
	require.NoError(w.t, w.Await(w.t.Context(), func(report status.Report) error {
		if view := rig.View(report, w.expand(name)); !passes(view) {
			return fmt.Errorf("waiting for %s: %+v", what, view)
		}
		return nil
	}))
}

// says reports whether a view's error or one of its notices has some words in it.
func says(words string) func(status.ViewReport) bool {
	return func(view status.ViewReport) bool {
		return strings.Contains(fmt.Sprint(view.Error, view.Notices), words)
	}
}

func not(passes func(status.ViewReport) bool) func(status.ViewReport) bool {
	return func(view status.ViewReport) bool { return !passes(view) }
}

// keepWriting repeats a write in the background until the returned function is called.
func (w *world) keepWriting(write func(i int) (statement string, values []any)) (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	failed := make(chan error, 1)
	go func() {
		var err error
		for i := 0; ctx.Err() == nil && err == nil; i++ {
			statement, values := write(i)
			err = bed.Session.Query(w.expand(statement), values...).ExecContext(w.t.Context())
			time.Sleep(5 * time.Millisecond)
		}
		failed <- err
	}()
	return func() {
		w.t.Helper()
		cancel()
		require.NoError(w.t, <-failed)
	}
}
