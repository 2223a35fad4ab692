package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks/resync"
)

const (
	heartbeatInterval = 2 * time.Second
	// staleAfter is how long a daemon can be silent and still count as live.
	staleAfter = 10 * time.Second
)

// heartbeatTable is one partition, with a row for each node that has ever had a daemon.
func heartbeatTable(keyspace string) cql.Table {
	return resync.Shared(keyspace, "daemons",
		cql.Column("shard", "int", schema.PartitionKey),
		cql.Column("node", "text", schema.Clustering),
		cql.Column("report", "text", schema.Regular),
		cql.Column("through", "text", schema.Regular))
}

type heartbeat struct {
	// Report is nil if there is no heartbeat.
	Report *status.Report
	// Through has deliver.Feed.Through of each view that has been fed.
	Through map[string]time.Time
}

func (h heartbeat) live(now time.Time) bool {
	return h.Report != nil && h.Report.State != status.Stopped && now.Sub(h.Report.Time) <= staleAfter
}

func (s *Site) keyspaces() []string {
	var keyspaces []string
	for _, source := range s.Config.Sources {
		keyspaces = append(keyspaces, source.Table.Keyspace)
	}
	slices.Sort(keyspaces)
	return slices.Compact(keyspaces)
}

// heartbeatTables returns those that init has created.
func (s *Site) heartbeatTables() []cql.Table {
	var tables []cql.Table
	for _, keyspace := range s.keyspaces() {
		if table := heartbeatTable(keyspace); s.Catalogs.Current().Table(keyspace, table.Name) != nil {
			tables = append(tables, table)
		}
	}
	return tables
}

func (d *Daemon) beat(ctx context.Context) error {
	self := d.watch.self.Load()
	if self == nil {
		return nil
	}
	through := map[string]time.Time{}
	for _, f := range d.feeders {
		if f.started.Load() {
			through[f.declared.View.Name] = f.feed.Through().UTC()
		}
	}
	report, reportErr := json.Marshal(d.Board.Report())
	throughJSON, throughErr := json.Marshal(through)
	if len(through) == 0 && d.watch.ranBefore {
		throughJSON = nil // what an earlier daemon fed must stay on record
	}
	err := errors.Join(reportErr, throughErr)
	for _, table := range d.heartbeatTables() {
		err = errors.Join(err, cql.Write(ctx, d.Session, [][]cql.Table{{table}}, func(b *cql.Batch, table cql.Table) {
			b.Add(table.Insert())
			b.Int(0)
			b.Text(self.ID)
			if b.Value(report); throughJSON == nil {
				b.Unset()
			} else {
				b.Value(throughJSON)
			}
			b.BigInt(time.Now().UnixMicro())
			b.TTL(0)
		}))
	}
	return err
}

// sayGoodbye lets the other daemons take over at once. Without it they do so a little later.
func (d *Daemon) sayGoodbye(ctx context.Context) {
	if d.connected.Load() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		d.logOnce("cannot send the last heartbeat")(d.beat(ctx))
	}
}

// heartbeats returns the last one of each node, by host id.
func (s *Site) heartbeats(ctx context.Context) (map[string]heartbeat, error) {
	beats := map[string]heartbeat{}
	for _, table := range s.heartbeatTables() {
		query := cql.Query{Text: fmt.Sprintf("SELECT node, report, through FROM %s WHERE shard = 0", table)}
		err := s.Session.Select(ctx, query, func(row [][]byte) error {
			report, err := status.ParseReport(row[1])
			beat := heartbeat{Report: &report}
			// One that a later release wrote counts as none.
			if known := beats[string(row[0])].Report; err == nil && json.Unmarshal(row[2], &beat.Through) == nil && (known == nil || known.Time.Before(report.Time)) {
				beats[string(row[0])] = beat
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", table, err)
		}
	}
	return beats, nil
}

// Cluster returns each node of the ring with what was last heard from its daemon.
func (s *Site) Cluster(ctx context.Context) (status.Cluster, error) {
	ring, err := s.Session.Ring(ctx)
	if err != nil {
		return status.Cluster{}, err
	}
	beats, err := s.heartbeats(ctx)
	var nodes []status.Node
	for _, node := range ring.Nodes() {
		nodes = append(nodes, status.Node{ID: node.ID, Address: node.Address, DC: node.DC, Rack: node.Rack, Report: beats[node.ID].Report})
	}
	return status.NewCluster(nodes, time.Now(), staleAfter), err
}
