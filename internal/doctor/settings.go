package doctor

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
)

const (
	settingsTable = "system_views.settings"
	// markerInterval is how often Cassandra marks a memory-mapped segment.
	markerInterval = 100 * time.Millisecond
	restartNode    = " in cassandra.yaml, and restart the node"
)

// Settings is a node's cassandra.yaml as it is in force. It is nil if it could not be read.
// Later releases still list the names of 4.0, which hold plain numbers.
type Settings map[string]string

// ReadSettings asks the node with this host id.
func ReadSettings(ctx context.Context, session *cql.Session, host string) (Settings, error) {
	settings := Settings{}
	query := cql.Query{Text: "SELECT name, value FROM " + settingsTable, Consistency: cql.LocalOne, Host: host}
	err := session.Select(ctx, query, func(row [][]byte) error {
		settings[string(row[0])] = string(row[1])
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", settingsTable, err)
	}
	return settings, nil
}

// RawDir is cdc_raw as the node sees it, which from a container may be another path than ours.
func (s Settings) RawDir() string { return s["cdc_raw_directory"] }

// RawLimit is cdc_total_space in bytes, or zero if it is unknown.
func (s Settings) RawLimit() int64 { return s.number("cdc_total_space_in_mb") << 20 }

func (s Settings) segmentSize() int64 { return s.number("commitlog_segment_size_in_mb") << 20 }

func (s Settings) number(name string) int64 {
	n, _ := strconv.ParseInt(s[name], 10, 64)
	return n
}

// slowLog says why writes become readable only at each sync, and what to change; or nothing.
func (s Settings) slowLog() (cause, fix string) {
	compression := s["commitlog_compression"] + s["commitlog_compression.class_name"]
	switch mode := s["commitlog_disk_access_mode"]; {
	case s["commitlog_sync"] != "periodic":
	case strings.Contains(compression, "Compressor"):
		return "commitlog_compression is set", "remove commitlog_compression"
	case mode == "direct":
		return "commitlog_disk_access_mode is direct", "set commitlog_disk_access_mode: mmap"
	case mode == "auto" && s["disk_optimization_strategy"] == "ssd":
		return "commitlog_disk_access_mode is auto, which picks direct I/O where the disk allows it", "set commitlog_disk_access_mode: mmap"
	}
	return "", ""
}

// delay is the longest that a write may take to become readable.
func (s Settings) delay() time.Duration {
	if s == nil {
		return 10 * time.Second // the stock sync period
	}
	if cause, _ := s.slowLog(); cause != "" {
		return time.Duration(s.number("commitlog_sync_period_in_ms")) * time.Millisecond
	}
	return markerInterval
}

func (s Settings) check(f *Findings) {
	if s["cdc_enabled"] == "false" {
		f.Add(CheckCDCEnabled, status.Blocking, "cdc_enabled is false on this node, so nothing reaches cdc_raw", "set cdc_enabled: true"+restartNode)
		return
	}
	if s["transparent_data_encryption_options.enabled"] == "true" || s["transparent_data_encryption_options_enabled"] == "true" {
		f.Add(CheckEncryption, status.Blocking, "the commit log is encrypted, and geotail cannot read it",
			"encrypt the volume instead, set transparent_data_encryption_options.enabled: false"+restartNode)
	}
	// The live segment and the spare always count, and a finished one needs room until it is removed.
	if need := 3 * s.segmentSize(); s.RawLimit() > 0 && s.RawLimit() < need {
		f.Add(CheckCDCSpace, status.Faulty, fmt.Sprintf("cdc_total_space is %s, under three commit log segments, so cdc_raw fills even while geotail keeps up",
			config.Size(s.RawLimit())), fmt.Sprintf("raise cdc_total_space to at least %s%s", config.Size(need), restartNode))
	}
	if cause, fix := s.slowLog(); cause != "" && s.delay() > markerInterval {
		f.Add(CheckFreshness, status.Warning, fmt.Sprintf("%s, so a write reaches the views after up to %s instead of %s", cause, s.delay(), markerInterval),
			fix+" or shorten commitlog_sync_period"+restartNode)
	}
	if s["cdc_block_writes"] == "false" {
		f.Add(CheckBlockWrites, status.Note, "cdc_block_writes is false: if geotail is stopped until cdc_raw is full, "+
			"Cassandra deletes unread segments. Run `geotail verify --fix` after such a stop", "")
	}
	switch s["cdc_on_repair_enabled"] {
	case "true":
		f.Add(CheckRepair, status.Note, "cdc_on_repair_enabled is true: repair, bootstrap and sstableloader send old rows through cdc_raw. "+
			"Start a new node's daemon before the node joins", "")
	case "false":
		f.Add(CheckRepair, status.Warning, "cdc_on_repair_enabled is false, so rows that arrive only by streaming, as from sstableloader, never reach the views",
			"run `geotail backfill` after each bulk load, or set cdc_on_repair_enabled: true"+restartNode)
	}
}
