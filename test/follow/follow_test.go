//go:build servers

package follow_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/test/servers"
)

// step is one stage in the life of a node. Each builds on those before it.
type step struct {
	name string
	run  func(*testing.T, *rig)
}

func runSteps(t *testing.T, r *rig, steps ...step) {
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, r) }) {
			t.FailNow()
		}
	}
}

func TestLinkedSegments(t *testing.T) {
	runSteps(t, newRig(t, servers.Cassandra50, t.TempDir(), map[string]any{}),
		step{"many segments, a pause, and more", manySegments},
		step{"segments with no CDC data", segmentsWithoutCDC},
		step{"schema changes with a backlog waiting", schemaChanges},
		step{"a full cdc_raw is freed whatever the cursors do", fullRawDir},
		step{"kill -9, then LZ4 with group sync", func(t *testing.T, r *rig) {
			r.follow(t)
			r.killUnderLoad(t, map[string]any{
				"commitlog_compression": []map[string]string{{"class_name": "LZ4Compressor"}},
				"commitlog_sync":        "group", "commitlog_sync_group_window": "2ms",
			})
			tailsLive(t, r)
		}},
		step{"a clean stop while nobody follows, then direct I/O with batch sync", func(t *testing.T, r *rig) {
			r.write(t, 2*rowsPerSegment)
			require.NoError(t, r.Stop(t.Context()))
			r.startNode(t, map[string]any{
				"commitlog_compression": nil, "commitlog_disk_access_mode": "direct",
				"commitlog_sync": "batch", "commitlog_sync_group_window": nil, "cdc_block_writes": false,
			})
			r.follow(t)
			tailsLive(t, r)
		}},
		step{"cdc_block_writes: false", deletedUnread},
	)
}

func TestCopiedSegments(t *testing.T) {
	runSteps(t, newRig(t, servers.Cassandra41, otherVolume(t), map[string]any{}),
		step{"many segments, a pause, and more", manySegments},
		step{"segments with no CDC data", segmentsWithoutCDC},
		step{"kill -9 while nobody follows", func(t *testing.T, r *rig) {
			r.killUnderLoad(t, map[string]any{"cdc_block_writes": false})
			r.follow(t)
			tailsLive(t, r)
		}},
		step{"cdc_block_writes: false", deletedUnread},
	)
}

func manySegments(t *testing.T, r *rig) {
	r.follow(t)
	r.write(t, 20*rowsPerSegment)
	r.requireDrained(t)
	tailsLive(t, r)
}

// tailsLive reads single rows from a segment that is still open, and then across rollovers.
func tailsLive(t *testing.T, r *rig) {
	for range 3 {
		r.write(t, 1)
		r.requireAllRead(t)
	}
	r.write(t, 4*rowsPerSegment)
	r.requireDrained(t)
}

func segmentsWithoutCDC(t *testing.T, r *rig) {
	r.follow(t)
	require.NoError(t, r.insert(t.Context(), "plain", 4*rowsPerSegment))
	r.requireDrained(t)
	r.stop()

	// Dropping a table flushes the others, so Cassandra takes these out of cdc_raw and leaves a hole in the ids.
	require.NoError(t, r.insert(t.Context(), "plain", 6*rowsPerSegment))
	r.write(t, 1)
	r.exec(t, "CREATE TABLE app.brief (k int PRIMARY KEY)", "DROP TABLE app.brief")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		require.LessOrEqual(t, len(glob(t, r.CDCRaw, "*.log")), 4)
	}, patience, pause)
	r.follow(t)
	tailsLive(t, r)
}

func schemaChanges(t *testing.T, r *rig) {
	requireOthers := func(want ...string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			r.mu.Lock()
			defer r.mu.Unlock()
			require.Equal(t, want, r.others)
		}, patience, pause)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.others = nil
	}
	r.follow(t)
	load := make(chan error)
	go func() { load <- r.insert(t.Context(), "r", 4*rowsPerSegment) }()
	r.exec(t, "CREATE TABLE app.s (k int PRIMARY KEY, v int) WITH cdc = true",
		"INSERT INTO app.s (k, v) VALUES (1, 1)",
		"ALTER TABLE app.s ADD soc int",
		"INSERT INTO app.s (k, soc, v) VALUES (2, 2, 2)")
	require.NoError(t, <-load)
	requireOthers("s(int) v", "s(int) soc v")

	r.stop()
	r.exec(t, "INSERT INTO app.s (k, soc, v) VALUES (3, 3, 3)",
		"ALTER TABLE app.s ADD unseen text",
		"INSERT INTO app.s (k, unseen, v) VALUES (4, 'x', 4)",
		"ALTER TABLE app.s DROP (soc, unseen)")
	r.follow(t)
	// The stored catalog has soc. It lacks unseen, and the refresh then shows that column as dropped.
	requireOthers("s(int) soc v", "s(int) v")

	// The stored catalog is all that still knows the first table, which hides a row of app.r in a batch.
	r.stop()
	r.exec(t, "CREATE TABLE app.twin (k bigint PRIMARY KEY, v int)")
	r.follow(t)
	r.exec(t, "INSERT INTO app.twin (k, v) VALUES (0, 0)")
	r.write(t, 1)
	r.requireAllRead(t)
	r.stop()
	key := r.lastKey.Add(1)
	r.acked = append(r.acked, key)
	r.exec(t, "INSERT INTO app.s (k, v) VALUES (5, 5)",
		fmt.Sprintf("BEGIN UNLOGGED BATCH INSERT INTO app.twin (k, v) VALUES (%[1]d, 1); INSERT INTO app.r (k) VALUES (%[1]d); APPLY BATCH", key),
		"DROP TABLE app.twin", "DROP TABLE app.s",
		"CREATE TABLE app.s (k text PRIMARY KEY, w text) WITH cdc = true",
		"INSERT INTO app.s (k, w) VALUES ('six', 'six')")
	r.follow(t)
	requireOthers("s(int) v", "s(text) w")
	r.requireDrained(t)
}

func fullRawDir(t *testing.T, r *rig) {
	r.follow(t, stalled)
	r.stop()
	require.Error(t, r.insert(t.Context(), "r", 2*rawQuota*rowsPerSegment), "a full cdc_raw refuses writes")

	// The segment that Cassandra made while it was full is linked only now.
	r.follow(t, stalled)
	require.EventuallyWithT(t, func(c *assert.CollectT) { require.NoError(c, r.insert(t.Context(), "r", 1)) }, patience, pause)
	r.write(t, 4*rowsPerSegment)
	r.requireAllRead(t)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		stats := r.store.Stats()
		require.LessOrEqual(t, stats.RawBytes, int64(2*segmentSize+100))
		require.Greater(t, stats.Cursor(stalled).BacklogBytes, int64(rawQuota*segmentSize))
		require.Empty(t, stats.Cursor(stalled).Gaps)
	}, patience, pause)

	r.follow(t)
	r.requireDrained(t)
}

func deletedUnread(t *testing.T, r *rig) {
	r.follow(t)
	r.write(t, 1)
	r.requireDrained(t)
	r.stop()
	r.write(t, (rawQuota+8)*rowsPerSegment)

	// Cassandra goes on deleting while the follower starts.
	load := make(chan error)
	go func() { load <- r.insert(t.Context(), "r", 4*rowsPerSegment) }()
	r.follow(t)
	require.NoError(t, <-load)
	r.write(t, 1)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		r.mu.Lock()
		defer r.mu.Unlock()
		require.Equal(t, 1, r.seen[r.lastKey.Load()])
	}, patience, pause)
	gaps := r.store.Stats().Cursor(reading).Gaps
	require.True(t, slices.ContainsFunc(gaps, func(gap cdc.Gap) bool { return gap.Cause == cdc.CauseVanished }), "%v", gaps)
}
