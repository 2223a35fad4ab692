//go:build servers && long

package faults_test

import (
	cryptorand "crypto/rand"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

func TestNodesJoin(t *testing.T) {
	small := map[string]any{"commitlog_segment_size": "1MiB", "cdc_total_space": fmt.Sprint(totalSpace>>20, "MiB"), "stream_throughput_outbound": "4MiB/s"}
	r := startRing(t, servers.ClusterOptions{Nodes: 2, Node: servers.CassandraOptions{YAML: small}},
		"{'class': 'NetworkTopologyStrategy', 'datacenter1': 2}", false)
	// More than cdc_total_space will be streamed, so the node can only join if its daemon frees cdc_raw.
	r.exec(t, "CREATE TABLE %s.bulk (id int PRIMARY KEY, padding blob) WITH cdc = true")
	stop := r.keepWriting(t, 500, func() statement {
		noise := make([]byte, padding)
		_, _ = cryptorand.Read(noise) // it never fails
		return statement{"INSERT INTO %s.bulk (id, padding) VALUES (?, ?)", []any{r.random.Int32(), noise}}
	})
	r.awaitWrites(t, 2*totalSpace/padding)
	stop()
	r.write(t, 2000, r.anything)

	for _, throughLog := range []bool{true, false} {
		node, err := r.cluster.NewNode(t.Context(), "")
		require.NoError(t, err)
		site := r.addSite(t, node)
		require.NoError(t, site.Launch())
		awaitState(t, site, status.WaitingForCassandra)
		stop = r.keepWriting(t, 100, r.anything)
		require.NoError(t, node.Start(t.Context(), map[string]any{"cdc_on_repair_enabled": throughLog}))
		r.awaitLive(t, len(r.sites))
		r.awaitWrites(t, 200)
		stop()
		r.converge(t)
		changes := site.MustCatchUp(t).Views[0].Changes
		t.Logf("with cdc_on_repair_enabled: %t, the new node's log had %d changes", throughLog, changes)
		assert.Positive(t, changes)
	}
}

func TestTwoDataCentres(t *testing.T) {
	r := startRing(t, servers.ClusterOptions{DataCentres: []string{"east", "west"}, Node: servers.CassandraOptions{
		YAML: map[string]any{"read_request_timeout": "1s", "write_request_timeout": "1s", "phi_convict_threshold": 5},
	}}, "{'class': 'NetworkTopologyStrategy', 'east': 1, 'west': 1}", false)
	session, err := r.cluster.Nodes[1].Session()
	require.NoError(t, err)
	r.write(t, 1000, r.ping)
	r.converge(t)
	// Both sides change the same vehicles and rows.
	west := &app{session: session, keyspace: r.keyspace, fleet: r.fleet, random: r.random, recent: slices.Clone(r.recent)}
	eachSideIsRight := func() {
		for i, side := range []*app{r.app, west} {
			rig.MustEventually(t, func() error {
				differences, err := rig.Oracle{Session: side.session}.Compare(t.Context(), r.sites[i].ConfigFile)
				if err == nil && len(differences) > 0 {
					err = fmt.Errorf("in %s: %s", r.cluster.Nodes[i].DataCentre, differences)
				}
				return err
			})
		}
	}

	r.cluster.CutLink()
	for range 5 {
		r.write(t, 200, r.anything)
		west.write(t, 200, west.anything)
	}
	eachSideIsRight()
	r.cluster.RestoreLink()
	require.NoError(t, r.cluster.AwaitUp(t.Context()))
	r.awaitReplicas(t)
	r.converge(t)
	eachSideIsRight()
}
