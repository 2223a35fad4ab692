package cql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
)

// ErrLocalNodeUnknown means that no one node can be told to be on this machine.
var ErrLocalNodeUnknown = errors.New("cannot tell which Cassandra node is on this machine")

// Node is a member of the ring. Treat it as read-only.
type Node struct {
	// ID is the host id, a UUID in lower case.
	ID string
	// Address is the IP address that the node gives to clients.
	Address string
	DC      string
	Rack    string

	addresses []netip.Addr // for clients and for peers
	tokens    []int64
}

// Ring is a snapshot of the cluster's tokens and replication settings, safe for concurrent use.
// It leaves out a node that is still joining. Read it again to follow changes.
type Ring struct {
	nodes       []*Node
	replication map[string]map[string]string // by keyspace
}

func newRing(nodes []*Node, replication map[string]map[string]string) *Ring {
	nodes = slices.DeleteFunc(nodes, func(n *Node) bool { return n.ID == "" || len(n.tokens) == 0 })
	slices.SortStableFunc(nodes, func(a, b *Node) int { return cmp.Compare(a.ID, b.ID) })
	// A node that changed its address can be listed under both for a while.
	nodes = slices.CompactFunc(nodes, func(a, b *Node) bool { return a.ID == b.ID })
	return &Ring{nodes: nodes, replication: replication}
}

// Nodes returns the nodes in order of ID. The caller must not change the slice.
func (r *Ring) Nodes() []*Node { return r.nodes }

// Equal reports whether two snapshots show the same. other may be nil.
func (r *Ring) Equal(other *Ring) bool { return reflect.DeepEqual(r, other) }

// LocalNode returns the ring's node on this machine: the only one, or the one with an address on an
// interface here. If several have, it must be the only one of them among the contact points.
func (s *Session) LocalNode(ctx context.Context, r *Ring) (*Node, error) {
	if len(r.nodes) == 1 {
		return r.nodes[0], nil
	}
	interfaces, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLocalNodeUnknown, err)
	}
	var own []netip.Addr
	for _, address := range interfaces {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return r.local(own, func() []netip.Addr { return resolveContactPoints(ctx, s.contacts) })
}

func (r *Ring) local(own []netip.Addr, contactPoints func() []netip.Addr) (*Node, error) {
	// An interface lists 127.0.0.1 alone, but answers on every loopback address.
	here := nodesAt(r.nodes, func(a netip.Addr) bool { return a.IsLoopback() || slices.Contains(own, a) })
	switch len(here) {
	case 0:
		return nil, fmt.Errorf("%w: no node's address is on an interface here; run geotail in its node's network namespace", ErrLocalNodeUnknown)
	case 1:
		return here[0], nil
	}
	contacts := contactPoints()
	if named := nodesAt(here, func(a netip.Addr) bool { return slices.Contains(contacts, a) }); len(named) == 1 {
		return named[0], nil
	}
	var addresses []string
	for _, node := range here {
		addresses = append(addresses, node.Address)
	}
	slices.Sort(addresses)
	return nil, fmt.Errorf("%w: %s are all here; of those, list only this daemon's node in cassandra.hosts",
		ErrLocalNodeUnknown, strings.Join(addresses, ", "))
}

func nodesAt(nodes []*Node, match func(netip.Addr) bool) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return !slices.ContainsFunc(n.addresses, match) })
}

func resolveContactPoints(ctx context.Context, contactPoints []string) []netip.Addr {
	var addresses []netip.Addr
	for _, name := range contactPoints {
		if host, _, err := net.SplitHostPort(name); err == nil {
			name = host
		}
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name) // a name that does not resolve is no node's
		for _, address := range found {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses
}
