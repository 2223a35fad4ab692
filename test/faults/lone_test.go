//go:build servers && long

package faults_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

// A lone daemon has no other to cover for it, and its link to Cassandra can be broken too.
func TestKillsOnOneNode(t *testing.T) {
	set := newSet(t)
	var err error
	r := &ring{Bed: &rig.Bed{Set: set}}
	r.Search, err = set.Elasticsearch(t.Context(), servers.ElasticsearchOptions{})
	require.NoError(t, err)
	node, toNode, err := set.ProxiedCassandra(t.Context(), servers.CassandraOptions{})
	require.NoError(t, err)
	r.Node, r.links = node, []*servers.Proxy{toNode, proxyTo(t, set, r.Search.Address)}
	r.Session, err = node.Session()
	require.NoError(t, err)
	r.app = newApp(t, r.Session, fleet.OneReplica, 1000)
	r.sites = []*rig.Site{startSite(t, r.Bed, rig.Options{
		Sources: rig.FleetSources(r.keyspace), RealCDCRaw: true, Address: toNode.Address(), SearchURL: "http://" + r.links[1].Address(),
	})}
	r.torment(t, 25)
}
