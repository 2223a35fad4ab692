package servers

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"sync"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"golang.org/x/sync/errgroup"
)

const maxNodes = 16

func nodeHost(index int) string { return fmt.Sprintf("127.0.0.%d", 11+index) }

// hiddenHost is where a node listens for peers when a proxy holds its own address.
func hiddenHost(index int) string { return fmt.Sprintf("127.0.1.%d", 11+index) }

// ClusterOptions describe a cluster. Give either Nodes or DataCentres.
type ClusterOptions struct {
	// Nodes is the size of a cluster with one data centre, "datacenter1".
	Nodes int
	// DataCentres names the data centre of each node, such as {"east", "east", "west"}.
	DataCentres []string
	// Node applies to every node.
	Node CassandraOptions
}

// Cluster is a ring of nodes on 127.0.0.11 and up, all with the same CQL port.
type Cluster struct {
	Nodes []*Cassandra

	set          *Set
	options      CassandraOptions
	common       placement
	dataCentreOf sync.Map // by host; proxies read it while nodes are added
	proxies      []*Proxy
}

// Cluster starts a cluster and waits until every node sees all the others.
func (s *Set) Cluster(ctx context.Context, options ClusterOptions) (*Cluster, error) {
	if (options.Nodes > 0) == (len(options.DataCentres) > 0) {
		return nil, fmt.Errorf("a cluster needs either Nodes or DataCentres, but has %d and %q", options.Nodes, options.DataCentres)
	}
	dataCentres := options.DataCentres
	if options.Nodes > 0 {
		dataCentres = make([]string, options.Nodes)
	}
	c := &Cluster{set: s, options: options.Node, common: placement{seed: nodeHost(0)}}
	if err := assignPorts(&c.common.cqlPort, &c.common.storagePort); err != nil {
		return nil, err
	}
	for _, dataCentre := range dataCentres {
		if _, err := c.add(ctx, dataCentre, false); err != nil {
			return nil, err
		}
	}
	if err := c.Nodes[0].Start(ctx); err != nil {
		return nil, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	for _, node := range c.Nodes[1:] {
		group.Go(func() error { return node.Start(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return c, c.AwaitUp(ctx)
}

// NewNode adds a node without starting it, so that a daemon can be put beside it
// first. Its Start bootstraps it, and returns when it has its data and answers CQL.
// dataCentre is empty unless the cluster was made with DataCentres.
func (c *Cluster) NewNode(ctx context.Context, dataCentre string) (*Cassandra, error) {
	if named := c.Nodes[0].place.dataCentre != ""; named != (dataCentre != "") {
		return nil, fmt.Errorf("data centre %q: name one if and only if the cluster was made with DataCentres", dataCentre)
	}
	return c.add(ctx, dataCentre, true)
}

func (c *Cluster) add(ctx context.Context, dataCentre string, bootstrap bool) (*Cassandra, error) {
	index := len(c.Nodes)
	if index == maxNodes {
		return nil, fmt.Errorf("a cluster has at most %d nodes", maxNodes)
	}
	place := c.common
	place.host, place.listenHost = nodeHost(index), nodeHost(index)
	place.dataCentre, place.bootstrap = dataCentre, bootstrap
	if dataCentre != "" {
		place.listenHost = hiddenHost(index)
		c.dataCentreOf.Store(place.host, dataCentre)
		proxy := &Proxy{
			Host: place.host, Port: place.storagePort, target: hostPort(place.listenHost, place.storagePort),
			exempt: func(handshake *bufio.Reader) bool { return c.comesFrom(handshake, dataCentre) },
		}
		if err := c.set.serve(proxy); err != nil {
			return nil, err
		}
		c.proxies = append(c.proxies, proxy)
	}
	node, err := c.set.newCassandra(ctx, c.options, place)
	if err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, node)
	return node, nil
}

// comesFrom tells whether a peer's connection is from dataCentre. All come from 127.0.0.1,
// but the handshake names the peer: magic (4 bytes), flags (4), a length (1), its address (4).
func (c *Cluster) comesFrom(handshake *bufio.Reader, dataCentre string) bool {
	start, err := handshake.Peek(13)
	if err != nil {
		return false
	}
	origin, _ := c.dataCentreOf.Load(net.IP(start[9:]).String())
	return origin == dataCentre
}

// CutLink stops all traffic between nodes of different data centres. Clients can
// still reach every node. Nodes take some seconds to mark the far side down.
func (c *Cluster) CutLink() {
	for _, proxy := range c.proxies {
		proxy.Cut()
	}
}

// RestoreLink undoes CutLink. AwaitUp waits for the nodes to notice.
func (c *Cluster) RestoreLink() {
	for _, proxy := range c.proxies {
		proxy.Restore()
	}
}

// AwaitUp waits until every node has all the others in its ring and can read from them.
func (c *Cluster) AwaitUp(ctx context.Context) error {
	for _, node := range c.Nodes {
		err := node.onNode(func(session *gocql.Session) error {
			return poll(ctx, func(ctx context.Context) error { return seesPeers(ctx, session, len(c.Nodes)-1) })
		})
		if err != nil {
			return fmt.Errorf("wait for %s to see its peers: %w\nits log ends:\n%s", node.name, err, node.LogTail())
		}
	}
	return nil
}

func seesPeers(ctx context.Context, session *gocql.Session, want int) error {
	var peers int
	if err := session.Query("SELECT count(tokens) FROM system.peers_v2").ScanContext(ctx, &peers); err != nil {
		return err
	}
	if peers != want {
		return fmt.Errorf("it knows %d of %d peers", peers, want)
	}
	// A scan at ALL needs every node that owns a range.
	return session.Query("SELECT session_id FROM system_traces.sessions").Consistency(gocql.All).ExecContext(ctx)
}
