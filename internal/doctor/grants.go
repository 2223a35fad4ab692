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

func grant(permission, table string, cfg *config.Config) string {
	return fmt.Sprintf("GRANT %s ON TABLE %s TO %s;", permission, table, schema.Quote(cfg.Cassandra.Username))
}

// CheckTableGrants finds the grants that the role lacks to read the tables in read, and to read and write those in kept.
func CheckTableGrants(ctx context.Context, cfg *config.Config, session *cql.Session, read, kept []*schema.Table) (f Findings, err error) {
	if cfg.Cassandra.Username == "" {
		return nil, nil
	}
	var missing []string
	for _, need := range []struct {
		permission, verb string
		tables           []*schema.Table
	}{{"SELECT", "SELECT *", slices.Concat(read, kept)}, {"MODIFY", "DELETE", kept}} {
		for _, table := range need.tables {
			// Cassandra checks the grant first and then refuses the null key, so nothing is read or
			// written. Unlike LIST PERMISSIONS, this holds for superusers and for any authorizer.
			text := fmt.Sprintf("%s FROM %s WHERE %s", need.verb, table.Quoted(), cql.Equal(table.PartitionKey))
			switch err := session.Exec(ctx, cql.Query{Text: text, Args: make([][]byte, len(table.PartitionKey))}); {
			case cql.Unauthorized(err):
				missing = append(missing, grant(need.permission, table.Quoted(), cfg))
			case err != nil && !cql.Invalid(err):
				return nil, fmt.Errorf("check the grants on %s: %w", table, err)
			}
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		f.Add(CheckGrants, status.Faulty, "role "+cfg.Cassandra.Username+" lacks grants on the sources or views",
			"as a superuser, run\n"+strings.Join(slices.Compact(missing), "\n"))
	}
	return f, nil
}
