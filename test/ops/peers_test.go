//go:build servers

package ops_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/doctor"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

// The nodes' settings are a mistake too, so the probe has a compressed log to read.
func TestTwoNodes(t *testing.T) {
	_, err := rig.Binary()
	require.NoError(t, err)
	set, err := servers.NewSet()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	cluster, err := set.Cluster(t.Context(), servers.ClusterOptions{Nodes: 2, Node: servers.CassandraOptions{HeapMB: 512, YAML: map[string]any{
		"commitlog_compression": []map[string]string{{"class_name": "LZ4Compressor"}}, "commitlog_sync_period": "500ms",
		"commitlog_segment_size": "1MiB", "cdc_on_repair_enabled": false, "cdc_block_writes": false,
	}}})
	require.NoError(t, err)
	here, there := cluster.Nodes[0], cluster.Nodes[1]
	bed := &rig.Bed{Set: set, Node: here}
	bed.Session, err = here.Session()
	require.NoError(t, err)
	require.NoError(t, fleet.CreateSchema(t.Context(), bed.Session, "fleet", "{'class': 'SimpleStrategy', 'replication_factor': 2}"))
	sources := rig.FleetSource("fleet", "{kind: geohash, name: places, columns: [speed]}")
	site := bed.Site(t, rig.Options{Sources: sources, RealCDCRaw: true})
	site.MustRun(t, "init")

	found := diagnose(t, site)
	assert.Equal(t, []string{doctor.CheckPeers}, found.failing(), found)
	assert.Contains(t, found.says(doctor.CheckPeers), "no daemon runs on "+there.Host+", where cdc_raw will fill")
	assert.Regexp(t, "commitlog_compression is set.*up to 500ms instead of 100ms: remove commitlog_compression", found.says(doctor.CheckFreshness))
	assert.Contains(t, found.says(doctor.CheckRepair), "set cdc_on_repair_enabled: true")
	assert.Contains(t, found.says(doctor.CheckBlockWrites), "Cassandra deletes unread segments")

	// Finished segments are what a daemon would delete.
	bed.Exec(t, "ALTER TABLE fleet.telemetry ADD padding blob")
	for i := range 20 {
		bed.Exec(t, "INSERT INTO fleet.telemetry (vehicle_id, bucket, event_time, padding) VALUES (uuid(), 'b', ?, ?)", int64(i), make([]byte, 200<<10))
	}
	indexes := func() []string {
		paths, err := filepath.Glob(filepath.Join(there.CDCRaw, "*_cdc.idx"))
		require.NoError(t, err)
		return paths
	}
	editConfig(t, site, here.CDCRaw, there.CDCRaw)
	text := fmt.Sprintf("it belongs to node %s, and this one is %s", there.Host, here.Host)
	assert.Contains(t, diagnose(t, site).says(doctor.CheckRawOwner), text+": this node writes to "+here.CDCRaw)
	before := indexes()
	require.Greater(t, len(before), 2)
	require.NoError(t, site.Launch())
	awaitUnready(t, site, text)
	site.MustStop(t)
	assert.Subset(t, indexes(), before, "another node's segments were deleted")

	editConfig(t, site, there.CDCRaw, here.CDCRaw)
	site.MustStart(t)
	awaitProblem(t, site, doctor.CheckPeers, there.Host)
	bed.Site(t, rig.Options{Sources: sources, RealCDCRaw: true, Node: there}).MustStart(t)
	rig.MustEventually(t, func() error {
		_, err := site.Output(t.Context(), "doctor")
		return err
	})
}
