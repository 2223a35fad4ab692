//go:build servers && long

package history

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

func TestSplitsWaitForEveryDataCentre(t *testing.T) {
	t.Parallel()
	set, err := servers.NewSet()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, set.Close()) })
	cluster, err := set.Cluster(t.Context(), servers.ClusterOptions{DataCentres: []string{"east", "west"}, Node: servers.CassandraOptions{
		HeapMB: 512, YAML: map[string]any{"phi_convict_threshold": 5},
	}})
	require.NoError(t, err)
	keyspace := rig.Name(t)
	var worlds []*world
	for _, node := range cluster.Nodes {
		session, err := node.Session()
		require.NoError(t, err)
		require.NoError(t, fleet.CreateSchema(t.Context(), session, keyspace, "{'class': 'NetworkTopologyStrategy', 'east': 1, 'west': 1}"))
		worlds = append(worlds, worldOn(t, &rig.Bed{Set: set, Node: node, Session: session}, keyspace, planned("partition_size: 16KiB")...))
	}
	east, key := worlds[0], entityKey(vehicle(0))
	for _, w := range worlds {
		w.MustStart(t)
	}

	cluster.CutLink()
	wide := track(vehicle(0), yesterday(), time.Second, 1200)
	east.write(wide...)
	require.NoError(t, east.Await(t.Context(), func(report status.Report) error {
		if rig.View(report, byVehicle).Notices["plans"] == "" {
			return fmt.Errorf("status does not say that plans stand still")
		}
		return nil
	}))
	east.mustAnswerAsSource(east.Site, vehicle(0))
	p, err := east.plan(byVehicle)
	require.NoError(t, err)
	assert.False(t, slices.ContainsFunc(p[key], rule.read))

	cluster.RestoreLink()
	for _, w := range worlds {
		w.await(byVehicle, key, rule.read)
		// Cassandra's hints take their time, but the copy was made from every data centre, and is in each.
		rig.MustEventually(t, func() error { return w.bounded(byVehicle, 16<<10, wide) })
	}
}
