//go:build servers

package faults_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

const (
	totalSpace = 8 << 20
	padding    = 8 << 10
)

// tightNode is a node whose cdc_raw is soon full, with one daemon and one application.
type tightNode struct {
	*rig.Bed
	*app
	site   *rig.Site
	search *servers.Proxy
}

func TestTightNode(t *testing.T) {
	bed := rig.MustStartBed(t, rig.BedOptions{Cassandra: servers.CassandraOptions{Restartable: true, YAML: map[string]any{
		"commitlog_segment_size": "1MiB", "cdc_total_space": fmt.Sprint(totalSpace>>20, "MiB"),
	}}})
	n := &tightNode{Bed: bed, app: newApp(t, bed.Session, fleet.OneReplica, 500), search: proxyTo(t, bed.Set, bed.Search.Address)}
	n.exec(t, "ALTER TABLE %s.telemetry ADD padding blob")
	n.site = startSite(t, bed, rig.Options{
		RealCDCRaw: true, SearchURL: "http://" + n.search.Address(), Extra: "store_budget: 100MiB",
		Sources: rig.FleetSource(n.keyspace,
			"{kind: latest, name: "+rig.FleetLatest+", group: depot_id, columns: [lat, lon]}",
			"{kind: elasticsearch, name: "+n.keyspace+", columns: [speed]}"),
	})
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"index down within the budget", func(t *testing.T) { n.indexDown(t, false) }},
		{"index down past the budget", func(t *testing.T) { n.indexDown(t, true) }},
		{"writes refused until the daemon starts", n.refusedWrites},
		{"damaged segment", n.damagedSegment},
		{"power cut", n.powerCut},
		{"segments deleted unread", n.deletedUnread},
	} {
		if !t.Run(step.name, step.run) {
			t.FailNow()
		}
	}
}

func (n *tightNode) padded() statement {
	return statement{
		"INSERT INTO %s.telemetry (lat, lon, speed, vehicle_id, bucket, event_time, padding) VALUES (?, ?, ?, ?, ?, ?, ?)",
		append(n.ping().values, make([]byte, padding)),
	}
}

func (n *tightNode) indexDown(t *testing.T, pastBudget bool) {
	if pastBudget {
		n.site.MustStop(t)
		config, err := os.ReadFile(n.site.ConfigFile)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(n.site.ConfigFile, bytes.Replace(config, []byte("100MiB"), []byte("30MiB"), 1), 0o600))
		n.site.MustStart(t)
	}
	n.search.Cut()
	n.refused.Store(0)
	stop := n.keepWriting(t, 900, n.padded)
	n.awaitWrites(t, 10*totalSpace/padding)
	stop()
	n.write(t, 300, n.anything)
	assert.Zero(t, n.refused.Load(), "writes were refused")
	n.site.MustConverge(t, rig.FleetLatest)

	n.site.Kill()
	n.site.MustStart(t)
	awaitView(t, n.site, n.keyspace, func(view status.ViewReport) bool {
		return failsWith("Elasticsearch")(view) && view.BacklogBytes > 0 && len(view.Gaps) > 0 == pastBudget
	})
	report, err := n.site.Report()
	require.NoError(t, err)
	assert.LessOrEqual(t, report.Log.StoreBytes, report.Log.BudgetBytes)
	assert.Contains(t, n.site.Log(), "budget", "a warning comes first")
	n.search.Restore()
	n.site.MustConverge(t)
	n.site.MustStop(t)
	assert.Less(t, n.site.Daemon().PeakMemory(), int64(maxMemory))
	n.site.MustStart(t)
}

func (n *tightNode) refusedWrites(t *testing.T) {
	n.site.MustStop(t)
	n.search.Cut()
	for written := 0; n.try(t.Context(), n.padded(), time.Now().UnixMicro()) == nil; written += padding {
		require.Less(t, written, 4*totalSpace, "Cassandra should have refused a write by now")
	}
	n.site.MustStart(t)
	n.write(t, totalSpace/padding/2, n.padded)
	n.site.MustConverge(t, rig.FleetLatest)
	n.search.Restore()
	n.site.MustConverge(t)
}

func (n *tightNode) segments(t *testing.T) []string {
	paths, err := filepath.Glob(filepath.Join(n.Node.CDCRaw, "*.log"))
	require.NoError(t, err)
	return paths
}

func (n *tightNode) damagedSegment(t *testing.T) {
	n.site.MustStop(t)
	n.write(t, 4<<20/padding, n.padded)
	// A copy takes the link's place, so that the node's own log stays whole.
	path := n.segments(t)[2]
	segment, err := os.ReadFile(path)
	require.NoError(t, err)
	segment[len(segment)/2] ^= 0xff
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.WriteFile(path, segment, 0o600))
	n.site.MustStart(t)
	n.site.MustConverge(t)
	assert.Contains(t, n.site.Log(), "segment damaged")
	assert.Contains(t, n.site.Log(), filepath.Base(path))
}

// powerCut takes entries that were delivered out of the node's log, as losing the page cache does.
func (n *tightNode) powerCut(t *testing.T) {
	var from, to commitlog.Position
	settle := func(position *commitlog.Position) {
		require.NoError(t, position.UnmarshalText([]byte(n.site.MustCatchUp(t).Views[0].Position)))
	}
	for from == to || from.Segment != to.Segment {
		settle(&from)
		n.write(t, 100, n.ping)
		settle(&to)
	}
	n.Node.Kill()
	awaitState(t, n.site, status.WaitingForCassandra)
	n.site.MustStop(t)
	// The entries of one view are lost with those of the source, so the index is what shows the harm.
	paths, err := filepath.Glob(filepath.Join(n.Node.CDCRaw, fmt.Sprintf("*-%d.log", to.Segment)))
	require.NoError(t, err)
	file, err := os.OpenFile(paths[0], os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = file.WriteAt(make([]byte, 1<<20-from.Offset), from.Offset)
	require.NoError(t, err)
	require.NoError(t, file.Close())

	require.NoError(t, n.Node.Start(t.Context()))
	rig.MustEventually(t, func() error {
		differences, err := n.site.Differences(t.Context(), n.keyspace)
		if err == nil && len(differences) != 100 {
			err = fmt.Errorf("the index should have the 100 rows that the source lost: %s", differences)
		}
		return err
	})
	n.site.MustStart(t)
	n.site.MustConverge(t)
	assert.Contains(t, n.site.Log(), "log cut short")
}

// deletedUnread also restarts the node under a running daemon, and starts a daemon before its node.
func (n *tightNode) deletedUnread(t *testing.T) {
	require.NoError(t, n.Node.Stop(t.Context()))
	n.site.Kill()
	require.NoError(t, n.site.Launch())
	awaitState(t, n.site, status.WaitingForCassandra)
	require.NoError(t, n.Node.Start(t.Context(), map[string]any{"cdc_block_writes": false}))
	n.write(t, 100, n.anything)
	n.site.MustConverge(t)

	n.Node.Kill()
	require.NoError(t, n.Node.Start(t.Context()))
	n.write(t, 100, n.anything)
	n.site.MustConverge(t)

	n.site.MustStop(t)
	n.write(t, 3*totalSpace/padding, n.padded)
	n.site.MustStart(t)
	n.site.MustConverge(t)
	assert.Contains(t, n.site.Log(), "segment vanished")
}
