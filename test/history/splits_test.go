//go:build servers

package history

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

// rowBytes is what a ping takes in an SSTable of each view, rounded up. The benchmark sets the estimate beside Cassandra's own.
var rowBytes = map[string]int{byVehicle: 42, byCell: 74}

func keyIn(view string, p fleet.Ping) string {
	if view == byVehicle {
		return entityKey(p.Vehicle)
	}
	return geo.Cell(p.Point, 5)
}

// bounded reads each key of some pings with plain CQL, and fails unless it finds them all, in partitions of at most twice the target.
func (w *world) bounded(view string, target int, pings []fleet.Ping) error {
	p, err := w.plan(view)
	if err != nil {
		return err
	}
	byKey := map[string][]fleet.Ping{}
	for _, ping := range pings {
		byKey[keyIn(view, ping)] = append(byKey[keyIn(view, ping)], ping)
	}
	for key, want := range byKey {
		partitions, err := w.partitions(view, p, firstBuckets[view], want, key)
		if err != nil {
			return err
		}
		for _, rows := range partitions {
			if bytes := len(rows) * rowBytes[view]; bytes > 2*target {
				return fmt.Errorf("%s: a partition of %q has %d bytes", view, key, bytes)
			}
		}
		if err := same(view, want, inOrder(slices.Concat(partitions...))); err != nil {
			return err
		}
	}
	return nil
}

// await waits for a key to have a rule that passes a test, and returns it.
func (w *world) await(view, key string, wanted func(rule) bool) (found rule) {
	w.t.Helper()
	rig.MustEventually(w.t, func() error {
		p, err := w.plan(view)
		if i := slices.IndexFunc(p[key], wanted); err == nil && i >= 0 {
			found = p[key][i]
			return nil
		}
		return fmt.Errorf("%s has the rules %+v: %w", view, p[key], err)
	})
	return found
}

func inStage(stage string) func(rule) bool { return func(r rule) bool { return r.Stage == stage } }

func TestHotKeysStayBounded(t *testing.T) {
	t.Parallel()
	const target = 32 << 10
	w := newWorld(t, planned("partition_size: 32KiB, keep_original: 1s")...)
	w.MustStart(t)

	// The fleet's first seconds are already there, as after a short outage, and the rest come live.
	const late = 10 * time.Second
	start := time.Now().Add(-late)
	simulated := fleet.New(fleet.Config{Seed: 7, Vehicles: 1200, Buses: 200, Start: start})
	emitter := track(vehicle(0), start, 10*time.Millisecond, 100_000)
	for i := range emitter {
		emitter[i].Lat = 11
	}
	crowd, next := 0, simulated.Next()
	stop := repeat(t, 100*time.Millisecond, func(ctx context.Context, _ int) error {
		var due []fleet.Ping
		now := time.Now()
		for ; next.Time.Before(now); next = simulated.Next() {
			due = append(due, next)
		}
		for ; emitter[0].Time.Before(now); emitter = emitter[1:] {
			crowd++ // a hundred vehicles on the square ping once a second
			due = append(due, emitter[0], track(vehicle(1+crowd%100), emitter[0].Time, 0, 1)[0])
		}
		_, err := fleet.Write(ctx, bed.Session, w.keyspace, slices.Values(due))
		return err
	})
	hot := map[string][]string{byVehicle: {entityKey(vehicle(0))}, byCell: {geo.Cell(square, 5), geo.Cell(geo.Point{Lat: 11, Lon: square.Lon}, 5)}}
	for view, hotKeys := range hot {
		for _, key := range hotKeys {
			w.await(view, key, func(r rule) bool { return r.Split && r.read() })
		}
	}
	// They go on for a target's worth and more, which the split has to have made room for.
	time.Sleep(9 * time.Second)
	stop()

	w.MustConverge(t)
	pings := w.source(everything)
	require.Greater(t, len(only(pings, of(vehicle(0))))*rowBytes[byVehicle], 2*target)
	for view := range hot {
		rig.MustEventually(t, func() error { return w.bounded(view, target, pings) })
		p, err := w.plan(view)
		require.NoError(t, err)
		written := map[string]int{}
		for _, ping := range pings {
			written[keyIn(view, ping)] += rowBytes[view]
		}
		for key, rules := range p {
			if slices.ContainsFunc(rules, func(r rule) bool { return r.Split }) {
				assert.Greater(t, written[key], target, "%s: %q was split", view, key)
			}
		}
	}
	p, err := w.plan(byVehicle)
	require.NoError(t, err)
	for _, v := range simulated.Vehicles {
		if !v.Bus {
			require.Empty(t, p[entityKey(v.ID)])
		}
	}
	w.mustAnswerAsSource(w.Site, vehicle(0))

	metrics, err := w.Metrics(t.Context())
	require.NoError(t, err)
	assert.Positive(t, metrics[`geotail_view_planned_keys{view="by_vehicle"}`])
	assert.Greater(t, metrics[`geotail_source_write_gini{source="`+w.keyspace+`.telemetry"}`], 0.5)
}

// serve starts a process that only answers queries.
func (w *world) serve() *rig.Site {
	site := w.another()
	_, err := site.Spawn("serve")
	require.NoError(w.t, err)
	rig.MustEventually(w.t, func() error {
		_, err := getPage(w.t.Context(), site, "/v1/recent?entity="+vehicle(0).String())
		return err
	})
	return site
}

// churned are the pings that churn changes: those at odd milliseconds.
func churned(p fleet.Ping) bool { return p.Time.UnixMilli()%2 == 1 }

func steady(p fleet.Ping) bool { return !churned(p) }

// churn writes, moves and deletes rows between those of a track.
func (w *world) churn(among []fleet.Ping) (stop func()) {
	random := rand.New(rand.NewPCG(7, 7))
	return repeat(w.t, 30*time.Millisecond, func(ctx context.Context, round int) error {
		// Few enough that most are changed several times.
		p := among[random.IntN(100)*(len(among)/100)]
		p.Time, p.Speed = p.Time.Add(time.Millisecond), round
		switch random.IntN(4) {
		case 0:
			return w.remove(ctx, p)
		case 1:
			p.Lat++
		}
		_, err := fleet.Write(ctx, w.bed.Session, w.keyspace, slices.Values([]fleet.Ping{p}))
		return err
	})
}

// watch reads all the time, and allows no steady row to be missing, wrong, out of order or there twice.
func (w *world) watch(reader *rig.Site, id gocql.UUID, rows []fleet.Ping) (stop func()) {
	return repeat(w.t, 300*time.Millisecond, func(ctx context.Context, _ int) error { return answersEqual(ctx, reader, id, rows, steady) })
}

// backfilled returns a world whose views have one wide partition each, and which no daemon has seen yet.
func backfilled(t *testing.T, options string) (w *world, reader *rig.Site, wide []fleet.Ping) {
	w, wide = newWorld(t, planned(options)...), track(vehicle(0), yesterday(), time.Second, 1500)
	w.write(wide...)
	w.MustRun(t, "backfill")
	reader = w.serve()
	require.NoError(t, answersEqual(t.Context(), reader, vehicle(0), wide, everything))
	return w, reader, wide
}

// planner waits for a daemon to bring the history view's split to a stage, and returns its site.
func planner(t *testing.T, sites []*rig.Site, stage string) (found *rig.Site) {
	t.Helper()
	said := regexp.MustCompile(`"view":"` + byVehicle + `".*"stage":"` + stage + `"`)
	rig.MustEventually(t, func() error {
		i := slices.IndexFunc(sites, func(site *rig.Site) bool { return said.MatchString(site.Log()) })
		if i < 0 {
			return fmt.Errorf("no split has come to %s", stage)
		}
		found = sites[i]
		return nil
	})
	return found
}

func (w *world) original(p fleet.Ping) []fleet.Ping {
	rows, err := w.selectPings("FROM "+w.keyspace+"."+byVehicle+" WHERE vehicle_id = ? AND gt_bucket = ? AND gt_shard = 0", p.Vehicle, p.Time.Truncate(24*time.Hour))
	require.NoError(w.t, err)
	return inOrder(rows)
}

func TestSplitThroughKills(t *testing.T) {
	t.Parallel()
	// Each kill costs a wait for the other daemon to take over, so two splits share them.
	for _, stages := range [][]string{{"copying", "switched"}, {"checking", "retiring"}} {
		t.Run(stages[0]+" and "+stages[1], func(t *testing.T) {
			t.Parallel()
			splitThroughKills(t, stages)
		})
	}
}

func splitThroughKills(t *testing.T, stages []string) {
	w, reader, wide := backfilled(t, "partition_size: 16KiB, keep_original: 1s")
	stopWatching := w.watch(reader, vehicle(0), wide)
	sites := []*rig.Site{w.Site, w.another()}
	stopChurn := w.churn(wide)
	for _, site := range sites {
		require.NoError(t, site.Launch())
	}
	for _, stage := range stages {
		site := planner(t, sites, stage)
		site.Kill()
		p, err := w.plan(byVehicle)
		require.NoError(t, err)
		t.Logf("killed the planner after %s; the split is %s", stage, p[entityKey(vehicle(0))][0].Stage)
		site.MustStart(t)

		stopChurn()
		w.mustAnswerAsSource(site, vehicle(0))
		stopChurn = w.churn(wide)
	}
	w.await(byVehicle, entityKey(vehicle(0)), inStage("settled"))
	w.await(byCell, geo.Cell(square, 5), inStage("settled"))
	stopChurn()
	stopWatching()

	for _, site := range sites {
		w.mustAnswerAsSource(site, vehicle(0))
	}
	w.MustConverge(t)
	w.MustRun(t, "verify")
	assert.Empty(t, w.original(wide[0]))
	for view := range rowBytes {
		assert.NoError(t, w.bounded(view, 16<<10, w.source(everything)))
	}
}

// corrupt puts a wrong row into a split's copy, stamped so that no copying overwrites it.
func (w *world) corrupt(split rule, p fleet.Ping) {
	split.Stage = "settled"
	at := plan{"key": {split}}.stretch("key", time.Hour, p.Time.UnixMilli())
	w.bed.Exec(w.t, "UPDATE "+w.keyspace+"."+byVehicle+" USING TIMESTAMP ? SET speed = -1 WHERE vehicle_id = ? AND gt_bucket = ? AND gt_shard = ? AND event_time = ? AND bucket = ?",
		time.Now().Add(time.Minute).UnixMicro(), p.Vehicle, at.bucket, at.shard, p.Time, p.Bucket())
}

func TestCorruptCopyIsNeverRead(t *testing.T) {
	t.Parallel()
	w, reader, wide := backfilled(t, "partition_size: 16KiB")
	key := entityKey(vehicle(0))
	stopWatching := w.watch(reader, vehicle(0), wide)
	w.MustStart(t)
	bad := w.await(byVehicle, key, inStage("copying"))
	require.NoError(t, w.Pause())
	w.corrupt(bad, wide[700])
	require.NoError(t, w.Resume())

	good := w.await(byVehicle, key, rule.read)
	assert.NotEqual(t, bad.Shard, good.Shard)
	assert.Contains(t, w.Log(), "the copy differs from the original in 2 checksums")
	metrics, err := w.Metrics(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 1, metrics[`geotail_view_bad_copies_total{view="by_vehicle"}`])
	stopWatching()

	// The original is kept up to date, as the fallback.
	require.NoError(t, w.remove(t.Context(), wide[3]))
	w.write(track(vehicle(0), wide[5].Time.Add(time.Millisecond), 0, 1)...)
	w.mustAnswerAsSource(w.Site, vehicle(0))
	assert.NoError(t, same("the original", w.source(everything), w.original(wide[0])))
	w.MustRun(t, "verify")
	assert.Regexp(t, `vehicle_id="`+vehicle(0).String()+`" +split +switched`, w.MustRun(t, "partitions", "--view", byVehicle))
}

func TestReadersFallBackOnTheOriginal(t *testing.T) {
	t.Parallel()
	w, _, wide := backfilled(t, "partition_size: 16KiB, keep_original: 1s")
	key := entityKey(vehicle(0))
	w.MustStart(t)
	bad := w.await(byVehicle, key, inStage("switched"))
	require.NoError(t, w.Pause())
	w.corrupt(bad, wide[700])
	require.NoError(t, w.Resume())

	w.await(byVehicle, key, func(r rule) bool { return r.Shard == bad.Shard && !r.read() })
	rig.MustEventually(t, func() error { return answersEqual(t.Context(), w.Site, vehicle(0), wide, everything) })
	assert.NoError(t, same("the original", wide, w.original(wide[0])))
}

func TestOneInstantGetsShards(t *testing.T) {
	t.Parallel()
	w := newWorld(t, planned("partition_size: 16KiB, keep_original: 1s")...)
	w.MustStart(t)
	for n := range 1000 {
		w.write(track(vehicle(n), yesterday(), 0, 1)...)
	}
	w.await(byCell, geo.Cell(square, 5), func(r rule) bool { return r.Shards > 1 && r.read() })
	rig.MustEventually(t, func() error { return w.bounded(byCell, 16<<10, w.source(everything)) })
	for n := range 50 {
		require.NoError(t, w.remove(t.Context(), track(vehicle(n), yesterday(), 0, 1)[0]))
	}
	w.mustAnswerAsSource(w.Site, vehicle(60))
}
