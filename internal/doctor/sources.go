package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/schema"
)

// Sources returns the configured source tables that exist.
func Sources(cfg *config.Config, catalog *schema.Catalog) []*schema.Table {
	var tables []*schema.Table
	for _, source := range cfg.Sources {
		if table := catalog.Table(source.Table.Keyspace, source.Table.Name); table != nil && !slices.Contains(tables, table) {
			tables = append(tables, table)
		}
	}
	return tables
}

// CheckSources finds the sources whose writes do not reach cdc_raw.
func CheckSources(ctx context.Context, cfg *config.Config, session *cql.Session, catalog *schema.Catalog) (f Findings, err error) {
	var unlogged []string
	query := cql.Query{Text: "SELECT keyspace_name, durable_writes FROM system_schema.keyspaces", Consistency: cql.LocalOne}
	err = session.Select(ctx, query, func(row [][]byte) error {
		if slices.Equal(row[1], []byte{0}) {
			unlogged = append(unlogged, string(row[0]))
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read system_schema.keyspaces: %w", err)
	}
	sources := Sources(cfg, catalog)
	logged := func(t *schema.Table) bool { return !slices.Contains(unlogged, t.Keyspace) }
	flagged := func(t *schema.Table) bool { return t.CDC }
	// A fault stops the daemon as a whole only if no source is free of it.
	level := func(sound func(*schema.Table) bool, ifAll status.Level) status.Level {
		if slices.ContainsFunc(sources, sound) {
			return status.Faulty
		}
		return ifAll
	}
	for _, table := range sources {
		if keyspace := schema.Quote(table.Keyspace); !logged(table) {
			f.Add(CheckDurableWrites, level(logged, status.Blocking), "keyspace "+keyspace+" has durable_writes off, so its writes skip the commit log",
				"run `ALTER KEYSPACE "+keyspace+" WITH durable_writes = true`, then `geotail backfill`")
		}
		if !flagged(table) {
			f.Add(CheckSourceCDC, level(flagged, status.Waiting), table.Quoted()+" has cdc off",
				"once every node has a running daemon, run `ALTER TABLE "+table.Quoted()+" WITH cdc = true`")
		}
	}

	var others []string
	for _, table := range catalog.Tables() {
		if table.CDC && !table.Dropped && !slices.Contains(sources, table) {
			others = append(others, table.Quoted())
		}
	}
	if len(others) > 0 {
		f.Add(CheckOtherCDC, status.Warning, "cdc is on for "+listSome(others)+", which the config has no source for. geotail empties cdc_raw, "+
			"so another consumer of it would miss changes", "stop any other consumer, and run `ALTER TABLE ... WITH cdc = false` where nothing needs it")
	}
	return f, nil
}

// listSome keeps a message short on a large cluster.
func listSome(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
