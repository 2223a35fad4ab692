//go:build servers

package views

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// verify returns the exit code, and each view's result by its kind.
func (w *world) verify(flags ...string) (code int, results map[string]gjson.Result) {
	w.t.Helper()
	result := w.Try(w.t, append([]string{"verify", "--json"}, flags...)...)
	kinds := map[string]string{"r_latest": "latest", "r_geohash": "geohash", w.keyspace: "index"}
	results = map[string]gjson.Result{}
	gjson.ForEachLine(result.Stdout, func(line gjson.Result) bool {
		results[kinds[line.Get("view").Str]] = line
		return true
	})
	require.NotEmpty(w.t, results, result)
	return result.Code, results
}

func tallies(result gjson.Result) string {
	return fmt.Sprintf("%d missing, %d extra, %d different", result.Get("missing").Int(), result.Get("extra").Int(), result.Get("different").Int())
}

func TestVerifyFindsAndFixesWhatWasDoneByHand(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	w.fill("v", 30, 10)
	w.converge()
	w.MustStop(t)
	w.MustRun(t, "verify")

	w.exec("DELETE FROM $ks.r_latest WHERE depot = 'depot1' AND v = 'v1'")
	w.exec("UPDATE $ks.r_latest SET kwh = -1 WHERE depot = 'depot2' AND v = 'v2'")
	w.exec("INSERT INTO $ks.r_latest (depot, v, ts) VALUES ('depot0', 'planted', ?)", time.Now())
	w.exec("INSERT INTO $ks.r_latest (depot, v, ts) VALUES ('elsewhere', 'v3', 1)")

	const key = " WHERE geohash_prefix = ? AND gt_bucket = ? AND gt_shard = ? AND ts = ? AND v = ?"
	keyOf := func(v string) []any {
		_, rows, _ := w.held(v)
		return []any{rows[0].Get("geohash_prefix").Str, w.millis(rows[0].Get("gt_bucket")), rows[0].Get("gt_shard").Int(), w.millis(rows[0].Get("ts")), v}
	}
	w.exec("DELETE FROM $ks.r_geohash"+key, keyOf("v1")...)
	w.exec("UPDATE $ks.r_geohash SET kwh = -1"+key, keyOf("v2")...)
	w.exec("UPDATE $ks.r_geohash SET lat = 1, lon = 1"+key, append(keyOf("v3")[:4], "planted")...)
	w.exec("UPDATE $ks.r_geohash SET lat = 1, lon = 1"+key, append([]any{"s00tw", int64(12345), 7}, keyOf("v3")[3:]...)...)

	document := func(v string) (path string, source string) {
		hit := w.search(`{"term":{"v":"` + v + `"}}`)[0]
		return "/" + hit.Get("_index").Str + "/_doc/" + hit.Get("_id").Str, hit.Get("_source").Raw
	}
	path, _ := document("v1")
	w.request(http.MethodDelete, path, "")
	path, source := document("v2")
	w.request(http.MethodPut, path, gjson.Get("["+source+`,{"kwh":-1}]`, "@join").Raw)
	path, source = document("v3")
	w.request(http.MethodPut, path+"copy", source)
	w.request(http.MethodPut, "/$ks-gt-early/_doc/planted", `{"v":"planted","ts":"2020-01-01T00:00:00Z"}`)

	code, results := w.verify()
	require.Equal(t, 1, code)
	require.Len(t, results, 3)
	for kind, result := range results {
		require.Equal(t, "1 missing, 2 extra, 1 different", tallies(result), kind)
		require.Equal(t, "v1", result.Get("examples.missing.0.v").Str, kind)
		require.Equal(t, "v2", result.Get("examples.different.0.v").Str, kind)
		require.Contains(t, result.Get("examples.extra").Raw, "planted", kind)
	}
	w.MustRun(t, "verify", "--from", "2021-01-01", "--to", "-3h")
	require.Len(t, w.differences(), 3, "verify changed something without --fix")

	w.MustRun(t, "verify", "--fix")
	require.NoError(t, w.Equal(t.Context()))
	w.MustRun(t, "verify")

	// What was mended still follows the source.
	w.MustStart(t)
	w.exec("DELETE FROM $ks.r WHERE v = 'v1'")
	w.put(reading{v: "v2", ts: time.Now().UnixMilli()})
	w.converge()
}

func TestVerifyAsksBeforeItRemovesMuch(t *testing.T) {
	t.Parallel()
	w := newWorld(t, readings(geohashView), createReadings)
	w.MustRun(t, "init")
	w.fill("v", 3, 1200)
	w.MustRun(t, "backfill")
	w.exec("DELETE FROM $ks.r WHERE v = 'v0'")

	refusal := w.Try(t, "verify", "--fix")
	require.Equal(t, 1, refusal.Code, refusal)
	require.Contains(t, refusal.String(), "--force")
	require.Equal(t, 3600, w.count("r_geohash"))
	w.MustRun(t, "verify", "--fix", "--force")
	require.NoError(t, w.Equal(t.Context()))
}

// churn inserts, changes and deletes the rows of vehicles that fill made, until the returned function is called.
func (w *world) churn(vehicles int) (stop func()) {
	var last time.Time
	return w.keepWriting(func(i int) (string, []any) {
		v := fmt.Sprint("v", i/4%vehicles)
		switch i % 4 {
		case 0, 1:
			last = time.Now()
			return "INSERT INTO $ks.r (v, ts, depot, lat, lon, kwh) VALUES (?, ?, ?, 1, 2, 3)", []any{v, last, fmt.Sprint("depot", i%3)}
		case 2:
			return "UPDATE $ks.r SET lat = ? WHERE v = ? AND ts = ?", []any{float64(i % 80), v, last}
		}
		old := time.Now().Add(-time.Hour - time.Duration(i%97)*time.Second)
		return "DELETE FROM $ks.r WHERE v = ? AND ts > ? AND ts < ?", []any{v, old.Add(-2 * time.Second), old}
	})
}

func TestVerifyRaisesNoAlarmUnderLiveWrites(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	w.fill("v", 20, 100)
	defer w.churn(20)()
	for range 2 {
		w.MustRun(t, "verify")
	}
}
