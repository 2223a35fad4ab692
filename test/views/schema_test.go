//go:build servers

package views

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/status"
)

// load writes fresh pings until the returned function is called.
func (w *world) load() (stop func()) {
	return w.keepWriting(func(i int) (string, []any) {
		return "INSERT INTO $ks.r (v, ts, depot, lat, lon, kwh) VALUES (?, ?, 'A', ?, 13.4, 1)", []any{fmt.Sprint("load", i%20), time.Now(), 52 + float64(i%100)/100}
	})
}

func TestColumnAddedUnderLoadThenDropped(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	putWithCharge := func(v string) {
		w.exec("INSERT INTO $ks.r (v, ts, depot, lat, lon, kwh, soc) VALUES (?, ?, 'A', 1, 2, 3, 80)", v, time.Now())
	}
	stop := w.load()
	w.exec("ALTER TABLE $ks.r ADD soc int")
	putWithCharge("at once")
	w.awaitView("r_geohash", "word of the new column", says("soc"))
	stop()
	w.MustCatchUp(t)
	w.MustStop(t)

	putWithCharge("in the backlog")
	w.exec("ALTER TABLE $ks.r DROP soc")
	w.MustStart(t)
	w.converge()
	for _, v := range []string{"at once", "in the backlog"} {
		latest, geohash, index := w.held(v)
		require.Equal(t, []int{1, 1, 1}, []int{len(latest), len(geohash), len(index)}, v)
	}
}

func TestCopiedColumnIsDropped(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	w.epoch = time.Now().UnixMilli()
	w.put(reading{v: "a", ts: 1})
	w.converge()
	w.exec("ALTER TABLE $ks.r DROP kwh")
	w.exec("INSERT INTO $ks.r (v, ts, depot, lat, lon) VALUES ('a', ?, 'A', 1, 2)", w.epoch+2)
	w.exec("UPDATE $ks.r SET lat = 3 WHERE v = 'a' AND ts = ?", w.epoch+1)
	w.expect("a", "A@2", 1, 2)
	w.MustRun(t, "verify")
}

func TestSourceIsTruncatedRecreatedAndDropped(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	w.fill("old", 10, 20)
	w.converge()

	w.exec("TRUNCATE $ks.r")
	w.put(reading{v: "old1", ts: 1})
	w.expect("old1", "A@1", 1)
	require.Equal(t, 1, w.count("r_geohash"))

	w.MustStop(t)
	w.fill("backlog", 3, 5)
	w.exec("TRUNCATE $ks.r")
	w.put(reading{v: "a", ts: 2})
	w.MustStart(t)
	w.expect("a", "A@2", 2)

	w.exec("DROP TABLE $ks.r")
	for _, view := range []string{"r_latest", "r_geohash", "$ks"} {
		w.awaitView(view, "word that the source is gone", says("gone"))
	}
	require.Contains(t, w.Try(t, "status").Stdout, "gone")
	latest, geohash, index := w.held("a")
	require.Equal(t, []int{1, 1, 1}, []int{len(latest), len(geohash), len(index)}, "a drop removes nothing")

	w.exec(createReadings)
	w.put(reading{v: "b", ts: 3})
	w.expect("b", "A@3", 3)
	w.expect("a", "")
	w.awaitView("r_geohash", "the notice to go", not(says("gone")))
}

func TestSourceIsRecreatedWithAnotherKey(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	w.MustStop(t)
	w.fill("backlog", 3, 5)
	w.exec("DROP TABLE $ks.r")
	w.exec(strings.NewReplacer("v text,", "v text, day int,", "(v, ts)", "((v, day), ts)").Replace(createReadings))
	w.exec("INSERT INTO $ks.r (v, day, ts, depot, lat, lon, kwh) VALUES ('a', 1, 1, 'A', 1, 2, 3)")

	refusal := w.Try(t, "run", "--once")
	require.Equal(t, 1, refusal.Code, refusal)
	require.Contains(t, refusal.Stderr, "v, day, ts")
	require.Contains(t, refusal.Stderr, "new name")
	require.Zero(t, w.count("r_geohash"))

	// A latest view has no part of the key but the entity and the time, so it can go on.
	w.configure(readings(latestView))
	w.MustStart(t)
	w.converge()
	require.Equal(t, 1, w.count("r_latest"))
}

func TestChangingAView(t *testing.T) {
	t.Parallel()
	with := func(columns string) string {
		return readings("{kind: latest, name: r_latest, group: depot, columns: "+columns+"}",
			"{kind: geohash, name: r_geohash, columns: "+columns+"}", "{kind: elasticsearch, name: $ks, columns: "+columns+"}")
	}
	incomplete := says("incomplete")
	old := startWorld(t, with("[lat]"), createReadings)
	old.fill("v", 5, 5)
	old.converge()

	for setting, view := range map[string]string{
		"precision": "{kind: geohash, name: r_geohash, precision: 4}",
		"retention": "{kind: geohash, name: r_geohash, retention: 1d}",
		"group":     "{kind: latest, name: r_latest, group: kwh}",
		"kind":      "{kind: geohash, name: r_latest}",
		"index_per": "{kind: elasticsearch, name: $ks, index_per: month}",
	} {
		changed := old.another(readings(view))
		for _, command := range []string{"init", "run"} {
			refusal := changed.Try(t, command)
			require.Equal(t, 1, refusal.Code, refusal)
			require.Regexp(t, "new name.*backfill.*switch", refusal.Stderr, setting)
		}
	}

	// A rolling restart: both daemons deliver the same changes.
	w := old.another(with("[lat, kwh]"))
	require.Contains(t, w.MustRun(t, "init", "--dry-run"), "ADD kwh double")
	w.MustRun(t, "init")
	w.MustStart(t)
	w.awaitView("r_geohash", "word that a backfill is needed", incomplete)
	stop := w.load()
	w.exec("UPDATE $ks.r SET lat = 10 WHERE v = 'v1' AND ts = 5")
	old.MustCatchUp(t)
	stop()
	old.converge()
	for _, view := range old.MustCatchUp(t).Views {
		require.Empty(t, view.Error)
	}
	old.MustStop(t)

	w.MustRun(t, "backfill")
	w.converge()
	for _, view := range []string{"r_latest", "r_geohash", "$ks"} {
		w.awaitView(view, "the notice to go", func(view status.ViewReport) bool { return !incomplete(view) })
	}
}
