package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/partitions"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/bucketed"
)

// bucketedView is a view that embeds a bucketed.Table.
type bucketedView interface {
	Closes(ctx context.Context, key [][]byte, millis int64) (int64, bool, error)
	PlanInForce(ctx context.Context) ([]bucketed.KeyRules, error)
}

// Partitions scans the named views or, given no names, each source and its views in Cassandra.
// A table that cannot be read is reported as such, and does not stop the others.
func (s *Site) Partitions(ctx context.Context, names []string, options partitions.Options) (partitions.Report, error) {
	report := partitions.Report{Version: partitions.Version, Time: time.Now().UTC(), WindowSeconds: options.Window.Seconds(), Tables: []partitions.Table{}}
	isSource := func(name string) bool {
		return slices.ContainsFunc(s.Config.Sources, func(source config.Source) bool { return source.Table.String() == name })
	}
	if _, err := Declare(s.Config, slices.DeleteFunc(slices.Clone(names), isSource)...); err != nil {
		return report, err
	}
	cluster, err := s.Cluster(ctx)
	if err != nil {
		return report, err
	}
	for _, source := range s.Config.Sources {
		add := func(name, kind string, scan func() (partitions.Table, error)) {
			if len(names) > 0 && !slices.Contains(names, name) {
				return
			}
			table, err := scan()
			if table.Name, table.Kind, table.Log = name, kind, partitions.Log(cluster, source.Table.String()); err != nil {
				table.Problem = err.Error()
			}
			report.Tables = append(report.Tables, table)
		}
		add(source.Table.String(), "source", func() (partitions.Table, error) { return s.sourcePartitions(ctx, source, options) })
		for _, view := range source.Views {
			if view.Kind != "elasticsearch" || slices.Contains(names, view.Name) {
				add(view.Name, view.Kind, func() (partitions.Table, error) { return s.viewPartitions(ctx, Declared{source, view}, options) })
			}
		}
	}
	return report, ctx.Err()
}

func (s *Site) sourcePartitions(ctx context.Context, declared config.Source, options partitions.Options) (partitions.Table, error) {
	source, err := sinks.ResolveSource(declared, s.Catalogs.Current())
	if err != nil {
		return partitions.Table{}, err
	}
	var bounds partitions.Bounds
	if source.Calendar != nil {
		bounds = func(_ context.Context, _ [][]byte, millis int64) (int64, bool, error) {
			return source.Calendar.Span(millis).To, true, nil
		}
	}
	return partitions.Scan(ctx, s.Session, source.Table, bounds, options)
}

func (s *Site) viewPartitions(ctx context.Context, d Declared, options partitions.Options) (table partitions.Table, err error) {
	if d.View.Kind == "elasticsearch" {
		return table, d.View.Errorf("an index has no partitions: name a source, or a view that is kept in Cassandra")
	}
	view, err := s.View(ctx, d)
	if err != nil {
		return table, err
	}
	name, err := view.Env.Table("")
	if err != nil {
		return table, err
	}
	if _, err := view.Env.TableIdentity(name); err != nil {
		return table, err
	}
	stored := view.Env.Catalog.Table(name.Keyspace, name.Name)
	inBuckets, bounded := view.View.(bucketedView)
	if !bounded {
		return partitions.Scan(ctx, s.Session, stored, nil, options)
	}
	if table, err = partitions.Scan(ctx, s.Session, stored, inBuckets.Closes, options); err == nil {
		table.Plan, err = inBuckets.PlanInForce(ctx)
	}
	return table, err
}
