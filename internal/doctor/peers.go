package doctor

import (
	"fmt"
	"slices"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/schema"
)

// CheckDaemons finds the nodes that hold a source's data and have no daemon that frees their cdc_raw.
func (n *Node) CheckDaemons(cluster status.Cluster, sources []*schema.Table) (f Findings) {
	holders := map[string]bool{}
	for _, table := range sources {
		placement, err := n.Ring.Placement(table.Keyspace)
		for _, node := range n.Ring.Nodes() {
			holders[node.ID] = holders[node.ID] || err != nil || len(placement.Ranges(node.ID)) > 0
		}
	}
	cdcOn := slices.ContainsFunc(sources, func(t *schema.Table) bool { return t.CDC })
	var absent []string
	for _, node := range cluster.Nodes {
		local := n.Local != nil && node.ID == n.Local.ID
		switch {
		case !holders[node.ID]:
		case local && !node.Live:
			// With cdc on, doctor is the step before a start; with it off, the start is a step before the ALTER.
			level := status.Faulty
			if cdcOn {
				level = status.Warning
			}
			f.Add(CheckDaemon, level, "no daemon runs on this node, and nothing else frees its cdc_raw", "start `geotail run`")
		case local:
		case !node.Live:
			absent = append(absent, node.Address)
		case node.Report.State == status.Blocked:
			f.Add(CheckPeers, status.Faulty, fmt.Sprintf("the daemon on node %s is blocked: %s", node.Address, node.Report.Cause), "run `geotail doctor` there")
		}
	}
	if len(absent) == 0 {
		return f
	}
	what, fix := "no daemon runs on "+listSome(absent), "start `geotail run` on each, before cdc is switched on"
	if cdcOn {
		what, fix = what+", where cdc_raw will fill until Cassandra refuses writes", "start `geotail run` on each"
	}
	f.Add(CheckPeers, status.Faulty, what, fix)
	return f
}
