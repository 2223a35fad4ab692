package cql

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// TokenRange is the tokens above Start, up to and including End. It never wraps: Start < End.
type TokenRange struct {
	Start, End int64
}

// Placement says which nodes hold each token of one keyspace. It is safe for concurrent use.
// The driver's own answer can repeat a node and omit another when there are vnodes.
type Placement struct {
	// ends are the ring's tokens in order, and always end with the highest possible one.
	ends     []int64
	replicas [][]*Node // for the range that closes with the same element of ends
}

// Placement works out a keyspace's replicas for the whole ring, so keep the result.
func (r *Ring) Placement(keyspace string) (*Placement, error) {
	replication, ok := r.replication[keyspace]
	if !ok {
		return nil, fmt.Errorf("keyspace %s does not exist", keyspace)
	}
	groups, err := r.replicaGroups(replication)
	if err != nil {
		return nil, fmt.Errorf("keyspace %s: %w", keyspace, err)
	}
	p := &Placement{ends: []int64{math.MaxInt64}}
	for _, node := range r.nodes {
		p.ends = append(p.ends, node.tokens...)
	}
	slices.Sort(p.ends)
	p.ends = slices.Compact(p.ends)
	for _, end := range p.ends {
		var replicas []*Node
		for _, group := range groups {
			replicas = append(replicas, group.replicas(end)...)
		}
		p.replicas = append(p.replicas, slices.Clip(replicas))
	}
	return p, nil
}

// Replicas returns the nodes that hold a token, and does not allocate. Within a data centre they
// are in Cassandra's order. The caller must not change the slice.
func (p *Placement) Replicas(token int64) []*Node {
	i, _ := slices.BinarySearch(p.ends, token)
	return p.replicas[i]
}

// Ranges returns the tokens that a node holds a replica of, in order, with neighbours merged.
func (p *Placement) Ranges(nodeID string) []TokenRange {
	var ranges []TokenRange
	start := int64(math.MinInt64)
	for i, end := range p.ends {
		switch {
		case start == end || !slices.ContainsFunc(p.replicas[i], func(n *Node) bool { return n.ID == nodeID }):
		case len(ranges) > 0 && ranges[len(ranges)-1].End == start:
			ranges[len(ranges)-1].End = end
		default:
			ranges = append(ranges, TokenRange{start, end})
		}
		start = end
	}
	return ranges
}

// replicaGroups divides the ring as the keyspace's strategy does: by data centre, or not at all.
func (r *Ring) replicaGroups(replication map[string]string) ([]replicaGroup, error) {
	switch class := strings.TrimPrefix(replication["class"], "org.apache.cassandra.locator."); class {
	case "SimpleStrategy":
		group, err := newReplicaGroup(r.nodes, replication["replication_factor"], func(*Node) string { return "" })
		return []replicaGroup{group}, err
	case "NetworkTopologyStrategy":
		var groups []replicaGroup
		for _, dc := range slices.Sorted(maps.Keys(replication)) {
			if dc == "class" {
				continue
			}
			nodes := slices.DeleteFunc(slices.Clone(r.nodes), func(n *Node) bool { return n.DC != dc })
			group, err := newReplicaGroup(nodes, replication[dc], func(n *Node) string { return n.Rack })
			if err != nil {
				return nil, err
			}
			groups = append(groups, group)
		}
		return groups, nil
	default:
		return nil, fmt.Errorf("%s is not supported: use NetworkTopologyStrategy or SimpleStrategy", class)
	}
}

// replicaGroup is a set of nodes with a replication factor of its own.
type replicaGroup struct {
	vnodes []vnode // in token order
	copies int
	// rackRepeats is how many copies may share a rack with an earlier one, for want of racks.
	rackRepeats int
}

type vnode struct {
	token int64
	node  *Node
	rack  string
}

func newReplicaGroup(nodes []*Node, factor string, rackOf func(*Node) string) (replicaGroup, error) {
	all, transient, _ := strings.Cut(factor, "/")
	copies, err := strconv.Atoi(all)
	if err != nil || transient != "" && transient != "0" {
		return replicaGroup{}, fmt.Errorf("replication factor %q is not supported: use a whole number, with no transient replicas", factor)
	}
	group := replicaGroup{copies: min(copies, len(nodes))}
	racks := map[string]bool{}
	for _, node := range nodes {
		racks[rackOf(node)] = true
		for _, token := range node.tokens {
			group.vnodes = append(group.vnodes, vnode{token, node, rackOf(node)})
		}
	}
	group.rackRepeats = copies - len(racks)
	slices.SortStableFunc(group.vnodes, func(a, b vnode) int { return cmp.Compare(a.token, b.token) })
	return group, nil
}

// replicas walks the ring from the token. It takes each node on a new rack, and the first few that repeat one.
func (g replicaGroup) replicas(token int64) []*Node {
	first, _ := slices.BinarySearchFunc(g.vnodes, token, func(v vnode, t int64) int { return cmp.Compare(v.token, t) })
	var (
		taken []*Node
		racks []string
	)
	for step := 0; step < len(g.vnodes) && len(taken) < g.copies; step++ {
		switch v := g.vnodes[(first+step)%len(g.vnodes)]; {
		case !slices.Contains(racks, v.rack):
			taken, racks = append(taken, v.node), append(racks, v.rack)
		case len(taken)-len(racks) < g.rackRepeats && !slices.Contains(taken, v.node):
			taken = append(taken, v.node)
		}
	}
	return taken
}
