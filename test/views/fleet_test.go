//go:build servers

package views

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

var fullSize = flag.Bool("full", false, "run every fleet test at 200,000 pings from 60,000 vehicles")

// These tests free their node's own cdc_raw, so they run alone.

func TestFleet(t *testing.T) { playFleet(t, bed, 200_000) }

func TestFleetThroughKills(t *testing.T) { playFleetThroughKills(t, bed, sized(20_000)) }

func TestFleetOnCassandra41(t *testing.T) {
	options := servers.CassandraOptions{Version: servers.Cassandra41}
	if !*fullSize {
		options.YAML = map[string]any{"commitlog_segment_size": "1MiB"}
	}
	old := *bed
	var err error
	old.Node, err = bed.Set.Cassandra(t.Context(), options)
	require.NoError(t, err)
	defer old.Node.Kill()
	old.Session, err = old.Node.Session()
	require.NoError(t, err)
	defer old.Session.Close()
	t.Run("plain", func(t *testing.T) { playFleet(t, &old, sized(10_000)) })
	t.Run("kills", func(t *testing.T) { playFleetThroughKills(t, &old, sized(10_000)) })
}

func sized(pings int) int {
	if *fullSize {
		return 200_000
	}
	return pings
}

// newFleet registers three vehicles for each ten pings.
func newFleet(t *testing.T, on *rig.Bed, pings int) (vehicles *fleet.Fleet, keyspace string) {
	keyspace = on.FleetKeyspace(t)
	vehicles = fleet.New(fleet.Config{Seed: 1, Vehicles: pings * 3 / 10})
	require.NoError(t, vehicles.Register(t.Context(), on.Session, keyspace))
	return vehicles, keyspace
}

func playFleet(t *testing.T, on *rig.Bed, pings int) {
	vehicles, keyspace := newFleet(t, on, pings)
	site := on.Site(t, rig.Options{Sources: rig.FleetSources(keyspace), RealCDCRaw: true})
	site.MustRun(t, "init")
	site.MustStart(t)
	first := site.MustCatchUp(t).Views[0].Position

	require.NoError(t, vehicles.WriteN(t.Context(), on.Session, keyspace, pings))
	site.MustConverge(t)
	for _, view := range site.MustCatchUp(t).Views {
		require.EqualValues(t, pings, view.Changes, view.Name)
		require.NotEqual(t, segmentOf(first), segmentOf(view.Position), "the pings are all in one segment")
	}
	rig.MustEventually(t, func() error { return onlyUnfinished(site.CDCRaw) })
	site.MustStop(t)
}

func segmentOf(position string) string {
	segment, _, _ := strings.Cut(position, ":")
	return segment
}

// onlyUnfinished allows the live segment and the one that Cassandra makes ahead of need.
func onlyUnfinished(cdcRaw string) error {
	files, err := filepath.Glob(filepath.Join(cdcRaw, "*"))
	for _, path := range files {
		if !strings.HasSuffix(path, ".idx") {
			continue
		}
		if index, _ := os.ReadFile(path); strings.Contains(string(index), "COMPLETED") {
			return fmt.Errorf("%s is finished", path)
		}
	}
	if segments, _ := filepath.Glob(filepath.Join(cdcRaw, "*.log")); len(segments) > 2 {
		return fmt.Errorf("cdc_raw holds %v", segments)
	}
	return err
}

func playFleetThroughKills(t *testing.T, on *rig.Bed, pings int) {
	vehicles, keyspace := newFleet(t, on, pings)
	site := on.Site(t, rig.Options{Sources: rig.FleetSources(keyspace)})
	site.MustRun(t, "init")
	site.MustStart(t)
	for range 2 {
		// The daemon is killed once it has started on a backlog.
		require.NoError(t, site.Pause())
		require.NoError(t, vehicles.WriteN(t.Context(), on.Session, keyspace, pings/2))
		require.NoError(t, site.Resume())
		require.NoError(t, site.Await(t.Context(), func(report status.Report) error {
			if view := rig.View(report, rig.FleetGeohash); view.Changes == 0 {
				return fmt.Errorf("it has read nothing: %+v", view)
			}
			return nil
		}))
		site.Kill()
		site.MustStart(t)
	}
	site.MustConverge(t)

	require.NoError(t, site.Rewind())
	site.MustStart(t)
	site.MustConverge(t)
	for _, view := range site.MustCatchUp(t).Views {
		require.EqualValues(t, pings, view.Changes, "%s did not read the segments again", view.Name)
	}
}

func TestFreshPingsNeedNoSourceRead(t *testing.T) {
	t.Parallel()
	const vehicleCount, rounds = 300, 3
	keyspace := bed.FleetKeyspace(t)
	site := bed.Site(t, rig.Options{Sources: rig.FleetSources(keyspace)})
	site.MustRun(t, "init")
	site.MustStart(t)
	vehicles := fleet.New(fleet.Config{Vehicles: vehicleCount, Buses: -1, Start: time.Now()})
	require.NoError(t, vehicles.Register(t.Context(), bed.Session, keyspace))
	for range 2 {
		for range rounds {
			require.NoError(t, vehicles.WriteN(t.Context(), bed.Session, keyspace, vehicleCount))
		}
		site.MustConverge(t)
		metrics, err := site.Metrics(t.Context())
		require.NoError(t, err)
		for _, view := range []string{rig.FleetLatest, rig.FleetGeohash, keyspace} {
			label := fmt.Sprintf("{view=%q}", view)
			require.Contains(t, metrics, "geotail_view_source_reads_total"+label)
			require.Zero(t, metrics["geotail_view_source_reads_total"+label], view)
			require.EqualValues(t, vehicleCount*rounds, metrics["geotail_view_fast_rows_total"+label], view)
		}
		// Nor do they after a restart.
		site.MustStop(t)
		site.MustStart(t)
	}
}
