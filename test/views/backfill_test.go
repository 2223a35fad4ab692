//go:build servers

package views

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/rig"
)

func TestBackfillBesideLiveWrites(t *testing.T) {
	t.Parallel()
	w := newWorld(t, readings(latestView, geohashView), strings.Replace(createReadings, "cdc = true", "cdc = false", 1))
	w.fill("v", 40, 100)
	w.exec("ALTER TABLE $ks.r WITH cdc = true")
	w.MustRun(t, "init")
	w.MustStart(t)
	w.awaitView("r_geohash", "word that a backfill is needed", says("backfill"))
	require.Regexp(t, "incomplete.*backfill", w.Log())
	require.Regexp(t, "incomplete.*backfill", w.Try(t, "status").Stdout)

	stop := w.churn(40)
	w.MustRun(t, "backfill", "--rate", "2000")
	stop()
	w.converge()
	w.awaitView("r_geohash", "the notice to go", not(says("backfill")))

	// A view that is added later is the only one that needs it.
	w.MustStop(t)
	w.configure(readings())
	w.MustRun(t, "init")
	w.MustStart(t)
	w.awaitView("$ks", "word that a backfill is needed", says("backfill"))
	w.awaitView("r_geohash", "no notice", not(says("backfill")))
	stop = w.churn(40)
	w.MustRun(t, "backfill", "--view", w.keyspace, "--rate", "2000")
	stop()
	w.converge()
}

func TestBackfillOfAWindowThenThroughAKill(t *testing.T) {
	t.Parallel()
	const vehicles, rowsEach = 200, 20
	w := newWorld(t, readings(geohashView), createReadings)
	w.fill("v", vehicles, rowsEach)
	for ts := range int64(9) {
		w.put(reading{v: "old", ts: 1_700_000_000_001 + ts})
	}
	w.MustRun(t, "init")
	w.MustRun(t, "backfill", "--from", "2023-11-14T22:13:20.003Z", "--to", "2023-11-14T22:13:20.005Z")
	w.epoch = 1_700_000_000_000
	require.ElementsMatch(t, []int64{3, 4, 5}, w.times(w.selectJSON("ts FROM $ks.r_geohash")))
	require.NotEmpty(t, w.selectJSON("incomplete FROM $ks.geotail_views")[0].Get("incomplete").Str, "a window is not the whole view")

	slow, err := w.Spawn("backfill", "--rate", "500", "--parallel", "1")
	require.NoError(t, err)
	rig.MustEventually(t, func() error {
		if w.count("geotail_backfills") < 4 {
			return errors.New("it has saved too little progress")
		}
		return nil
	})
	slow.Kill()
	require.NotEmpty(t, w.differences(), "it ended before the kill")

	// The progress is in Cassandra, so any node can go on.
	rest := w.another(readings(geohashView)).Try(t, "backfill")
	require.Zero(t, rest.Code, rest)
	require.NoError(t, w.Equal(t.Context()))
	require.Less(t, rowsRead(t, rest), vehicles*rowsEach*9/10)
}

func rowsRead(t *testing.T, backfill rig.Result) int {
	match := regexp.MustCompile(`read (\d+) source rows`).FindStringSubmatch(backfill.Stdout)
	require.NotNil(t, match, backfill)
	rows, err := strconv.Atoi(match[1])
	require.NoError(t, err)
	return rows
}

func TestBackfillOfAWidePartition(t *testing.T) {
	t.Parallel()
	rows := 50_000 // more than one batch of a backfill
	if *fullSize {
		rows = 2_000_000
	}
	w := newWorld(t, readings(latestView, geohashView), createReadings)
	w.fill("wide", 1, rows)
	w.MustRun(t, "init")
	require.Equal(t, 1, rowsRead(t, w.Try(t, "backfill", "--view", "r_latest")))

	backfill, err := w.Spawn("backfill", "--view", "r_geohash")
	require.NoError(t, err)
	code, err := backfill.Wait(t.Context())
	require.NoError(t, err)
	require.Zero(t, code)
	t.Logf("%d rows took at most %d MB", rows, backfill.PeakMemory()>>20)
	require.Less(t, backfill.PeakMemory(), int64(250<<20))
	require.NoError(t, w.Equal(t.Context()))
}
