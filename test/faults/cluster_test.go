//go:build servers

package faults_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

const threeReplicas = "{'class': 'NetworkTopologyStrategy', 'datacenter1': 3}"

// ring is a cluster with a daemon beside each node, each with a link of its own to Elasticsearch.
type ring struct {
	*rig.Bed
	*app
	cluster *servers.Cluster
	sites   []*rig.Site
	links   []*servers.Proxy
}

func startRing(t *testing.T, options servers.ClusterOptions, replication string, search bool) *ring {
	t.Helper()
	set := newSet(t)
	var err error
	r := &ring{Bed: &rig.Bed{Set: set}}
	var starting errgroup.Group
	if search {
		starting.Go(func() (err error) {
			r.Search, err = set.Elasticsearch(t.Context(), servers.ElasticsearchOptions{})
			return err
		})
	}
	r.cluster, err = set.Cluster(t.Context(), options)
	require.NoError(t, err)
	require.NoError(t, starting.Wait())
	r.Node = r.cluster.Nodes[0]
	r.Session, err = r.Node.Session()
	require.NoError(t, err)
	r.app = newApp(t, r.Session, replication, 1000)

	for _, node := range r.cluster.Nodes {
		r.addSite(t, node)
	}
	r.each(t, func(site *rig.Site) error {
		if _, err := site.Output(t.Context(), "init"); err != nil {
			return err
		}
		return site.Start(t.Context())
	})
	r.awaitLive(t, len(r.sites))
	return r
}

func (r *ring) addSite(t *testing.T, node *servers.Cassandra) *rig.Site {
	options := rig.Options{Node: node, RealCDCRaw: true, Sources: rig.FleetTables(r.keyspace)}
	if r.Search != nil {
		link := proxyTo(t, r.Set, r.Search.Address)
		r.links = append(r.links, link)
		options.Sources, options.SearchURL = rig.FleetSources(r.keyspace), "http://"+link.Address()
	}
	r.sites = append(r.sites, r.Site(t, options))
	return r.sites[len(r.sites)-1]
}

// each does something to all sites at the same moment.
func (r *ring) each(t *testing.T, do func(*rig.Site) error) {
	t.Helper()
	var group errgroup.Group
	for _, site := range r.sites {
		group.Go(func() error { return do(site) })
	}
	require.NoError(t, group.Wait())
}

// converge waits for the daemons that run, and for the views to equal the source.
func (r *ring) converge(t *testing.T) {
	t.Helper()
	r.each(t, func(site *rig.Site) error {
		if !site.Daemon().Running() {
			return nil
		}
		return site.CatchUp(t.Context())
	})
	rig.MustEventually(t, func() error { return r.sites[0].Equal(t.Context()) })
}

func (r *ring) awaitLive(t *testing.T, want int) {
	t.Helper()
	rig.MustEventually(t, func() error {
		var cluster status.Cluster
		require.NoError(t, json.Unmarshal([]byte(r.sites[0].MustRun(t, "status", "--cluster", "--json")), &cluster))
		live := 0
		for _, node := range cluster.Nodes {
			if node.Live {
				live++
			}
		}
		if live != want {
			return fmt.Errorf("%d daemons are live, not %d", live, want)
		}
		return nil
	})
}

func TestThreeNodes(t *testing.T) {
	r := startRing(t, servers.ClusterOptions{Nodes: 3, Node: servers.CassandraOptions{Restartable: true}}, threeReplicas, true)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"each change is delivered once", r.deliveredOnce},
		{"a cursor is wiped", r.cursorWiped},
		{"a daemon is killed for good", r.daemonLost},
		{"a node comes back by hints", func(t *testing.T) { r.nodeLost(t, false) }},
		{"a node comes back by repair", func(t *testing.T) { r.nodeLost(t, true) }},
	} {
		if !t.Run(step.name, step.run) {
			t.FailNow()
		}
	}
}

// deliveries counts each view's rows and resyncs, over all daemons.
func (r *ring) deliveries(t *testing.T) map[string]int64 {
	counts := map[string]int64{}
	for _, site := range r.sites {
		for _, view := range site.MustCatchUp(t).Views {
			counts[view.Name] += view.FastRows + view.Resyncs
		}
	}
	return counts
}

func (r *ring) deliveredOnce(t *testing.T) {
	// The first writes find cold servers, and daemons that have yet to hear of each other.
	r.write(t, 1000, r.ping)
	before, written := r.deliveries(t), r.written.Load()
	stop := r.keepWriting(t, 400, r.ping)
	r.awaitWrites(t, 4000)
	stop()
	for view, count := range r.deliveries(t) {
		ratio := float64(count-before[view]) / float64(r.written.Load()-written)
		t.Logf("%s: %.3f deliveries for each change", view, ratio)
		assert.InDelta(t, 1.05, ratio, 0.0501, view)
	}
	r.converge(t)
}

func (r *ring) cursorWiped(t *testing.T) {
	stop := r.keepWriting(t, 2000, r.ping)
	r.awaitWrites(t, 2500)
	r.sites[1].Kill()
	require.NoError(t, os.RemoveAll(filepath.Join(r.sites[1].StateDir, "cursors")))
	r.sites[1].MustStart(t)
	r.awaitWrites(t, 10_000-r.written.Load())
	stop()
	r.converge(t)
	for _, view := range r.sites[1].MustCatchUp(t).Views {
		assert.Empty(t, view.DeadLetters, view.Name)
		assert.Empty(t, view.Error, view.Name)
	}
}

func (r *ring) daemonLost(t *testing.T) {
	stop := r.keepWriting(t, 300, r.anything)
	r.awaitWrites(t, 300)
	r.sites[2].Kill()
	r.awaitWrites(t, 300)
	stop()
	// The others still take it for live, so its share of these waits its turn.
	r.write(t, 100, r.ping)
	r.converge(t)

	r.awaitLive(t, 2)
	assert.Contains(t, r.sites[0].MustRun(t, "status", "--cluster"), r.cluster.Nodes[2].Host+": no live daemon")
	r.write(t, 300, r.anything)
	r.converge(t)
	r.sites[2].MustStart(t) // its backlog is all stale by now
	r.converge(t)
}

func (r *ring) nodeLost(t *testing.T, repair bool) {
	nodetool := func(node *servers.Cassandra, args ...string) {
		_, err := node.Nodetool(t.Context(), args...)
		require.NoError(t, err)
	}
	lost := r.cluster.Nodes[2]
	if repair {
		nodetool(r.cluster.Nodes[0], "disablehandoff")
		nodetool(r.cluster.Nodes[1], "disablehandoff")
	}
	stop := r.keepWriting(t, 300, r.anything)
	r.awaitWrites(t, 300)
	lost.Kill()
	r.awaitWrites(t, 1000)
	stop()
	require.NoError(t, lost.Start(t.Context()))
	require.NoError(t, r.cluster.AwaitUp(t.Context()))
	changes := func() int64 { return r.sites[2].MustCatchUp(t).Views[0].Changes }
	if repair {
		before := changes()
		nodetool(lost, "repair", "--full", r.keyspace, "telemetry")
		assert.Greater(t, changes(), before, "the repair went through the log")
	}
	r.awaitReplicas(t)
	r.converge(t)
}

// awaitReplicas reads the source at ALL, after which the replicas agree.
func (r *ring) awaitReplicas(t *testing.T) {
	rig.MustEventually(t, func() error {
		var rows int
		return r.Session.Query("SELECT COUNT(*) FROM " + r.keyspace + ".telemetry").Consistency(gocql.All).Scan(&rows)
	})
}
