package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/deliver"
)

// Why a view is incomplete.
const (
	hadRows   = "its source has rows that the log did not show"
	cdcWasOff = "its source has had cdc off"
)

var errNoEffect = errors.New("the changes do not show: see whether the nodes agree on the schema (nodetool describecluster)")

func incompleteNotice(why string) string {
	switch why {
	case "":
		return ""
	case deliver.Detached:
		return why
	}
	return fmt.Sprintf("the view is incomplete until backfilled, since %s: run `geotail backfill` once, on any node, with cdc on", why)
}

// Steps lists what init would do for the view, the tables that a keyspace's views share included.
func (v *View) Steps(ctx context.Context) (shared, own []sinks.Step, err error) {
	keyspace := v.Env.Source.Table.Keyspace
	shared, err = v.Env.PlanTables(append(v.Env.SharedTables(), heartbeatTable(keyspace), deliver.ReceiptsTable(keyspace))...)
	if err == nil {
		own, err = v.Plan(ctx)
	}
	if err != nil {
		return nil, nil, v.Env.View.Errorf("%w", err)
	}
	return shared, own, nil
}

// Init creates what the views need, or with dryRun prints it. It changes nothing unless every view
// can be set up, and it is safe to repeat, also at the same moment on several nodes.
func (s *Site) Init(ctx context.Context, out io.Writer, dryRun bool) error {
	planned := map[string][]sinks.Step{}
	views, err := s.each(ctx, nil, func(ctx context.Context, d Declared) (*View, error) {
		view, err := s.Wanted(ctx, d)
		if err != nil {
			return nil, err
		}
		shared, own, err := view.Steps(ctx)
		planned[view.Name()] = append(shared, own...)
		return view, err
	})
	if err != nil {
		return err
	}
	printed := map[string]bool{}
	for _, view := range views {
		if dryRun {
			for _, step := range planned[view.Name()] {
				if name, _, _ := strings.Cut(step.Text, "(\n"); !printed[name] {
					printed[name] = true
					fmt.Fprintf(out, "%s\n\n", step.Text)
				}
			}
		} else if view, err = s.setUp(ctx, Declared{view.Env.Source.Config, view.Env.View}); err != nil {
			return err
		}
		if err := view.describe(ctx, out, len(planned[view.Name()]) > 0, dryRun); err != nil {
			return err
		}
	}
	return nil
}

// setUp plans again before each attempt, since another init may be at work.
func (s *Site) setUp(ctx context.Context, d Declared) (*View, error) {
	const attempts = 4
	changed := false
	for attempt := 1; ; attempt++ {
		view, err := s.Wanted(ctx, d)
		if err != nil {
			return nil, err
		}
		shared, own, err := view.Steps(ctx)
		if err != nil {
			return nil, err
		}
		steps := slices.Concat(shared, own)
		if changed = changed || len(own) > 0; len(steps) == 0 {
			return view, view.record(ctx, changed)
		}
		for _, step := range steps {
			if err = step.Apply(ctx); err != nil {
				line, _, _ := strings.Cut(step.Text, "\n")
				err = fmt.Errorf("%s: %w", strings.TrimSuffix(line, " ("), err)
				break
			}
		}
		if attempt == attempts {
			return nil, fmt.Errorf("set up view %s: %w", view.Name(), cmp.Or(err, errNoEffect))
		}
		if _, err := s.Catalogs.Refresh(ctx); err != nil {
			return nil, err
		}
	}
}

// record stores the view's definition, and whether it needs a backfill. changed says that its storage was.
func (v *View) record(ctx context.Context, changed bool) error {
	definition, why := v.Definition(), ""
	if v.Record != nil {
		// Daemons with the config from before may still fill the columns that this one leaves out.
		maps.Copy(definition.Columns, v.Record.Columns)
		if why = v.Record.Incomplete; !changed && reflect.DeepEqual(definition, v.Record.Definition) {
			return nil
		}
		changed = changed || len(v.Record.Lacks(definition)) > 0
	}
	if why == "" && (changed || v.Record == nil) {
		switch empty, err := v.Env.SourceIsEmpty(ctx); {
		case err != nil:
			return err
		case !empty && v.Record != nil:
			why = "init has added to it"
		case !empty:
			why = hadRows
		case !v.Env.Source.Table.CDC:
			why = cdcWasOff
		}
	}
	if err := v.Env.ForgetBackfills(ctx); err != nil {
		return err
	}
	err := v.Env.StoreDefinition(ctx, definition, why)
	if err == nil {
		v.Record, err = v.Env.ReadRecord(ctx)
	}
	return err
}

// describe prints CQL comments, so that the output of a dry run is still a script.
func (v *View) describe(ctx context.Context, out io.Writer, changed, dryRun bool) error {
	var lines []string
	switch {
	case !changed:
		lines = append(lines, "already set up")
	case !dryRun:
		lines = append(lines, "set up")
	}
	for _, why := range v.Shape().LeftOut {
		lines = append(lines, "left out: "+why)
	}
	if v.Record != nil && v.Record.Incomplete != "" {
		lines = append(lines, incompleteNotice(v.Record.Incomplete))
	}
	if adviser, advises := v.View.(sinks.Adviser); advises {
		advice, err := adviser.Advice(ctx, dryRun)
		if err != nil {
			return err
		}
		lines = append(lines, advice...)
	}
	comment := ""
	if dryRun {
		comment = "-- "
	}
	for _, line := range lines {
		fmt.Fprintf(out, "%s%s: %s\n", comment, v.Name(), line)
	}
	return nil
}
