package cql

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

const murmur3Partitioner = "org.apache.cassandra.dht.Murmur3Partitioner"

// Ring reads the ring as one node sees it now.
func (s *Session) Ring(ctx context.Context) (*Ring, error) {
	var tables ringTables
	err := s.retry(ctx, func() (err error) {
		tables, err = readRingTables(ctx, s.driver)
		return err
	})
	if err != nil {
		return nil, err
	}
	return tables.ring()
}

type ringTables struct {
	partitioner string
	nodes       []nodeRow
	replication map[string]map[string]string
}

// readRingTables asks one node for everything, since a node's peers are everyone but itself.
func readRingTables(ctx context.Context, driver *gocql.Session) (ringTables, error) {
	t := ringTables{replication: map[string]map[string]string{}}
	var self nodeRow
	local := driver.Query("SELECT host_id, rpc_address, broadcast_address, data_center, rack, tokens, partitioner FROM system.local").
		Consistency(gocql.One).IterContext(ctx)
	local.Scan(append(self.fields(), &t.partitioner)...)
	if err := local.Close(); err != nil {
		return t, fmt.Errorf("read system.local: %w", err)
	}
	// With rpc_address set to 0.0.0.0, system.local may not say where clients reach the node.
	if self.client == nil || self.client.IsUnspecified() {
		self.client = local.Host().ConnectAddress()
	}
	sameNode := func(text string) *gocql.Iter {
		return driver.Query(text).SetHostID(local.Host().HostID()).Consistency(gocql.One).IterContext(ctx)
	}

	t.nodes = []nodeRow{self}
	peers := sameNode("SELECT host_id, native_address, peer, data_center, rack, tokens FROM system.peers_v2")
	for row := (nodeRow{}); peers.Scan(row.fields()...); row = (nodeRow{}) {
		t.nodes = append(t.nodes, row)
	}
	if err := peers.Close(); err != nil {
		return t, fmt.Errorf("read system.peers_v2: %w", err)
	}

	keyspaces := sameNode("SELECT keyspace_name, replication FROM system_schema.keyspaces")
	var name string
	for options := map[string]string(nil); keyspaces.Scan(&name, &options); options = nil {
		t.replication[name] = options
	}
	if err := keyspaces.Close(); err != nil {
		return t, fmt.Errorf("read system_schema.keyspaces: %w", err)
	}
	return t, nil
}

func (t ringTables) ring() (*Ring, error) {
	if t.partitioner != murmur3Partitioner {
		return nil, fmt.Errorf("the cluster uses %s, and geotail supports only Murmur3Partitioner", t.partitioner)
	}
	nodes := make([]*Node, len(t.nodes))
	for i, row := range t.nodes {
		var err error
		if nodes[i], err = row.node(); err != nil {
			return nil, err
		}
	}
	return newRing(nodes, t.replication), nil
}

// nodeRow is what system.local and system.peers_v2 have in common.
type nodeRow struct {
	id, dc, rack string
	client, peer net.IP
	tokens       []string
}

func (r *nodeRow) fields() []any { return []any{&r.id, &r.client, &r.peer, &r.dc, &r.rack, &r.tokens} }

func (r *nodeRow) node() (*Node, error) {
	node := &Node{ID: r.id, DC: r.dc, Rack: r.rack}
	for _, ip := range []net.IP{r.client, r.peer} {
		if address, ok := netip.AddrFromSlice(ip); ok && !ip.IsUnspecified() {
			node.addresses = append(node.addresses, address.Unmap())
		}
	}
	if len(node.addresses) > 0 {
		node.Address = node.addresses[0].String()
	}
	for _, text := range r.tokens {
		token, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("read the tokens of %s: %w", node.Address, err)
		}
		node.tokens = append(node.tokens, token)
	}
	return node, nil
}
