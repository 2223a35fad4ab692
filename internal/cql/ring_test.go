package cql

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func ringNode(id, dc, rack string, tokens ...int64) *Node {
	return &Node{ID: id, DC: dc, Rack: rack, tokens: tokens}
}

func placeOn(t *testing.T, nodes []*Node, class string, factors map[string]string) *Placement {
	t.Helper()
	factors["class"] = "org.apache.cassandra.locator." + class
	p, err := newRing(slices.Clone(nodes), map[string]map[string]string{"k": factors}).Placement("k")
	require.NoError(t, err)
	return p
}

func replicaIDs(p *Placement, token int64) (ids string) {
	for _, node := range p.Replicas(token) {
		ids += node.ID
	}
	return ids
}

func TestSimpleStrategySkipsANodeAlreadyTaken(t *testing.T) {
	nodes := []*Node{ringNode("a", "x", "1", 10, 20), ringNode("b", "x", "1", 30), ringNode("c", "y", "2", 40), ringNode("joining", "x", "1")}
	p := placeOn(t, nodes, "SimpleStrategy", map[string]string{"replication_factor": "2"})
	for token, want := range map[int64]string{math.MinInt64: "ab", 10: "ab", 20: "ab", 21: "bc", 40: "ca", 41: "ab", math.MaxInt64: "ab"} {
		assert.Equal(t, want, replicaIDs(p, token), token)
	}
	assert.Equal(t, []TokenRange{{math.MinInt64, 20}, {30, math.MaxInt64}}, p.Ranges("a"))
	assert.Equal(t, []TokenRange{{20, 40}}, p.Ranges("c"))
	assert.Empty(t, p.Ranges("joining"))
	assert.Zero(t, testing.AllocsPerRun(10, func() { p.Replicas(25) }))
}

func TestNetworkTopologySpreadsOverRacks(t *testing.T) {
	nodes := []*Node{
		ringNode("a", "east", "1", 10, 15), ringNode("b", "east", "1", 20), ringNode("c", "east", "1", 30),
		ringNode("d", "east", "2", 40), ringNode("w", "west", "1", 12),
	}
	for factor, want := range map[string]string{"0": "w", "1": "aw", "2": "adw", "3": "abdw", "4": "abcdw", "9": "abcdw"} {
		p := placeOn(t, nodes, "NetworkTopologyStrategy", map[string]string{"east": factor, "west": "3", "gone": "3"})
		assert.Equal(t, want, replicaIDs(p, 5), factor)
	}
}

func TestRangesAgreeWithReplicas(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		nodes := []*Node{ringNode("edges", "0", "0", math.MinInt64, math.MaxInt64)}[:random.IntN(2)]
		for i := range 1 + random.IntN(8) {
			nodes = append(nodes, ringNode(strconv.Itoa(i), strconv.Itoa(random.IntN(2)), strconv.Itoa(random.IntN(3)),
				int64(random.Uint64()), int64(random.Uint64()), int64(random.Uint64())))
		}
		p := placeOn(t, nodes, "NetworkTopologyStrategy", map[string]string{"0": strconv.Itoa(1 + random.IntN(3)), "1": "2"})
		for _, node := range nodes {
			ranges := p.Ranges(node.ID)
			for i, r := range ranges {
				require.Less(t, r.Start, r.End)
				require.True(t, i == 0 || ranges[i-1].End < r.Start, "not merged: %v", ranges)
			}
			for _, end := range p.ends {
				for _, token := range []int64{end - 1, end, end + 1} {
					inRange := slices.ContainsFunc(ranges, func(r TokenRange) bool { return r.Start < token && token <= r.End })
					require.True(t, token == math.MinInt64 || inRange == slices.Contains(p.Replicas(token), node))
				}
			}
		}
	}
}

func TestPlacementRefusesByName(t *testing.T) {
	ring := newRing([]*Node{ringNode("a", "x", "1", 1)}, map[string]map[string]string{
		"system":    {"class": "org.apache.cassandra.locator.LocalStrategy"},
		"transient": {"class": "org.apache.cassandra.locator.NetworkTopologyStrategy", "x": "3/1"},
	})
	for keyspace, want := range map[string]string{"system": "LocalStrategy is not supported", "transient": `"3/1"`, "absent": "does not exist"} {
		_, err := ring.Placement(keyspace)
		assert.ErrorContains(t, err, want)
	}
}

func TestOtherPartitionersAreRefusedByName(t *testing.T) {
	_, err := ringTables{partitioner: "org.apache.cassandra.dht.RandomPartitioner"}.ring()
	assert.ErrorContains(t, err, "uses org.apache.cassandra.dht.RandomPartitioner")
}

func TestLocalNode(t *testing.T) {
	ringOn := func(network string) *Ring {
		var nodes []*Node
		for i := range 3 {
			address := fmt.Sprintf("%s.%d", network, i+1)
			nodes = append(nodes, &Node{ID: address, Address: address, addresses: []netip.Addr{netip.MustParseAddr(address)}, tokens: []int64{int64(i)}})
		}
		return newRing(nodes, nil)
	}
	own := []netip.Addr{netip.MustParseAddr("192.0.2.2")}
	node, err := ringOn("192.0.2").local(own, nil)
	require.NoError(t, err)
	assert.Equal(t, "192.0.2.2", node.Address)
	_, err = ringOn("198.51.100").local(own, nil)
	require.ErrorIs(t, err, ErrLocalNodeUnknown)

	node, err = (&Session{contacts: []string{"192.0.2.9", "127.0.0.3:9042"}}).LocalNode(t.Context(), ringOn("127.0.0"))
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.3", node.Address)
	_, err = (&Session{contacts: []string{"127.0.0.1", "127.0.0.3"}}).LocalNode(t.Context(), ringOn("127.0.0"))
	assert.ErrorContains(t, err, "127.0.0.1, 127.0.0.2, 127.0.0.3 are all here")
}
