package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/geotail/geotail/internal/doctor"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks/deliver"
)

const (
	// A check that fails is repeated sooner at first, so that a fix shows while the operator looks.
	soonestCheck, checkInterval = time.Second, 30 * time.Second
	viewCheckTimeout            = 20 * time.Second
)

// checks is the daemon's side of doctor. The node and the sources decide whether it is ready. The
// views and the other daemons are checked apart, since a sink that hangs must not hold that up.
type checks struct {
	// node is the last outcome, and nil before the first.
	node atomic.Pointer[doctor.Node]
	// following is set once the store may have begun to free cdc_raw.
	following atomic.Bool
	// halted is set once the store has been stopped, which lasts.
	halted bool

	mu             sync.Mutex
	allowed        chan struct{}
	allow          sync.Once
	sources, views doctor.Findings
	shown          doctor.Findings
}

// mayFollow is closed once cdc_raw has passed its checks.
func (c *checks) mayFollow() chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.allowed == nil {
		c.allowed = make(chan struct{})
	}
	return c.allowed
}

func (c *checks) allowFollowing() { c.allow.Do(func() { close(c.mayFollow()) }) }

// awaitOwnLog waits until cdc_raw is known not to be another node's, whose segments we must not delete.
func (d *Daemon) awaitOwnLog(ctx context.Context) error {
	defer d.checks.following.Store(true)
	select {
	case <-d.checks.mayFollow():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pace spaces the runs of one check.
type pace struct {
	due   time.Time
	pause time.Duration
}

func (p *pace) ran(failed bool) {
	if p.pause = min(max(2*p.pause, soonestCheck), checkInterval); failed {
		p.due = time.Now().Add(p.pause)
	} else {
		*p = pace{due: time.Now().Add(checkInterval)}
	}
}

func (d *Daemon) keepChecking(ctx context.Context) {
	var checking sync.WaitGroup
	defer checking.Wait()
	checking.Go(func() {
		logFailure := d.logOnce("cannot check the node")
		var p pace
		for ctx.Err() == nil {
			node, err := d.checkNode(ctx)
			if logFailure(err); err != nil {
				p.pause = 0 // no probe was spent, and the node may be back at any moment
			} else if node.MayFollow {
				d.checks.allowFollowing()
			}
			p.ran(err != nil || node.Findings.Failed() || node.Proven == "")
			deliver.Sleep(ctx, time.Until(p.due))
		}
	})
	checking.Go(func() { d.onSchemaChange(ctx, "cannot check the sources", d.checkSources) })
	select {
	case <-d.checks.mayFollow():
	case <-ctx.Done():
	}
	deliver.Sleep(ctx, soonestCheck) // the views' own start comes first
	d.onSchemaChange(ctx, "cannot check the views", d.checkViews)
}

// onSchemaChange repeats a check at its pace, and soon after the schema changes.
func (d *Daemon) onSchemaChange(ctx context.Context, failure string, check func(context.Context) (doctor.Findings, error)) {
	var (
		p       pace
		version string
	)
	logFailure := d.logOnce(failure)
	deliver.Every(ctx, watchInterval, func() {
		if now := d.watch.node.Load().SchemaVersion; now != version {
			version, p = now, pace{}
		}
		if time.Until(p.due) <= 0 {
			found, err := check(ctx)
			logFailure(err)
			p.ran(err != nil || found.Failed())
		}
	})
}

// checkOnce refuses a run that could not deliver. Copies of segments are what --once is often given.
func (d *Daemon) checkOnce(ctx context.Context) error {
	sources, err := d.checkSources(ctx)
	if err != nil {
		return err
	}
	node, err := d.checkNode(ctx)
	if err != nil {
		return err
	}
	found := slices.DeleteFunc(slices.Concat(node.Findings, sources), func(p status.Problem) bool { return p.Check == doctor.CheckRawCopy })
	if err := found.Blocking(); err != nil {
		return err
	}
	d.checks.allowFollowing()
	return nil
}

func (d *Daemon) checkNode(ctx context.Context) (*doctor.Node, error) {
	c, proven := &d.checks, doctor.LoadProof(d.Config)
	before := c.node.Load()
	if before != nil && proven == "" {
		proven = before.Proven // a full disk may have kept it from being saved
	}
	node, err := doctor.CheckNode(ctx, d.Config, d.Session, proven)
	if err != nil {
		return nil, err
	}
	if node.Proven != "" && node.Proven != proven {
		d.logOnce("cannot record whose cdc_raw this is")(doctor.SaveProof(d.Config, node.Proven))
	}
	// It takes two probes to stop the store for good, since a stalled disk can fail one.
	if node.Findings.Has(doctor.CheckRawOwner) && before != nil && before.Findings.Has(doctor.CheckRawOwner) && c.following.Load() {
		d.stopStore()
		c.halted = true
	}
	if c.halted {
		node.MayFollow = false
		node.Findings.Add(doctor.CheckDaemon, status.Blocking, "geotail has stopped freeing a cdc_raw that was not this node's", "restart it once that is mended")
	}
	c.node.Store(node)
	d.showChecks(func() {})
	return node, nil
}

func (d *Daemon) checkSources(ctx context.Context) (doctor.Findings, error) {
	found, err := doctor.CheckSources(ctx, d.Config, d.Session, d.Catalogs.Current())
	if err == nil {
		d.showChecks(func() { d.checks.sources = append(doctor.Findings{}, found...) })
	}
	return found, err
}

func (d *Daemon) checkViews(ctx context.Context) (doctor.Findings, error) {
	ctx, cancel := context.WithTimeout(ctx, viewCheckTimeout)
	defer cancel()
	found, err := d.examineViews(ctx, d.checks.node.Load())
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err() // the findings would be of the shutdown
	}
	// Our own heartbeat may be yet to come.
	found = slices.DeleteFunc(found, func(p status.Problem) bool { return p.Check == doctor.CheckDaemon })
	if err == nil {
		d.showChecks(func() { d.checks.views = found })
	}
	return found, err
}

// showChecks applies an update, puts all findings on the board, and logs those that are new.
func (d *Daemon) showChecks(update func()) {
	c := &d.checks
	c.mu.Lock()
	defer c.mu.Unlock()
	update()
	node := c.node.Load()
	if node == nil || c.sources == nil {
		return
	}
	found := slices.Concat(node.Findings, c.sources, c.views).Sorted()
	for _, problem := range found {
		if !slices.Contains(c.shown, problem) {
			level := zap.WarnLevel
			if problem.Level == status.Note || problem.Level == status.Waiting {
				level = zap.InfoLevel
			}
			d.Log.Log(level, problem.String(), zap.String("check", problem.Check))
		}
	}
	c.shown = found
	d.Board.SetChecked(status.Checked{Problems: found, CDCRawLimit: node.Settings.RawLimit()})
}
