// Package daemon puts the pieces together: it builds the configured views for
// the commands, sets them up, and keeps them fed from the commit log.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/registry"
	"github.com/geotail/geotail/sinks/resync"
)

// ErrNotSetUp means that init has yet to create a view.
var ErrNotSetUp = errors.New("it is not set up: run `geotail init`")

// ErrMisconfigured marks a view that its config and the schema do not allow, which no waiting mends.
var ErrMisconfigured = errors.New("misconfigured")

type misconfigured struct{ error }

func (misconfigured) Is(target error) bool { return target == ErrMisconfigured }
func (m misconfigured) Unwrap() error      { return m.error }

// Catalogs has the cluster's schema. The pointer changes only when the schema does.
type Catalogs interface {
	// Current costs nothing. A daemon keeps it fresh; a command calls Refresh.
	Current() *schema.Catalog
	Refresh(ctx context.Context) (*schema.Catalog, error)
}

// Site is a config together with its connected cluster. It is safe for concurrent use.
type Site struct {
	Config   *config.Config
	Session  *cql.Session
	Catalogs Catalogs
	Board    *status.Board
	Log      *zap.Logger

	registries registry.Pool
}

// Open connects to the cluster and reads its schema.
func Open(ctx context.Context, cfg *config.Config, log *zap.Logger) (*Site, error) {
	if err := CheckKinds(cfg); err != nil {
		return nil, err
	}
	session, err := cql.Connect(ctx, cfg.Cassandra, log)
	if err != nil {
		return nil, err
	}
	site := &Site{Config: cfg, Session: session, Catalogs: &liveCatalogs{session: session}, Board: status.NewBoard(), Log: log}
	if _, err := site.Catalogs.Refresh(ctx); err != nil {
		site.Close()
		return nil, err
	}
	return site, nil
}

// Close ends the connections.
func (s *Site) Close() { s.Session.Close() }

type liveCatalogs struct {
	session *cql.Session
	current atomic.Pointer[schema.Catalog]
}

func (c *liveCatalogs) Current() *schema.Catalog { return c.current.Load() }

func (c *liveCatalogs) Refresh(ctx context.Context) (*schema.Catalog, error) {
	catalog, err := c.session.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	if known := c.Current(); reflect.DeepEqual(known, catalog) {
		return known, nil
	}
	c.current.Store(catalog)
	return catalog, nil
}

// Declared is a view as the config file has it.
type Declared struct {
	Source config.Source
	View   config.View
}

// Declare lists the named views in the file's order; given no names, all.
func Declare(cfg *config.Config, names ...string) ([]Declared, error) {
	var (
		declared []Declared
		known    []string
	)
	for _, source := range cfg.Sources {
		for _, view := range source.Views {
			if known = append(known, view.Name); len(names) == 0 || slices.Contains(names, view.Name) {
				declared = append(declared, Declared{source, view})
			}
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("the config has no view %q: %s", name, config.DidYouMean(name, known))
		}
	}
	return declared, nil
}

// CheckKinds refuses the views whose kind does not exist.
func CheckKinds(cfg *config.Config) error {
	declared, err := Declare(cfg)
	for _, d := range declared {
		if kinds[d.View.Kind] == nil {
			err = errors.Join(err, d.View.Errorf("unknown kind %q: %s", d.View.Kind, config.DidYouMean(d.View.Kind, slices.Sorted(maps.Keys(kinds)))))
		}
	}
	return err
}

// View is a view built against one catalog.
type View struct {
	sinks.View
	Env *resync.Env
	// Record is nil if init has not set the view up.
	Record *resync.Record
}

// Name is the view's name in the config file.
func (v *View) Name() string { return v.Env.View.Name }

// Env resolves a view's source against the current catalog.
func (s *Site) Env(d Declared) (*resync.Env, error) {
	catalog := s.Catalogs.Current()
	source, err := sinks.ResolveSource(d.Source, catalog)
	if err != nil {
		return nil, misconfigured{err}
	}
	return &resync.Env{
		Config: s.Config, View: d.View, Source: source, Session: s.Session, Catalog: catalog, Registries: &s.registries,
		Stats: s.stats(d), Log: s.Log.With(zap.String("view", d.View.Name)),
	}, nil
}

func (s *Site) stats(d Declared) *status.View {
	return s.Board.View(d.View.Name, d.View.Kind, d.Source.Table.String())
}

// Wanted builds a view as the config has it, set up or not, and checks it against its record if there is one.
func (s *Site) Wanted(ctx context.Context, d Declared) (*View, error) {
	env, err := s.Env(d)
	if err != nil {
		return nil, err
	}
	record, err := env.ReadRecord(ctx)
	if err == nil {
		err = env.Inherit(ctx, record)
	}
	if _, located := errors.AsType[*config.Error](err); located {
		err = misconfigured{err}
	}
	if err != nil {
		return nil, err
	}
	view, err := build(env)
	if err != nil {
		return nil, err
	}
	if view.Record = record; record != nil {
		if err := view.Record.Check(view.Definition()); err != nil {
			return nil, misconfigured{d.View.Errorf("%w", err)}
		}
	}
	return view, nil
}

// View builds a view that is set up, with the columns that init has made room for.
func (s *Site) View(ctx context.Context, d Declared) (*View, error) {
	wanted, err := s.Wanted(ctx, d)
	if err != nil {
		return nil, err
	}
	return wanted.asStored()
}

func (v *View) asStored() (*View, error) {
	if v.Record == nil {
		return nil, v.Env.View.Errorf("%w", ErrNotSetUp)
	}
	if len(v.Record.Lacks(v.Definition())) == 0 {
		return v, nil
	}
	env := *v.Env
	env.Stored = &v.Record.Definition
	stored, err := build(&env)
	if err == nil {
		stored.Record = v.Record
	}
	return stored, err
}

// Views builds the named views; given no names, all.
func (s *Site) Views(ctx context.Context, names ...string) ([]*View, error) {
	return s.each(ctx, names, s.View)
}

func (s *Site) each(ctx context.Context, names []string, open func(context.Context, Declared) (*View, error)) ([]*View, error) {
	declared, err := Declare(s.Config, names...)
	var (
		views    []*View
		problems []error
	)
	for _, d := range declared {
		view, err := open(ctx, d)
		if problems = append(problems, err); err == nil {
			views = append(views, view)
		}
	}
	return views, joinDistinct(append(problems, err))
}

// joinDistinct leaves out repeats: a source's fault is the same for each of its views.
func joinDistinct(problems []error) error {
	var distinct []error
	for _, err := range problems {
		if err != nil && !slices.ContainsFunc(distinct, func(known error) bool { return known.Error() == err.Error() }) {
			distinct = append(distinct, err)
		}
	}
	return errors.Join(distinct...)
}

func build(env *resync.Env) (*View, error) {
	view, err := kinds[env.View.Kind](env)
	if err == nil {
		return &View{View: view, Env: env}, nil
	}
	if _, located := errors.AsType[*config.Error](err); !located {
		err = env.View.Errorf("%w", err)
	}
	return nil, misconfigured{err}
}
