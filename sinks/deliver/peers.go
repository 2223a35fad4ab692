package deliver

import (
	"slices"

	"github.com/geotail/geotail/internal/cql"
)

// Peers is a snapshot of who shares the work on one keyspace. A nil one stands
// for a daemon that cannot tell, and so does all the work itself.
type Peers struct {
	Self      *cql.Node
	Placement *cql.Placement
	// Live has the other nodes of this data centre whose daemons are running.
	Live map[*cql.Node]bool
	// Nodes is the size of the ring.
	Nodes int
}

func (p *Peers) alone() bool { return p == nil || p.Nodes == 1 }

// shared reports whether another daemon could deliver a change first.
func (p *Peers) shared() bool { return p != nil && len(p.Live) > 0 }

func (p *Peers) holds(token int64) bool {
	return p.alone() || slices.Contains(p.Placement.Replicas(token), p.Self)
}

// tokens returns this node's share of the ring, or nil if that is all of it.
func (p *Peers) tokens() []cql.TokenRange {
	if p.alone() {
		return nil
	}
	ranges := p.Placement.Ranges(p.Self.ID)
	if slices.Equal(ranges, []cql.TokenRange{cql.WholeRing}) {
		return nil
	}
	return append([]cql.TokenRange{}, ranges...)
}

// rank counts the live daemons that go before this one for a token, and returns the replicas after it.
// A node that is no replica, as during a change of the ring, goes first and tells no one.
func (p *Peers) rank(token int64) (rank int, after []*cql.Node) {
	replicas := p.Placement.Replicas(token)
	for i, node := range replicas {
		if node == p.Self {
			return rank, replicas[i+1:]
		}
		if p.Live[node] {
			rank++
		}
	}
	return 0, nil
}
