//go:build servers

package views

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/rig"
)

// Each case is given a vehicle of its own.
var dataCases = []struct {
	name string
	run  func(w *world, v string)
}{
	{"partition delete", func(w *world, v string) {
		for i, lat := range []float64{52.52, 48.1, -33.9} {
			w.put(reading{v: v, ts: int64(i + 1), lat: lat})
		}
		w.expect(v, "A@3", 1, 2, 3)
		w.exec("DELETE FROM $ks.r WHERE v = ?", v)
		w.expect(v, "")
	}},
	{"range delete", rangeDelete},
	{"partial updates", func(w *world, v string) {
		w.put(reading{v: v, ts: 1})
		for _, step := range []struct{ set, want, cell string }{
			{"kwh = 9", "A 52.52 13.4 9", "u33db"},
			{"lat = 48.1", "A 48.1 13.4 9", "u290z"},
			{"kwh = null", "A 48.1 13.4 ", "u290z"},
		} {
			w.exec("UPDATE $ks.r SET "+step.set+" WHERE v = ? AND ts = ?", v, w.epoch+1)
			w.expect(v, "A@1", 1)
			latest, geohash, index := w.held(v)
			for _, row := range slices.Concat(latest, geohash, index) {
				require.Equal(w.t, step.want, fmt.Sprint(row.Get("depot"), " ", row.Get("lat"), " ", row.Get("lon"), " ", row.Get("kwh")))
			}
			require.Equal(w.t, step.cell[:3], geohash[0].Get("geohash_prefix").Str[:3])
		}
	}},
	{"overwrite by insert moves the row and moves it back", func(w *world, v string) {
		for _, lat := range []float64{52.52, 48.1, 52.52} {
			w.put(reading{v: v, ts: 1, lat: lat})
			w.expect(v, "A@1", 1)
		}
	}},
	{"delete and insert again", func(w *world, v string) {
		w.put(reading{v: v, ts: 1})
		w.put(reading{v: v, ts: 2, depot: "B"})
		w.exec("DELETE FROM $ks.r WHERE v = ? AND ts = ?", v, w.epoch+2)
		w.expect(v, "A@1", 1)
		w.put(reading{v: v, ts: 2, depot: "B"})
		w.expect(v, "B@2", 1, 2)
	}},
	{"late pings", func(w *world, v string) {
		w.put(reading{v: v, ts: 2000})
		w.expect(v, "A@2000", 2000)
		w.put(reading{v: v, ts: 1000})
		w.put(reading{v: v, ts: 500, using: fmt.Sprint("USING TIMESTAMP ", time.Now().Add(-48*time.Hour).UnixMicro())})
		w.expect(v, "A@2000", 500, 1000, 2000)
	}},
	{"static cell alone", func(w *world, v string) {
		w.exec("UPDATE $ks.r SET model = 'x' WHERE v = ?", v)
		w.expect(v, "")
		w.put(reading{v: v, ts: 1})
		w.expect(v, "A@1", 1)
	}},
	{"bad positions", func(w *world, v string) {
		before := w.MustCatchUp(w.t)
		w.put(reading{v: v, ts: 1, lat: -118.2, lon: 34})
		w.put(reading{v: v, ts: 2, lat: math.NaN()})
		w.exec("INSERT INTO $ks.r (v, ts, depot, kwh) VALUES (?, ?, 'A', 1)", v, w.epoch+3)
		w.expect(v, "A@3")
		after := w.MustCatchUp(w.t)
		for _, view := range []string{"r_geohash", w.keyspace} {
			for _, cause := range []string{"out_of_range", "not_a_number", "no_position"} {
				require.EqualValues(w.t, 1, rig.View(after, view).DeadLetters[cause]-rig.View(before, view).DeadLetters[cause], "%s in %s", cause, view)
			}
		}
		w.put(reading{v: v, ts: 4})
		w.expect(v, "A@4", 4)
	}},
}

func rangeDelete(w *world, v string) {
	for ts := range int64(9) {
		w.put(reading{v: v, ts: ts + 1})
	}
	w.expect(v, "A@9", 1, 2, 3, 4, 5, 6, 7, 8, 9)
	w.exec("DELETE FROM $ks.r WHERE v = ? AND ts >= ?", v, w.epoch+7)
	w.expect(v, "A@6", 1, 2, 3, 4, 5, 6)
	w.exec("DELETE FROM $ks.r WHERE v = ? AND ts > ? AND ts < ?", v, w.epoch+1, w.epoch+4)
	w.expect(v, "A@6", 1, 4, 5, 6)
}

// Pings of the moment start on the fast path, and those of 1970 are late from the start.
func TestData(t *testing.T) {
	t.Parallel()
	for when, epoch := range map[string]func() int64{"now": func() int64 { return time.Now().UnixMilli() }, "1970": func() int64 { return 0 }} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			w := startWorld(t, readings(), createReadings)
			for _, c := range dataCases {
				t.Run(c.name, func(t *testing.T) {
					w := w.in(t)
					w.epoch = epoch()
					c.run(w, c.name)
				})
			}
		})
	}
}

func TestRangeDeleteInAscendingOrder(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), strings.Replace(createReadings, "DESC", "ASC", 1))
	w.epoch = time.Now().UnixMilli()
	rangeDelete(w, "a")
}

// The lagging replica's daemon reads the log only up to the first change, long after the second was delivered.
func TestLaggingReplica(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	lagging := w.another(readings())
	lagging.MustStart(t)
	lagging.MustCatchUp(t)
	lagging.MustStop(t)

	w.epoch = time.Now().UnixMilli()
	w.put(reading{v: "deleted", ts: 1})
	w.put(reading{v: "moved", ts: 1})
	w.expect("deleted", "A@1", 1)
	require.NoError(t, lagging.CutLog())

	w.request(http.MethodPut, "/$ks/_settings", `{"index.gc_deletes":"1s"}`)
	w.exec("DELETE FROM $ks.r WHERE v = 'deleted' AND ts = ?", w.epoch+1)
	w.put(reading{v: "moved", ts: 2, depot: "B"})
	w.expect("deleted", "")
	time.Sleep(2 * time.Second)
	w.request(http.MethodPost, "/$ks/_refresh", "") // which is when Elasticsearch forgets deletes

	for range 2 {
		lagging.MustRun(t, "run", "--once")
		w.expect("deleted", "")
		w.expect("moved", "B@2", 1, 2)
		require.NoError(t, lagging.Rewind())
	}
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	const ttl = 12
	using := fmt.Sprint("USING TTL ", ttl)
	w := startWorld(t, readings(), createReadings)
	w.epoch = time.Now().UnixMilli()

	w.MustStop(t)
	w.put(reading{v: "expired while stopped", ts: 1, using: "USING TTL 1"})
	time.Sleep(2 * time.Second)
	w.MustStart(t)
	w.expect("expired while stopped", "")

	w.put(reading{v: "explicit", ts: 1, using: using})
	w.put(reading{v: "falls back", ts: 1})
	w.put(reading{v: "falls back", ts: 2, depot: "B", using: using})
	w.put(reading{v: "one cell", ts: 1})
	w.exec("UPDATE $ks.r "+using+" SET lat = 48.1 WHERE v = 'one cell' AND ts = ?", w.epoch+1)
	w.put(reading{v: "made lasting", ts: 1, using: using})
	w.put(reading{v: "made lasting", ts: 1})
	w.exec(fmt.Sprint("ALTER TABLE $ks.r WITH default_time_to_live = ", ttl))
	w.put(reading{v: "by default", ts: 1})
	w.put(reading{v: "long", ts: 1, using: "USING TTL 3600"})
	written := time.Now()
	w.converge()

	time.Sleep(time.Until(written.Add(ttl * time.Second * 2 / 3)))
	require.NoError(t, w.Rewind())
	w.MustStart(t)
	time.Sleep(time.Until(written.Add((ttl + 1) * time.Second)))
	w.expect("explicit", "")
	w.expect("by default", "")
	w.expect("falls back", "A@1", 1)
	w.expect("one cell", "A@1")
	w.expect("made lasting", "A@1", 1)

	// The replay came at least 8 s into this life, and has not started it again.
	end := func(table string) int64 {
		for _, row := range w.selectJSON("v, TTL(kwh) AS ttl FROM $ks." + table) {
			if row.Get("v").Str == "long" {
				return time.Now().Unix() + row.Get("ttl").Int()
			}
		}
		return 0
	}
	_, _, index := w.held("long")
	require.InDeltaSlice(t, slices.Repeat([]int64{end("r")}, 3), []int64{end("r_latest"), end("r_geohash"), index[0].Get("gt_expires").Int()}, 5)
}
