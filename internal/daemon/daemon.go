package daemon

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks/deliver"
)

const (
	connectInterval = time.Second
	saveInterval    = 500 * time.Millisecond
)

// Daemon follows one node's commit log and feeds the configured views.
type Daemon struct {
	// Site has its Session and Catalogs once connected is set.
	*Site
	connected atomic.Bool

	store    *cdc.Store
	timeline *deliver.Timeline
	feeders  []*feeder
	checks   checks
	watch    watch

	// The store waits for proof that cdc_raw is this node's, which takes CQL. A joining node
	// fills cdc_raw long before it has that, so then the store goes ahead until told to stop.
	skipProof, stopStore context.CancelFunc
}

// New takes the state directory. Call Run or Once, then Close.
func New(cfg *config.Config, log *zap.Logger, release string) (*Daemon, error) {
	if err := CheckKinds(cfg); err != nil {
		return nil, err
	}
	declared, err := Declare(cfg)
	if err != nil {
		return nil, err
	}
	options := cdc.Options{RawDir: cfg.CDCRaw, StateDir: cfg.StateDir, Budget: int64(cfg.StoreBudget), Logger: log}
	for _, view := range declared {
		options.Cursors = append(options.Cursors, view.View.Name)
	}
	d := &Daemon{Site: &Site{Config: cfg, Board: status.NewBoard(), Log: log}}
	if d.store, err = cdc.Open(options); err != nil {
		return nil, err
	}
	letters, err := status.OpenDeadLetters(cfg.StateDir)
	if err != nil {
		return nil, errors.Join(err, d.store.Close())
	}
	d.timeline = deliver.NewTimeline(d.store)
	for _, view := range declared {
		d.feeders = append(d.feeders, &feeder{daemon: d, declared: view, feed: &deliver.Feed{
			Stats: d.stats(view), Log: log.With(zap.String("view", view.View.Name)), Timeline: d.timeline, Letters: letters,
		}})
	}
	d.Board.SetRelease(release)
	d.Board.ExpectChecks()
	d.Board.SetLog(d.logFigures)
	return d, nil
}

// Close releases the state directory and the connections.
func (d *Daemon) Close() error {
	if d.connected.Load() {
		d.Site.Close()
	}
	return d.store.Close()
}

// Run feeds the views until ctx ends. It returns an error only for what no waiting would mend.
func (d *Daemon) Run(ctx context.Context) error {
	web, err := ListenHTTP(d.Config, d.Board, d.Log, func() *Site {
		if !d.connected.Load() {
			return nil
		}
		return d.Site
	})
	if err != nil {
		return err
	}
	background := d.begin(ctx)
	defer background.end()
	background.run(func(ctx context.Context) { d.logOnce("cannot serve HTTP")(web.Serve(ctx)) })

	d.Log.Info("started", zap.String("cdc_raw", d.Config.CDCRaw), zap.String("listen", d.Config.Listen))
	if d.awaitCassandra(ctx) != nil {
		return nil
	}
	d.Board.SetState(status.Running, nil)
	background.run(d.keepChecking)
	background.run(d.keepWatching)
	if d.awaitOwnLog(ctx) != nil {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, f := range d.feeders {
		group.Go(func() error { return f.run(ctx) })
	}
	return group.Wait()
}

// Once delivers what cdc_raw holds now. A view that fails does not stop the others.
func (d *Daemon) Once(ctx context.Context) error {
	background := d.begin(ctx)
	defer background.end()
	if err := d.connect(ctx); err != nil {
		return err
	}
	d.Board.SetState(status.Running, nil)
	if err := d.checkOnce(ctx); err != nil {
		return err
	}
	failures := make([]error, len(d.feeders))
	var feeding sync.WaitGroup
	for i, f := range d.feeders {
		feeding.Go(func() { failures[i] = f.once(ctx) })
	}
	feeding.Wait()
	return joinDistinct(failures)
}

// background is the work that outlasts the views, so that they can drain.
type background struct {
	ctx     context.Context
	running sync.WaitGroup
	end     func()
}

func (b *background) run(work func(context.Context)) { b.running.Go(func() { work(b.ctx) }) }

// begin starts what needs no Cassandra: above all, freeing cdc_raw.
func (d *Daemon) begin(ctx context.Context) *background {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	saving, endSaving := context.WithCancel(context.WithoutCancel(ctx))
	b := &background{ctx: lasting}
	var saver sync.WaitGroup
	saver.Go(func() {
		logFailure := d.logOnce("cannot save the status")
		d.Board.KeepSaved(saving, d.Config.StateDir, saveInterval, logFailure)
	})
	b.run(d.timeline.Run)
	storing, stopStore := context.WithCancel(lasting)
	proving, skipProof := context.WithCancel(storing)
	d.stopStore, d.skipProof = stopStore, skipProof
	b.run(func(context.Context) {
		if err := d.awaitOwnLog(proving); (err == nil || proving.Err() != nil) && storing.Err() == nil {
			d.logOnce("cannot follow cdc_raw")(d.store.Run(storing))
		}
	})
	b.end = func() {
		cancel()
		b.running.Wait()
		d.Board.SetState(status.Stopped, nil)
		d.sayGoodbye(ctx)
		endSaving()
		saver.Wait()
		d.Log.Info("stopped")
	}
	return b
}

// logOnce returns a function that logs each failure that is not the same as the one before.
func (d *Daemon) logOnce(message string) func(error) {
	var last string
	return func(err error) {
		switch {
		case err == nil:
			last = ""
		case err.Error() != last && !errors.Is(err, context.Canceled):
			last = err.Error()
			d.Log.Warn(message, zap.Error(err))
		}
	}
}

func (d *Daemon) awaitCassandra(ctx context.Context) error {
	logFailure := d.logOnce("waiting for Cassandra")
	for ctx.Err() == nil {
		err := d.connect(ctx)
		if err == nil {
			return nil
		}
		logFailure(err)
		d.Board.SetState(status.WaitingForCassandra, err)
		d.skipProof()
		deliver.Sleep(ctx, connectInterval)
	}
	return ctx.Err()
}

func (d *Daemon) connect(ctx context.Context) error {
	session, err := cql.Connect(ctx, d.Config.Cassandra, d.Log)
	if err != nil {
		return err
	}
	d.Session = session
	if d.watch.catalogs, err = cdc.OpenCatalogs(d.Config.StateDir, session.Catalog); err == nil {
		d.Catalogs = d.watch.catalogs
		err = d.firstLook(ctx)
	}
	if err != nil {
		session.Close()
		return err
	}
	d.connected.Store(true)
	return nil
}

func (d *Daemon) logFigures() status.LogFigures {
	figures := logFigures(d.store.Stats())
	for _, f := range d.feeders {
		name := f.declared.View.Name
		progress := figures.Views[name]
		if settled := f.feed.Settled(); settled != nil {
			progress.Position = settled.String()
		}
		if f.feed.Idle() {
			progress.BacklogBytes = 0 // what is left is other tables' writes
		}
		figures.Views[name] = progress
	}
	return figures
}
