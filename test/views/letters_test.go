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
	"github.com/tidwall/gjson"

	"github.com/geotail/geotail/test/rig"
)

// expectLetters waits until `dead-letters` lists exactly these, each as "view vehicle cause".
func (w *world) expectLetters(want ...string) {
	w.t.Helper()
	for i := range want {
		want[i] = w.expand(want[i])
	}
	slices.Sort(want)
	rig.MustEventually(w.t, func() error {
		var listed []string
		gjson.ForEachLine(w.MustRun(w.t, "dead-letters", "--json"), func(letter gjson.Result) bool {
			listed = append(listed, fmt.Sprint(letter.Get("view"), " ", letter.Get("key.v"), " ", letter.Get("cause")))
			return true
		})
		if slices.Sort(listed); !slices.Equal(listed, want) {
			return fmt.Errorf("listed: %q\nwanted: %q", listed, want)
		}
		return nil
	})
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	w.epoch = time.Now().UnixMilli()
	w.put(reading{v: "fine", ts: 1})
	w.converge()
	// With this mapping, Lucene refuses a long depot.
	w.request(http.MethodPut, "/$ks/_mapping", `{"properties":{"depot":{"type":"keyword","ignore_above":100000}}}`)

	const year = 365 * 24 * 3600 * 1000
	w.put(reading{v: "north", ts: 1, lat: 120})
	w.put(reading{v: "nan", ts: 1, lon: math.NaN()})
	w.put(reading{v: "ahead", ts: year})
	w.put(reading{v: "long", ts: 1, depot: strings.Repeat("x", 40_000)})
	w.exec("INSERT INTO $ks.r (v, ts, kwh) VALUES ('bare', ?, 1)", w.epoch+1)
	w.put(reading{v: "fine", ts: 2})
	letters := []string{
		"r_geohash north out_of_range", "$ks north out_of_range", "r_geohash nan not_a_number", "$ks nan not_a_number",
		"r_latest ahead clock_ahead", "r_geohash ahead clock_ahead", "$ks ahead clock_ahead", "$ks long rejected",
		"r_latest bare no_group", "r_geohash bare no_position", "$ks bare no_position",
	}
	w.expectLetters(letters...)
	require.Equal(t, map[string]int64{"out_of_range": 1, "not_a_number": 1, "clock_ahead": 1, "rejected": 1, "no_position": 1},
		rig.View(w.MustCatchUp(t), w.keyspace).DeadLetters)
	require.Equal(t, map[string]int{w.keyspace: 1}, w.differences(), "only the rejected document is lacking")
	require.Contains(t, w.MustRun(t, "dead-letters"), "[depot]")

	w.Kill()
	w.MustStart(t)
	w.expectLetters(letters...)

	w.exec("UPDATE $ks.r SET lat = 12 WHERE v = 'north' AND ts = ?", w.epoch+1)
	w.exec("UPDATE $ks.r SET depot = 'A' WHERE v = 'long' AND ts = ?", w.epoch+1)
	w.put(reading{v: "bare", ts: 1})
	w.exec("DELETE FROM $ks.r WHERE v = 'ahead' AND ts = ?", w.epoch+year)
	w.exec("DELETE FROM $ks.r WHERE v = 'nan'")
	for _, v := range []string{"north", "long", "bare"} {
		w.expect(v, "A@1", 1)
	}
	w.expectLetters()
}

func TestPingFromAFastClockComesWhenDue(t *testing.T) {
	t.Parallel()
	w := startWorld(t, readings(), createReadings)
	w.epoch = time.Now().UnixMilli()
	const ahead = 5*60_000 + 6000
	w.put(reading{v: "a", ts: 1})
	w.put(reading{v: "a", ts: ahead, depot: "B"})
	w.put(reading{v: "a", ts: 2})
	w.MustCatchUp(t)
	w.Kill()
	w.MustStart(t)
	time.Sleep(time.Until(time.UnixMilli(w.epoch + 6000)))
	w.expect("a", fmt.Sprint("B@", ahead), 1, 2, ahead)
	w.expectLetters()
}
