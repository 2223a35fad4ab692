package daemon

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/query"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/history"
	"github.com/geotail/geotail/sinks/resync"
)

// Targets lists what queries can read: each view, and then each source that can be read directly.
func (s *Site) Targets(ctx context.Context) []query.Target { return s.listTargets(ctx, nil).targets }

// targetList is the targets as they were at one time.
type targetList struct {
	at      time.Time
	catalog *schema.Catalog
	targets []query.Target
	// views has those of the targets that are set up, by name.
	views map[string]*View
}

// listTargets keeps the views of an earlier list, and so their connections and
// caches, if they have not changed or cannot be looked up now.
func (s *Site) listTargets(ctx context.Context, earlier *targetList) *targetList {
	list := &targetList{at: time.Now(), catalog: s.Catalogs.Current(), views: map[string]*View{}}
	declared, _ := Declare(s.Config) // only a name can be wrong
	for _, d := range declared {
		target := query.Target{Name: d.View.Name, Kind: d.View.Kind, Source: d.Source.Table.String()}
		view, err := s.Wanted(ctx, d)
		if err == nil {
			target.Reader = view.View
			view, err = view.asStored()
		}
		if earlier != nil && earlier.views[target.Name] != nil {
			switch known := earlier.views[target.Name]; {
			case err == nil && known.Env.Catalog == list.catalog && reflect.DeepEqual(known.Record.Definition, view.Record.Definition):
				view = &View{View: known.View, Env: known.Env, Record: view.Record}
			case err != nil && !errors.Is(err, ErrMisconfigured) && !errors.Is(err, ErrNotSetUp):
				view, err = known, nil
			}
		}
		if target.Problem = err; err == nil {
			target.Reader, target.Incomplete, list.views[target.Name] = view.View, view.Record.Incomplete, view
		}
		list.targets = append(list.targets, target)
	}
	for _, source := range s.Config.Sources {
		list.targets = append(list.targets, s.sourceTarget(source, list, earlier))
	}
	return list
}

// sourceTarget keeps an earlier reader, with what it has learnt of the table, while the schema stands.
func (s *Site) sourceTarget(source config.Source, list, earlier *targetList) query.Target {
	target := query.Target{Name: source.Table.String(), Kind: "source", Source: source.Table.String()}
	if earlier != nil && earlier.catalog == list.catalog {
		return earlier.targets[len(list.targets)]
	}
	resolved, err := sinks.ResolveSource(source, list.catalog)
	if err == nil {
		target.Reader, err = history.NewSourceReader(&resync.Env{Config: s.Config, Source: resolved, Session: s.Session, Catalog: list.catalog, Log: s.Log})
	}
	if err != nil {
		target.Reader, target.Problem = nil, misconfigured{err}
	}
	return target
}

const (
	// A list older than recheckAge is made anew in the background, and one older than staleAge before it is used.
	recheckAge = 2 * time.Second
	staleAge   = 5 * time.Second
	// staleWait is how long a query waits for that, since an index can answer while Cassandra does not.
	staleWait   = time.Second
	listTimeout = 10 * time.Second
)

// freshTargets follows init, backfills and schema changes, but only while queries come.
type freshTargets struct {
	site func() *Site
	// readSchema is set if nothing else keeps the site's catalog fresh.
	readSchema bool

	list    atomic.Pointer[targetList]
	listing singleflight.Group
}

func (f *freshTargets) get(ctx context.Context) ([]query.Target, error) {
	site, list := f.site(), f.list.Load()
	if site == nil {
		return nil, errors.New("geotail has not reached Cassandra yet: see `geotail status`")
	}
	if list != nil && time.Since(list.at) < recheckAge {
		return list.targets, nil
	}
	listed := f.listing.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listTimeout)
		defer cancel()
		if f.readSchema {
			_, _ = site.Catalogs.Refresh(ctx) // the catalog in hand serves until Cassandra is back
		}
		f.list.Store(site.listTargets(ctx, f.list.Load()))
		return nil, nil
	})
	var giveUp <-chan time.Time
	if list != nil {
		if time.Since(list.at) < staleAge {
			return list.targets, nil
		}
		giveUp = time.After(staleWait)
	}
	select {
	case <-listed:
	case <-giveUp:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return f.list.Load().targets, nil
}
