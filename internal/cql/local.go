package cql

import (
	"context"
	"fmt"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/geotail/geotail/schema"
)

// NodeState is what a node knows and its commit log does not show.
type NodeState struct {
	SchemaVersion string
	// Truncated has the time of each table's last TRUNCATE, in milliseconds by that node's clock.
	Truncated map[schema.TableID]int64
}

// NodeState asks one node; given no host id, the one that Catalog would.
func (s *Session) NodeState(ctx context.Context, host string) (NodeState, error) {
	if host == "" {
		if hosts := s.schemaHosts(ctx); len(hosts) > 0 {
			host = hosts[0]
		}
	}
	state := NodeState{Truncated: map[schema.TableID]int64{}}
	var records map[gocql.UUID][]byte
	query := Query{Text: "SELECT schema_version, truncated_at FROM system.local WHERE key = 'local'", Consistency: LocalOne, Host: host}
	if err := s.retry(ctx, func() error { return s.query(query).ScanContext(ctx, &state.SchemaVersion, &records) }); err != nil {
		return state, fmt.Errorf("read system.local: %w", err)
	}
	for table, record := range records {
		// A record is a commit log position, then the time.
		state.Truncated[schema.TableID(table)] = Integer(record[max(len(record)-8, 0):])
	}
	return state, nil
}
