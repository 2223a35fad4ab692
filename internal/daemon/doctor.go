package daemon

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/doctor"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks/deliver"
)

// Doctor runs every check that it can. A check that cannot run is a finding too.
func Doctor(ctx context.Context, cfg *config.Config, log *zap.Logger) (doctor.Findings, error) {
	if err := CheckKinds(cfg); err != nil {
		return nil, err
	}
	site, err := Open(ctx, cfg, log)
	if err != nil {
		found := slices.Concat(doctor.CheckOffline(cfg), doctor.CheckLinks(cfg))
		found.Add(doctor.CheckCassandra, status.Blocking, err.Error(), doctor.ConnectFix(cfg.Cassandra, err))
		return found, ctx.Err()
	}
	defer site.Close()
	// A saved proof is not trusted here: doctor is what one runs in doubt.
	node, nodeErr := doctor.CheckNode(ctx, cfg, site.Session, "")
	sources, sourcesErr := doctor.CheckSources(ctx, cfg, site.Session, site.Catalogs.Current())
	views, viewsErr := site.examineViews(ctx, node)
	found := slices.Concat(sources, views)
	if node != nil {
		found = append(found, node.Findings...)
	}
	for _, err := range []error{nodeErr, sourcesErr, viewsErr} {
		found.AddError(doctor.CheckCassandra, status.Faulty, err)
	}
	return found, ctx.Err()
}

// examineViews checks the views, the grants and the daemons that feed them. node may be nil.
func (s *Site) examineViews(ctx context.Context, node *doctor.Node) (doctor.Findings, error) {
	declared, err := Declare(s.Config)
	if err != nil {
		return nil, err
	}
	catalog := s.Catalogs.Current()
	e := examination{Site: s, found: doctor.CheckLinks(s.Config)}
	for _, d := range declared {
		// A missing grant is named below, with all the others.
		if err := e.view(ctx, d); !cql.Unauthorized(err) {
			e.found.AddError(doctor.CheckView, status.Faulty, err)
		}
	}
	if len(e.notSetUp) > 0 {
		e.found.Add(doctor.CheckInit, status.Faulty, "not set up as the config says: "+strings.Join(e.notSetUp, ", "), "run `geotail init`")
	}
	if len(e.incomplete) > 0 {
		e.found.Add(doctor.CheckBackfill, status.Faulty, "incomplete until backfilled: "+strings.Join(e.incomplete, ", "),
			"once cdc is on, run `geotail backfill` on any one node")
	}

	sources := doctor.Sources(s.Config, catalog)
	read := slices.Clone(sources)
	for _, source := range s.Config.Sources {
		if source.Lookup != nil {
			read = appendExisting(read, catalog.Table(source.Lookup.Keyspace, source.Lookup.Name))
		}
	}
	grants, err := doctor.CheckTableGrants(ctx, s.Config, s.Session, read, e.kept)
	found := slices.Concat(e.found, grants)
	if node == nil {
		return found, err
	}
	cluster, clusterErr := s.Cluster(ctx)
	if clusterErr == nil {
		found = append(found, node.CheckDaemons(cluster, sources)...)
	} else if !cql.Unauthorized(clusterErr) {
		err = errors.Join(err, clusterErr)
	}
	return found, err
}

// examination gathers what the views have in common.
type examination struct {
	*Site
	found                doctor.Findings
	kept                 []*schema.Table
	notSetUp, incomplete []string
}

// privileged is a view whose store has permissions of its own.
type privileged interface {
	CheckPrivileges(ctx context.Context) error
}

func (e *examination) view(ctx context.Context, d Declared) error {
	view, err := e.Wanted(ctx, d)
	recordKnown := !cql.Unauthorized(err)
	if !recordKnown {
		view, err = e.withoutRecord(d)
	}
	if err != nil {
		return err
	}
	view.Env.OnTable = func(table cql.Table) {
		e.kept = appendExisting(e.kept, view.Env.Catalog.Table(table.Keyspace, table.Name))
	}
	shared, own, err := view.Steps(ctx)
	if store, ok := view.View.(privileged); ok {
		// A store that is out of reach fails both, and is named once.
		if lacks := store.CheckPrivileges(ctx); lacks != nil && (err == nil || !strings.Contains(err.Error(), lacks.Error())) {
			e.found.AddError(doctor.CheckGrants, status.Faulty, lacks)
		}
	}
	switch record := view.Record; {
	case err != nil:
		return err
	case len(shared)+len(own) > 0, recordKnown && record == nil, record != nil && len(record.Lacks(view.Definition())) > 0:
		e.notSetUp = append(e.notSetUp, view.Name())
	}
	switch record := view.Record; {
	case record == nil || record.Incomplete == "":
	case record.Incomplete == deliver.Detached:
		return d.View.Errorf("%s", record.Incomplete)
	default:
		e.incomplete = append(e.incomplete, view.Name())
	}
	return nil
}

// withoutRecord builds a view for a role that may not read the records, to learn which tables it needs.
func (s *Site) withoutRecord(d Declared) (*View, error) {
	env, err := s.Env(d)
	if err != nil {
		return nil, err
	}
	return build(env)
}

func appendExisting(tables []*schema.Table, table *schema.Table) []*schema.Table {
	if table == nil || slices.Contains(tables, table) {
		return tables
	}
	return append(tables, table)
}
