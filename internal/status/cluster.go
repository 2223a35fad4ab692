package status

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"time"
)

// Node is a Cassandra node and what was last heard from its daemon.
type Node struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	DC      string `json:"dc"`
	Rack    string `json:"rack"`
	// Report is the last heartbeat, or nil if there is none.
	Report *Report `json:"report"`
	// Live is set by NewCluster: the heartbeat is recent, and the daemon has not stopped.
	Live bool `json:"live"`
}

// Cluster is the output of `status --cluster`.
type Cluster struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Nodes   []Node    `json:"nodes"`
}

// NewCluster sorts nodes by data centre and address. A heartbeat older than staleAfter is not live.
func NewCluster(nodes []Node, now time.Time, staleAfter time.Duration) Cluster {
	nodes = append([]Node{}, nodes...)
	for i, node := range nodes {
		nodes[i].Live = node.Report != nil && node.Report.State != Stopped && now.Sub(node.Report.Time) <= staleAfter
	}
	slices.SortFunc(nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.DC, b.DC), cmp.Compare(a.Address, b.Address))
	})
	return Cluster{Version: reportVersion, Time: now.UTC(), Nodes: nodes}
}

// WriteJSON writes the cluster on one line.
func (c Cluster) WriteJSON(w io.Writer) error { return writeJSONLine(w, c) }

// WriteTable writes a row for each node, with the lag and backlog of its slowest view, then names
// the nodes that need attention.
func (c Cluster) WriteTable(w io.Writer) error {
	rows := [][]string{{"NODE", "DC", "RACK", "DAEMON", "HEARD", "LAG", "BACKLOG", "GAPS"}}
	var remarks []string
	for _, node := range c.Nodes {
		rows = append(rows, append([]string{node.Address, node.DC, node.Rack}, node.cells(c.Time)...))
		if !node.Live {
			remarks = append(remarks, node.Address+": no live daemon, so nothing frees its cdc_raw: start `geotail run` there")
			continue
		}
		if node.Report.State != Running {
			remarks = append(remarks, node.Address+": "+describeState(node.Report.State, node.Report.Cause))
		}
		for _, remark := range node.Report.remarks() {
			remarks = append(remarks, node.Address+": "+remark)
		}
	}
	var p page
	p.table(rows)
	p.paragraph(remarks)
	return p.send(w)
}

func (n Node) cells(now time.Time) []string {
	if n.Report == nil {
		return []string{"none", "-", "-", "-", "-"}
	}
	heard := max(0, now.Sub(n.Report.Time)).Round(time.Second).String() + " ago"
	switch {
	case n.Report.State == Stopped:
		return []string{"stopped", heard, "-", "-", "-"}
	case !n.Live:
		return []string{"silent", heard, "-", "-", "-"}
	}
	var (
		lag     float64
		backlog int64
		gaps    int
	)
	for _, v := range n.Report.Views {
		lag, backlog, gaps = max(lag, v.LagSeconds), max(backlog, v.BacklogBytes), gaps+len(v.Gaps)
	}
	return []string{describeState(n.Report.State, ""), heard, formatSeconds(lag), formatBytes(backlog), strconv.Itoa(gaps)}
}
