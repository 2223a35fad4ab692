package daemon

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks/deliver"
)

const (
	watchInterval = time.Second
	ringInterval  = 5 * time.Second
)

// watch is what the daemon polls the cluster for: the schema, truncations, the ring and the other daemons.
type watch struct {
	catalogs *cdc.Catalogs
	node     atomic.Pointer[cql.NodeState]
	// self is nil while this machine's node cannot be told.
	self  atomic.Pointer[cql.Node]
	peers atomic.Pointer[map[string]*deliver.Peers] // by keyspace
	// ranBefore is set if a heartbeat from this node was there at the start.
	ranBefore bool

	ring       *cql.Ring
	ringAt     time.Time
	placements map[string]*cql.Placement
	logUnknown func(error)
}

func (w *watch) peersOf(keyspace string) *deliver.Peers {
	if peers := w.peers.Load(); peers != nil {
		return (*peers)[keyspace]
	}
	return nil
}

func (d *Daemon) firstLook(ctx context.Context) error {
	w := &d.watch
	w.logUnknown = d.logOnce("every change is delivered here, with no receipts and no heartbeat")
	w.node.Store(nil)
	if err := d.lookAtRing(ctx); err != nil {
		return err
	}
	if err := d.lookAtNode(ctx); err != nil {
		return err
	}
	beats, err := d.heartbeats(ctx)
	if self := w.self.Load(); self != nil {
		w.ranBefore = len(beats[self.ID].Through) > 0
	}
	d.rankPeers(beats)
	if cql.Unauthorized(err) {
		return nil // the checks name the missing grant
	}
	return err
}

func (d *Daemon) keepWatching(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		logFailure := d.logOnce("cannot reach this machine's node")
		deliver.Every(ctx, watchInterval, func() {
			err := d.lookAtNode(ctx)
			if logFailure(err); err == nil {
				d.Board.SetState(status.Running, nil)
			} else if ctx.Err() == nil {
				d.Board.SetState(status.WaitingForCassandra, err)
			}
		})
	})
	logFailure := d.logOnce("cannot exchange heartbeats")
	deliver.Every(ctx, heartbeatInterval, func() { logFailure(errors.Join(d.beat(ctx), d.lookAtPeers(ctx))) })
}

// lookAtNode follows the schema. It asks for the version first, so that a change made meanwhile shows next time.
func (d *Daemon) lookAtNode(ctx context.Context) error {
	var host string
	if self := d.watch.self.Load(); self != nil {
		host = self.ID
	}
	state, err := d.Session.NodeState(ctx, host)
	if err != nil {
		return err
	}
	if before := d.watch.node.Load(); before == nil || before.SchemaVersion != state.SchemaVersion {
		if _, err := d.Catalogs.Refresh(ctx); err != nil {
			return err
		}
	}
	d.watch.node.Store(&state)
	return nil
}

func (d *Daemon) lookAtRing(ctx context.Context) error {
	w := &d.watch
	ring, err := d.Session.Ring(ctx)
	if err != nil {
		return err
	}
	if w.ringAt = time.Now(); ring.Equal(w.ring) {
		return nil
	}
	self, err := d.Session.LocalNode(ctx, ring)
	w.logUnknown(err)
	w.self.Store(self)
	w.ring, w.placements = ring, map[string]*cql.Placement{}
	for _, keyspace := range d.keyspaces() {
		// A keyspace that is missing, or of a strategy that we cannot follow, gets no receipts.
		if placement, err := ring.Placement(keyspace); err == nil && self != nil {
			w.placements[keyspace] = placement
		}
	}
	return nil
}

func (d *Daemon) lookAtPeers(ctx context.Context) error {
	if time.Since(d.watch.ringAt) >= ringInterval {
		if err := d.lookAtRing(ctx); err != nil {
			return err
		}
	}
	var (
		beats map[string]heartbeat
		err   error
	)
	if len(d.watch.ring.Nodes()) > 1 {
		beats, err = d.heartbeats(ctx)
	}
	d.rankPeers(beats)
	return err
}

func (d *Daemon) rankPeers(beats map[string]heartbeat) {
	w, now := &d.watch, time.Now()
	self, live := w.self.Load(), map[*cql.Node]bool{}
	for _, node := range w.ring.Nodes() {
		if self != nil && node != self && node.DC == self.DC && beats[node.ID].live(now) {
			live[node] = true
		}
	}
	peers := map[string]*deliver.Peers{}
	for keyspace, placement := range w.placements {
		peers[keyspace] = &deliver.Peers{Self: self, Placement: placement, Live: live, Nodes: len(w.ring.Nodes())}
	}
	w.peers.Store(&peers)
}
