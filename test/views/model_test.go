//go:build servers

package views

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/test/rig"
)

var (
	firstSeed = flag.Int("first-seed", 1, "the model test's first seed")
	seedCount = flag.Int("seeds", 6, "how many seeds the model test plays")
)

// Seeds are played side by side, each on vehicles of its own. Those of one run share their daemons' faults.
const (
	seedsPerRun = 20
	modelRounds = 60
	roundPause  = 80 * time.Millisecond
)

var modelTables = []string{
	`CREATE TABLE $ks.hourly (v text, bucket text, ts timestamp, depot text, lat double, lon double, kwh double, model text STATIC,
		PRIMARY KEY ((v, bucket), ts)) WITH CLUSTERING ORDER BY (ts DESC) AND cdc = true`,
	`CREATE TABLE $ks.legacy (v text, ts timestamp, depot text, lat double, lon double, kwh double, model text STATIC,
		PRIMARY KEY (v, ts)) WITH default_time_to_live = 86400 AND cdc = true`,
	`CREATE TABLE $ks.vehicles (v text PRIMARY KEY, owner text)`,
}

const modelSources = `
- table: $ks.hourly
  entity: v
  time: ts
  position: {lat: lat, lon: lon}
  bucket: {column: bucket, unit: hour}
  views:
    - {kind: latest, name: hourly_latest, group: depot}
    - {kind: geohash, name: hourly_geohash}
    - {kind: elasticsearch, name: $ks}
    - {kind: history, name: hourly_history, bucket: auto}
- table: $ks.legacy
  entity: v
  time: ts
  position: {lat: lat, lon: lon}
  lookup: vehicles
  views:
    - {kind: latest, name: legacy_latest, group: owner, columns: [lat, kwh]}
    - {kind: geohash, name: legacy_geohash, precision: 3, columns: [depot]}
    - {kind: elasticsearch, name: $ks-legacy, index_per: month}
    - {kind: history, name: legacy_history, bucket: {column: hour, unit: hour}}
`

func TestModel(t *testing.T) {
	t.Parallel()
	for first, end := *firstSeed, *firstSeed+*seedCount; first < end; first += seedsPerRun {
		last := min(first+seedsPerRun, end) - 1
		t.Run(fmt.Sprintf("seeds %d to %d", first, last), func(t *testing.T) {
			t.Parallel()
			playModel(t, first, last)
		})
	}
}

// playModel checks the views twice, since a replay resyncs what it meets and so could hide an earlier fault.
func playModel(t *testing.T, first, last int) {
	w := startWorld(t, modelSources, modelTables...)
	var scripts []*script
	for seed := first; seed <= last; seed++ {
		scripts = append(scripts, newScript(seed))
	}
	random := rand.New(rand.NewPCG(uint64(first), 0))
	restart := func(site *world) {
		site.Kill()
		require.NoError(t, site.Launch())
	}

	playRounds(w, scripts, func() {
		if random.IntN(20) == 0 {
			restart(w)
		}
	})
	checkModel(w, scripts, "kills")

	replica := w.another(modelSources)
	replica.MustStart(t)
	var commands errgroup.Group
	playRounds(w, scripts, func() {
		switch random.IntN(50) {
		case 0:
			restart(w)
		case 1:
			restart(replica)
		case 2, 3:
			require.NoError(t, replica.Pause())
		case 4, 5:
			require.NoError(t, replica.Resume())
		case 6:
			require.NoError(t, w.Rewind())
			restart(w)
		case 7:
			commands.Go(func() error {
				_, err := w.Output(t.Context(), "backfill")
				return err
			})
		}
	})
	require.NoError(t, replica.Resume())
	require.NoError(t, commands.Wait())
	replica.MustCatchUp(t)
	checkModel(w, scripts, "a second daemon, replays and backfills")

	replica.Kill()
	require.NoError(t, w.Rewind())
	w.MustStart(t)
	checkModel(w, scripts, "a replay of the whole log")
}

func playRounds(w *world, scripts []*script, fault func()) {
	for range modelRounds {
		var round errgroup.Group
		for _, s := range scripts {
			round.Go(func() error {
				for _, statement := range s.round() {
					if err := bed.Session.Query(w.expand(statement)).ExecContext(w.t.Context()); err != nil {
						return fmt.Errorf("seed %d: %s: %w", s.seed, statement, err)
					}
				}
				return nil
			})
		}
		fault()
		require.NoError(w.t, round.Wait())
		time.Sleep(roundPause)
	}
}

var modelVehicle = regexp.MustCompile(`seed\d+-\w`)

func checkModel(w *world, scripts []*script, after string) {
	time.Sleep((longestShortTTL + 1) * time.Second)
	w.MustCatchUp(w.t)
	var differences rig.Differences
	err := rig.Eventually(w.t.Context(), func() (err error) {
		if differences, err = w.Differences(context.WithoutCancel(w.t.Context())); err == nil && len(differences) > 0 {
			err = fmt.Errorf("%s", differences)
		}
		return err
	})
	wrong := map[string]bool{}
	for _, difference := range differences {
		wrong[modelVehicle.FindString(difference.Key)] = true
	}
	for _, s := range scripts {
		for _, v := range slices.Sorted(maps.Keys(s.played)) {
			if wrong[v] {
				w.t.Errorf("seed %d fails; play it again with `make model FIRST_SEED=%[1]d SEEDS=1`. Its statements on %s:\n%s",
					s.seed, v, strings.Join(s.played[v], "\n"))
			}
		}
	}
	require.NoError(w.t, err, "after "+after)
	require.NotZero(w.t, w.count("hourly_geohash")+w.count("legacy_geohash"), "the scripts left nothing to compare")
}
