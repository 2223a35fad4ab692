// Package partitions measures how a table's rows and writes spread over its
// partitions, in bounded memory, and says which will grow too wide.
package partitions

import (
	"time"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks/bucketed"
)

// Version rises when a field of Report is removed or changes its meaning.
const Version = 1

// Report is the output of `geotail partitions`.
type Report struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// WindowSeconds is how far back a write counts as recent.
	WindowSeconds float64 `json:"window_seconds"`
	Tables        []Table `json:"tables"`
}

// Table describes a source, or a view that is kept in Cassandra. Sizes are estimates, before compression.
type Table struct {
	Name string `json:"table"`
	// Kind is the view's, or "source".
	Kind string `json:"kind"`
	// Problem is why the table could not be read; the other figures are then zero.
	Problem string `json:"problem,omitempty"`

	// Scanned is the share of the token ring that the figures cover.
	Scanned    float64     `json:"scanned"`
	Partitions int64       `json:"partitions"`
	Rows       int64       `json:"rows"`
	Bytes      Percentiles `json:"bytes"`
	// Unused counts the originals and copies of splits, which readers do not use and the other figures leave out.
	Unused int64 `json:"unused_partitions"`
	// Wide counts the partitions that are past 100 MB, and Widening those that will be.
	Wide     int64 `json:"wide"`
	Widening int64 `json:"widening"`
	// Fix is the `bucket` of a history view that would keep them all small.
	Fix string `json:"fix,omitempty"`
	// WriteGini is of the recent writes, over the partitions that had any.
	WriteGini float64     `json:"write_gini"`
	Widest    []Partition `json:"widest"`
	Hottest   []Partition `json:"hottest"`
	// Soonest are the first to pass 100 MB, of those that have yet to.
	Soonest []Partition `json:"soonest"`

	// Log is what the daemons saw of the source lately, in the whole ring; nil if none is running.
	Log *status.WritesReport `json:"log,omitempty"`
	// Node is nil if Cassandra does not show its own figures.
	Node *NodeFigures `json:"node,omitempty"`
	// Plan has the shared rules, then those of single keys.
	Plan []bucketed.KeyRules `json:"plan,omitempty"`
}

// Percentiles are exact to 2%, and Max is exact.
type Percentiles struct {
	P50 int64 `json:"p50"`
	P90 int64 `json:"p90"`
	P99 int64 `json:"p99"`
	Max int64 `json:"max"`
}

// Partition is one that stands out.
type Partition struct {
	Key   string `json:"key"`
	Rows  int64  `json:"rows"`
	Bytes int64  `json:"bytes"`
	// Cut is set if the scan ended in this partition, which is thus larger.
	Cut          bool  `json:"cut,omitempty"`
	RecentWrites int64 `json:"recent_writes"`
	// BytesPerDay is its pace, by event time.
	BytesPerDay float64 `json:"bytes_per_day"`
	Wide        bool    `json:"wide"`
	// WideAt is when it will pass 100 MB at that pace. It is unset if it stops growing before.
	WideAt time.Time `json:"wide_at,omitzero"`
	Fix    string    `json:"fix,omitempty"`
}

// NodeFigures are what one Cassandra node knows of the table.
type NodeFigures struct {
	// LargestMiB is of the partitions in its SSTables.
	LargestMiB int64 `json:"largest_partition_mib"`
	// MostTombstones is the most that one of its recent reads met, our scan's included.
	MostTombstones int64 `json:"most_tombstones_per_read"`
}
