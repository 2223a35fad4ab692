package daemon

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/deliver"
)

const (
	// The local schema costs nothing to look at; the view's record and storage cost a request each.
	schemaInterval, recordInterval = 500 * time.Millisecond, 2 * time.Second
	jobSetUp                       = "set-up"
)

// feeder keeps one view fed, and builds it again whenever what it was built from changes.
type feeder struct {
	daemon   *Daemon
	declared Declared
	feed     *deliver.Feed
	// started is set once the view has been fed.
	started atomic.Bool
	noticed map[string]string
}

// built is a view together with what it was built from.
type built struct {
	*View
	origin deliver.Origin
}

func (f *feeder) cursor(wanted func(*schema.Table) bool) *cdc.Cursor {
	return f.daemon.store.Cursor(f.declared.View.Name, f.daemon.watch.catalogs, wanted)
}

func (f *feeder) run(ctx context.Context) error {
	resting := f.cursor(func(*schema.Table) bool { return false })
	for first := true; ctx.Err() == nil; first = false {
		err := f.feedUntilChanged(ctx)
		switch {
		case ctx.Err() != nil:
			return nil // whatever could not be delivered is still in the log
		case err == nil || errors.Is(err, deliver.ErrRedefined):
			continue
		case errors.Is(err, sinks.ErrNoSource) && resting.State() != nil:
			f.notice("source_gone", fmt.Sprintf("the source %s is gone; the view keeps its rows, and follows a new table of that name", f.declared.Source.Table))
			_ = f.feed.Report(jobSetUp, f.feed.Skip(resting))
		case first && errors.Is(err, ErrMisconfigured):
			return err
		default:
			_ = f.feed.Report(jobSetUp, err)
			f.feed.Stalled(resting)
		}
		deliver.Sleep(ctx, schemaInterval)
	}
	return nil
}

func (f *feeder) once(ctx context.Context) error {
	view, err := f.build(ctx)
	if err != nil {
		return f.feed.Report(jobSetUp, err)
	}
	job := f.job(view)
	defer job.Cursor.Close()
	f.started.Store(true)
	if err := f.feed.Once(ctx, job); err != nil {
		return fmt.Errorf("view %s: %w", view.Name(), err)
	}
	return nil
}

func (f *feeder) job(view built) deliver.Job {
	source := view.Env.Source.Table
	return deliver.Job{
		Env: view.Env, View: view.View.View, Record: new(*view.Record), Origin: view.origin, RanBefore: f.daemon.watch.ranBefore,
		Cursor: f.cursor(func(table *schema.Table) bool { return table.ID == source.ID }),
		Peers:  func() *deliver.Peers { return f.daemon.watch.peersOf(source.Keyspace) },
	}
}

func (f *feeder) feedUntilChanged(ctx context.Context) error {
	view, err := f.build(ctx)
	if err != nil {
		return err
	}
	job := f.job(view)
	defer job.Cursor.Close()
	feeding, rebuild := context.WithCancel(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		defer rebuild()
		f.awaitChange(feeding, view)
	}()
	err = f.feed.Run(feeding, job, func() {
		f.started.Store(true)
		_ = f.feed.Report(jobSetUp, nil)
	})
	if feeding.Err() != nil {
		err = nil // writes in the old shape may well have failed
	}
	rebuild()
	<-watched
	return err
}

func (f *feeder) build(ctx context.Context) (built, error) {
	wanted, err := f.daemon.Wanted(ctx, f.declared)
	if err != nil {
		return built{}, err
	}
	f.notice("source_gone", "")
	view, err := wanted.asStored()
	if err != nil {
		return built{}, err
	}
	if _, err := view.Plan(ctx); err != nil {
		return built{}, view.Env.View.Errorf("%w", err)
	}
	identity, err := view.Identity(ctx)
	if err != nil {
		return built{}, err
	}
	var lacks string
	if columns := wanted.Record.Lacks(wanted.Definition()); len(columns) > 0 {
		lacks = fmt.Sprintf("the view has no room for %s yet: run `geotail init`, then `geotail backfill`", strings.Join(columns, ", "))
	}
	f.notice("new_columns", lacks)
	f.notice("left_out", strings.Join(view.Shape().LeftOut, "; "))
	return built{view, f.origin(view, identity)}, f.followRecord(ctx, view)
}

func (f *feeder) origin(view *View, identity string) deliver.Origin {
	source, truncated := view.Env.Source.Table, f.daemon.watch.node.Load().Truncated
	origin := deliver.Origin{Source: source.ID.String(), Truncated: truncated[source.ID], View: identity}
	// The identity of a view in Cassandra is its table's id.
	if id := new(schema.TableID); id.UnmarshalText([]byte(identity)) == nil {
		origin.ViewTruncated = truncated[*id]
	}
	for _, column := range view.Shape().Regular() {
		if dropped := source.DroppedColumn(column.Name); dropped != nil {
			origin.Readded = max(origin.Readded, dropped.DroppedAt)
		}
	}
	return origin
}

// awaitChange returns when the view has to be built again.
func (f *feeder) awaitChange(ctx context.Context, view built) {
	catalog, askedAt := view.Env.Catalog, time.Now()
	for ctx.Err() == nil {
		if now := f.daemon.Catalogs.Current(); now != catalog {
			if catalog = now; !reflect.DeepEqual(f.tables(now), f.tables(view.Env.Catalog)) {
				return
			}
		}
		identity := view.origin.View
		if time.Since(askedAt) >= recordInterval {
			askedAt = time.Now()
			record, err := view.Env.ReadRecord(ctx)
			if err == nil {
				if record == nil || !reflect.DeepEqual(record.Definition, view.Record.Definition) {
					return
				}
				view.Record = record
				err = f.followRecord(ctx, view.View)
			}
			if err == nil {
				identity, err = view.Identity(ctx)
			}
			if f.feed.Report(jobSetUp, err) != nil {
				continue
			}
		}
		if f.origin(view.View, identity) != view.origin {
			return
		}
		deliver.Sleep(ctx, schemaInterval)
	}
}

// tables returns those that the view is built from, or kept in.
func (f *feeder) tables(catalog *schema.Catalog) []*schema.Table {
	source := f.declared.Source
	tables := []*schema.Table{catalog.Table(source.Table.Keyspace, source.Table.Name)}
	if source.Lookup != nil {
		tables = append(tables, catalog.Table(source.Lookup.Keyspace, source.Lookup.Name))
	}
	if own, err := f.declared.View.Table(source.Table.Keyspace); err == nil {
		tables = append(tables, catalog.Table(own.Keyspace, own.Name))
	}
	return tables
}

// followRecord shows whether the view is incomplete, and keeps that in step with the source's cdc option.
func (f *feeder) followRecord(ctx context.Context, view *View) error {
	why := view.Record.Incomplete
	switch cdcOn := view.Env.Source.Table.CDC; {
	case !cdcOn && why == "":
		// Another node may have heard of the ALTER first.
		catalog, err := f.daemon.Catalogs.Refresh(ctx)
		if err != nil || !reflect.DeepEqual(f.tables(catalog), f.tables(view.Env.Catalog)) {
			return err
		}
		why = cdcWasOff
	case cdcOn && why == cdcWasOff:
		empty, err := view.Env.SourceIsEmpty(ctx)
		if err != nil {
			return err
		}
		if why = hadRows; empty {
			why = ""
		}
	}
	if why != view.Record.Incomplete {
		if err := view.Env.SetIncomplete(ctx, why); err != nil {
			return err
		}
		view.Record.Incomplete = why
	}
	f.notice("incomplete", incompleteNotice(why))
	return nil
}

// notice shows something in status, and logs it when it is new. Empty text clears it.
func (f *feeder) notice(key, text string) {
	if f.noticed[key] == text {
		return
	}
	if f.noticed == nil {
		f.noticed = map[string]string{}
	}
	f.noticed[key] = text
	if f.feed.Stats.SetNotice(key, text); text != "" {
		f.feed.Log.Warn(text)
	}
}
